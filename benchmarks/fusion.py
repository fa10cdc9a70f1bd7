"""Networks alone and combined, on a dataset's official folds. Nothing is chosen on a test fold."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from earmark import Model
from earmark.importers.ensemble import combine
from earmark.runtime.runners import load_runner, resolve_device
from earmark.settings import Settings
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.progress import Watcher
from earmark_trainer.train import Job, Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--folds", type=int, nargs="+", required=True)
    parser.add_argument("--architectures", nargs="+", default=["compact", "abdoli-16000"])
    parser.add_argument("--epochs", type=int, default=60)
    arguments, settings = parser.parse_args(), Settings()
    cache, device = settings.home.expanduser() / "cache", resolve_device(settings.device)
    recipe, accuracies = Recipe(epochs=arguments.epochs), defaultdict[str, list[float]](list)
    for fold in arguments.folds:
        bundles = {}
        for name in arguments.architectures:
            job = Job(
                [arguments.dataset], cache, name, recipe=recipe, test_fold=fold, device=device
            )
            run = Run(job, Watcher())
            bundles[name] = run.served(run.plan.final)
        test = run.clips.subset(run.plan.final.test)
        for name, bundle in (bundles | {"combined": combine(bundles)}).items():
            answers = answer(Model(bundle, load_runner(bundle, device)), test)
            accuracies[name].append(100 * (answers.top & answers.targets).any(axis=1).mean())
    print("| Network | Mean | Folds |\n|---|--:|---|")
    for name, folds in accuracies.items():
        print(f"| {name} | {statistics.mean(folds):.2f} | {', '.join(f'{x:.2f}' for x in folds)} |")


if __name__ == "__main__":
    main()
