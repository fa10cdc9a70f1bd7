"""Damages valid audio files in seeded ways. Each must give a result or a clear refusal.

python -m tests.support.fuzz [--count 10000] [--first 0] [--recorders] [--url http://127.0.0.1:8000]
"""

import argparse
import faulthandler
import io
import os
import random
import resource
import sys
import time
from collections import Counter
from functools import cache, partial

import httpx
import numpy as np

from earmark.audio.decode import Recording
from earmark.audio.resample import Resampler
from earmark.errors import InvalidAudio, LimitExceeded
from tests.support import sounds

HANG_SECONDS = 60
EXTREMES = (0, 1, 0x7F, 0xFF, 0x7FFF, 0xFFFF, 2**24, 2**28, 2**31 - 1, 2**31, 2**32 - 1)


@cache
def valid_files():
    samples = sounds.sound(1.5)
    files = {name: make(samples) for name, make in sounds.KINDS.items()}
    files["stereo wav"] = sounds.written(np.stack([samples, samples[::-1]], axis=1))
    files["amr"] = sounds.amr("ssssspnnnn" * 8)
    files["3gp"] = sounds.remuxed(files["amr"], "3gp")
    files["joined mp3"] = files["mp3"] + files["8 kHz mp3"]
    files["chained ogg"] = files["vorbis"] + files["opus"]
    files["video"] = sounds.video(samples)
    for kind in ("matroska", "mpegts"):
        files[f"{kind} video"] = sounds.video(samples, kind=kind)
    return files


@cache
def recorder_files():
    """Little else than headers and markers, so that most changes hit those."""
    samples, stamp = sounds.sound(0.01), "2026-05-01 05:30:00+1:00"
    comment = sounds.audiomoth_comment(triggered=True)
    triggered = np.concatenate([sounds.marker(64), samples, sounds.marker(6400), samples])
    chunks = {
        "guano": sounds.guano_chunk(stamp, "TE:10"),
        "wamd": sounds.wamd_chunk(stamp),
        "bext": sounds.bext_chunk("2026-05-01", "05:30:00"),
    }
    files = {name: sounds.recorder_wav(samples, after=chunk) for name, chunk in chunks.items()}
    files["audiomoth"] = sounds.recorder_wav(triggered, sounds.comment_chunk(comment))
    files["flac with chunks"] = sounds.flac_keeping(samples, *chunks.values())
    tags = {"comment": comment, "RecordingStart": stamp}
    files["tagged flac"] = sounds.encoded(triggered, "flac", "flac", tags=tags)
    files["tagged mp3"] = sounds.encoded(samples, "mp3", "libmp3lame", tags=tags)
    return files


def mutation(seed, files=None):
    """The name of a valid file, and its bytes after one to eight changes."""
    rng = random.Random(seed)
    files = files or valid_files()
    name = rng.choice(list(files))
    data = bytearray(files[name])
    for _ in range(rng.choice([1, 1, 2, 4, 8])):
        # Headers and indexes are at the ends, and decide the most.
        near = rng.randrange(rng.choice([64, 256, 1024]))
        at = rng.choice([near, near, len(data) - near, rng.randrange(len(data) + 1)])
        at, length = min(max(0, at), len(data)), rng.choice([1, 4, 64, 2048])
        match rng.choice(["flip", "flip", "number", "number", "noise", "zero", "move", "cut"]):
            case "flip":
                data[at : at + 1] = bytes(
                    byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]
                )
            case "number":
                data[at : at + 4] = rng.choice(EXTREMES).to_bytes(4, rng.choice(["big", "little"]))
            case "noise":
                data[at : at + length] = rng.randbytes(length)
            case "zero":
                data[at : at + length] = bytes(length)
            case "move":
                other = rng.choice(list(files.values()))
                data[at : at + rng.choice([0, length])] = other[: rng.choice([0, length, 20000])]
            case "cut":
                del data[max(at, rng.randrange(len(data) + 1)) :]
    return name, bytes(data)


def decode(data):
    """The outcome in a word. Anything else raises."""
    resampler = Resampler(16000)
    try:
        with Recording(io.BytesIO(data)) as recording:
            for samples, sample_rate in recording:
                assert samples.dtype == np.float32 and samples.ndim == 1
                assert np.isfinite(resampler.push(samples, sample_rate)).all()
            recording.info.clock_time(recording.info.duration)
            return "complete" if recording.info.complete else "partial"
    except (InvalidAudio, LimitExceeded) as refusal:
        return refusal.code


def post(client, data):
    response = client.post("/classify?frames=false", content=data)
    if response.status_code == 200:
        return "complete" if response.json()["audio"]["complete"] else "partial"
    assert response.status_code in (400, 413, 415, 422), response.text
    return response.json()["code"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--recorders", action="store_true", help="damage recorders' headers")
    parser.add_argument("--url", help="a running server to try; a key goes in EARMARK_KEY")
    args = parser.parse_args()
    key = os.environ.get("EARMARK_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    outcomes, slowest = Counter(), (0.0, 0)
    faulthandler.enable()
    with httpx.Client(base_url=args.url or "", headers=headers, timeout=None) as client:
        attempt = partial(post, client) if args.url else decode
        for seed in range(args.first, args.first + args.count):
            name, data = mutation(seed, recorder_files() if args.recorders else None)
            if sys.stderr.isatty():
                print(f"seed {seed}", end="\r", file=sys.stderr)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            start = time.perf_counter()
            try:
                outcomes[attempt(data)] += 1
            except Exception as error:
                outcomes["FAILED"] += 1
                print(f"seed {seed} ({name}): {error!r}")
            slowest = max(slowest, (time.perf_counter() - start, seed))
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"Slowest: {slowest[0]:.2f} s, seed {slowest[1]}")
    if not args.url:
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
    sys.exit(bool(outcomes["FAILED"]))


if __name__ == "__main__":
    main()
