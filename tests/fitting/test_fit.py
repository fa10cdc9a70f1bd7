import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.bundles import noise, trained_like
from earmark.audio.framing import pad
from earmark.errors import InvalidDataset, InvalidInput
from earmark.networks.architectures import network
from earmark.runtime.torch.modules import PlainNetwork
from earmark_trainer.fitting.gammatone import FrozenBank, with_frozen_bank
from earmark_trainer.fitting.recipe import Recipe, load_recipe
from tests.support.clips import FRAME, clips_of, one_hot, tiny, tones
from tests.support.training import fit

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
TRAIN, VALIDATION = tones(one_hot(6, 6, 6)), tones(one_hot(4, 4, 4), seed=1)


def recipe(name="default", **changes):
    return load_recipe(name).model_copy(update=changes)


def run(chosen, table=None, train=TRAIN, validation=VALIDATION, **options):
    return fit(table or tiny(), train, validation, chosen, **{"seed": 0, "device": "cpu"} | options)


def logits(table, tensors, clips, gain=1):
    frames = [pad(clips.samples(i), FRAME, "repeat")[:FRAME] for i in range(len(clips))]
    with torch.no_grad():
        return PlainNetwork(table, tensors).eval()(gain * torch.tensor(np.stack(frames)))


def accuracy(table, tensors, clips=VALIDATION, gain=1):
    return np.mean(logits(table, tensors, clips, gain).argmax(1).numpy() == clips.targets.argmax(1))


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


def stop_at(epoch):
    def progress(done, total):
        if done == epoch:
            raise InterruptedError

    return progress


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("spectrogram", [True, False])
@pytest.mark.parametrize("name", ["default", "abdoli", "purohit"])
def test_every_recipe_learns(name, spectrogram, device):
    table = tiny(spectrogram=spectrogram)
    epochs = 25 if name == "default" else 80
    fitted = run(recipe(name, epochs=epochs, stop_after_epochs=None), table, device=device)
    assert accuracy(table, fitted.tensors) == 1
    assert [record.epoch for record in fitted.epochs] == list(range(1, epochs + 1))
    assert fitted.epochs[-1].validation_accuracy == 1


