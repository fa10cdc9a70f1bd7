import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile
import torch

from benchmarks.bundles import make_bundle, noise
from earmark.model.archive import pack
from tests.support.server import ADMIN, serve


def wav(seconds, seed):
    file = io.BytesIO()
    soundfile.write(file, noise(int(44_100 * seconds), seed), 44_100, format="WAV")
    return file.getvalue()


def answers(home, device):
    """Clips of many lengths and overlaps at once, while another model is uploaded."""
    with serve(home, device=device) as server, ThreadPoolExecutor(8) as clients:

        def classify(index):
            audio = wav([0.3, 5, 7.77, 100][index % 4], index)
            query = {"top_k": 0, "overlap": [0.5, 0.5, 0.33][index % 3]}
            return server.client.post("/classify", content=audio, params=query).raise_for_status()

        responses = clients.map(classify, range(24))
        upload = {"file": pack(make_bundle())}
        server.client.post(
            "/admin/models/b/versions", files=upload, headers=ADMIN
        ).raise_for_status()
        return [frame["probabilities"] for each in responses for frame in each.json()["frames"]]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_server_on_the_gpu_answers_as_one_on_the_cpu(tmp_path):
    on_gpu, on_cpu = (answers(tmp_path / device, device) for device in ("cuda", "cpu"))
    assert on_gpu != on_cpu
    assert on_gpu == [pytest.approx(frame, abs=1e-2) for frame in on_cpu]
