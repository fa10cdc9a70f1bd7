"""Frames trained each second by `fit` and by a plain PyTorch loop.

Both use the same network, frames, batch size, loss and optimiser: Abdoli's recipe. The plain loop
has its frames already cut and on the device, in float32. Neither's first epoch is counted.
"""

import argparse
import statistics
import time

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.bundles import noise
from benchmarks.clips import clips_of
from earmark.model.network import Network
from earmark.networks.architectures import network
from earmark.runtime.runners import resolve_device
from earmark.runtime.torch.modules import PlainNetwork
from earmark.settings import Settings
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.fitting.filters import fixed_filters
from earmark_trainer.fitting.loop import Task, fit
from earmark_trainer.fitting.recipe import load_recipe

NETWORKS = ["abdoli-gammatone", "abdoli-16000", "compact"]
CLASSES = 10
RECIPE = load_recipe("abdoli").model_copy(update={"epochs": 4})


def frames_for(table: Network, count: int) -> Clips:
    recordings = [noise(table.frame_samples, seed) / 2 for seed in range(RECIPE.batch_frames)]
    targets = np.eye(CLASSES)[np.arange(count) % CLASSES]
    return clips_of(recordings * (count // len(recordings)), targets)


def plain_epoch_seconds(table: Network, clips: Clips, device: str) -> list[float]:
    frames = torch.tensor(np.stack([clips.samples(i) for i in range(len(clips))]), device=device)
    targets = torch.tensor(clips.targets, device=device)
    model = PlainNetwork(table, fixed_filters(table)).to(device)
    optimiser = torch.optim.Adadelta(model.parameters(), rho=0.95)
    times = []
    for _ in range(RECIPE.epochs):
        started = time.perf_counter()
        for batch in torch.randperm(len(clips), device=device).view(-1, RECIPE.batch_frames):
            optimiser.zero_grad()
            loss = F.mse_loss(model(frames[batch]).softmax(1).log1p(), targets[batch].log1p())
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        loss.item()  # waits for the device
        times.append(time.perf_counter() - started)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    tables = [network(name, CLASSES) for name in parser.parse_args().networks]
    device = resolve_device(Settings().device)
    count = RECIPE.batch_frames * (2 if device == "cpu" else 40)
    data = {table: frames_for(table, count) for table in tables}
    # `fit` tunes the process's allocator, so every plain loop goes first.
    plain = {table: plain_epoch_seconds(table, data[table], device) for table in tables}

    where = (
        f"{torch.get_num_threads()} threads" if device == "cpu" else torch.cuda.get_device_name()
    )
    print(f"{where}, PyTorch {torch.__version__}; frames a second\n")
    print("| Network | Plain loop | Earmark | Ratio |\n|---|--:|--:|--:|")
    for table in tables:
        epochs = fit(
            table, Task(data[table], RECIPE, Mixer(table.sample_rate, [], None), device=device)
        ).epochs
        theirs = count / statistics.median(plain[table][1:])
        ours = count / statistics.median(record.seconds for record in epochs[1:])
        print(f"| `{table.architecture}` | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.1f} |")


if __name__ == "__main__":
    main()
