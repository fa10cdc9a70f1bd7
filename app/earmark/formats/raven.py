"""Raven's selection tables."""

from collections.abc import Iterator, Sequence

from earmark.formats.documents import Document
from earmark.formats.export import Table, as_text, probability_and_clock


class Raven(Table):
    """A selection table. Raven lays several recordings end to end, and counts time across them."""

    _selections = 0
    _offset_seconds = 0.0

    def _header(self) -> Sequence[str]:
        return (
            *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
            *("Low Freq (Hz)", "High Freq (Hz)", "Annotation"),
            *("Probability", "Clock Start", "Clock End"),
            *(("Begin Path", "File Offset (s)") if self._file() else ()),
        )

    def _row(self, event: Document) -> Sequence[str]:
        self._selections += 1
        return (
            *(str(self._selections), "Spectrogram 1", "1"),
            *(f"{self._offset_seconds + event[edge]:.6f}" for edge in ("start", "end")),
            *("0.0", str(self._summary["audio"]["sample_rate"] / 2), as_text(event["label"])),
            *probability_and_clock(event),
            *((*file, f"{event['start']:.6f}") if (file := self._file()) else ()),
        )

    def _pieces(self) -> Iterator[bytes]:
        yield from super()._pieces()
        self._offset_seconds += self._summary["audio"]["duration"]
