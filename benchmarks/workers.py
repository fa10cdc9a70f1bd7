"""Requests a second for the starter by `serve --workers`: 5 s clips from 64 clients. Needs wrk."""

import argparse
import tempfile
from pathlib import Path

import soundfile

from benchmarks.bundles import noise
from benchmarks.peers.contenders import wait_until_idle
from benchmarks.peers.load import send_clips
from benchmarks.server import serve

RATE = 44_100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", nargs="+", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--format", default="wav", choices=["wav", "flac", "mp3", "ogg"])
    arguments = parser.parse_args()
    print("| Workers | Per second | Median, ms | 99th, ms |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        clips = [Path(folder, f"{seed}.{arguments.format}") for seed in range(16)]
        for seed, clip in enumerate(clips):
            soundfile.write(clip, noise(5 * RATE, seed), RATE)
        for workers in arguments.workers:
            with serve(Path(folder, "home"), workers=workers, device=arguments.device) as server:
                wait_until_idle(server.process)  # every worker has loaded
                timing = send_clips(f"{server.url}/classify", clips, 64, 4)
            print(f"| {workers} | " + " | ".join(f"{x:,.0f}" for x in timing) + " |", flush=True)


if __name__ == "__main__":
    main()
