import gc
import threading
import weakref
from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import pytest

from earmark.serving import jobs
from earmark.serving import scheduler as module
from earmark.serving.jobs import Job
from earmark.serving.scheduler import LONG_SECONDS, NEW, Scheduler
from earmark.serving.shared import Shared
from earmark.settings import Settings
from tests.support.server import eventually


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


@pytest.fixture
def scheduler(gate):
    with closing(Scheduler(1, Shared(Settings()))) as scheduler:
        yield scheduler


def usage(scheduler, client="a", seconds=LONG_SECONDS):
    usage = scheduler.new_usage(client)
    usage.seconds = seconds
    return usage


def test_a_new_job_starts_while_its_own_clients_older_ones_hold_their_threads(scheduler, gate):
    long, short = (
        [scheduler.submit(usage(scheduler, seconds=used), gate.wait, Future()) for _ in range(9)]
        for used in (LONG_SECONDS, LONG_SECONDS / 2)
    )
    assert [sum(each.running() for each in kind) for kind in (long, short)] == [1, 1]
    assert scheduler.submit(usage(scheduler, seconds=0), lambda: 5, Future()).result(60) == 5
    gate.set()
    assert all(each.result(60) for each in long + short)


def test_clients_get_equal_time_whatever_their_number_or_size_of_tasks(
    scheduler, gate, monkeypatch
):
    clock, order = [0.0], []
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def submit(client, seconds):
        def task():
            clock[0] += seconds
            order.append((client, seconds))

        return scheduler.submit(usage(scheduler, client), task, Future())

    scheduler.submit(usage(scheduler, "first"), gate.wait, Future())
    futures = [submit("heavy", 0.2) for _ in range(50)] + [submit("light", 0.02) for _ in range(50)]
    gate.set()
    for future in futures:
        future.result(60)
    together = order[: max(index for index, each in enumerate(order) if each[0] == "light")]
    assert sum(s for client, s in together if client == "heavy") == pytest.approx(1, abs=0.21)


def test_a_stream_that_mostly_waits_stays_new(scheduler):
    stream = usage(scheduler, seconds=100)
    stream.rest(0.001)
    assert stream.level != NEW
    stream.rest(1)
    assert stream.level == NEW


class Gated:
    def __init__(self, gate):
        self.gate, self.begun = gate, []

    def score(self, spans):
        self.begun.append((spans, threading.current_thread()))
        assert self.gate.wait(60)
        return spans


def recording(job, spans, closed):
    try:
        pending = []
        for span in range(spans):
            pending.append(job.submit(span))
            if spans > 1:
                yield b""
        yield bytes(each.result() for each in pending)
    finally:
        closed.append(True)


def test_a_short_clip_takes_one_slice_on_one_thread(scheduler, gate):
    gate.set()
    job = Job(scheduler, "a", Gated(gate))
    job.start(recording(job, 1, []))
    assert (job.next_bytes().result(60), job.finished) == (b"\0", True)
    assert len(job.runner.begun) == 1


def test_a_long_recording_fills_its_threads_and_decodes_no_further(gate):
    with closing(Scheduler(3, Shared(Settings()))) as scheduler:
        job, closed = Job(scheduler, "a", Gated(gate)), []
        job.usage.seconds = LONG_SECONDS
        job.start(recording(job, 9, closed))
        ready = job.next_bytes()
        eventually(lambda: len({thread for _, thread in job.runner.begun}) == 3)
        assert len(job._queued) == 3
        gate.set()
        assert ready.result(60) == bytes(range(9))
        assert (job.finished, len(job.runner.begun), closed) == (True, 9, [True])


def test_a_worker_uses_idle_cores_and_always_has_its_own(gate):
    shared = Shared(Settings(), workers=4)
    first, second = (Scheduler(4, shared.for_worker(index)) for index in range(2))

    def hold(scheduler, gate):
        return [scheduler.submit(usage(scheduler), gate.wait, Future()) for _ in range(9)]

    with closing(first), closing(second):
        early = threading.Event()
        assert sum(future.running() for future in hold(first, early)) == 4
        later = hold(first, gate)
        assert sum(future.running() for future in hold(second, gate)) == 1
        early.set()
        eventually(lambda: later[2].running())
        eventually(lambda: [worker.threads for worker in shared.workers] == [3, 1, 0, 0])
        assert Scheduler(4, shared.for_worker(2)).idle_seconds == 0


def test_a_closed_job_drops_what_it_has_queued(scheduler, gate):
    busy = [scheduler.submit(usage(scheduler, seconds=0.1), gate.wait, Future()) for _ in range(2)]
    job, closed = Job(scheduler, "a", Gated(gate)), []
    job.start(recording(job, 9, closed))
    ready = job.next_bytes()
    eventually(lambda: job._queued)
    job.close()
    gate.set()
    assert scheduler.submit(job.usage, lambda: busy, Future()).result(60)
    assert (ready.result(60), job.runner.begun, closed) == (b"", [], [True])


def test_a_clients_long_recordings_wait_in_line_and_its_short_ones_do_not(scheduler, monkeypatch):
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0)

    def begin(client, is_long):
        job = Job(scheduler, client, None, most_open=2)
        job.start(each for part in (job.join_line(lambda: is_long), [b"a", b""]) for each in part)
        job.next_bytes().result(60)
        return job

    own = [begin("a", is_long) for is_long in (True, True, True, True, False)]
    assert [job.is_in_line for job in own] == [False, False, True, True, False]
    assert not begin("b", True).is_in_line
    own[0].close()
    assert [job.is_in_line for job in own[1:]] == [False, False, True, False]


def test_a_job_with_nothing_to_score_pauses_when_its_time_is_up(scheduler, monkeypatch):
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0)
    job = Job(scheduler, "a", None)
    job.start(chunk for chunk in (b"a", b"b", b"", b"c"))
    assert [(job.next_bytes().result(60), job.finished) for _ in "12"] == [
        (b"ab", False),
        (b"c", True),
    ]


def test_a_failed_job_frees_its_upload_without_the_collector(scheduler):
    def fail(upload):
        yield b"a"
        raise ValueError

    job, upload = Job(scheduler, "a", None), threading.Event()
    job.start(fail(upload))
    reference = weakref.ref(upload)
    del upload
    gc.disable()
    try:
        assert isinstance(job.next_bytes().exception(60), ValueError)
        eventually(lambda: reference() is None, 10)
    finally:
        gc.enable()
