"""Search by example with YAMNet, and what reviewing detections adds to a detector.

    python -m benchmarks.search --data DATA [--tuning] [--site NAME] [precision] [speed] [review]

precision  The share of the first ten matches that touch a true event of the example's class.
           An event counts once, so a sound that is listed twice is one miss.
speed      A first search beside `classify`, and a repeated search of 100 hours.
review     F1 before and after training on 96 verdicts, which the site's truth gives.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.pretrained import parser, print_table, yamnet_file
from benchmarks.server import EARMARK
from benchmarks.sites import SITES, make_site
from earmark.batch.clips import Cutting
from earmark.batch.detections import Detection, choose, read_detections
from earmark.batch.review import Review, Verdicts
from earmark.batch.search import Search
from earmark.batch.sources import find
from earmark.settings import Settings

PARTS = ["precision", "speed", "review"]
TOP, HOURS, VERDICTS_A_CLASS = 10, 100, 32


class Ran(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float


def earmark(*arguments: object) -> Ran:
    """GNU time measures the memory, since a child of this process would report its parent's."""
    with tempfile.NamedTemporaryFile("r") as usage:
        command = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name, EARMARK, *arguments]
        began = time.perf_counter()
        output = subprocess.check_output([*map(str, command)], text=True, stderr=subprocess.DEVNULL)
        user, system, kilobytes = map(float, usage.read().split())
        return Ran(output, time.perf_counter() - began, user + system, kilobytes / 1000)


def touching(truth: list[Detection], path: Path, start: float, end: float) -> list[Detection]:
    return [
        each for each in truth if each.recording == path and each.start < end and start < each.end
    ]


def precision(site: Path) -> list[float]:
    truth, shares, lengths = read_detections(site / "archive").wanted, [], []
    with ExitStack() as stack:
        archive = find([site / "archive"], stack)
        for example in find([site / "clips"], stack).sources:
            search = Search([example], "yamnet", TOP, Settings())
            search.through(archive, None, lambda: None)
            left, right = [each for each in truth if each.label == example.path.parent.name], 0
            for match in search.matches:
                touched = touching(left, match.source.path, match.start, match.end)
                left = [each for each in left if each not in touched]
                right += bool(touched)
                lengths.append(match.end - match.start)
            shares.append(right / TOP)
    return [float(np.mean(shares)), float(np.median(lengths))]


def speed(site: Path) -> dict[str, Ran]:
    """The 100 hours are links to one, whose cached embeddings are copied."""
    example, hours = next((site / "clips").glob("*/*")), site / "hours"
    for hour in range(HOURS):
        shutil.copytree(site / "archive", hours / str(hour), copy_function=os.link)
    search = "search", "--model", "yamnet", example
    runs = {
        "`classify`, 1 hour": earmark("classify", hours / "0", "--model", "yamnet"),
        "First search, 1 hour": earmark(*search, hours / "0"),
        "Repeated search, 1 hour": earmark(*search, hours / "0"),
    }
    with ExitStack() as stack:
        cache = Search(find([example], stack).sources, "yamnet", TOP, Settings()).embedding
        first = {each.path.name: cache.path(each) for each in find([hours / "0"], stack).sources}
        for source in find([hours], stack).sources:
            if not cache.path(source).exists():
                shutil.copyfile(first[source.path.name], cache.path(source))
    return runs | {f"Repeated search, {HOURS} hours": earmark(*search, hours)}


def review(site: Path) -> list[float]:
    """The verdicts are on the annotated half hour. The archive only tests."""

    def f1_after(name: str, *datasets: Path) -> float:
        earmark("train", *datasets, "--name", name, "--from", "yamnet")
        scored = earmark("evaluate", name, site / "archive", "--json")
        return float(json.loads(scored.output)["events"]["f1"])

    before, found = f1_after(site.name, site / "clips"), site / "found.csv"
    low = "--threshold", 0.1, "--format", "csv"
    found.write_text(earmark("classify", site / "annotated", "--model", site.name, *low).output)
    detections, truth = read_detections(found), read_detections(site / "annotated").wanted
    chosen = choose(detections.wanted, None, VERDICTS_A_CLASS)
    with closing(Review(Verdicts(site / "reviewed", detections), chosen)) as session:
        heard = {each: session.heard(each) for each in chosen}
        assert not Cutting(heard, Settings().audio_limits).run(None, lambda: None)
        for each in chosen:
            labels = [true.label for true in touching(truth, *each[:3])]
            if labels and each.label not in labels:
                session.decide("other", labels[0])
            else:
                session.decide("right" if labels else "wrong")
    after = f1_after(f"{site.name}-reviewed", site / "clips", site / "reviewed")
    return [len(chosen), sum(session.verdicts.right().values()), before, after]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=PARTS)
    arguments.add_argument("--tuning", action="store_true", help="test on fold 3, not 4 and 5")
    arguments.add_argument("--site", action="append", choices=SITES)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EARMARK_HOME"] = str(Path(folder, "home"))
        earmark("models", "import", yamnet_file(options.data), "--name", "yamnet")
        sites = {name: Path(folder, name) for name in options.site or SITES}
        for name, site in sites.items():
            make_site(site, SITES[name], options.data / "esc50", tuning=options.tuning)
        for part, measure, header in [
            ("precision", precision, ["Precision in ten", "Median match, s"]),
            ("review", review, ["Verdicts", "Right", "F1 before", "F1 after"]),
        ]:
            if part in options.parts:
                rows = [
                    [name, *(f"{x:.3g}" for x in measure(site))] for name, site in sites.items()
                ]
                print_table(["Site", *header], rows)
        if "speed" in options.parts:
            runs = speed(next(iter(sites.values())))
            rows = [[name, *(f"{x:.1f}" for x in ran[1:])] for name, ran in runs.items()]
            print_table(["Command", "Seconds", "CPU seconds", "Peak memory, MB"], rows)


if __name__ == "__main__":
    main()
