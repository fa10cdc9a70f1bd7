"""Models and their history, for a person at a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from earmark.cli.output import print_table, say, when

if TYPE_CHECKING:
    from earmark.model.manifest import Manifest
    from earmark.registry.records import (
        Change,
        Comparison,
        Model,
        PromotionPlan,
        Pruning,
        RollbackPlan,
        ShadowReport,
        Version,
    )

DISAGREEMENTS_SHOWN = 10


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
    for model in models:
        for version in model.versions:
            _print_warnings(version, version.warnings)


def print_version(version: "Version", manifest: "Manifest") -> None:
    facts = {
        "published": f"{when(version.created_at)} by {version.actor}",
        "digest": version.digest,
        "architecture": f"{version.architecture}, {version.parameters:,} parameters",
        "frames": f"{version.frame_seconds:g} s at {version.sample_rate} Hz,"
        f" overlapping by {manifest.overlap:.0%}",
        "outputs": f"{manifest.activation}, aggregated by {manifest.aggregate}",
        "precision": "int8 on a CPU that suits it" if manifest.int8 else "float32",
        "labels": ", ".join(version.labels),
        "stored clips": version.clips
        and f"{version.clips.count:,}, {'held out' if version.clips.held_out else 'trained on'}",
        **version.metrics,
        **manifest.provenance,
    }
    rows = (
        (name.replace("_", " "), f"{value:.4g}" if isinstance(value, float) else value)
        for name, value in facts.items()
        if not isinstance(value, list | dict | None)
    )
    print_table(("version", str(version)), rows)
    _print_warnings(version, version.warnings)


def print_shadow(name: str, report: "ShadowReport") -> None:
    shadow, current = f"{name}:{report.version}", f"{name}:{report.against}"
    say(f"{shadow} shadows {_percent(report.share)} of {report.alias}.")
    if report.agreement is None:
        say("No clip has been compared yet.")
    else:
        say(f"It agrees with {current} on {report.agreement:.1%} of {report.compared:,} clips.")
    if report.skipped:
        say(f"Clips that the server was too busy for: {report.skipped:,}.")
    if report.failed:
        say(f"Clips on which the comparison failed: {report.failed:,}. See the server's log.")
    if pairs := report.disagreements[:DISAGREEMENTS_SHOWN]:
        rows = ((pair.label, pair.shadow_label, pair.clips) for pair in pairs)
        print_table((f"VERSION {report.against}", f"VERSION {report.version}", "CLIPS"), rows)


def print_promotion(change: "Change") -> None:
    say(f"{describe(change)}. {_verdict(change.overridden, change.comparison)}".rstrip())
    _print_warnings(f"{change.name}:{change.version}", change.warnings)


def print_promotion_plan(plan: "PromotionPlan") -> None:
    outcome = "would be refused" if plan.objections else "would pass"
    say(f"The promotion {outcome}. {_verdict(plan.objections, plan.comparison)}")
    _print_warnings(f"{plan.name}:{plan.version}", plan.warnings)


def print_pruning(pruning: "Pruning") -> None:
    if not pruning.files:
        return say("Every stored file is in use.")
    print_table(("FILE", "BYTES"), ((file.name, f"{file.bytes:,}") for file in pruning.files))
    if pruning.removed:
        return say("These files were removed.")
    if pruning.owner:
        return say("No version refers to these files. Add --remove to remove them.")
    return say(
        "No version here refers to these files, but another database may: this one does not own"
        " the storage. If it should, run `earmark models claim-storage`."
    )


def print_history(changes: Sequence["Change"]) -> None:
    rows = (
        (
            when(change.at),
            change.actor,
            describe(change) + (", forced" if change.forced else ""),
            _why(change),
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
        "end_canary": f"Ended the canary {change.name}:{change.canary}, and left {alias} at"
        f" version {change.version}",
        "shadow": f"Let {version} shadow {_percent(change.share or 0)} of {alias}",
        "end_shadow": f"Ended {version}'s shadowing of {alias}",
        "unalias": f"Removed the alias {alias} from {version}",
        "delete": f"Deleted {version}",
    }[change.action]


def describe_rollback(plan: "RollbackPlan") -> str:
    alias = f"{plan.name}@{plan.alias}"
    if plan.canary:
        return (
            f"end the canary {plan.name}:{plan.canary}, and leave {alias} at version {plan.version}"
        )
    return f"move {alias} from version {plan.previous} to version {plan.version}"


def _why(change: "Change") -> str:
    remarks = " ".join([_verdict(change.overridden, change.comparison), *change.warnings]).strip()
    return f"{change.reason} {remarks and f'({remarks})'}".strip()


def _verdict(objections: str, comparison: "Comparison | None") -> str:
    """A comparison that speaks against the candidate is among the objections already."""
    summary = comparison.summary if comparison and not comparison.worse else ""
    return f"{objections} {summary}".strip()


def _print_warnings(version: object, warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"Warning for {version}: {warning}")


def _aliases(model: "Model", number: int) -> str:
    names = [alias for alias, version in model.aliases.items() if version == number]
    names += [
        f"{_percent(canary.share)} of {alias}"
        for alias, canary in model.canaries.items()
        if canary.version == number
    ]
    names += [f"shadow of {a}" for a, shadow in model.shadows.items() if shadow.version == number]
    return ", ".join(sorted(names))


def _accuracy(version: "Version") -> str | None:
    if version.accuracy is None:
        return None
    return f"{version.accuracy:.1%}" + (" (see warning)" if version.warnings else "")


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
