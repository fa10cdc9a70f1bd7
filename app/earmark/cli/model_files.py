"""The commands of `earmark models` that bring a model in, or take one out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from earmark.cli.output import Json, note, report
from earmark.cli.target import ApiKey, Url, administer
from earmark.errors import Conflict, InvalidInput
from earmark.registry.names import PRODUCTION, check_name

if TYPE_CHECKING:
    from earmark.cli.admin import LocalAdmin
    from earmark.cli.remote_admin import RemoteAdmin
    from earmark.model.bundle import Bundle

commands = typer.Typer()

NewName = Annotated[str, typer.Option(help="The model that it becomes a version of.")]
Ref = Annotated[str, typer.Argument(metavar="REF", help="NAME, NAME@ALIAS or NAME:VERSION.")]


@commands.command()
def export(
    reference: Ref,
    file: Annotated[
        Path, typer.Argument(dir_okay=False, help="FILE.onnx, or else a bundle's zip.")
    ],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another file.")] = False,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Write a version to one file: its bundle, or an ONNX graph."""
    from earmark.disk import write_whole

    if not file.parent.is_dir():
        raise InvalidInput(f"There is no folder {file.parent}. Make it first.")
    with administer(url, key) as registry:
        version = registry.resolve(reference)
        data = registry.export(version)
    if file.suffix.lower() == ".onnx":
        from earmark.formats.onnx_file import write_onnx
        from earmark.model.archive import unpack

        data = write_onnx(unpack(data))
    if file.exists() and not (file.is_file() and (overwrite or file.read_bytes() in (b"", data))):
        raise Conflict(f"{file} exists. Choose another name, or add --overwrite.")
    write_whole(file, data)
    report(as_json, {**version.model_dump(), "file": file}, f"Wrote {version} to {file}.")


@commands.command("import")
def import_model(
    source: Annotated[
        str,
        typer.Argument(
            help="A bundle's zip or folder; FILE.onnx; hf:ID or a checkpoint's folder; "
            "or `yamnet` or its .tflite file."
        ),
    ],
    name: NewName,
    sample_rate: Annotated[
        int | None, typer.Option(min=1000, help="For ONNX: the rate that the graph hears.")
    ] = None,
    frame_seconds: Annotated[
        float | None, typer.Option(help="For a model that takes any length. Default: 10.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A label on each line, in the scores' order."),
    ] = None,
    activation: Annotated[
        Literal["softmax", "sigmoid", "none"] | None,
        typer.Option(
            case_sensitive=False, help="What makes probabilities of the scores; none if they are."
        ),
    ] = None,
    ontology: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For AudioSet's classes: its ontology.json."),
    ] = None,
    int8: Annotated[
        Path | None,
        typer.Option(
            metavar="AUDIO", exists=True, help="For a bundle: recordings to set 8-bit scales from."
        ),
    ] = None,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Add a bundle, an ONNX file, a Hugging Face model or YAMNet as a new version."""
    from earmark.importers import audioset
    from earmark.importers.flags import Flags
    from earmark.importers.sources import read_source

    check_name(name)
    with administer(url, key) as registry:
        bundle = read_source(
            source, Flags(sample_rate, frame_seconds, labels, activation, ontology)
        )
        if int8:
            from earmark.importers.int8 import with_int8

            bundle = with_int8(bundle, int8)
        if audioset.has_its_labels(bundle.manifest.labels) and not bundle.manifest.ontology:
            note(f"Warning: {audioset.WITHOUT_IT}")
        _publish(registry, name, bundle, "Imported", as_json)


@commands.command()
def combine(
    references: Annotated[
        list[str], typer.Argument(metavar="REF REF...", help="Versions with the same labels.")
    ],
    name: NewName,
    as_json: Json = False,
    url: Url = None,
    key: ApiKey = None,
) -> None:
    """Make one version that averages the probabilities of several."""
    from earmark.importers import ensemble
    from earmark.model import archive

    check_name(name)
    with administer(url, key) as registry:
        versions = map(registry.resolve, references)
        bundles = {str(version): archive.unpack(registry.export(version)) for version in versions}
        _publish(registry, name, ensemble.combine(bundles), "Combined them as", as_json)


def _publish(
    registry: "LocalAdmin | RemoteAdmin", name: str, bundle: "Bundle", done: str, as_json: bool
) -> None:
    version = registry.publish(name, bundle)
    serving = any(
        model.name == name and model.aliases.get(PRODUCTION) == version.version
        for model in registry.models()
    )
    next_step = "It is in production." if serving else f"Next: earmark models promote {version}"
    if not version.labels:
        next_step = f"It has no trained classes. Next: earmark train DATASET --from {version}"
    report(as_json, version, f"{done} {version}. {next_step}")
