import numpy as np

from tests.support.clients import finish, publish, stream
from tests.support.server import ADMIN, eventually
from tests.support.sounds import pcm, written
from tests.support.tones import RATE, tone, tone_bundle


def test_a_shadow_changes_no_answer_and_reports_where_it_differs(server):
    for calls in ("abcdefgh", "bacdefgh"):
        publish(server, "followed", tone_bundle(calls))
    path = "/admin/models/followed/shadow"
    clips = [written(tone(number, RATE) / 2, rate=RATE) for number in (0, 0, 1, 2, 3, 4)]

    def classify(clip, query="model=followed"):
        return server.client.post(f"/classify?{query}", content=clip).raise_for_status().json()

    before = list(map(classify, clips))
    server.client.put(path, json={"version": 2}, headers=ADMIN).raise_for_status()
    classify(clips[0], "model=followed:1")  # which is no request of the alias's
    classify(written(np.zeros(RATE, np.float32), rate=RATE))
    assert list(map(classify, clips)) == before
    # Clips that still waited would leave no room for the stream's.
    eventually(lambda: server.metric("earmark_shadow_clips_total", model="followed") == 7)
    with stream(server, f"sample_rate={RATE}&model=followed&frames=false") as socket:
        socket.send(pcm(tone(5, 35 * RATE) / 2))
        assert finish(socket)[-1]["model"]["version"] == 1

    eventually(lambda: server.metric("earmark_shadow_clips_total", model="followed") == 9)
    [report] = server.client.get("/models/followed/shadows").json()
    assert (report["against"], report["compared"], report["agreement"]) == (1, 8, 5 / 8)
    pairs = [tuple(pair.values()) for pair in report["disagreements"]]
    assert pairs == [
        ("a", "b", 2),
        ("b", "a", 1),
    ]
    assert server.metric("earmark_frames_total", model="followed", version="2") == 0
    assert server.temporary_files() == []

    server.client.delete(path, headers=ADMIN).raise_for_status()
    assert server.client.get("/models/followed/shadows").json() == []
    loaded = server.client.get("/status").json()["loaded"]
    assert ("followed", 2) not in [(each["name"], each["version"]) for each in loaded]
