import threading
from concurrent.futures import Future
from contextlib import closing

from earmark.inference.results import ModelId
from earmark.serving.model import LoadedModel
from earmark.serving.service import Service
from earmark.settings import Settings
from tests.support.registries import tiny_bundle


def test_a_slow_model_leaves_threads_for_a_quick_one(tmp_path):
    with closing(Service(Settings(home=tmp_path))) as service:
        bundle, release = tiny_bundle(), threading.Event()
        slow, quick = (LoadedModel(ModelId(n, 1), bundle, service.load(bundle)) for n in "ab")
        assert slow.runner.call_seconds < 0.25
        slow.runner.call_seconds = 3

        def submit(model, work):
            return service.scheduler.submit(service.new_job("client", model).usage, work, Future())

        try:
            for _ in range(2 * service.scheduler.threads):
                submit(slow, release.wait)
            assert submit(quick, lambda: "answered").result(30) == "answered"
        finally:
            release.set()
