"""Adding 8-bit scales to a version as it is imported, from audio that the user gives."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from earmark.audio.decode import Recording
from earmark.audio.folders import open_regular, walk
from earmark.audio.limits import AudioLimits
from earmark.audio.resample import Resampler
from earmark.errors import InvalidAudio, InvalidInput
from earmark.model.bundle import Bundle
from earmark.model.network import Network
from earmark.quantization import Sound, check, quantize

PIECE_FRAMES, MOST_PIECES = 4, 600
UNMEASURED = "Its accuracy was measured in float32, before it was given 8-bit scales."


def with_int8(bundle: Bundle, audio: Path) -> Bundle:
    """A third of the audio sets the scales, and the rest checks them."""
    network = bundle.manifest.network
    if not isinstance(network, Network):
        raise InvalidInput("Leave out --int8: a graph or an ensemble runs as it was made.")
    paths = list(walk(audio)) if audio.is_dir() else [audio]
    random.Random(0).shuffle(paths)
    each = -(-MOST_PIECES // max(1, len(paths)))
    files = (list(islice(_pieces(path, network), each)) for path in paths)
    pieces = list(islice(chain.from_iterable(files), MOST_PIECES))
    if not pieces:
        raise InvalidInput(f"--int8 found no audio in {audio}.")
    setting = len(pieces) // 3 or 1
    narrow = quantize(bundle, pieces[:setting])
    if not narrow.manifest.int8:
        raise InvalidInput("Leave out --int8: this network cannot run in 8 bits on this CPU.")
    if objection := check(narrow, pieces[setting:]).objection:
        raise InvalidInput(f"int8 is not safe: {objection}. Give other audio, or leave out --int8.")
    if metrics := narrow.manifest.metrics:
        known = metrics.get("warnings")
        metrics = {**metrics, "warnings": [UNMEASURED, *(known if isinstance(known, list) else [])]}
    return replace(narrow, manifest=narrow.manifest.model_copy(update={"metrics": metrics}))


def _pieces(path: Path, network: Network) -> Iterator[Sound]:
    """None from a file that is not audio, such as a table of labels."""
    size, resampler = PIECE_FRAMES * network.frame_samples, Resampler(network.sample_rate)
    held = np.empty(0, np.float32)
    with (
        suppress(InvalidAudio),
        open_regular(path) as file,
        Recording(file, AudioLimits()) as blocks,
    ):
        for block in blocks:
            held = np.concatenate([held, resampler.push(*block)])
            while len(held) >= size:
                yield Sound(held[:size])
                held = held[size:]
        if len(held := np.concatenate([held, resampler.flush()])):
            yield Sound(held)
