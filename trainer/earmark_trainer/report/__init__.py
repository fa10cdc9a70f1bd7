"""A version's training report: one HTML page with no scripts, and nothing to fetch.

Charts are inline SVG, so the browser sets labels in any script and follows dark mode.
"""

from jinja2 import Environment, PackageLoader, StrictUndefined

from earmark.arrays import Tensors
from earmark.model.manifest import Manifest
from earmark_trainer.evaluation.metrics import Metrics
from earmark_trainer.report import charts, filters


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def render_report(manifest: Manifest, tensors: Tensors) -> str:
    """A version that was imported rather than trained has no metrics, and gets the rest."""
    templates = Environment(
        loader=PackageLoader(__name__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": _percent, "thousands": "{:,}".format}
    table = manifest.network if manifest.network.kind == "layers" else None
    return templates.get_template("page.html").render(
        manifest=manifest,
        network=manifest.network,
        metrics=Metrics.model_validate(manifest.metrics) if manifest.metrics else None,
        banks=filters.banks(table, tensors) if table else [],
        layers=filters.layer_responses(table, tensors) if table else [],
        charts=charts,
    )
