import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.errors import Unavailable
from earmark.inference.results import ModelId
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.serving import batcher as module
from earmark.serving import jobs
from earmark.serving.batcher import Batcher
from earmark.serving.jobs import Job
from earmark.serving.model import LoadedModel
from tests.support.server import eventually

POISON = -1


class Device(Runner):
    """A frame's score is its one sample. While `gated`, each batch waits to be let through."""

    def __init__(self, workers=1, batch_samples=100, gated=True):
        self.workers, self.batch_samples = workers, batch_samples
        self.batches, self.threads = [], []
        self.gate = threading.Semaphore(0 if gated else 10**9)
        self.model = LoadedModel(ModelId("fake", 1), None, self)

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


def spans(*values):
    return [Span(np.array(values, np.float32), np.arange(len(values)))]


def values(pending):
    return pending.result().logits.ravel().tolist()


@pytest.fixture
def batcher():
    with closing(Batcher(helpers=2)) as batcher:
        yield batcher


@pytest.fixture
def ask(batcher):
    """Asks from a thread of its own, and returns once that is running or waiting in line."""
    with ThreadPoolExecutor(8) as threads:

        def ask(device, *numbers):
            pending = batcher.scorer(device.model).submit(spans(*numbers))
            future = threads.submit(values, pending)
            eventually(lambda: pending in batcher._awaited or list(numbers) in device.batches)
            return future

        yield ask


def test_an_idle_device_runs_at_once_in_the_callers_thread(batcher):
    device = Device(workers=2, gated=False)
    assert values(batcher.scorer(device.model).submit(spans(1, 2))) == [1, 2]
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


def test_a_failed_batch_fails_only_the_work_at_fault(ask, batcher):
    device = Device()
    _, before, poisoned, after = [ask(device, number) for number in (1, 2, POISON, 3)]
    device.open()
    assert (before.result(), after.result()) == ([2], [3])
    with pytest.raises(Unavailable) as refusal:
        poisoned.result()
    assert "secret" not in str(refusal.value)
    assert device.batches[1] == [2, POISON, 3]
    assert values(batcher.scorer(device.model).submit(spans(4))) == [4]


def test_one_long_recording_fills_every_worker(batcher):
    device = Device(workers=3, batch_samples=1)
    scorer = batcher.scorer(device.model)
    pending = [scorer.submit(spans(number)) for number in range(6)]
    with ThreadPoolExecutor(1) as threads:
        answers = threads.submit(lambda: [values(each) for each in pending])
        eventually(lambda: len(device.batches) >= 3)  # none of them can have ended
        device.open()
        assert answers.result() == [[number] for number in range(6)]


def test_a_short_clip_waits_for_none_of_a_long_recordings_backlog(ask, batcher):
    device = Device(batch_samples=2)
    long = batcher.scorer(device.model)
    backlog = [long.submit(spans(number, number)) for number in range(5)]
    eventually(lambda: device.batches)
    short = ask(device, 99)
    eventually(lambda: device.batches == [[0, 0], [99]])
    device.open()
    assert short.result() == [99]
    assert [values(each) for each in backlog] == [[number] * 2 for number in range(5)]


def test_a_worker_that_a_client_has_just_left_is_kept_from_a_long_recording(batcher, monkeypatch):
    monkeypatch.setattr(module, "RESERVED_SECONDS", 1000)
    device = Device(gated=False, batch_samples=1)
    values(batcher.scorer(device.model).submit(spans(99)))
    long = batcher.scorer(device.model)
    backlog = [long.submit(spans(number)) for number in range(4)]
    batcher.close()
    assert device.batches == [[99]]
    assert [values(each) for each in backlog] == [[0], [1], [2], [3]]


def test_cancelled_work_is_skipped(batcher):
    device = Device(batch_samples=1)
    with batcher.scorer(device.model) as abandoned:
        for number in range(5):
            abandoned.submit(spans(number))
        eventually(lambda: device.batches)
    device.open()
    batcher.close()
    assert device.batches == [[0]]


@given(
    recordings=st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=8), max_size=8),
    workers=st.integers(1, 3),
    batch_samples=st.integers(1, 20),
)
def test_everyone_gets_their_own_scores(recordings, workers, batch_samples):
    device = Device(workers, batch_samples, gated=False)
    numbers = iter(range(1000))
    sent = [[[next(numbers) for _ in range(size)] for size in sizes] for sizes in recordings]

    def classify(submissions):
        with batcher.scorer(device.model) as scorer:
            return [values(each) for each in [scorer.submit(spans(*s)) for s in submissions]]

    with closing(Batcher(helpers=2)) as batcher, ThreadPoolExecutor(8) as threads:
        assert list(threads.map(classify, sent)) == sent
    assert sum(map(len, device.batches)) == sum(map(sum, recordings))


def test_a_job_pauses_when_its_slice_is_over_and_tidies_up_when_cancelled(monkeypatch):
    monkeypatch.setattr(jobs, "FIRST_SLICE_SECONDS", 0)
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0)
    tidied = SimpleQueue()

    def endless():
        try:
            while True:
                yield from (b"a", b"b", b"")
        finally:
            tidied.put(True)

    job = Job(endless())
    assert (job.run_slice(), job.run_slice(), job.finished) == (b"ab", b"ab", False)
    assert tidied.empty()
    job.cancelled = True
    assert (job.run_slice(), job.finished, tidied.get_nowait()) == (b"", True, True)
