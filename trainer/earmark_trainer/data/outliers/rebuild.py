"""Remake the audio from the rows of credits.csv. README.md says how to run this."""

import gzip
import importlib
import io
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from earmark_trainer.data.outliers import AUDIO, SAMPLE_RATE, read_credits

VOICES = "rhasspy/piper-voices"
FADE = 32  # samples, so that a cut does not click
PEAK = 0.7  # the decoder overshoots
COMPRESSION = 0.935  # about 22 kbit/s


def rebuild(packages: Path) -> None:
    rows = read_credits()
    audio = np.zeros(int(rows[-1]["start"]) + int(rows[-1]["length"]), np.float32)
    for row in rows:
        start, offset, length = (int(row[column]) for column in ("start", "offset", "length"))
        sound = read_source(row, packages)[offset : offset + length]
        fade = np.minimum(np.arange(length) / FADE, 1)
        sound = (sound - sound.mean()) * fade * fade[::-1]
        audio[start : start + length] = sound * PEAK / np.abs(sound).max()
    with soundfile.SoundFile(
        AUDIO, "w", SAMPLE_RATE, 1, "OPUS", format="OGG", compression_level=COMPRESSION
    ) as file:
        file.write(audio)


def read_source(row: dict[str, str], packages: Path) -> NDArray[np.float32]:
    """The whole recording that a row is cut from, mono and at the set's sample rate."""
    if row["package"] == VOICES:
        voice = load_voice(row["path"], row["version"])
        settings = importlib.import_module("piper").SynthesisConfig(
            length_scale=float(row["stretch"]), noise_scale=0, noise_w_scale=0
        )
        chunks = voice.synthesize(row["text"], settings)
        samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
        rate = voice.config.sample_rate * float(row["pitch"])
    else:
        path, _, member = row["path"].partition("#")
        file = unpack(row["package"], row["version"], packages) / path
        data = read_member(file, member) if member else file.read_bytes()
        channels, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
        samples = channels.mean(axis=1)
    return np.asarray(soxr.resample(samples, rate, SAMPLE_RATE), np.float32)


@cache
def load_voice(path: str, revision: str) -> Any:
    hub = importlib.import_module("huggingface_hub")
    model, settings = (
        hub.hf_hub_download(VOICES, name, revision=revision) for name in (path, f"{path}.json")
    )
    return importlib.import_module("piper").PiperVoice.load(model, settings)


def unpack(package: str, version: str, packages: Path) -> Path:
    folder = packages / package
    if not folder.exists():
        subprocess.run(["apt-get", "download", f"{package}={version}"], cwd=packages, check=True)
        (archive,) = packages.glob(f"{package}_*.deb")
        subprocess.run(["dpkg", "-x", archive, folder], check=True)
    return folder


def read_member(archive: Path, member: str) -> bytes:
    """One sound from a game's own archive, by its name or by its range of bytes."""
    if archive.suffix == ".ocg":
        return read_clonk_member(archive, member)
    start, end = map(int, member.split("-"))
    return archive.read_bytes()[start:end]


def read_clonk_member(archive: Path, member: str) -> bytes:
    """OpenClonk nests its folders in a gzip stream that has another magic number."""
    data = gunzip_clonk(archive)
    for name in member.split("/"):
        count = data[38] ^ 237  # the header is scrambled; no folder has over 255 entries
        body = 204 + 316 * count
        entries = struct.iter_unpack("<260s8xi4xi36x", data[204:body])
        size, offset = {n.split(b"\0")[0].decode(): (s, o) for n, s, o in entries}[name]
        data = data[body + offset : body + offset + size]
    return data


@cache
def gunzip_clonk(archive: Path) -> bytes:
    return gzip.decompress(b"\x1f\x8b" + archive.read_bytes()[2:])


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]))
