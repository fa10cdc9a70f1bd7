"""What each rank runs under torchrun: a whole run, and one that is stopped and resumed."""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from earmark_trainer.fitting import distributed
from earmark_trainer.fitting.recipe import Recipe
from tests.support.clips import one_hot, tiny, tones
from tests.support.server import eventually
from tests.support.training import fit


def stop(done, total):
    raise InterruptedError


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    run = tiny(), tones(one_hot(6, 6, 6)), tones(one_hot(3, 3, 3), seed=1), Recipe(epochs=15)
    threads = psutil.Process().num_threads()
    with distributed.joined("cpu") as device:
        whole = fit(*run, seed=0, device=device)
        with suppress(InterruptedError):
            fit(*run, seed=0, device=device, checkpoint=folder / "state", progress=stop)
        resumed = fit(*run, seed=0, device=device, checkpoint=folder / "state")
        for name, fitted in {"whole": whole, "resumed": resumed}.items():
            np.savez(folder / f"{name}-{distributed.rank()}.npz", **fitted.tensors)
    # A thread of the group that is still there can abort the interpreter's exit.
    eventually(lambda: psutil.Process().num_threads() <= threads, 10)
