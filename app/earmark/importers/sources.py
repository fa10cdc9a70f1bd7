"""Telling what kind of model a user has named."""

from pathlib import Path

from earmark.errors import Unavailable
from earmark.importers.flags import Flags
from earmark.importers.onnx import import_onnx
from earmark.importers.yamnet import import_yamnet, is_yamnet
from earmark.model import archive
from earmark.model.bundle import Bundle


def read_source(source: str, flags: Flags) -> Bundle:
    path = Path(source)
    if source.lower().startswith("hf:") or (path / "config.json").is_file():
        return _import_checkpoint(source, flags)
    if path.suffix.lower() == ".onnx":
        return import_onnx(path, flags)
    if is_yamnet(source):
        flags.allow_only("ontology", source="YAMNet")
        return import_yamnet(source, flags.ontology)
    flags.allow_only(source="a bundle")
    if path.is_dir():
        return archive.read_folder(path)
    with path.open("rb") as file:
        return archive.read_zip(file)


def _import_checkpoint(source: str, flags: Flags) -> Bundle:
    try:
        from earmark.importers.huggingface import import_huggingface
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"A Hugging Face model needs the huggingface extra, and {error.name} is not "
            "installed. Run: pip install 'earmark[huggingface]'"
        ) from error
    return import_huggingface(source, flags)
