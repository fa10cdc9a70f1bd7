"""What a user says about a model that does not say it itself."""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from earmark.errors import InvalidInput, LimitExceeded
from earmark.model.network import BaseNetwork

DEFAULT_FRAME_SECONDS = 10
LONG_FRAME_SECONDS = 5
MAX_LABEL_BYTES = 8 << 20
LABEL_COLUMNS = ("display_name", "label", "name", "class", "category")


class Flags(NamedTuple):
    sample_rate: int | None = None
    frame_seconds: float | None = None
    labels: Path | None = None
    activation: Literal["softmax", "sigmoid", "none"] | None = None
    ontology: Path | None = None

    def allow_only(self, *names: str, source: str) -> None:
        for name, value in self._asdict().items():
            if value is not None and name not in names:
                raise InvalidInput(f"Leave out --{name.replace('_', '-')}: {source} has its own.")

    def frame_samples(self, sample_rate: int, fixed: int | None) -> int | None:
        """`fixed` is the only length that the model takes, if there is one."""
        if (seconds := self.frame_seconds) is None:
            return fixed
        if not 0.01 <= seconds <= 600:
            raise InvalidInput("--frame-seconds must be from 0.01 to 600.")
        if fixed and abs(fixed / sample_rate - seconds) > 0.01:
            raise InvalidInput(
                f"The model takes {fixed:,} samples, which is {fixed / sample_rate:g} s at "
                f"{sample_rate} Hz, and not {seconds:g} s. Leave out --frame-seconds."
            )
        return fixed or round(seconds * sample_rate)

    def read_labels(self) -> tuple[str, ...] | None:
        """A label on each line, a table with a column of them, or JSON."""
        if not (path := self.labels):
            return None
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise LimitExceeded(f"{path} is too large to be a list of labels.")
        try:
            text = path.read_text("utf-8-sig")
            found = _json_labels(text) if path.suffix.lower() == ".json" else _text_labels(text)
        except (ValueError, csv.Error) as error:
            raise InvalidInput(f"{path} must be UTF-8 text with a label on each line.") from error
        labels = tuple(filter(None, map(str.strip, found)))
        if not labels:
            raise InvalidInput(f"{path} holds no labels. Put one on each line.")
        label, count = Counter(labels).most_common(1)[0]
        if count > 1:
            raise InvalidInput(f"{path} has {label[:100]!r} {count} times. Labels must differ.")
        return labels


def usual_overlap(network: BaseNetwork) -> float:
    """Few sounds are cut by the edge of a long frame, and overlapping would double the work."""
    return 0 if network.frame_seconds >= LONG_FRAME_SECONDS else 0.5


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Turns a manifest's refusal into a sentence."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"{part}: " for part in problem["loc"][:1])
        reason = problem["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"{source} cannot be a version: {place}{reason}.") from error


def _text_labels(text: str) -> list[str]:
    lines = text.strip().splitlines() or [""]
    for delimiter in ",;\t":
        header = [cell.strip().lower() for cell in next(csv.reader(lines[:1], delimiter=delimiter))]
        if len(header) > 1 and (names := [name for name in LABEL_COLUMNS if name in header]):
            rows = csv.DictReader(lines[1:], header, restval="", delimiter=delimiter)
            return [row[names[0]] for row in rows]
    return lines


def _json_labels(text: str) -> list[str]:
    """A list, or an object from each label's position to the label."""
    found = TypeAdapter(list[str] | dict[int, str]).validate_python(json.loads(text))
    return found if isinstance(found, list) else [found[index] for index in sorted(found)]
