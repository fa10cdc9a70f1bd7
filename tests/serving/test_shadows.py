import threading
import weakref
from concurrent.futures import Future
from contextlib import closing

import pytest
from prometheus_client import REGISTRY

from earmark.serving import shadows
from earmark.serving.service import Service
from earmark.settings import Settings
from tests.support.server import eventually
from tests.support.tones import RATE, tone, tone_bundle


@pytest.fixture
def service(embedded, request):
    """Its default model is the test's own, and has a shadow."""
    name = request.node.name[:60]
    with closing(Service(Settings(default_model=name))) as service:
        checked = {"actor": "tester", "check": service.load}
        for _ in range(2):
            service.registry.publish(name, tone_bundle(), **checked)
        service.registry.start_shadow(name, 2, **checked)
        eventually(lambda: service.pool.default.shadow and service.pool.default.model)
        yield service


def report(service):
    model = service.pool.snapshot.model(service.pool.default.reference)
    return shadows.reports(model, REGISTRY.collect())[0]


def offer(service):
    if clip := service.shadows.begin(None):
        clip.add(tone(0, RATE), RATE)
        service.shadows.compare_later(clip)
    return clip and weakref.ref(clip)


def occupy(service):
    done = threading.Event()
    service.scheduler.submit(
        service.scheduler.new_usage("someone"), lambda: done.wait(60), Future()
    )
    return done


def test_clips_wait_for_an_idle_server_in_bounded_number_and_are_then_freed(service):
    done = occupy(service)
    clips = [offer(service) for _ in range(shadows.MAX_CLIPS + 3)]
    done.wait(0.2)
    assert (report(service).compared, report(service).skipped) == (0, 3)
    done.set()
    eventually(lambda: report(service).compared == shadows.MAX_CLIPS)
    eventually(lambda: not any(clip() for clip in clips if clip))


def test_a_clip_that_finds_no_idle_time_is_dropped(service, monkeypatch):
    monkeypatch.setattr(shadows, "WAIT_SECONDS", 0.05)
    done, clip = occupy(service), offer(service)
    eventually(lambda: report(service).skipped == 1 and clip() is None)
    done.set()


def test_a_shadow_that_fails_is_counted_and_the_next_clip_is_compared(service, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(service.pool.default.shadow[0].runner, "score", lambda spans: 1 / 0)
        offer(service)
        eventually(lambda: report(service).failed == 1)
    offer(service)
    eventually(lambda: report(service).agreement == 1)


def test_only_its_share_of_requests_and_only_their_start_is_kept(service):
    name = service.pool.default.reference
    for rate, samples in [(RATE, 30 * RATE), (384000, shadows.CLIP_SAMPLES)]:
        clip = service.shadows.begin(name)
        for _ in range(9):
            clip.add(tone(0, 7 * RATE * 5), rate)
        assert sum(len(block) for block, _ in clip.blocks) == samples
    service.registry.start_shadow(name, 2, share=0.25, actor="tester", check=service.load)
    eventually(lambda: service.pool.default.shadow[1] == 0.25)
    assert 150 < sum(bool(service.shadows.begin(name)) for _ in range(1000)) < 350
