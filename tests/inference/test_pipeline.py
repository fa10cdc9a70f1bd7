import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.bundles import make_bundle, noise
from earmark.audio.framing import Framer
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Runner, Scores, Span
from tests.support.scorers import RATE, Echo, respond, results, saying, toy, written


def times(documents):
    return [(each["start"], each["end"]) for each in documents]


@given(
    total=st.integers(1, 300),
    hop=st.integers(1, 20),
    span_frames=st.integers(1, 9),
    eager=st.booleans(),
    cuts=st.lists(st.integers(0, 300)),
)
def test_frames_hear_every_sample(total, hop, span_frames, eager, cuts):
    samples = np.arange(1, total + 1, dtype=np.float32)
    framer = Framer(20, hop, "zeros", span_frames, eager=eager)
    stretches = [each for block in np.split(samples, sorted(cuts)) for each in framer.push(block)]
    frames = [
        (offset + at, audio[at : at + 20].tolist())
        for offset, audio, starts in stretches + framer.finish()
        for at in starts
    ]
    starts = sorted({*range(0, total - 19, hop), max(0, total - 20)})
    padded = [*samples, *[0] * 20]
    assert frames == [(at, padded[at : at + 20]) for at in starts]


def test_the_last_frame_ends_with_the_recording_in_a_span_of_its_own():
    scorer, options = Echo(bundle := toy()), Options(overlap=0.5)
    text = written("json", bundle, options, results(bundle, scorer, [noise(2250)], options))
    assert times(orjson.loads(text)["frames"]) == [(0, 1), (0.5, 1.5), (1, 2), (1.25, 2.25)]
    (spans,) = scorer.submissions
    assert [span.starts.tolist() for span in spans] == [[0, 500, 1000], [0]]


@pytest.mark.parametrize(("padding", "rest"), [("zeros", [0, 0, 0]), ("repeat", [0.5, 0.25, 0.5])])
def test_only_a_short_recording_is_padded(padding, rest):
    scorer = Echo(bundle := toy(padding=padding))
    *_, last, _ = results(bundle, scorer, [np.float32([0.5, 0.25])], Options())
    ((span,),) = scorer.submissions
    assert (len(span.samples), span.samples[2:5].tolist()) == (RATE, rest)
    assert last.table.ends.tolist() == [0.002]


@pytest.mark.parametrize("samples", [1, 2, 44_099, 44_101, 100_003])
def test_times_are_those_of_the_upload(samples):
    bundle = toy()
    *_, last, summary = results(bundle, Echo(bundle), [noise(samples)], Options(), rate=44_100)
    assert last.table.ends[-1].round(6) == summary.audio.duration == round(samples / 44_100, 6)


def test_a_stream_without_audio_has_no_frames():
    response = respond(toy(), np.empty(0, np.float32))
    assert (response["frames"], response["label"]) == ([], None)


def test_silent_frames_are_never_scored_and_stay_out_of_the_aggregate():
    samples = saying([None, (0.1, 0.8, 0.1), None, (0.3, 0.6, 0.1), None])
    scorer = Echo(bundle := toy())
    list(results(bundle, scorer, [samples], Options()))
    assert [span.starts.tolist() for span in scorer.submissions[0]] == [[0, 2000]]
    response = respond(bundle, samples)
    assert response["probabilities"] == {"dog": 0.7, "cat": 0.2, "rain": 0.1}
    assert response["frames"][2] == {
        "start": 2,
        "end": 3,
        "label": None,
        "probabilities": {},
        "unknown": None,
    }


@pytest.mark.parametrize(("peak", "heard"), [(0.9e-4, False), (-1.1e-4, True)])
def test_one_quiet_sample_ends_silence(peak, heard):
    samples = np.zeros(RATE, np.float32)
    samples[777] = peak
    response = respond(toy(), samples)
    assert bool(response["label"]) is bool(response["probabilities"]) is heard


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("mean", {"cat": 0.5, "dog": 0.35, "rain": 0.15}),
        ("vote", {"dog": 0.666667, "cat": 0.333333, "rain": 0}),
        ("max", {"cat": 0.9, "dog": 0.5, "rain": 0.2}),
    ],
)
def test_aggregates(rule, expected):
    samples = saying([(0.9, 0.05, 0.05), (0.3, 0.5, 0.2), (0.3, 0.5, 0.2)])
    response = respond(toy(), samples, aggregate=rule)
    assert list(response["probabilities"].items()) == list(expected.items())
    assert response["label"] == next(iter(expected))
    assert respond(toy(aggregate=rule), samples) == response


def test_the_sum_rule_breaks_a_tied_vote():
    response = respond(toy(), saying([(0.5, 0.4, 0.1), (0.1, 0.8, 0.1)]), aggregate="vote", top_k=1)
    assert (response["label"], response["probabilities"]) == ("dog", {"dog": 0.5})


