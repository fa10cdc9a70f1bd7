"""Running an untrusted graph once, in a process of its own that has limited time and memory."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

import numpy as np

from earmark.errors import InvalidBundle
from earmark.runtime.onnx.inspection import audio_input, read_graph
from earmark.runtime.onnx.sessions import FRAME_BYTES, open_session

MAX_SECONDS = 30  # of CPU time, to load, and for the longest frames
WAIT_SECONDS = 600  # on the clock, however busy the machine is
COPIES = 4  # of the weights, while they load

Shapes = dict[str, list[int]]


def allowed_seconds(frame_seconds: float) -> float:
    """Of one core's time, for one frame."""
    return min(MAX_SECONDS, 2 + 2 * frame_seconds)


def try_graph(graph: bytes, lengths: Sequence[int], sample_rate: int) -> Shapes:
    """Runs it on audio of each length. Gives the shapes of its float outputs for the last."""
    seconds = allowed_seconds(max(lengths) / sample_rate)
    command = [sys.executable, "-P", "-m", __name__, *map(str, (seconds, *lengths))]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # its buffers would count as memory
    limits = (
        f"A graph may take {MAX_SECONDS} s to load, and {seconds:.3g} s of one core and "
        f"{FRAME_BYTES >> 30} GiB for a frame of this length."
    )
    try:
        process = subprocess.run(
            command, input=graph, capture_output=True, env=environment, timeout=WAIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InvalidBundle(f"The graph did not finish its trial. {limits}") from None
    if process.returncode:
        raise InvalidBundle(f"The graph was stopped in its trial. {limits}")
    outcome: Shapes | str = json.loads(process.stdout)
    if isinstance(outcome, str):
        raise InvalidBundle(f"{outcome} {limits}" if "memory" in outcome else outcome)
    return outcome


def _run(graph: bytes, seconds: float, lengths: Sequence[int]) -> Shapes:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (FRAME_BYTES + COPIES * len(graph),) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _end_after(MAX_SECONDS)
    audio = audio_input(read_graph(graph))
    session = open_session(graph, pooled=False)
    for length in lengths:
        _end_after(seconds)
        shape = audio.shape(audio.batch or 1, length)
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, shape).astype(np.float32)
        values = session.run(None, {audio.name: noise})
    return {
        output.name: list(value.shape)
        for output, value in zip(session.get_outputs(), values, strict=True)
        if output.type == "tensor(float)"
    }


def _end_after(cpu_seconds: float) -> None:
    """The signal ends the process, even in the middle of an operator."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def _outcome(seconds: str, *lengths: str) -> Shapes | str:
    try:
        return _run(sys.stdin.buffer.read(), float(seconds), [*map(int, lengths)])
    except InvalidBundle as error:
        return str(error)
    except Exception as error:  # ONNX Runtime's have no base of their own
        if isinstance(error, MemoryError) or "alloc" in str(error).lower():
            return "The graph ran out of memory in its trial."
        reason = " ".join(str(error).split())[-400:].rstrip(".")
        return f"The graph does not run on {lengths[-1]} samples. ONNX Runtime says: {reason}."


if __name__ == "__main__":
    print(json.dumps(_outcome(*sys.argv[1:])))
