"""A server under ill-mannered clients. Exits with 1 if it fails either part.

`greedy` holds loads by which one client could starve the others. A short clip must take at most ten
times its idle time, and memory must grow by less than 600 MB.

`overload` sends short, long, bad and abandoned uploads at twice the rate that the server can take.
Every answer must be right or a clean refusal, and nothing may be left over.
"""

import argparse
import asyncio
import io
import json
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.greedy import hold_loads
from benchmarks.server import Server, eventually, serve
from earmark.api.middleware import LINGER_SECONDS
from earmark.api.server import allow_more_descriptors
from earmark.cores import usable_cores
from earmark.importers.yamnet import import_yamnet

RATE = 44100
MIX = {"short": 84, "compressed": 4, "long": 2, "bad": 4, "half sent": 3, "abandoned": 3}
MEMORY_GROWTH = 1.15  # allowed from the middle fifth of the run to the last
MAX_CONNECTIONS = 3000


class Upload(NamedTuple):
    data: bytes
    expected: dict[str, float] | None  # None for what is not audio


def recording(seconds: float, seed: int, kind: str = "WAV") -> bytes:
    rng, file = np.random.default_rng(seed), io.BytesIO()
    index = np.arange(round(seconds * RATE))
    tone = np.sin(index * rng.uniform(0.02, 0.5)) * np.sin(index * rng.uniform(1e-5, 1e-3))
    soundfile.write(file, 0.3 * tone + rng.normal(0, 0.02, len(index)), RATE, format=kind)
    return file.getvalue()


