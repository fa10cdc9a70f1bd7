"""Earmark against LitServe and BentoML. Needs the `peers` extra, and wrk, curl and ffmpeg.

The first round tries every configuration of each peer. Later ones repeat those that won anything.
"""

import argparse
import functools
import itertools
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import NETWORKS
from benchmarks.bundles import make_bundle
from benchmarks.peers import tables, tuning
from benchmarks.peers.contenders import Earmark, PeakMemory, Peer
from benchmarks.peers.inputs import FOLDER_FILES, Audio
from benchmarks.peers.load import Timing, send_clips, send_file
from benchmarks.peers.tables import Result, Row
from earmark.cores import usable_cores
from earmark.registry.registry import Registry
from earmark.runtime.runners import load_runner
from earmark.settings import Settings

CLIP_WORK = {
    "WAV, 1 client": ("wav", 1),
    "WAV, 8 clients": ("wav", 8),
    "WAV, 64 clients": ("wav", 64),
    "FLAC, 8 clients": ("flac", 8),
    "mp3, 8 clients": ("mp3", 8),
    "m4a, 8 clients": ("m4a", 8),
    "WebM, 8 clients": ("webm", 8),
}
HOUR, FOLDER = "One-hour WAV", f"Folder of {FOLDER_FILES:,}"
TOLERANCE = 1e-3
FAST_RUNTIMES = ("onnxruntime", "openvino")  # which is faster shows only under load

Contender = Earmark | Peer
Outcome = tuple[str, Result, Any]  # the work, how it went, and an answer to compare


def measure(contender: Contender, audio: Audio, seconds: int, with_hour: bool) -> Iterator[Outcome]:
    if isinstance(contender, Peer) and contender.framework == "script":
        yield measure_folder(contender, audio)
        return
    with contender.run() as (url, process):
        send_clips(url, audio.clips["wav"], 8, 1)  # warms every worker
        for work, (kind, clients) in CLIP_WORK.items():
            with PeakMemory(process) as memory:
                timing = send_clips(url, audio.clips[kind], clients, seconds)
            # Decoders differ in how much padding they keep around lossy audio.
            answer = send_file(url, audio.clips[kind][1])[1] if kind in ("wav", "flac") else None
            yield work, Result(*timing, memory.megabytes), answer
        if with_hour:
            with PeakMemory(process) as memory:
                timing, answer = send_file(url, audio.hour)
            yield HOUR, Result(*timing, memory.megabytes), answer
    if isinstance(contender, Earmark):
        yield measure_folder(contender, audio)


def measure_folder(contender: Contender, audio: Audio) -> Outcome:
    start = time.perf_counter()
    lines = contender.classify(audio.folder).splitlines()
    timing = Timing.of_one(time.perf_counter() - start)
    if len(lines) != FOLDER_FILES:
        raise RuntimeError(f"{contender} answered for {len(lines)} of {FOLDER_FILES} files")
    return FOLDER, Result(*timing, None), json.loads(lines[0])


def check_same(ours: Any, theirs: Any, what: str) -> None:
    difference = max(
        abs(probability - other["probabilities"][label])
        for frame, other in zip(ours["frames"], theirs["frames"], strict=True)
        for label, probability in frame["probabilities"].items()
    )
    if difference > TOLERANCE:
        raise RuntimeError(f"{what}: a frame's probability differs from Earmark's by {difference}")


def compare(network: str, audio: Audio, scratch: Path, rounds: int, seconds: int) -> list[Row]:
    bundle = make_bundle(network, [f"class {index}" for index in range(10)])
    earmark, model, cores = Earmark(scratch / "home", network), scratch / network, usable_cores()
    with Registry.open(
        Settings(home=earmark.home, database_url=None, storage_url=None)
    ) as registry:
        check = functools.partial(load_runner, device="cpu")
        registry.publish(network, bundle, actor="benchmark", check=check)
    tuning.prepare(bundle, model)
    setups = [("torch", cores), *itertools.product(FAST_RUNTIMES, (cores, 1))]
    peers = [
        Peer(framework, runtime, workers, model)
        for framework in ("LitServe", "BentoML")
        for runtime, workers in setups
    ] + [Peer("script", runtime, cores, model) for runtime in FAST_RUNTIMES]

    results: dict[str, dict[Contender, list[Result]]] = defaultdict(lambda: defaultdict(list))
    answers: dict[str, Any] = {}
    winners: dict[str, Peer] = {}
    for _ in range(rounds):
        contenders: list[Contender] = [earmark, *peers]
        for contender in contenders:
            with_hour = contender is earmark or winners.get(HOUR, contender) == contender
            for work, result, answer in measure(contender, audio, seconds, with_hour):
                print(f"{network} | {contender} | {work} | {result}", file=sys.stderr)
                results[work][contender].append(result)
                if answer:
                    check_same(answers.setdefault(work, answer), answer, f"{contender}, {work}")
        for work, entries in results.items():
            speeds = {p: tables.median(entries[p]).per_second for p in peers if p in entries}
            winners[work] = max(speeds, key=speeds.__getitem__)
        peers = [peer for peer in peers if peer in winners.values()]
    return [
        Row(
            work,
            tables.median(results[work][earmark]),
            str(peer),
            tables.median(results[work][peer]),
        )
        for work, peer in winners.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path, help="a folder of 5 s Ogg recordings at 44.1 kHz")
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2, help="for each kind of clip load")
    parser.add_argument("--chart", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    os.environ.update(BENTOML_DO_NOT_TRACK="true", OPENVINO_TELEMETRY_OPTOUT="1")

    outcome = {}
    with tempfile.TemporaryDirectory() as folder:
        audio = Audio(arguments.esc10, Path(folder))
        for network in arguments.networks:
            rows = compare(network, audio, Path(folder), arguments.rounds, arguments.seconds)
            outcome[network] = rows
            print(tables.markdown(network, rows), end="\n\n", flush=True)
    if arguments.chart:
        tables.draw(outcome, arguments.chart)


if __name__ == "__main__":
    main()
