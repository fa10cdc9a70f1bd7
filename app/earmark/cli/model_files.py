"""The commands of `earmark models` that bring a model in, or take one out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli.output import Json, note, report
from earmark.cli.target import ApiKey, Url, administer
from earmark.errors import Conflict, InvalidInput
from earmark.registry.names import PRODUCTION, check_name

if TYPE_CHECKING:
    from earmark.model.bundle import Bundle

commands = typer.Typer()

Ref = Annotated[str, typer.Argument(metavar="REF", help="NAME, NAME@ALIAS or NAME:VERSION.")]


@commands.command()
def export(
    reference: Ref,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another file.")] = False,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Write a version's bundle to one zip."""
    from earmark.registry.storage import write_whole

    if not file.parent.is_dir():
        raise InvalidInput(f"There is no folder {file.parent}. Make it first.")
    with administer(url, key) as registry:
        version = registry.resolve(reference)
        data = registry.export(version)
    if file.exists() and not (file.is_file() and (overwrite or file.read_bytes() in (b"", data))):
        raise Conflict(f"{file} exists. Choose another name, or add --overwrite.")
    write_whole(file, data)
    report(as_json, {**version.model_dump(), "file": file}, f"Wrote {version} to {file}.")


@commands.command("import")
def import_model(
    source: Annotated[
        str, typer.Argument(help="A bundle's zip or folder; or `yamnet`, or its .tflite file.")
    ],
    name: Annotated[str, typer.Option(help="The model that it becomes a version of.")],
    ontology: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For YAMNet: AudioSet's ontology.json."),
    ] = None,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Add a bundle, or Google's YAMNet, as a new version."""
    check_name(name)
    with administer(url, key) as registry:
        version = registry.publish(name, _read(source, ontology))
        serving = any(
            model.name == name and model.aliases.get(PRODUCTION) == version.version
            for model in registry.models()
        )
    next_step = "It is in production." if serving else f"Next: earmark models promote {version}"
    report(as_json, version, f"Imported {version}. {next_step}")


def _read(source: str, ontology: Path | None) -> "Bundle":
    from earmark.importers.audioset import WITHOUT_IT
    from earmark.importers.yamnet import import_yamnet, is_yamnet
    from earmark.model import archive

    if is_yamnet(source):
        if not (bundle := import_yamnet(source, ontology)).manifest.ontology:
            note(f"Warning: {WITHOUT_IT}")
        return bundle
    if ontology:
        raise InvalidInput("--ontology is for YAMNet. A bundle already holds its own, or none.")
    if Path(source).is_dir():
        return archive.read_folder(Path(source))
    with Path(source).open("rb") as file:
        return archive.read_zip(file)
