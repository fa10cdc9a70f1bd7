"""The imported YAMNet against LiteRT running Google's file: agreement, and speed on one core.

    pip install -e '.[accuracy]'
    python -m benchmarks.yamnet --data DATA [--clips 2000]

Both get the same frames of ESC-50. A clip's top class is that of the mean over its frames.
"""

import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.pretrained import clips_of, parser, print_table, yamnet_file
from earmark.arrays import Floats
from earmark.audio.framing import pad
from earmark.importers.yamnet import import_yamnet
from earmark.inference.probabilities import activate
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Span


class LiteRT:
    def __init__(self, path: str) -> None:
        self._interpreter = Interpreter(path, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def score(self, frame: Floats) -> Floats:
        self._interpreter.set_tensor(self._input, frame)
        self._interpreter.invoke()
        return np.asarray(self._interpreter.get_tensor(self._output)[0])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--clips", type=int, default=2000)
    options = arguments.parse_args()
    bundle = import_yamnet(path := yamnet_file(options.data))
    manifest, runner, litert = bundle.manifest, load_runner(bundle, "cpu"), LiteRT(path)
    size = manifest.network.frame_samples
    clips = clips_of(options.data / "esc50")

    agreed, seconds, frames = [], np.zeros(2), 0
    for index in np.unique(np.linspace(0, len(clips) - 1, options.clips).astype(int)):
        samples = pad(clips.samples(index), size, manifest.padding)
        spans = [Span(samples, np.arange(0, len(samples) - size + 1, manifest.hop_samples()))]
        started = time.thread_time()
        ours = activate(runner.score(spans).logits, manifest)
        between = time.thread_time()
        theirs = np.array([litert.score(x[at : at + size]) for x, starts in spans for at in starts])
        seconds += between - started, time.thread_time() - between
        frames += len(ours)
        agreed.append(ours.mean(axis=0).argmax() == theirs.mean(axis=0).argmax())

    print_table(
        ["Clips", "Same top class", "Earmark, frames/s", "LiteRT, frames/s", "Ratio"],
        [
            [
                f"{len(agreed):,}",
                f"{np.mean(agreed):.1%}",
                *(f"{frames / spent:,.0f}" for spent in seconds),
                f"{seconds[1] / seconds[0]:.2f}",
            ]
        ],
    )


if __name__ == "__main__":
    main()
