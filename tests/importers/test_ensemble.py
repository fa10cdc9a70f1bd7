import numpy as np
import pytest

from earmark.errors import InvalidInput
from earmark.importers.ensemble import combine
from earmark.model import archive
from earmark.registry.registry import STARTER
from tests.support.graphs import LABELS, graph, imported, listed, loaded
from tests.support.registries import tiny_bundle
from tests.support.sounds import sound


def test_a_frame_gets_the_mean_of_members_with_other_rates_frames_and_orders(tmp_path):
    bundles = {
        "wide:1": imported(tmp_path, graph((1, 44100)), sample_rate=22050),
        "reversed:1": imported(tmp_path, labels=LABELS[::-1]),
        "table:1": tiny_bundle(LABELS),
    }
    model, audio = loaded(combine(bundles)), sound(2, 22050)
    audio[22050:] = 0  # a member's silent frames count for nothing, as when it is alone
    alone = [listed(loaded(each).classify(audio, 22050), LABELS) for each in bundles.values()]
    assert np.ptp(alone, axis=0).max() > 0.1
    together = listed(model.classify(audio, 22050), LABELS)
    np.testing.assert_allclose(together, np.mean(alone, axis=0), atol=0.03)
    audio = sound(2, 22050)
    alone = [listed(loaded(each).classify(audio, 22050), LABELS) for each in bundles.values()]
    together = listed(model.classify(audio, 22050), LABELS)
    np.testing.assert_allclose(together, np.mean(alone, axis=0), atol=0.003)
    assert model.embed(audio, 22050).vectors.shape == (1, 8 + 8 + 4)


def test_what_the_members_call_unknown_stays_unknown():
    starter, audio = archive.read_folder(STARTER), sound(3)
    alone = loaded(starter).classify(audio, 16000)
    twice = loaded(combine({"a:1": starter, "b:1": starter})).classify(audio, 16000)
    assert alone.unknown > 0.01
    assert (twice.label, twice.unknown) == (alone.label, pytest.approx(alone.unknown, abs=1e-4))


def test_members_must_be_alike_and_not_nested():
    pets = tiny_bundle()
    with pytest.raises(InvalidInput, match="only one of them has dog, fox"):
        combine({"a:1": pets, "b:1": tiny_bundle(("cat", "fox"))})
    with pytest.raises(InvalidInput, match="two different versions"):
        combine({"a:1": pets})
    with pytest.raises(InvalidInput, match="cannot be an ensemble itself"):
        combine({"a:1": pets, "b:1": combine({"a:1": pets, "c:1": pets})})