class Soak:
    def __init__(self, server: Server) -> None:
        self.server, self.random, self.outcomes = server, random.Random(0), Counter[str]()
        self.slowest_probe = 0.0
        long = [self.known(recording(60, 0))]
        self.uploads = {
            "short": [self.known(recording(5, seed)) for seed in range(16)],
            "compressed": [self.known(recording(5, 0, kind)) for kind in ("FLAC", "MP3", "OGG")],
            "bad": [Upload(b"not audio " * size, None) for size in (0, 1000, 300_000)],
            **dict.fromkeys(["long", "half sent", "abandoned"], long),
        }

    def known(self, data: bytes) -> Upload:
        answer = self.server.client.post("/classify", content=data).raise_for_status()
        return Upload(data, answer.json()["probabilities"])

    async def request(self) -> None:
        (kind,) = self.random.choices(list(MIX), list(MIX.values()))
        try:
            outcome = await self.exchange(kind, self.random.choice(self.uploads[kind]))
        except (OSError, ValueError) as error:
            outcome = f"WRONG: {type(error).__name__}"
        self.outcomes[outcome] += 1

    async def exchange(self, kind: str, upload: Upload) -> str:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        with closing(writer):
            size = len(upload.data)
            writer.write(b"POST /classify HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % size)
            writer.write(memoryview(upload.data)[: size // 2 if kind == "half sent" else size])
            await writer.drain()
            if kind in ("half sent", "abandoned"):
                return "Left by the client"
            head, body = (await reader.read()).split(b"\r\n\r\n", 1)
        status, answer = int(head.split()[1]), json.loads(body)
        if status == 429 and b"retry-after" in head:
            return "Refused with 429"
        if upload.expected is None:
            return "Refused as not audio" if status == 422 else f"WRONG: {status}"
        is_right = status == 200 and all(
            abs(answer["probabilities"][label] - value) < 1e-4
            for label, value in upload.expected.items()
        )
        return "Answered rightly" if is_right else f"WRONG: {status}"

    async def capacity(self, seconds: float) -> float:
        """Requests a second from clients that wait for their answers."""
        deadline = time.monotonic() + seconds

        async def client() -> None:
            while time.monotonic() < deadline:
                await self.request()

        await asyncio.gather(*(client() for _ in range(16)))
        return self.outcomes.total() / seconds

    async def flood(self, rate: float, seconds: float) -> list[float]:
        """Requests arrive on time, answered or not. Returns the server's megabytes each second."""
        self.outcomes.clear()
        began, sent, connections = time.monotonic(), 0, asyncio.Semaphore(MAX_CONNECTIONS)
        async with asyncio.TaskGroup() as tasks:
            watched = tasks.create_task(asyncio.to_thread(list, self.watch(began + seconds)))
            while (elapsed := time.monotonic() - began) < seconds:
                if sent < elapsed * rate:
                    await connections.acquire()
                    tasks.create_task(self.request()).add_done_callback(
                        lambda _: connections.release()
                    )
                    sent += 1
                else:
                    await asyncio.sleep(0.002)
        return watched.result()

    def watch(self, until: float) -> Iterator[float]:
        while time.monotonic() < until:
            probe = self.server.client.get("/readyz", headers={"Connection": "close"})
            self.slowest_probe = max(self.slowest_probe, probe.elapsed.total_seconds())
            if not probe.is_success:
                self.outcomes["WRONG: not ready"] += 1
            yield self.server.megabytes()
            time.sleep(1)


def held(server: Server) -> dict[str, int]:
    """Once it is idle."""
    eventually(lambda: not server.metric("earmark_in_flight"))
    time.sleep(LINGER_SECONDS + 1)  # for refused connections
    return {
        "Threads": sum(each.num_threads() for each in server.processes()),
        "Descriptors": sum(each.num_fds() for each in server.processes()),
        "Temporary files": len(server.temporary_files()),
    }


def greedy(yamnet: Path, seconds: float) -> bool:
    print("| Load | Idle, ms | Loaded, ms | Times | Slowest, ms | More memory, MB | Failures |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    is_good = True
    with TemporaryDirectory() as home:
        for each in hold_loads(Path(home), import_yamnet(str(yamnet)), recording(5, 0), seconds):
            is_good &= each.is_good
            print(
                f"| {each.load} | {each.idle_ms:.1f} | {each.loaded_ms:.1f} "
                f"| {each.loaded_ms / each.idle_ms:.1f} | {each.slowest_ms:.0f} "
                f"| {each.growth_mb:.0f} | {each.failures} |",
                flush=True,
            )
    return is_good


def overload(seconds: float) -> bool:
    with TemporaryDirectory() as home, serve(Path(home)) as server:
        soak = Soak(server)
        capacity = asyncio.run(soak.capacity(8))
        before = held(server)
        megabytes = asyncio.run(soak.flood(2 * capacity, seconds))
        after = held(server)
        more_threads = len(server.processes()) * (usable_cores() + 6)  # pools grow on demand
        failures = sum(line["level"] == "error" for line in server.log())

    fifth = len(megabytes) // 5
    early, late = map(statistics.median, (megabytes[2 * fifth : 3 * fifth], megabytes[-fifth:]))
    rows = {
        "Capacity, requests a second": f"{capacity:.0f}",
        f"Offered for {seconds:g} s": f"{soak.outcomes.total() / seconds:.0f}",
        **{outcome: f"{count:,}" for outcome, count in sorted(soak.outcomes.items())},
        "Slowest /readyz on a new connection, s": f"{soak.slowest_probe:.2f}",
        "Errors in the log": str(failures),
        "Memory in MB: middle fifth, last fifth": f"{early:.0f}, {late:.0f}",
        **{f"{name}: before, after": f"{before[name]}, {after[name]}" for name in before},
    }
    print("| | |\n|---|--:|", *(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    is_wrong = failures or any(outcome.startswith("WRONG") for outcome in soak.outcomes)
    allowed = before | {"Threads": before["Threads"] + more_threads}
    is_leaking = late > early * MEMORY_GROWTH or any(after[name] > allowed[name] for name in after)
    return not (is_wrong or is_leaking)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--yamnet", type=Path, help="its .tflite file, for `greedy`")
    parser.add_argument("--only", choices=["greedy", "overload"])
    parser.add_argument("--seconds", type=float, default=25, help="of overload; a fifth for a load")
    options = parser.parse_args()
    allow_more_descriptors()
    passed = []
    if options.only != "overload":
        if not options.yamnet:
            parser.error("Give --yamnet, or --only overload.")
        passed.append(greedy(options.yamnet, options.seconds / 5))
        print()
    if options.only != "greedy":
        passed.append(overload(options.seconds))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
