"""`POST /embed`: audio as for `/classify`, and a vector for each frame."""

import io
from collections.abc import Iterator
from typing import Literal

import numpy as np
import orjson
from pydantic import BaseModel, Field
from starlette.types import Scope

from earmark.api.classify import Classify
from earmark.api.queries import ClassifyQuery, parse_query
from earmark.api.schemas import AnsweringModel
from earmark.arrays import Floats
from earmark.audio.decode import Recording
from earmark.formats.spools import ByteSpool
from earmark.inference.classify import classify
from earmark.inference.pipeline import EmbedOptions
from earmark.inference.results import Summary, rounded
from earmark.serving.admission import check_disk
from earmark.serving.files import UploadedFile, wait_in_line
from earmark.serving.jobs import Chunks, Job
from earmark.serving.model import LoadedModel

MEDIA_TYPES = {"json": "application/json", "npy": "application/octet-stream"}


class EmbedQuery(ClassifyQuery, EmbedOptions):
    format: Literal["json", "npy"] = Field(  # type: ignore[assignment]
        "json", description="npy is the vectors alone, as one float32 array."
    )


class Embeddings(BaseModel):
    """The lists have an item for each frame of `/classify`."""

    model: AnsweringModel
    starts: list[float]
    ends: list[float]
    warnings: list[str]
    vectors: list[list[float]] = Field(description="A silent frame's is all zeros")


class Embed(Classify):
    media_types = MEDIA_TYPES

    def query(self, scope: Scope) -> ClassifyQuery:
        query: EmbedQuery = parse_query(EmbedQuery, scope["query_string"])
        return query

    def work(
        self, job: Job, file: UploadedFile, model: LoadedModel, query: ClassifyQuery
    ) -> Chunks:
        """Nothing is sent until the end, so that a recording that fails is never a 200."""
        service, vectors, as_json = self.service, ByteSpool(), query.format == "json"
        starts, ends = list[float](), list[float]()
        yield from wait_in_line(service, job, file)
        try:
            with Recording(file.content, service.limits, file.name) as recording:
                for item in classify(
                    recording, model.id, model.bundle, job, query, model.runner.ahead
                ):
                    if isinstance(item, Summary):
                        summary = item
                    elif len(rows := item.table.embeddings):
                        check_disk(0, service.settings.min_free_disk_bytes)
                        vectors.add(_json_rows(rows, bool(starts)) if as_json else rows.tobytes())
                        starts += map(rounded, item.table.starts.tolist())
                        ends += map(rounded, item.table.ends.tolist())
                    yield b""
            model.audio_seconds.inc(summary.audio.duration)
            if as_json:
                yield from _json(summary, starts, ends, vectors)
            else:
                yield _npy_header(len(starts), model.bundle.manifest.network.embedding_width)
                yield from vectors.chunks()
        finally:
            vectors.clear()


def _json_rows(rows: Floats, follows_others: bool) -> bytes:
    return b"," * follows_others + orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _json(
    summary: Summary, starts: list[float], ends: list[float], vectors: ByteSpool
) -> Iterator[bytes]:
    model, warnings = summary.model._asdict(), summary.warnings
    head = {"model": model, "starts": starts, "ends": ends, "warnings": warnings}
    yield orjson.dumps(head)[:-1] + b',"vectors":['
    yield from vectors.chunks()
    yield b"]}"


def _npy_header(frames: int, width: int) -> bytes:
    header, fields = io.BytesIO(), {"descr": np.dtype(np.float32).str, "fortran_order": False}
    np.lib.format.write_array_header_1_0(header, fields | {"shape": (frames, width)})
    return header.getvalue()
