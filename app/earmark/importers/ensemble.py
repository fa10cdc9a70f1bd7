"""Making one version of several."""

from collections.abc import Mapping

import numpy as np

from earmark.errors import InvalidInput
from earmark.importers.flags import explained
from earmark.model.bundle import Bundle
from earmark.model.manifest import TRAINED_ON, Ensemble, Manifest, Unknown
from earmark.runtime.onnx.foreign import seal_graph


def combine(bundles: Mapping[str, Bundle]) -> Bundle:
    """`bundles` are keyed by their versions' names. Nothing is fitted, so no metric is claimed."""
    _check_alike({name: bundle.manifest for name, bundle in bundles.items()})
    dropped = {
        "metrics": {},
        "provenance": {},
        "trained_on_files": 0,
        "ontology": None,
        "int8": None,
    }
    members = [bundle.manifest.model_copy(update=dropped) for bundle in bundles.values()]
    first = next(iter(bundles.values())).manifest
    longest = max(members, key=lambda member: member.network.frame_seconds)
    rate = max(member.network.sample_rate for member in members)
    tensors = {
        f"members.{index}.{name}": bundle.tensors[name]
        for index, (member, bundle) in enumerate(zip(members, bundles.values(), strict=True))
        for name in member.tensors
    }
    # So that a comparison still leaves out the clips that any member learned from.
    if seen := [
        each.tensors[TRAINED_ON] for each in bundles.values() if TRAINED_ON in each.tensors
    ]:
        tensors[TRAINED_ON] = np.unique(np.concatenate(seen), axis=0)
    thresholds = [dict(zip(each.labels, each.event_thresholds, strict=True)) for each in members]
    with explained("The combination"):
        manifest = Manifest(
            network=Ensemble(
                architecture=" + ".join(member.network.architecture for member in members)[:100],
                sample_rate=rate,
                frame_samples=-(
                    -longest.network.frame_samples * rate // longest.network.sample_rate
                ),
                members=tuple(members),
            ),
            labels=first.labels,
            overlap=longest.overlap,
            padding="repeat" if longest.padding == "none" else longest.padding,
            activation=first.activation,
            aggregate=first.aggregate,
            thresholds=tuple(
                float(np.mean([each[label] for each in thresholds])) for label in first.labels
            ),
            unknown=Unknown() if any(member.unknown for member in members) else None,
            ontology=first.ontology,
            provenance={
                "combined": ", ".join(bundles),
                "members": {name: bundle.manifest.provenance for name, bundle in bundles.items()},
            },
            trained_on_files=len(tensors.get(TRAINED_ON, ())),
        )
        return seal_graph(manifest, tensors)


def _check_alike(manifests: Mapping[str, Manifest]) -> None:
    if len(manifests) < 2:
        raise InvalidInput("Name at least two different versions to combine.")
    first_name, first = next(iter(manifests.items()))
    for name, manifest in manifests.items():
        if not manifest.labels:
            raise InvalidInput(f"{name} has no trained classes. Train a head on it with --from.")
        if unshared := sorted(set(manifest.labels) ^ set(first.labels)):
            raise InvalidInput(
                f"{first_name} and {name} must have the same labels, but only one of them has "
                f"{', '.join(unshared[:10])}{' and others' * (len(unshared) > 10)}."
            )
        if manifest.activation != first.activation:
            raise InvalidInput(
                f"The classes of {first_name} come from a {first.activation} and those of {name} "
                f"from a {manifest.activation}, so their probabilities mean different things."
            )
