"""DCASE's lists without a header: of scenes, of tags, and of events."""

from earmark.formats.cells import AUDIO_NAME, TIME, is_name


def guess_header(cells: list[str]) -> list[str]:
    if not AUDIO_NAME.fullmatch(cells[0]):
        return []
    for before in (["file"], ["file", "scene name"]):
        times, after = cells[len(before) :][:2], cells[len(before) + 2 :]
        if after and all(map(TIME.fullmatch, times)) and not TIME.fullmatch(after[0]):
            return [*before, "start", "end", "label"]
    rest = [cell for cell in cells[1:] if cell]
    if not rest or rest[2:] or not all(map(is_name, rest)):
        return ["file"]
    if not rest[1:]:
        return ["file", "label"]
    # TUT's scenes name their source, with which the file's name begins.
    return ["file", "label", "source"] if f"/{rest[1]}_" in f"/{cells[0]}" else ["file"]
