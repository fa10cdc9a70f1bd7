from contextlib import closing

import pytest

from earmark.errors import Unavailable
from earmark.serving.service import Service
from earmark.settings import Settings
from tests.support.server import eventually


@pytest.mark.parametrize(("code", "is_fatal"), [("device_lost", True), ("unavailable", False)])
def test_a_lost_device_stops_the_process(embedded, code, is_fatal):
    def fail(_):
        raise Unavailable("It broke.", code=code)

    with closing(Service(Settings())) as service:
        model = eventually(lambda: service.pool.default.model)
        model.runner.score = fail
        assert service.try_inference(model).exception(60).code == "inference_failed"
        assert service.failure.done() == is_fatal
