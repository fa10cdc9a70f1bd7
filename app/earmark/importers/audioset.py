"""Google's AudioSet ontology, which says that a bark is a dog and a dog is an animal."""

import hashlib
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from earmark.errors import InvalidInput, Unavailable
from earmark.importers.download import download
from earmark.model.manifest import Ontology

URL = (
    "https://raw.githubusercontent.com/audioset/ontology/"
    "d417d32bf59c711abb5910fd2f76a0eb44697991/ontology.json"
)
SHA256 = "9c685f4403eecc3ca9be37fd7285cf212feaaea6ff7229d3e7ca89e0d1f2d15d"
CREDIT = "The AudioSet ontology by Google, CC BY-SA 4.0"
MAX_BYTES = 2 << 20  # several times the file
AMBIENT = ("Silence", "Acoustic environment")  # these and their descendants make no events

WITHOUT_IT = (
    "The AudioSet ontology was not found. Without it, labels are general (Animal for a dog), an "
    "event is repeated under its parent classes, and silence and rooms make events. To mend that, "
    f"fetch {URL} and import again with --ontology FILE."
)


class Entry(BaseModel):
    id: str
    name: str
    child_ids: list[str]


def beside(model_file: Path) -> Path | None:
    path = model_file.with_name("ontology.json")
    return path if path.is_file() else None


def has_its_labels(labels: Sequence[str]) -> bool:
    """AudioSet has 527 classes, and some models leave a few out."""
    return len(labels) >= 400 and {"Speech", "Music", "Vehicle", "Animal"} <= set(labels)


def ontology_for(
    labels: Sequence[str], given: Path | None, found: Path | str | None
) -> Ontology | None:
    """One that was not asked for goes only to a model with AudioSet's classes."""
    source = given or (found if has_its_labels(labels) else None)
    return read_ontology(source, labels) if source else None


def read_ontology(source: Path | str, labels: Sequence[str]) -> Ontology | None:
    """From a file, or from `URL`. None if that cannot be had, since the model works without."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            content = file.read(MAX_BYTES)
    else:
        try:
            content = download(source, MAX_BYTES)
        except Unavailable:
            return None
        if hashlib.sha256(content).hexdigest() != SHA256:
            return None
    try:
        entries = TypeAdapter(list[Entry]).validate_json(content.decode("utf-8-sig", "replace"))
        ontology = _among(labels, entries)
    except (ValidationError, CycleError, KeyError) as error:
        raise InvalidInput(f"{source} is not the AudioSet ontology. Fetch {URL}.") from error
    if not any(ontology.children):
        raise InvalidInput(f"{source} relates none of this model's classes to another.")
    return ontology


def _among(labels: Sequence[str], entries: Sequence[Entry]) -> Ontology:
    """A class that the model lacks hands its children on to its own parents."""
    by_id = {entry.id: entry for entry in entries}
    positions = {label: position for position, label in enumerate(labels)}
    children: dict[str, set[int]] = {}
    family: dict[str, set[int]] = {}  # each class itself, and all that are below it
    for id in TopologicalSorter({entry.id: entry.child_ids for entry in entries}).static_order():
        name, below = by_id[id].name, [by_id[child].name for child in by_id[id].child_ids]
        nearest = ({positions[each]} if each in positions else children[each] for each in below)
        children[name] = set().union(*nearest)
        itself = {positions[name]} if name in positions else set()
        family[name] = itself.union(*(family[each] for each in below))
    return Ontology(
        children=tuple(tuple(sorted(children.get(label, ()))) for label in labels),
        ambient=tuple(sorted(set().union(*(family.get(name, ()) for name in AMBIENT)))),
    )
