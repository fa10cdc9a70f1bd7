"""A long upload against five minutes: the server's peak memory and CPU time, in each format.

    python -m benchmarks.length [--hours 10]

Every frame is returned, with all of the starter's classes. Each row has a fresh server. Linux only.
"""

import argparse
import re
import wave
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from numpy.typing import NDArray

from benchmarks.server import Server, serve

SHORT_MINUTES = 5
FORMATS = ("json", "ndjson", "csv", "raven", "audacity")


def minute(rate: int) -> NDArray[np.int16]:
    """Noise, tones and clicks in turn, so that there are events. No frame is silent."""
    rng = np.random.default_rng(0)
    time = np.arange(4 * rate) / rate
    noise = rng.standard_normal(len(time))
    sounds = [noise, 3 * np.sin(4000 * time + 90 * np.sin(9 * time)), noise * (time % 0.5 < 0.01)]
    return (np.concatenate([sound + noise / 100 for sound in sounds] * 5) * 3000).astype(np.int16)


def write_wav(path: Path, minutes: int) -> None:
    samples = minute(8000).tobytes()
    with wave.open(str(path), "wb") as wav:
        wav.setparams((1, 2, 8000, 0, "NONE", ""))
        for _ in range(minutes):
            wav.writeframesraw(samples)


def write_m4a(path: Path, minutes: int) -> None:
    """At 48 kHz, since the index has an entry for every 1,024 samples."""
    frame = av.AudioFrame.from_ndarray(minute(48_000)[None], "s16", "mono")
    frame.sample_rate = 48_000
    with av.open(str(path), "w", "ipod") as container:
        stream = container.add_stream("aac", rate=48_000, layout="mono", bit_rate=32_000)
        payloads = [bytes(packet) for packet in stream.encode(frame)]
        for index in range(minutes * 60 * 48_000 // 1024):
            packet = av.Packet(payloads[index % len(payloads)])
            packet.stream, packet.time_base = stream, Fraction(1, 48_000)
            packet.pts = packet.dts = index * 1024
            container.mux(packet)


def cost(server: Server, path: Path, format: str) -> tuple[float, float, int]:
    """The request's CPU seconds, the server's peak MB so far, and the response's bytes."""
    before = sum(server.process.cpu_times()[:2])
    url = f"/classify?format={format}&top_k=0"
    with (
        path.open("rb") as file,
        server.client.stream("POST", url, content=file, timeout=None) as response,
    ):
        response.raise_for_status()
        size, tail = 0, b""
        for chunk in response.iter_bytes():
            size, tail = size + len(chunk), (tail + chunk)[-2000:]
    if b'"error"' in tail:
        raise RuntimeError(tail.decode())
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    return sum(server.process.cpu_times()[:2]) - before, peak_kib * 1024 / 1e6, size


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare a long upload with five minutes.")
    parser.add_argument("--hours", type=float, default=1)
    minutes = round(parser.parse_args().hours * 60)
    inputs: list[tuple[str, Callable[[Path, int], None], tuple[str, ...]]] = [
        ("WAV, 8 kHz", write_wav, FORMATS),
        ("m4a, 48 kHz", write_m4a, FORMATS[:1]),
    ]
    lengths = f"{SHORT_MINUTES} / {minutes} minutes"
    print(f"| Upload | Format | Peak MB, {lengths} | CPU ms a minute, {lengths} | Response, kB |")
    print("|---|---|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        home, short, long = (Path(folder, name) for name in ("home", "short", "long"))
        for name, write, formats in inputs:
            write(short, SHORT_MINUTES)
            write(long, minutes)
            for format in formats:
                with serve(home, workers=1) as server:
                    short_cpu, short_peak, _ = cost(server, short, format)
                    long_cpu, long_peak, size = cost(server, long, format)
                peaks = f"{short_peak:.0f} / {long_peak:.0f}"
                paces = f"{short_cpu / SHORT_MINUTES * 1000:.0f} / {long_cpu / minutes * 1000:.0f}"
                print(f"| {name} | {format} | {peaks} | {paces} | {size / 1e3:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
