"""How many real-time streams of the starter a server holds, with its clients on the same cores.

A frame's delay runs from the moment that its last sample was due to be sent, so a client that falls
behind counts against the server. At a rate other than the model's, it includes the wait for the
audio that the resampler needs beyond the frame.
"""

import argparse
import asyncio
import json
import math
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import uvloop
from websockets.asyncio.client import connect

from benchmarks.server import Server, serve


async def stream(server: Server, rate: int, message_ms: int, seconds: float) -> list[float]:
    step = message_ms / 1000
    second = np.random.default_rng().integers(-3000, 3000, rate, np.int16).tobytes()
    size = 2 * round(rate * step)
    url = f"ws://127.0.0.1:{server.port}/stream?sample_rate={rate}"
    async with connect(url, open_timeout=60) as socket:
        began = time.monotonic() + 1 + random.random()  # microphones are not in step

        async def send() -> None:
            for index in range(round(seconds / step)):
                await asyncio.sleep(began + (index + 1) * step - time.monotonic())
                start = index * size % (len(second) - size)
                await socket.send(second[start : start + size])
            await socket.send("end")

        sender, delays = asyncio.create_task(send()), []
        async for message in socket:
            line = json.loads(message)
            if line["type"] == "frame":
                due = began + math.ceil(line["end"] / step - 1e-6) * step
                delays.append(time.monotonic() - due)
        await sender
    return delays


def measure(server: Server, streams: int, rate: int, message_ms: int, seconds: float) -> str:
    async def run() -> list[list[float]]:
        return await asyncio.gather(
            *(stream(server, rate, message_ms, seconds) for _ in range(streams))
        )

    busy = server.cpu_seconds()
    delays_ms = 1000 * np.concatenate(uvloop.run(run()))
    cores = (server.cpu_seconds() - busy) / seconds
    median, p99 = np.percentile(delays_ms, [50, 99])
    return (
        f"| {streams} | {rate / 1000:g} kHz, {message_ms} ms | {median:.0f} ms | {p99:.0f} ms "
        f"| {cores:.2f} | {server.megabytes():.0f} MB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[200, 500, 1000])
    parser.add_argument("--rate", type=int, default=16000)
    parser.add_argument("--message-ms", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=12)
    options = parser.parse_args()
    print("| Streams | Messages | Median delay | 99th percentile | Server's cores | Memory |")
    print("|--:|---|--:|--:|--:|--:|")
    with (
        TemporaryDirectory() as home,
        serve(Path(home), max_streams=max(options.streams)) as server,
    ):
        for streams in options.streams:
            print(measure(server, streams, options.rate, options.message_ms, options.seconds))


if __name__ == "__main__":
    main()
