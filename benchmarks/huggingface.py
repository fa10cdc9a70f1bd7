"""One Hugging Face model in Earmark, beside transformers' pipeline behind LitServe.

Both get the same 5 s clips and the same long WAV, and score the same frames. A checkpoint with no
head gets a random one, which takes as long as a trained one.
"""

import argparse
import itertools
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import soundfile
import transformers

from benchmarks.peers.contenders import Earmark, PeakMemory, Peer, cpu_seconds
from benchmarks.peers.inputs import RATE, without_silence
from benchmarks.peers.load import send_file
from benchmarks.server import EARMARK
from earmark.cores import usable_cores
from earmark.loading import find_model
from earmark.settings import Settings


def measure(url: str, server: psutil.Process, files: list[Path]) -> str:
    """Seconds of audio for each second on the clock and of CPU time, and the peak memory."""
    audio = sum(soundfile.info(path).duration for path in files)
    began, used = time.perf_counter(), cpu_seconds(server)
    with PeakMemory(server) as memory, ThreadPoolExecutor(usable_cores()) as clients:
        list(clients.map(lambda path: send_file(url, path), files))
    clock, cpu = time.perf_counter() - began, cpu_seconds(server) - used
    return f"{audio / clock:.1f} | {audio / cpu:.1f} | {memory.megabytes:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as openai/whisper-tiny")
    parser.add_argument("recordings", type=Path, help="ESC-10")
    parser.add_argument("--minutes", type=int, nargs="+", default=[60], help="of each long WAV")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        home, checkpoint = folder / "home", folder / "checkpoint"
        for kind in (
            transformers.AutoModelForAudioClassification,
            transformers.AutoFeatureExtractor,
        ):
            kind.from_pretrained(arguments.model).save_pretrained(checkpoint)
        command = [str(EARMARK), "models", "import", str(checkpoint), "--name", "model"]
        subprocess.run(command, env=os.environ | {"EARMARK_HOME": str(home)}, check=True)
        network = find_model("model", Settings(home=home)).bundle.manifest.network
        os.environ["PEER_FRAME_SAMPLES"] = str(network.frame_samples)

        clips = without_silence(arguments.recordings)
        work = {"5 s clips": [folder / f"{index}.wav" for index in range(len(clips))]}
        for path, clip in zip(work["5 s clips"], clips, strict=True):
            soundfile.write(path, clip, RATE)
        for minutes in arguments.minutes:
            work[f"{minutes} min"] = [path := folder / f"{minutes} min.wav"]
            with soundfile.SoundFile(path, "w", RATE, 1) as file:
                for clip in itertools.islice(itertools.cycle(clips), 12 * minutes):
                    file.write(clip)

        print("| Server | Audio | By the clock | By CPU time | Peak MB |\n|---|---|--:|--:|--:|")
        peer = Peer("LitServe", "transformers", usable_cores(), checkpoint)
        for contender in (Earmark(home, "model"), peer):
            with contender.run() as (url, server):
                measure(url, server, work["5 s clips"][: usable_cores()])  # warms it
                for name, files in work.items():
                    print(f"| {contender} | {name} | {measure(url, server, files)} |", flush=True)


if __name__ == "__main__":
    main()