def test_overlapping_classes_vote_by_their_thresholds():
    bundle = toy(activation="sigmoid", thresholds=(0.5, 0.2, 0.9))
    samples = saying([(0.6, 0.3, 0.8), (0.1, 0.3, 0.8)], "sigmoid")
    assert respond(bundle, samples, aggregate="vote")["probabilities"] == {
        "dog": 1,
        "cat": 0.5,
        "rain": 0,
    }


def test_one_short_event_survives_an_hour_of_quiet():
    rows = [(0.01, 0.01, 0.1)] * 3600
    rows[2000] = (0.01, 0.95, 0.1)
    response = respond(toy(activation="sigmoid"), saying(rows, "sigmoid"), frames=False)
    assert (response["label"], response["probabilities"]["dog"]) == ("dog", 0.95)
    assert times(response["events"]) == [(2000, 2001)]
    assert "frames" not in response


@pytest.mark.parametrize(("activation", "cat"), [("softmax", 0.880797), ("sigmoid", 0.731059)])
def test_temperature_and_extreme_logits(activation, cat):
    samples = np.zeros(RATE, np.float32)
    samples[:3] = 2, -2, -1e6
    response = respond(toy(activation=activation, temperature=2), samples)
    assert (response["probabilities"]["cat"], response["probabilities"]["rain"]) == (cat, 0)


def test_a_live_frame_leaves_with_its_last_sample():
    stream = Pipeline(bundle := toy(), Echo(bundle), Options(overlap=0.5), live=True)
    counts = [len(stream.push(noise(size), RATE).table.starts) for size in (999, 1, 499, 1, 1000)]
    assert counts == [0, 1, 0, 1, 2]


def test_submissions_are_bounded_and_may_run_ahead():
    class Lazy(Echo):
        waiting = most_waiting = 0

        def submit(self, spans):
            self.waiting += 1
            self.most_waiting = max(self.most_waiting, self.waiting)
            future = super().submit(spans)
            result = future.result
            future.done = lambda: False
            future.result = lambda: setattr(self, "waiting", self.waiting - 1) or result()
            return future

    scorer = Lazy(bundle := toy())
    *updates, _ = results(bundle, scorer, [noise(200 * RATE)], Options(), ahead=3)
    assert np.concatenate([each.table.starts for each in updates]).tolist() == list(range(200))
    assert (scorer.most_waiting, scorer.waiting) == (4, 0)
    assert max(len(span.samples) for spans in scorer.submissions for span in spans) <= 20 * RATE


def test_the_waveform_covers_the_recording():
    bundle, samples, options = toy(), noise(1234), Options(waveform=True)
    *updates, _ = results(bundle, Echo(bundle), np.split(samples, [3, 555]), options, live=True)
    parts = [update.waveform for update in updates if update.waveform]
    assert [part.start for part in parts] == [0, 0.55, 1.23]
    expected = [np.abs(samples[at : at + 10]).max() for at in range(0, 1234, 10)]
    assert np.concatenate([part.peaks for part in parts]).tolist() == expected


class Crowded(Runner):
    """Scores each submission between other requests' audio, as the batcher does."""

    def __init__(self, runner, frame_samples, seed):
        self.runner = runner
        self.neighbour = Span(9 * noise(frame_samples + seed % 999, seed), np.array([0]))

    def score(self, spans):
        logits, embeddings = self.runner.score([self.neighbour, *spans, self.neighbour])
        return Scores(logits[1:-1], embeddings[1:-1])


@pytest.fixture(scope="module", params=["abdoli-8000", "compact"])
def model(request):
    bundle = make_bundle(request.param)
    return bundle, load_runner(bundle, "cpu")


@given(
    seconds=st.floats(0.01, 20),
    rate=st.sampled_from([8000, 16_000, 44_100]),
    overlap=st.sampled_from([None, 0, 0.37]),
    cuts=st.lists(st.floats(0, 1), max_size=12),
    seed=st.integers(0, 9999),
)
def test_results_depend_on_the_recording_alone(model, seconds, rate, overlap, cuts, seed):
    bundle, runner = model
    samples = noise(round(seconds * rate), seed)
    samples[3 * rate : 7 * rate] = 0
    blocks = np.split(samples, sorted(round(cut * len(samples)) for cut in cuts))
    options = Options(overlap=overlap, threshold=["0.3"])

    def answer(scorer, blocks, **keywords):
        items = results(bundle, scorer, blocks, options, rate, **keywords)
        return orjson.loads(written("json", bundle, options, items))

    whole = answer(runner, [samples])
    assert answer(runner, blocks, ahead=2) == whole
    crowded = Crowded(runner, bundle.manifest.network.frame_samples, seed)
    assert answer(crowded, blocks, live=True) == nearly(whole)


def nearly(value):
    if isinstance(value, dict):
        return {key: nearly(each) for key, each in value.items()}
    if isinstance(value, list):
        return [nearly(each) for each in value]
    return pytest.approx(value, abs=2e-5) if isinstance(value, float) else value
