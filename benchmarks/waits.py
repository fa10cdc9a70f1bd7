"""How long people wait: for the command, for a restart, and beside someone else's long upload.

Needs wrk, curl and ffmpeg.
"""

import argparse
import statistics
import subprocess
import tempfile
import threading
import time
import timeit
from pathlib import Path

from benchmarks.peers.inputs import Audio
from benchmarks.peers.load import send_clips, send_file
from benchmarks.server import EARMARK, serve

ROUNDS = 5


def seconds_to_ready(home: Path) -> float:
    start = time.perf_counter()
    with serve(home, device="cpu"):
        return time.perf_counter() - start


def p99_beside_an_hour(url: str, audio: Audio, clients: int) -> float:
    ended = threading.Event()

    def upload_hours() -> None:
        while not ended.is_set():
            send_file(url, audio.hour)

    uploader = threading.Thread(target=upload_hours)
    uploader.start()
    try:
        return send_clips(url, audio.clips["wav"], clients, 8).p99_ms
    finally:
        ended.set()
        uploader.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path, help="a folder of 5 s Ogg recordings at 44.1 kHz")
    recordings = parser.parse_args().esc10
    print("| Wait, with the starter | Measured |\n|---|--:|")
    helps = timeit.repeat(lambda: subprocess.check_output([EARMARK, "--help"]), number=1)
    print(f"| `earmark --help` | {statistics.median(helps):.2f} s |")
    with tempfile.TemporaryDirectory() as folder:
        home, audio = Path(folder, "home"), Audio(recordings, Path(folder))
        first, *later = (seconds_to_ready(home) for _ in range(1 + ROUNDS))
        print(f"| The first start, to ready | {first:.2f} s |")
        print(f"| A later start, to ready | {statistics.median(later):.2f} s |")
        with serve(home, device="cpu") as server:
            url = f"{server.url}/classify"
            for clients in (1, 8):
                alone = send_clips(url, audio.clips["wav"], clients, 8).p99_ms
                beside = p99_beside_an_hour(url, audio, clients)
                print(
                    f"| 5 s clips from {clients}, 99th percentile: alone, then beside an hour "
                    f"| {alone:.1f} and {beside:.1f} ms ({beside / alone:.1f} times) |"
                )


if __name__ == "__main__":
    main()
