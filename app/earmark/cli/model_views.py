"""Models and their history, for a person at a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from earmark.cli.output import print_table, when

if TYPE_CHECKING:
    from earmark.model.manifest import Manifest
    from earmark.registry.records import Change, Model, Version


def print_models(models: Sequence["Model"]) -> None:
    rows = (
        (
            version,
            _aliases(model, version.version),
            version.architecture,
            len(version.labels),
            _accuracy(version),
            when(version.created_at),
        )
        for model in models
        for version in model.versions
    )
    print_table(("VERSION", "ALIASES", "ARCHITECTURE", "LABELS", "ACCURACY", "PUBLISHED"), rows)


def print_version(version: "Version", manifest: "Manifest") -> None:
    facts = {
        "published": f"{when(version.created_at)} by {version.actor}",
        "digest": version.digest,
        "architecture": f"{version.architecture}, {version.parameters:,} parameters",
        "frames": f"{version.frame_seconds:g} s at {version.sample_rate} Hz,"
        f" overlapping by {manifest.overlap:.0%}",
        "outputs": f"{manifest.activation}, aggregated by {manifest.aggregate}",
        "labels": ", ".join(version.labels),
        **version.metrics,
        **manifest.provenance,
    }
    rows = (
        (name.replace("_", " "), f"{value:.4g}" if isinstance(value, float) else value)
        for name, value in facts.items()
        if not isinstance(value, list | dict | None)
    )
    print_table(("version", str(version)), rows)


def print_history(changes: Sequence["Change"]) -> None:
    rows = (
        (
            when(change.at),
            change.actor,
            describe(change) + (", forced" if change.forced else ""),
            f"{change.reason} {change.overridden and f'({change.overridden})'}".strip(),
        )
        for change in changes
    )
    print_table(("WHEN", "WHO", "WHAT", "WHY"), rows)


def describe(change: "Change") -> str:
    version, alias = f"{change.name}:{change.version}", change.alias
    before = f" (was {change.previous})" if change.previous else ""
    return {
        "publish": f"Published {version}",
        "promote": f"Promoted {version} to {alias}{before}",
        "rollback": f"Rolled {alias} back to {version}{before}",
        "canary": f"Gave {version} {_percent(change.share or 0)} of {alias} as a canary",
        "end_canary": f"Ended the canary: {version} answers all of {alias}",
        "unalias": f"Removed the alias {alias} from {version}",
        "delete": f"Deleted {version}",
    }[change.action]


def _aliases(model: "Model", number: int) -> str:
    names = [alias for alias, version in model.aliases.items() if version == number]
    names += [
        f"{_percent(canary.share)} of {alias}"
        for alias, canary in model.canaries.items()
        if canary.version == number
    ]
    return ", ".join(sorted(names))


def _accuracy(version: "Version") -> str | None:
    accuracy = version.metrics.get("accuracy")
    return f"{accuracy:.1%}" if isinstance(accuracy, int | float) else None


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
