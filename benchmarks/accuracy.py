"""Cross-validated accuracy of networks trained from scratch, beside the papers' figures.

Each row is what `earmark train DATASET --cross-validate` reports. A run that is stopped resumes,
and rows that were finished are not trained again.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from earmark.runtime.runners import resolve_device
from earmark.settings import Settings
from earmark_trainer.fitting.recipe import Recipe, load_recipe
from earmark_trainer.progress import Watcher
from earmark_trainer.train import Job, Run

COMPARISON_EPOCHS = 60


class Row(NamedTuple):
    architecture: str
    setting: str
    recipe: Recipe
    published: float | None = None  # in %, on the paper's own data and folds
    shuffled: bool = False


def changed(name: str, **changes: object) -> Recipe:
    return Recipe.model_validate(load_recipe(name).model_dump() | changes)


def abdoli(size: str, published: float, window: str, overlap: float, rule: str = "mean") -> Row:
    recipe = changed("abdoli", window=window, overlap=overlap, aggregate=rule)
    return Row(f"abdoli-{size}", f"{window}, {overlap:.0%}, {rule}", recipe, published)


def purohit(architecture: str, seconds: float = 10) -> Row:
    published = {("m8", 10): 63.94, ("m11", 10): 60.96}.get((architecture, round(seconds)))
    recipe = changed("purohit", frame_seconds=seconds)
    return Row(architecture, f"Purohit's recipe, {seconds:g} s", recipe, published)


def earmark(architecture: str) -> Row:
    recipe = changed("default", epochs=COMPARISON_EPOCHS)
    return Row(architecture, f"Earmark's recipe, {COMPARISON_EPOCHS} epochs", recipe)


TABLE_3 = [
    abdoli("16000", 83, "hamming", 0.5),
    abdoli("16000", 85, "rectangular", 0.5),
    abdoli("16000", 87, "rectangular", 0.75),
    abdoli("gammatone", 89, "rectangular", 0.5),
]
TABLES = {
    "compact": [Row("compact", "Earmark's recipe", load_recipe())],
    "recipes": [
        row
        for paper in (*TABLE_3[2:], purohit("m8"))
        for row in (paper._replace(published=None), earmark(paper.architecture))
    ],
    "abdoli-table-2": [
        abdoli("50999", 83, "hamming", 0.5),
        abdoli("32000", 82, "hamming", 0.5, "vote"),
        TABLE_3[0],
        abdoli("8000", 80, "hamming", 0.5),
        abdoli("1600", 77, "hamming", 0.5),
    ],
    "abdoli-table-3": TABLE_3,
    "abdoli-shuffled": [row._replace(shuffled=True) for row in TABLE_3],
    "purohit-figure-2": [
        purohit(name, seconds) for name in ("m5", "m8", "m11") for seconds in (0.5, 1, 2, 5, 10)
    ],
    "purohit-figure-3": [
        *map(purohit, ("m5", "m8", "m11", "m15", "m18", "m34-res")),
        *map(purohit, ("m5-mfcc", "m8-mfcc", "m11-mfcc")),
    ],
}


def fold_accuracies(job: Job) -> list[float]:
    return [100 * fold.accuracy for fold in Run(job, Watcher()).metrics().folds]


def line(row: Row, folds: list[float]) -> str:
    published = f"{row.published:g}" if row.published else ""
    each = ", ".join(f"{accuracy:.2f}" for accuracy in folds)
    mean = statistics.mean(folds)
    return f"| `{row.architecture}` | {row.setting} | {published} | {mean:.2f} | {each} |"


def table_on_dataset(text: str) -> tuple[str, Path]:
    table, _, dataset = text.partition("=")
    if table not in TABLES or not dataset:
        raise argparse.ArgumentTypeError(f"give TABLE=DATASET, with one of {', '.join(TABLES)}")
    return table, Path(dataset).expanduser()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Tables: {', '.join(TABLES)}.")
    parser.add_argument("tables", nargs="+", metavar="TABLE=DATASET", type=table_on_dataset)
    parser.add_argument("--jobs", type=int, default=1, help="rows to train at once")
    parser.add_argument("--epochs", type=int, help="in place of the recipes', for a quick trial")
    arguments, settings = parser.parse_args(), Settings()
    cache, device = settings.home.expanduser() / "cache", resolve_device(settings.device)

    def job(row: Row, dataset: Path) -> Job:
        epochs = arguments.epochs or row.recipe.epochs
        return Job(
            (dataset,),
            cache,
            row.architecture,
            recipe=row.recipe.model_copy(update={"epochs": epochs}),
            cross_validate=True,
            shuffled=row.shuffled,
            device=device,
        )

    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        jobs = [job(row, dataset) for table, dataset in arguments.tables for row in TABLES[table]]
        results = {each: pool.submit(fold_accuracies, each) for each in dict.fromkeys(jobs)}
        for table, dataset in arguments.tables:
            print(f"\n{table} on {dataset.name}, {device}; accuracy in %\n")
            print("| Network | Setting | Published | Mean | Folds |\n|---|---|--:|--:|---|")
            for row in TABLES[table]:
                print(line(row, results[job(row, dataset)].result()), flush=True)


if __name__ == "__main__":
    main()
