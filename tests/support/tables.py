"""One pair of recordings as each tool would describe it: a.wav and b.wav, of 15 s each."""

import csv
import io
import json

import numpy as np

from tests.support.datasets import write

EVENTS = {"a.wav": [(0.5, 5, "dog"), (10, 13, "rooster")], "b.wav": [(1, 4, "dog")]}
FLAT = [(file, *event) for file, events in EVENTS.items() for event in events]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
STARTS = {"a.wav": 0, "b.wav": 15}


def write_recordings(folder, seconds=dict.fromkeys(EVENTS, 15)):  # noqa: B008
    for name, length in seconds.items():
        write(folder / name, np.zeros(length * 1000), 1000)
    return folder


def lines(header, row):
    """`row` is formatted with each event's file, start, end and label, and its times in Raven."""
    rows = []
    for file, start, end, label in FLAT:
        run_on = {"S": STARTS[file] + start, "E": STARTS[file] + end}
        rows.append(row.format(f=file, s=start, e=end, l=label, d=end - start, **run_on))
    return "\n".join([header, *rows]).strip() + "\n"


def regions(file):
    return [{"start": a, "end": b, "channel": 0, "labels": [label]} for a, b, label in EVENTS[file]]


def task(address, *annotations):
    """Each annotation is a list of values, or a dict that holds one as `values`."""

    def annotation(values, control="label", **fields):
        results = [{"from_name": control, "to_name": "audio", "value": each} for each in values]
        return {"result": results, "was_cancelled": False, **fields}

    each = [annotation(**a) if isinstance(a, dict) else annotation(a) for a in annotations]
    return {"id": 1, "data": {"audio": address}, "annotations": each, "predictions": []}


def flat(records, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, [*records[0]], delimiter=separator)
    writer.writeheader()
    for record in records:
        writer.writerow(
            {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in record.items()}
        )
    return text.getvalue()


_MINIMAL = [
    {
        "annotation_id": 1,
        "annotator": 1,
        "id": 1,
        "url": f"/data/local-files/?d=farm%2F{file}",
        "sounds": regions(file),
    }
    for file in EVENTS
]
_RESULTS = [
    {
        "file": file,
        "probabilities": {},
        "events": [{"start": a, "end": b, "label": c} for a, b, c in events],
    }
    for file, events in EVENTS.items()
]

SAMPLES = {
    "events.csv": lines(
        "file,start,end,label,probability,start_time,end_time",
        "{f},{s},{e},{l},0.99,2026-05-01T05:30:00.000+00:00,2026-05-01T05:30:05.000+00:00",
    ),
    "results.json": "\n".join(map(json.dumps, _RESULTS)),
    "strong.tsv": lines("filename\tonset\toffset\tevent_label", "{f}\t{s}\t{e}\t{l}"),
    "meta.txt": lines("", "audio/{f}\tfarm\t{s}\t{e}\t{l}"),
    "offsets.selections.txt": lines(
        RAVEN + "Begin Path\tFile Offset (s)\tClass\tAnnotation",
        "1\tSpectrogram 1\t1\t{S}\t{E}\tC:\\old\\{f}\t{s}\tAnimal\t{l}",
    ),
    "sequence.selections.txt": lines(
        RAVEN + "Begin File\tSpecies", "1\tSpectrogram 1\t1\t{S}\t{E}\t{f}\t{l}"
    ),
    "joined.selections.txt": lines(
        RAVEN + "Begin File\tSpecies", "1\tSpectrogram 1\t1\t{s}\t{e}\t{f}\t{l}"
    ),
    "BirdNET_SelectionTable.txt": lines(
        RAVEN + "Common Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)",
        "1\tSpectrogram 1\t1\t{S}\t{E}\t{l}\tcode\t0.9\t/old/{f}\t{s}",
    ),
    "BirdNET_CombinedTable.csv": lines(
        "Start (s),End (s),Scientific name,Common name,Confidence,File",
        "{s},{e},Gen sp,{l},0.9,{f}",
    ),
    "BirdNET_RTable.csv": lines(
        "filepath,start,end,scientific_name,common_name,confidence", "{f},{s},{e},Gen sp,{l},0.9"
    ),
    "BirdNET_Kaleidoscope.csv": lines(
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,TOP1MATCH,TOP1DIST", "/old,farm,{f},{s},{d},{l},0.9"
    ),
    "project.json": json.dumps(
        [task(f"/data/upload/3/0a1b2c3d-{file}", regions(file)) for file in EVENTS]
    ),
    "project-min.json": json.dumps(_MINIMAL, indent=2),
    "project.csv": flat(_MINIMAL),
    "project.tsv": flat(_MINIMAL, "\t"),
}
