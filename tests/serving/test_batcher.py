import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.errors import Unavailable
from earmark.inference.results import ModelId
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.serving.batcher import Batcher
from earmark.serving.model import LoadedModel
from tests.support.server import eventually

BUNDLE = SimpleNamespace(manifest=SimpleNamespace(labels=()))

POISON = -1


class Device(Runner):
    """A frame's score is its one sample. While `gated`, each batch waits to be let through."""

    def __init__(self, batch_samples=100, gated=True):
        self.batch_samples = batch_samples
        self.batches, self.threads = [], []
        self.gate = threading.Semaphore(0 if gated else 10**9)
        self.model = LoadedModel(ModelId("fake", 1), BUNDLE, self)

    def score(self, spans):
        values = np.concatenate([span.samples[span.starts] for span in spans])
        self.threads.append(threading.current_thread())
        self.batches.append(values.tolist())
        assert self.gate.acquire(timeout=60)
        if POISON in values:
            raise RuntimeError("a secret path")
        return Scores(values[:, None], -values[:, None])

    def open(self):
        self.gate.release(1000)


def values(batcher, device, *numbers):
    span = Span(np.array(numbers, np.float32), np.arange(len(numbers)))
    return batcher.score(device.model, [span]).logits.ravel().tolist()


@pytest.fixture
def errors():
    return []


@pytest.fixture
def batcher(errors):
    return Batcher(1, errors.append)


@pytest.fixture
def ask(batcher):
    """Asks from a thread of its own, and returns once that is running or waiting in line."""
    with ThreadPoolExecutor(8) as threads:

        def ask(device, *numbers):
            waiting = len(batcher._waiting)
            future = threads.submit(values, batcher, device, *numbers)
            eventually(lambda: len(batcher._waiting) > waiting or list(numbers) in device.batches)
            return future

        yield ask


def test_an_idle_device_runs_at_once_in_the_callers_thread(batcher):
    device = Device(gated=False)
    assert values(batcher, device, 1, 2) == [1, 2]
    assert device.threads == [threading.current_thread()]


def test_work_that_piles_up_is_joined_in_order_within_the_budget(ask):
    device = Device(batch_samples=4)
    answers = [ask(device, *numbers) for numbers in [(1,), (2, 3), (4, 5), (6, 7, 8, 9, 10)]]
    device.open()
    assert [answer.result() for answer in answers] == [[1], [2, 3], [4, 5], [6, 7, 8, 9, 10]]
    assert device.batches == [[1], [2, 3, 4, 5], [6, 7, 8, 9, 10]]


def test_versions_never_share_a_batch(ask):
    old, new = Device(), Device()
    answers = [ask(old, 1), ask(old, 2), ask(new, 3), ask(old, 4)]
    old.open()
    new.open()
    assert [answer.result() for answer in answers] == [[1], [2], [3], [4]]
    assert (old.batches, new.batches) == ([[1], [2, 4]], [[3]])


def test_a_failed_batch_fails_only_the_work_at_fault(ask, batcher, errors):
    device = Device()
    _, before, poisoned, after = [ask(device, number) for number in (1, 2, POISON, 3)]
    device.open()
    assert (before.result(), after.result()) == ([2], [3])
    with pytest.raises(Unavailable) as refusal:
        poisoned.result()
    assert "secret" not in str(refusal.value)
    assert device.batches[1] == [2, POISON, 3]
    assert list(map(str, errors)) == ["a secret path"]
    assert values(batcher, device, 4) == [4]


@given(
    sizes=st.lists(st.integers(1, 6), max_size=40),
    at_once=st.integers(1, 3),
    batch_samples=st.integers(1, 20),
)
def test_everyone_gets_their_own_scores(sizes, at_once, batch_samples):
    device, batcher = Device(batch_samples, gated=False), Batcher(at_once, print)
    numbers = iter(range(1000))
    sent = [[next(numbers) for _ in range(size)] for size in sizes]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda each: values(batcher, device, *each), sent)) == sent
    assert sum(map(len, device.batches)) == sum(sizes)
