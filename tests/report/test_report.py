import re
from html import unescape

import numpy as np
import pytest
from playwright.sync_api import expect

from earmark.model.manifest import Manifest
from earmark.networks.architectures import ARCHITECTURES, network
from earmark_trainer.evaluation.events import Tally, event_results
from earmark_trainer.evaluation.metrics import Answers, Fold, Metrics, measure
from earmark_trainer.report import charts, filters, render_report
from tests.support.browser import chromium, new_page, overflows

AWKWARD = (
    "<script>alert(1)</script>",
    "$5 {{ x }} & $6",
    "犬の鳴き声",
    "نباح الكلب",
    '"' + "w" * 199,
)


def weights(table):
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in table.tensors.items()}


def metrics(labels, *, multi_label=False, folds=5, epochs=30):
    rng = np.random.default_rng(0)
    targets = np.tile(np.eye(len(labels), dtype=bool), (8, 1))
    scores = np.exp(1.5 * rng.standard_normal(targets.shape) + 5 * targets).astype(np.float32)
    probabilities = scores / scores.sum(1, keepdims=True)
    answers = Answers(
        targets, probabilities, scores == scores.max(1, keepdims=True), probabilities > 0.5
    )
    counts = np.tile([6, 2, 1, 3], (10, len(labels), 1))
    tally = Tally(1800, {"only": counts[0].sum(0)}, counts, [])
    sizes = {"train_clips": 280, "validation_clips": 40, "test_clips": 80, "leaked_sources": 0}
    return Metrics(
        **dict(measure(answers, labels, multi_label=multi_label))
        | {"events": event_results(tally, labels, "mixtures")},
        protocol="cross-validation",
        description="The mean of the folds.",
        evaluation_fingerprint="f" * 64,
        folds=[Fold(name=f"fold {n + 1}", accuracy=0.8 + 0.03 * n, **sizes) for n in range(folds)],
        curves=[
            {"loss": 2 / n, "validation_loss": 0.3 + 2 / n, "validation_accuracy": 0.9 - 0.8 / n}
            for n in range(1, epochs + 1)
        ],
        warnings=["Two files were <b>unreadable</b>."],
    )


def report(measured, architecture="abdoli-16000", **fields):
    labels = [result.label for result in measured.classes]
    table = network(architecture, len(labels))
    manifest = Manifest(
        network=table, labels=labels, metrics=measured.model_dump(mode="json"), **fields
    )
    return render_report(manifest, weights(table))


def text(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def test_it_states_the_measured_figures_and_the_provenance():
    measured = metrics(["cat", "dog", "rain"])
    said = text(report(measured, provenance={"seed": 7, "recipe": {"gain_db": [-6, 6]}}))
    assert "Event F1 0.80 95% interval 0.80 to 0.80 False events an hour 6.0" in said
    assert f"Clip accuracy {measured.accuracy:.1%} on 24 clips" in said
    assert f"Macro F1 {measured.macro_f1:.1%}" in said
    for result in measured.classes:
        assert f"{result.label} 8 {result.precision:.1%} {result.recall:.1%}" in said
    assert "Accuracy over folds median 86.0%" in said
    assert "seed 7 recipe gain db -6, 6" in said


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_shows_its_filters_even_without_metrics(architecture):
    table = network(architecture, 2)
    page = render_report(Manifest(network=table, labels=("a", "b")), weights(table))
    assert "data:image/png" in page
    assert 3 <= page.count("<b>Convolution") <= filters.LAYERS_SHOWN
    assert "Macro F1" not in page


@pytest.mark.parametrize("classes", [2, 50, 500])
def test_it_is_small_enough_to_travel_in_a_bundle(classes):
    page = report(metrics([f"class {n}" for n in range(classes)], epochs=300))
    assert f"class {classes - 1}" in page
    assert len(page.encode()) < 200_000


def test_a_multi_label_model_has_average_precision_instead_of_confusion():
    said = text(report(metrics(["a", "b"], multi_label=True, folds=1, epochs=0)))
    assert "Mean average precision" in said
    assert "Confusion matrix" not in said
    assert "Accuracy over folds" not in said


def test_curves_leave_out_what_was_not_recorded():
    epochs = [{"loss": loss, "validation_loss": None} for loss in (0.0, float("nan"), 0.0)]
    [curves] = charts.learning_curves(epochs)
    assert curves.lines == {"training": [(1, 0), (3, 0)]}
    assert curves.plot.across.ticks == [0, 1, 2, 3]


def test_whiskers_stop_short_of_an_outlier():
    assert charts.box([0.2, 0.8, 0.82, 0.84, 0.86])[1:] == (0.8, 0.8, 0.82, 0.84, 0.86)


def test_a_filter_peaks_at_the_frequency_that_it_passes():
    table = network("abdoli-16000", 2)
    tensors = weights(table)
    hertz = np.arange(16, 0, -1) * 437.5
    tensors["layers.0.weight"][:, 0, 0] = np.cos(2 * np.pi * np.outer(hertz, range(64)) / 16_000)
    learned, in_order, _ = (bank.gains.argmax(1) * 31.25 for bank in filters.banks(table, tensors))
    assert learned == pytest.approx(hertz, abs=63)
    assert in_order == pytest.approx(hertz[::-1], abs=63)
    nyquists = [layer.nyquist_hertz for layer in filters.layer_responses(table, tensors)]
    assert nyquists == [8000, 500, 31.25, 15.625]


def test_in_a_browser_labels_stay_text_and_fit_a_phone():
    measured = metrics(AWKWARD)
    with chromium() as browser, new_page(browser, viewport={"width": 360, "height": 700}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.set_content(report(measured, provenance={"dataset": "<img src=x>"}))
        expect(page.locator(".matrix [scope=row]")).to_have_text(list(AWKWARD))
        expect(page.locator(".warning")).to_have_text(measured.warnings)
        cell = measured.confusion[0]
        row = page.locator(".matrix tr").nth(1 + AWKWARD.index(cell.true))
        expect(row.locator("td").nth(AWKWARD.index(cell.predicted))).to_have_text(str(cell.clips))
        assert page.locator("script, img").count() == 0
        assert not [url for url in requests if not url.startswith("data:")]
        assert not overflows(page)
