"""What decoding a 5 s clip costs, against calling soundfile or PyAV directly.

    python -m benchmarks.decode

The second figure of each pair is with two threads at work, where the GIL can get in the way.
"""

import io
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import soundfile

from benchmarks.length import minute
from earmark.audio.decode import Recording

KINDS = {  # container, codec, sample rate
    "WAV": ("wav", "pcm_s16le", 44_100),
    "24-bit WAV": ("wav", "pcm_s24le", 44_100),
    "FLAC": ("flac", "flac", 44_100),
    "mp3": ("mp3", "libmp3lame", 44_100),
    "m4a": ("ipod", "aac", 44_100),
    "WebM": ("webm", "libopus", 48_000),
}
ROUNDS, CALLS = 5, 40


def clip(kind: str, codec: str, rate: int) -> bytes:
    frame = av.AudioFrame.from_ndarray(minute(rate)[None, : 5 * rate], "s16", "mono")
    frame.sample_rate = rate
    file = io.BytesIO()
    with av.open(file, "w", kind) as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def by_earmark(data: bytes) -> None:
    with Recording(io.BytesIO(data)) as recording:
        list(recording)


def by_soundfile(data: bytes) -> None:
    soundfile.read(io.BytesIO(data), dtype="float32")


def by_pyav(data: bytes) -> None:
    with av.open(io.BytesIO(data), "r") as container:
        np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])


def milliseconds(decode: Callable[[bytes], None], data: bytes, threads: int) -> float:
    """Per clip and thread, in the best round."""

    def repeat(_: int) -> None:
        for _ in range(CALLS):
            decode(data)

    spent = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(ROUNDS):
            start = time.perf_counter()
            list(pool.map(repeat, range(threads)))
            spent.append(time.perf_counter() - start)
    return min(spent) / CALLS * 1000


def main() -> None:
    print("| ms a clip, 1 / 2 threads | Earmark | soundfile | PyAV |\n|---|--:|--:|--:|")
    for name, kind in KINDS.items():
        data, cells = clip(*kind), []
        for decode in (by_earmark, by_soundfile, by_pyav):
            try:
                cells.append(" / ".join(f"{milliseconds(decode, data, n):.2f}" for n in (1, 2)))
            except soundfile.LibsndfileError:
                cells.append("cannot")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
