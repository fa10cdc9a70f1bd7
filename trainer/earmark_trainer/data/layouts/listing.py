"""A table of files and labels: AudioFolder, ESC-50, UrbanSound8K, TUT/TAU, or anyone's own."""

import re
from dataclasses import replace
from pathlib import Path

from earmark_trainer.data.layouts.dataset import FOLD, PARTS, Dataset, Entry, Part
from earmark_trainer.data.layouts.files import Files, fold_case
from earmark_trainer.data.layouts.table import Table, read_table

AUDIO_NAME = re.compile(r".+\.(wav|flac|ogg|opus|mp3|m4a|aac|aiff?|webm)", re.IGNORECASE)
NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


def read_listing(path: Path) -> Table | None:
    def unheaded(cells: list[str]) -> list[str] | None:
        pair = any(cells[1:2]) and not any(cells[2:]) and AUDIO_NAME.fullmatch(cells[0])
        return ["file", "label"] if pair else None

    table = read_table(path, lambda columns: {"file", "label"} <= columns, unheaded)
    if table and not table.headed and not AUDIO_NAME.fullmatch(table.rows[min(table.rows)]["file"]):
        return None  # it has a header after all, such as `file,author`
    return table


def listed(tables: list[Table], files: Files) -> Dataset:
    entries: dict[tuple[Path, Part | None], Entry] = {}
    skipped = {}
    official = _official_parts(files)
    for table in tables:
        separators = _label_separators(table)
        named = part_of(table.path, files) if len(tables) > 1 else None
        for line, row in table.rows.items():
            path = find_file(table, line, files)
            if row["label"].casefold() in NOTHING:
                skipped[path] = f"Line {line} gives it no label. Use `background` for none."
                continue
            entry = describe(table, line, path, files)
            part = entry.part if row["part"] else (official.get(path.name) or named or entry.part)
            earlier = entries.get((path, part), entry).labels  # a row for each label works too
            labels = (*earlier, *_labels(row["label"], separators))
            entries[path, part] = replace(entry, labels=labels, part=part)
    names = ", ".join("/".join([*files.folders(table.path), table.path.name]) for table in tables)
    return Dataset(files.root, f"files listed in {names}", list(entries.values()), skipped)


def find_file(table: Table, line: int, files: Files) -> Path:
    written = table.rows[line]["file"]
    if not written:
        raise table.error(line, "it names no file. Fill it in, or delete the row.")
    first, *others = files.find(written, table.path.parent)
    if others:
        raise table.error(line, f"{written!r} may be {first} or {others[0]}. Give its folder too.")
    return first


def describe(table: Table, line: int, path: Path, files: Files) -> Entry:
    """A row's source, fold and part. The last two may come from its file's folders."""
    row = {
        key: "" if cell.casefold() in NOTHING else cell for key, cell in table.rows[line].items()
    }
    fold = re.fullmatch(r"(?:fold[ _-]?)?(\d{1,6})(?:[.,]0+)?", row["fold"], re.IGNORECASE)
    if row["fold"] and not fold:
        raise table.error(line, f"the fold {row['fold']!r} is not a whole number.")
    part = PARTS.get(row["part"].casefold())
    if row["part"] and not part:
        raise table.error(line, f"the split {row['part']!r} is not train, validation or test.")
    placed = place(path, files, row["label"])
    return Entry(
        path,
        source=fold_case(row["source"]) or None,
        fold=int(fold[1]) if fold else placed.fold,
        part=part or placed.part,
    )


def place(path: Path, files: Files, label: str = "") -> Entry:
    """The fold and part that a file's folders give. One named for its label is a class's."""
    names = [name.casefold() for name in files.folders(path) if name.casefold() != label.casefold()]
    fold = next((int(match[1]) for match in map(FOLD.fullmatch, names) if match), None)
    return Entry(path, fold=fold, part=next(filter(None, map(PARTS.get, names)), None))


def part_of(path: Path, files: Files) -> Part | None:
    """The part that a file's folder or name gives: `test/metadata.csv`, or `test.csv`."""
    names = [name.casefold() for name in (*files.folders(path), *re.split(r"[\W_]", path.stem))]
    return next((PARTS[name] for name in names if name in PARTS), None)


def _label_separators(table: Table) -> str:
    """A comma may belong to a label ("Bee, wasp"), so it separates only on other evidence."""
    cells = {row["label"] for row in table.rows.values()}
    plural = table.headings["label"] in {"labels", "classes", "categories", "tags"}
    alone = any(
        cell.startswith("[") or ("," in cell and cells & set(_labels(cell, ","))) for cell in cells
    )
    return ";|," if plural or alone else ";|"


def _labels(cell: str, separators: str) -> list[str]:
    if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas saves one
        return [name for _, name in re.findall(r"""(['"])(.+?)\1""", cell)] or _labels(
            cell[1:-1], separators
        )
    return [name.strip() for name in re.split(f"[{separators}]", cell) if name.strip()]


def _official_parts(files: Files) -> dict[str, Part]:
    """TUT and TAU keep their split beside the table, in `evaluation_setup`."""
    stems: dict[str, Part] = {"fold1_train": "train", "fold1_evaluate": "test"}
    return {
        Path(row["file"]).name: stems[path.stem]
        for path in files.tables
        if path.parent.name == "evaluation_setup" and path.stem in stems
        if (table := read_listing(path))
        for row in table.rows.values()
    }
