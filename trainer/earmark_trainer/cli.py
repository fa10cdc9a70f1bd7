"""The commands that the trainer adds to `earmark`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import earmark
from earmark.cli.output import Json, print_json, print_table, say
from earmark.cli.target import local_actor
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark_trainer.evaluation.evaluate import Tested
    from earmark_trainer.progress import Watcher

commands = typer.Typer(rich_markup_mode=None)

DATASET_HELP = "A folder for each class, a table of files and labels, or annotated recordings."
DatasetPath = Annotated[Path, typer.Argument(metavar="DATASET", help=DATASET_HELP)]
Ref = Annotated[str, typer.Argument(metavar="REF", help="Such as birds or birds:3.")]
Fold = Annotated[
    int | None,
    typer.Option(metavar="K", help="Default: the dataset's test split, or else all of it."),
]


@commands.command()
def train(
    datasets: Annotated[list[Path], typer.Argument(metavar="DATASET...", help=DATASET_HELP)],
    name: Annotated[str, typer.Option(help="The model to add a version to.")],
    ambience: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Unlabelled recordings from the site.")
    ] = None,
    arch: Annotated[
        str | None, typer.Option(help="A network to train from scratch. Default: compact.")
    ] = None,
    base: Annotated[
        str | None, typer.Option("--from", metavar="REF", help="A version to build on.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Default: the recipe's.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    test_fold: Annotated[
        int | None, typer.Option(metavar="K", help="The fold to test on. Default: the last.")
    ] = None,
    cross_validate: Annotated[
        bool, typer.Option("--cross-validate", help="Test every fold, then fit on all the data.")
    ] = False,
    recipe: Annotated[
        str | None, typer.Option(metavar="FILE.toml", help="A recipe, or a shipped one's name.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train, test and publish a version. Run it again to resume after an interruption."""
    if arch and base:
        raise InvalidInput("--from keeps its version's network. Leave out --arch or --from.")
    if cross_validate and test_fold is not None:
        raise InvalidInput("--cross-validate tests every fold. Leave out --test-fold.")

    from earmark.registry.names import PRODUCTION, check_name
    from earmark.registry.registry import Registry
    from earmark.runtime.runners import load_runner, resolve_device
    from earmark.settings import Settings
    from earmark_trainer import train as training
    from earmark_trainer.evaluation.metrics import Metrics
    from earmark_trainer.fitting import distributed
    from earmark_trainer.fitting.recipe import load_recipe
    from earmark_trainer.progress import Watcher
    from earmark_trainer.terminal import Terminal, print_results

    check_name(name)
    settings = Settings()
    chosen = load_recipe(recipe).model_copy(update={"epochs": epochs} if epochs else {})
    if chosen.fine_tune and not base:
        raise InvalidInput("This recipe fine-tunes a version. Name one with --from.")
    # The registry is opened first, so that a wrong address does not waste a night's training.
    with (
        Registry.open(settings) as registry,
        distributed.joined(resolve_device(settings.device)) as device,
        Terminal() as terminal,
    ):
        registry.files.ownership.check()
        parent = distributed.from_leader(registry.resolve(base)) if base else None
        if base and epochs and not chosen.fine_tune:
            terminal.warn("A new head has no epochs. To train all layers, add --recipe fine-tune.")
        job = training.Job(
            datasets,
            settings.home.expanduser() / "cache",
            architecture=arch or "compact",
            base=training.Base(str(parent), registry.bundle(parent)) if parent else None,
            ambience=ambience,
            recipe=chosen,
            seed=seed,
            test_fold=test_fold,
            cross_validate=cross_validate,
            device=device,
            precision=settings.precision,
        )
        trained = training.train(job, terminal if distributed.is_leader() else Watcher())
        if trained is None:
            return
        bundle, clips = trained
        check = partial(load_runner, device=device)
        version = registry.publish(name, bundle, actor=local_actor(), check=check, clips=clips)
        job.forget_checkpoints()
        serving = registry.model(name).aliases.get(PRODUCTION) == version.version

    metrics = Metrics.model_validate(bundle.manifest.metrics)
    if as_json:
        identity = {"name": name, "version": version.version, "production": serving}
        print_json(
            {**identity, "metrics": metrics, "folds": metrics.folds, "skipped": terminal.skipped}
        )
        return
    print_results(metrics)
    say(metrics.description)
    if serving:
        say(f"Published {version} as production. Try `earmark classify FILE --model {name}`.")
    else:
        say(f"Published {version}. To serve it, run `earmark models promote {version}`.")


@commands.command()
def evaluate(
    reference: Ref, dataset: DatasetPath, fold: Fold = None, as_json: Json = False
) -> None:
    """Measure a version on labelled audio, as it would be served."""
    from earmark_trainer.terminal import Terminal, print_results

    with Terminal() as terminal:
        results = _test([reference], dataset, fold, terminal)[0].evaluation
    for warning in results.warnings:
        terminal.warn(warning)
    if as_json:
        print_json({**dict(results), "skipped": terminal.skipped})
    else:
        print_results(results)
        if results.trained_on_clips and results.unseen_accuracy is not None:
            say(f"Accuracy on the clips it was not trained on: {results.unseen_accuracy:.1%}.")


@commands.command()
def compare(
    first: Ref, second: Ref, dataset: DatasetPath, fold: Fold = None, as_json: Json = False
) -> None:
    """Measure two versions on the same audio, and list where they disagree."""
    from earmark_trainer.evaluation.evaluate import compare
    from earmark_trainer.terminal import Terminal, print_comparison

    with Terminal() as terminal:
        comparison = compare(*_test([first, second], dataset, fold, terminal))
    for warning in comparison.warnings:
        terminal.warn(warning)
    if as_json:
        print_json({**dict(comparison), "skipped": terminal.skipped})
    else:
        print_comparison(comparison)


@commands.command()
def architectures(as_json: Json = False) -> None:
    """List the networks that `train --arch` takes, with their sizes for 10 classes."""
    from earmark.networks.architectures import ARCHITECTURES, network

    fields = ("parameters", "sample_rate", "frame_samples", "multiply_adds")
    tables = {name: network(name, 10) for name in ARCHITECTURES}
    rows = {name: {key: getattr(table, key) for key in fields} for name, table in tables.items()}
    if as_json:
        print_json([{"name": name, **row} for name, row in rows.items()])
    else:
        print_table(
            [key.upper().replace("_", " ") for key in ("name", *fields)],
            [[name, *(f"{value:,}" for value in row.values())] for name, row in rows.items()],
        )


def _test(
    references: list[str], path: Path, fold: int | None, watcher: "Watcher"
) -> list["Tested"]:
    from earmark.settings import Settings
    from earmark_trainer.data.layouts.read import read_dataset
    from earmark_trainer.evaluation.evaluate import evaluate_all

    models = [earmark.load(reference) for reference in references]
    cache = Settings().home.expanduser() / "cache"
    return evaluate_all(models, read_dataset(path), fold, cache, watcher)
