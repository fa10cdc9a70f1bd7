"""Results as plain text, for a pipe."""

from collections.abc import Iterator
from itertools import chain

from earmark.cli.output import printable
from earmark.formats.documents import Document
from earmark.formats.export import Export
from earmark.inference.options import Options

UNKNOWN = "(unknown)"


def shown_label(summary: Document) -> str:
    if summary["label"] is not None:
        return printable(summary["label"])
    return UNKNOWN if summary["probabilities"] else "(silent)"


def _number(value: float | None, decimals: int = 3) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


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
        numbers = [_number(probability), _number(summary["unknown"])]
        yield summary["file"], shown_label(summary), *numbers
        if self._brief:
            return
        for label, value in summary["probabilities"].items():
            yield "", "class", label, _number(value)
        for event in chain.from_iterable(self._events.chunks()):
            numbers = [_number(event[name]) for name in ("probability", "start", "end")]
            yield "", "event", event["label"], *numbers, _number(event["snr_db"], decimals=1)
