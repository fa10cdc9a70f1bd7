"""Earmark against LitServe and BentoML. Needs the `peers` extra, and wrk, curl and ffmpeg.

The first round tries every configuration of each peer. Later ones repeat each row's winner.
"""

import argparse
import functools
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.peers import tables, tuning
from benchmarks.peers.classifier import RUNTIMES
from benchmarks.peers.contenders import Earmark, PeakMemory, Peer
from benchmarks.peers.inputs import CLIPS, FOLDER_FILES, Audio
from benchmarks.peers.load import Timing, send_clips, send_file
from benchmarks.peers.tables import Result, Row
from earmark.cores import usable_cores
from earmark.loading import find_model
from earmark.model.bundle import Bundle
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
ALONE = ["WAV, 1 client", HOUR]  # the work that one worker on all cores may win
MIN_AGREEMENT = 0.9

Contender = Earmark | Peer
Outcome = tuple[str, Result, Any]  # the work, how it went, and an answer to compare


def measure(
    contender: Contender, works: list[str], audio: Audio, seconds: int
) -> Iterator[Outcome]:
    if FOLDER in works:
        yield measure_folder(contender, audio)
    if not (served := [work for work in works if work != FOLDER]):
        return
    with contender.run() as (url, process):
        send_clips(url, audio.clips["wav"], 8, 1)  # warms every worker
        for work in served:
            with PeakMemory(process) as memory:
                if work == HOUR:
                    timing, answer = send_file(url, audio.hour)
                else:
                    kind, clients = CLIP_WORK[work]
                    timing, answer = send_clips(url, audio.clips[kind], clients, seconds), None
            yield work, Result(*timing, memory.megabytes), answer


def measure_folder(contender: Contender, audio: Audio) -> Outcome:
    start = time.perf_counter()
    lines = contender.classify(audio.folder).splitlines()
    timing = Timing.of_one(time.perf_counter() - start)
    if len(lines) != FOLDER_FILES:
        raise RuntimeError(f"{contender} answered for {len(lines)} of {FOLDER_FILES} files")
    frames = [frame for line in lines[:CLIPS] for frame in json.loads(line)["frames"]]
    return FOLDER, Result(*timing, None), {"frames": frames}


def agreement(ours: Any, theirs: Any) -> float:
    """The share of frames with the same most probable class."""
    pairs = zip(ours["frames"], theirs["frames"], strict=True)
    rows = ([frame["probabilities"] for frame in pair] for pair in pairs)
    return statistics.fmean(max(a, key=a.get) == max(b, key=b.get) for a, b in rows)


def plan(model: Path) -> dict[Contender, list[str]]:
    cores, works = usable_cores(), dict[Contender, list[str]]()
    for runtime in RUNTIMES:
        works[Peer("script", runtime, cores, model)] = [FOLDER]
        for framework in ("LitServe", "BentoML"):
            works[Peer(framework, runtime, 1, model)] = ALONE
            works[Peer(framework, runtime, cores, model)] = [*CLIP_WORK, HOUR]
    return works


def compare(bundle: Bundle, audio: Audio, scratch: Path, rounds: int, seconds: int) -> list[Row]:
    home, model = scratch / "home", scratch / "model"
    with Registry.open(Settings(home=home, database_url=None, storage_url=None)) as registry:
        check = functools.partial(load_runner, device="cpu")
        registry.publish("model", bundle, actor="benchmark", check=check)
    tuning.prepare(bundle, model)
    default = Earmark(home, "model")
    wide = Earmark(home, "model", "float32") if bundle.manifest.int8 else default
    everything = [*CLIP_WORK, HOUR, FOLDER]

    results: dict[str, dict[Contender, list[Result]]] = {x: defaultdict(list) for x in everything}
    answers: dict[str, Any] = {}
    agreements: dict[tuple[str, Contender], float] = {}
    peers, winners = plan(model), dict[str, Contender]()
    for _ in range(rounds):
        for contender, works in {default: everything, wide: everything, **peers}.items():
            for work, result, answer in measure(contender, works, audio, seconds):
                print(f"{contender} | {work} | {result}", file=sys.stderr)
                results[work][contender].append(result)
                if answer:
                    share = agreement(answers.setdefault(work, answer), answer)
                    if share < MIN_AGREEMENT:
                        raise RuntimeError(f"{contender} agrees on only {share:.0%} of {work}")
                    agreements[work, contender] = share
        for work, entries in results.items():
            speeds = {p: tables.median(entries[p]).per_second for p in peers if work in peers[p]}
            winners[work] = max(speeds, key=speeds.__getitem__)
        peers = {peer: [x for x in everything if winners[x] == peer] for peer in winners.values()}
    return [
        Row(
            work,
            tables.median(results[work][default]),
            tables.median(results[work][wide]),
            tables.median(results[work][peer]),
            str(peer),
            agreements.get((work, peer)),
        )
        for work, peer in winners.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path, help="a folder of 5 s Ogg recordings at 44.1 kHz")
    parser.add_argument("models", nargs="+", help="trained versions, or their bundles")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2, help="for each kind of clip load")
    parser.add_argument("--chart", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    os.environ.update(BENTOML_DO_NOT_TRACK="true", OPENVINO_TELEMETRY_OPTOUT="1")

    outcome = {}
    with tempfile.TemporaryDirectory() as folder:
        audio = Audio(arguments.esc10, Path(folder))
        for bundle in [find_model(each, Settings()).bundle for each in arguments.models]:
            name = bundle.manifest.network.architecture
            scratch = Path(tempfile.mkdtemp(dir=folder))
            outcome[name] = compare(bundle, audio, scratch, arguments.rounds, arguments.seconds)
            print(tables.markdown(name, outcome[name]), end="\n\n", flush=True)
    if arguments.chart:
        tables.draw(outcome, arguments.chart)


if __name__ == "__main__":
    main()
