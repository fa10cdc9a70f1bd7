"""What one cell of a table says: a time, or labels."""

import re
import unicodedata
from collections.abc import Iterable

NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
AUDIO_NAME = re.compile(r".+\.(wav|flac|og[ga]|opus|mp[34]|m4a|aac|aiff?|webm)", re.IGNORECASE)
TIMES_HINT = (
    "Write seconds from the start of the file, as in 75.5. "
    "If a label is for its whole file, remove the start column."
)

TIME = re.compile(
    r"((?:\d{1,9}:){0,2})(\d{0,20}[.,]?\d{1,30}(?:e[+-]?\d{1,2})?) ?s?", re.IGNORECASE
)
THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([,.])\d{3})+(?!\1)[.,]\d+")
UNSURE_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
SURE_DECIMALS = re.compile(r"([.,])(\d{1,2}|\d{4,})$")

# A comma with no space after it is not prose, unless it is within a number or a chemical's name.
BARE_COMMA = re.compile(r"(?<!\d),(?! )|,(?![ \d])")
NO_NAME = re.compile(r"\{|.*://|\d*\.\d*[1-9]$")  # an object, an address, a score


def is_blank(cell: str) -> bool:
    return cell.casefold() in NOTHING


def is_name(text: str) -> bool:
    return not NO_NAME.match(text) and not AUDIO_NAME.fullmatch(text)


class Times:
    """Reads a table's times. Its other cells tell whether `1,234` may be a thousand."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._decimal_marks = {match[1] for cell in cells if (match := SURE_DECIMALS.search(cell))}

    def seconds(self, cell: str, column: str) -> float:
        """Raises ValueError with a sentence about the cell."""
        text = re.sub(r"[ '](?=\d{3}\b)", "", unicodedata.normalize("NFKC", cell))
        unsure = UNSURE_DECIMALS.fullmatch(text)
        if unsure and self._decimal_marks == {".", ","} - {unsure[1]}:
            raise ValueError(f"{cell!r} is ambiguous. Write it without a thousands separator.")
        if grouped := THOUSANDS.fullmatch(text):
            text = text.replace(grouped[1], "")
        if not (match := TIME.fullmatch(text)):
            raise ValueError(f"the {column} {cell[:60]!r} is not a time. {TIMES_HINT}")
        minutes = 0
        for part in match[1].split(":")[:-1]:
            minutes = 60 * minutes + int(part)
        return 60 * minutes + float(match[2].replace(",", "."))


def commas_separate(names: Iterable[str]) -> bool:
    """A comma and a space may be within a label, as in "Bee, wasp". They are between labels if one
    of the pieces is also found alone."""
    pieces = {piece.strip() for name in names for piece in BARE_COMMA.split(name)}
    return any(part.strip() in pieces for name in pieces if "," in name for part in name.split(","))


def split_at_commas(text: str, at_every_comma: bool) -> list[str]:
    pieces = text.split(",") if at_every_comma else BARE_COMMA.split(text)
    return [name for piece in pieces if (name := piece.strip())]


def labels_in(cell: str, at_every_comma: bool) -> tuple[str, ...]:
    """Raises ValueError for what is plainly not a label, such as JSON, a file or a score."""
    listed = cell.startswith("[") and cell.endswith("]")  # as JSON and pandas write a list
    text = cell[1:-1].strip() if listed else cell
    labels = [name for _, name in re.findall(r"""(['"])(.+?)\1""", text)] if listed else []
    labels = labels or [
        name
        for piece in re.split("[;|]", text)
        for name in split_at_commas(piece, listed or at_every_comma)
    ]
    one_hot = len(labels) > 2 and {*labels} <= {"0", "1", "0.0", "1.0"}
    if one_hot or not all(map(is_name, [text, *labels])):
        raise ValueError(
            f"{cell[:60]!r} is not the name of a class. Call the column of classes `label`."
        )
    return tuple(labels)
