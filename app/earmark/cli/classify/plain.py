"""Results as plain text, for a pipe."""

from collections.abc import Iterator
from itertools import chain

from earmark.cli.output import printable
from earmark.formats.documents import Document
from earmark.formats.export import Export
from earmark.inference.options import Options


def shown_label(summary: Document) -> str:
    if summary["label"] is not None:
        return printable(summary["label"])
    return "(unknown)" if summary["probabilities"] else "(silent)"


class Plain(Export):
    """Tab-separated. A `brief` one has one line for a recording."""

    def __init__(self, options: Options, *, brief: bool) -> None:
        super().__init__(options)
        self._brief = brief

    def _pieces(self) -> Iterator[bytes]:
        return (("\t".join(map(printable, row)) + "\n").encode() for row in self._rows())

    def _rows(self) -> Iterator[tuple[str, ...]]:
        summary = self._summary
        probability = summary["probabilities"].get(summary["label"])
        yield summary["file"], shown_label(summary), f"{probability:.3f}" if probability else "-"
        if self._brief:
            return
        for label, value in summary["probabilities"].items():
            yield "", "class", label, f"{value:.3f}"
        for event in chain.from_iterable(self._events.chunks()):
            times = f"{event['start']:.3f}", f"{event['end']:.3f}"
            yield "", "event", event["label"], f"{event['probability']:.3f}", *times