def test_the_default_learns_short_unbalanced_clips_at_any_level():
    train = tones(one_hot(60, 2, 2), samples=FRAME // 4)
    tensors = run(Recipe(epochs=40), train=train, validation=None).tensors
    short = tones(one_hot(4, 4, 4), samples=FRAME // 4, seed=1)
    assert accuracy(tiny(), tensors, short) == accuracy(tiny(), tensors, short, gain=0.03) == 1


def test_overlapping_labels_and_background_are_learned():
    targets = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [0, 0, 0]]
    train = tones(targets * 3, multi_label=True)
    tensors = run(Recipe(epochs=60, learning_rate=0.02), train=train, validation=None).tensors
    assert (logits(tiny(), tensors, tones(targets, seed=1)) > 0).int().tolist() == targets


def test_a_softmax_learns_that_background_is_no_class():
    train = tones([*one_hot(6, 6, 6), *[[0, 0, 0]] * 6])
    tensors = run(Recipe(epochs=40, learning_rate=0.02), train=train).tensors
    surest = logits(tiny(), tensors, tones([[0, 0, 0], *np.eye(3)], seed=1)).amax(1)
    assert surest[0] < 0 < surest[1:].min()


def test_the_seed_decides_the_result_and_the_caller_keeps_its_own():
    before = torch.get_rng_state()
    first, again, other = (run(Recipe(epochs=2), seed=seed).tensors for seed in (-1, -1, 1))
    assert same(first, again)
    assert not same(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("name", ["default", "abdoli", "purohit"])
def test_a_stopped_run_resumes_exactly(name, tmp_path):
    chosen, path, seen = recipe(name, epochs=6, plateau_epochs=1), tmp_path / "new" / "state", []
    with pytest.raises(InterruptedError):
        run(chosen, checkpoint=path, progress=stop_at(3))
    resumed, whole = (
        run(chosen, checkpoint=path, progress=lambda done, _: seen.append(done)),
        run(chosen),
    )
    assert seen[0] > 1
    assert same(resumed.tensors, whole.tensors)
    assert [record.loss for record in resumed.epochs] == [record.loss for record in whole.epochs]
    assert same(run(chosen, checkpoint=path, progress=pytest.fail).tensors, whole.tensors)
    assert list(path.parent.iterdir()) == [path]


@needs_gpu
@pytest.mark.parametrize("name", ["default", "abdoli"])
def test_a_run_moves_between_the_gpu_and_the_cpu(name, tmp_path):
    chosen = recipe(name, epochs=80, stop_after_epochs=None)
    for device, epoch in [("cuda", 10), ("cpu", 25)]:
        with pytest.raises(InterruptedError):
            run(chosen, device=device, checkpoint=tmp_path / "state", progress=stop_at(epoch))
    assert accuracy(tiny(), run(chosen, device="cuda", checkpoint=tmp_path / "state").tensors) == 1


def test_a_damaged_checkpoint_or_another_runs_is_not_resumed(tmp_path):
    path, chosen = tmp_path / "state", Recipe(epochs=1)
    other = tones(one_hot(6, 6, 6), seed=2)
    expected = run(chosen, train=other).tensors
    run(chosen, checkpoint=path)
    edited, seen = replace(TRAIN, digests=TRAIN.digests + 1), []
    run(chosen, train=edited, checkpoint=path, progress=lambda done, _: seen.append(done))
    assert len(seen) == 1
    assert same(run(chosen, train=other, checkpoint=path).tensors, expected)
    path.write_bytes(path.read_bytes()[:5000])
    assert same(run(chosen, train=other, checkpoint=path).tensors, expected)


def test_early_stopping_keeps_the_best_epoch_and_plateaus_halve_the_rate():
    mislabelled = clips_of(
        [VALIDATION.samples(i) for i in range(12)], np.roll(VALIDATION.targets, 1, axis=1)
    )
    chosen = recipe("purohit", stop_after_epochs=5, plateau_epochs=2)
    fitted = run(chosen, validation=mislabelled)
    best = max(fitted.epochs, key=lambda one: (one.validation_accuracy, -one.validation_loss))
    rates = [record.learning_rate / best.learning_rate for record in fitted.epochs[best.epoch :]]
    assert rates == [1, 1, 0.5, 0.5, 0.25]
    shorter = run(chosen.model_copy(update={"epochs": best.epoch}), validation=mislabelled)
    assert same(fitted.tensors, shorter.tensors)


def test_fine_tuning_starts_from_the_given_weights():
    initial = run(Recipe(epochs=25)).tensors
    tuned = run(recipe("fine-tune", epochs=1), initial=initial).tensors
    assert 0 < np.abs(tuned["layers.1.weight"] - initial["layers.1.weight"]).max() < 0.01
    assert accuracy(tiny(), tuned) == 1


def test_divergence_and_silence_are_named():
    with pytest.raises(InvalidDataset, match="silent"):
        run(Recipe(), train=clips_of([np.zeros(FRAME)] * 3, np.eye(3)))
    with pytest.raises(InvalidInput, match="learning_rate"):
        run(Recipe().model_copy(update={"learning_rate": 1e30}))


def test_two_ranks_learn_agree_and_resume(tmp_path):
    launch = [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = [sys.executable, "-m", *launch, "-m", "tests.support.ranks", tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    results = []
    for path in tmp_path.glob("*.npz"):
        with np.load(path) as saved:
            results.append(dict(saved))
    assert [same(results[0], result) for result in results] == [True] * 4
    assert accuracy(tiny(), results[0]) == 1


@pytest.mark.parametrize("window", ["rectangular", "hamming"])
def test_the_fast_gammatone_layer_trains_as_the_plain_ones_do(window):
    table = network("abdoli-gammatone", 3, window=window)
    tensors = trained_like(table)
    plain, fast = PlainNetwork(table, tensors), PlainNetwork(table, tensors)
    end = 1 + (window == "hamming")
    bank = with_frozen_bank(fast)[:end]
    assert isinstance(bank[-1], FrozenBank)
    x = torch.tensor(np.stack([noise(16_000, seed) for seed in range(3)]))[:, None, None]
    for training in (True, False):
        outputs = [layers.train(training)(x) for layers in (plain.layers[: end + 3], bank)]
        torch.testing.assert_close(*outputs, atol=2e-3, rtol=1e-3)
        for output in outputs:
            output.square().mean().backward()
    for name in ("weight", "bias"):
        gradients = (getattr(model.layers[end + 1], name).grad for model in (plain, fast))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
    for name, value in plain.tensors().items():
        np.testing.assert_allclose(fast.tensors()[name], value, rtol=1e-3, atol=1e-8)


@needs_gpu
@pytest.mark.parametrize("name", ["compact", "abdoli-gammatone", "m34-res", "m5-mfcc"])
def test_real_networks_learn_on_the_gpu(name):
    table = network(name, 3, frame_seconds=1)
    train, validation = (tones(one_hot(6, 6, 6), 20_000, seed) for seed in (0, 1))
    fitted = run(Recipe(epochs=15), table, train, validation, device="cuda")
    assert fitted.epochs[-1].validation_accuracy == 1


def test_compact_gives_a_recording_30_db_quieter_the_same_answer():
    table = network("compact", 3, frame_seconds=1)
    train = tones(one_hot(2, 2, 2), 16_000)
    tensors = run(Recipe(epochs=1, batch_frames=6, crops="served"), table, train, None).tensors
    frames = torch.tensor(np.stack([train.samples(i) for i in range(6)]))
    with torch.no_grad():
        loud, quiet = (PlainNetwork(table, tensors).eval()(frames * gain) for gain in (1, 0.03))
    assert (loud - quiet).abs().max() < 0.1 * loud.std(0).mean()
