"""`POST /huggingface`: what `InferenceClient.audio_classification` sends and expects."""

from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import Annotated, BinaryIO, Literal, cast

import orjson
from pydantic import Base64Bytes, BaseModel, Field, ValidationError
from starlette.types import Scope

from earmark.api.classify import Classify
from earmark.api.queries import ClassifyQuery, ModelQuery, parse_query
from earmark.api.uploads import MEMORY_BYTES
from earmark.errors import InvalidInput, LimitExceeded, invalid_parameters
from earmark.inference.results import Summary
from earmark.serving.files import UploadedFile, classify_file, wait_in_line
from earmark.serving.jobs import Chunks, Job
from earmark.serving.model import LoadedModel

MAX_JSON_BYTES = 64 << 20  # JSON is parsed in memory


class HuggingFaceParameters(BaseModel):
    top_k: Annotated[int, Field(ge=0)] | None = None
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = Field(
        None, description="If given, it must be the model's own"
    )


class HuggingFaceRequest(BaseModel):
    inputs: Base64Bytes = Field(description="An audio file in base64")
    parameters: HuggingFaceParameters | None = None


class HuggingFace(Classify):
    def query(self, scope: Scope) -> ClassifyQuery:
        query = parse_query(ModelQuery, scope["query_string"])
        return ClassifyQuery(**{**dict(query), "frames": False})

    def work(
        self, job: Job, file: UploadedFile, model: LoadedModel, query: ClassifyQuery
    ) -> Chunks:
        is_json = file.content.read(64).lstrip().startswith(b"{")
        file.content.seek(0)
        with ExitStack() as stack:
            if is_json:
                audio = cast(BinaryIO, stack.enter_context(SpooledTemporaryFile(MEMORY_BYTES)))
                query = _apply(_unpack(file.content, audio), query, model)
                file = file._replace(content=audio, name=None)
            yield from wait_in_line(self.service, job, file)
            items = classify_file(self.service, job, file, model, query)
            stack.callback(items.close)
            for item in items:
                if isinstance(item, Summary):
                    ranked = list(item.probabilities.items())[: query.top_k or None]
                    yield orjson.dumps([{"label": name, "score": score} for name, score in ranked])
                else:
                    yield b""


def _apply(
    parameters: HuggingFaceParameters, query: ClassifyQuery, model: LoadedModel
) -> ClassifyQuery:
    activation = model.bundle.manifest.activation
    if parameters.function_to_apply not in (None, activation):
        raise InvalidInput(
            f"This model's scores come from a {activation}. Leave out function_to_apply.",
            code="invalid_parameter",
        )
    top_k = query.top_k if parameters.top_k is None else parameters.top_k
    return query.model_copy(update={"top_k": top_k})


def _unpack(file: BinaryIO, audio: BinaryIO) -> HuggingFaceParameters:
    """Writes the request's audio to `audio`, so that it is not in memory while it waits."""
    if len(data := file.read(MAX_JSON_BYTES + 1)) > MAX_JSON_BYTES:
        raise LimitExceeded(
            f"A JSON body may hold {MAX_JSON_BYTES:,} bytes. Send the audio itself as the body, "
            "with top_k in the URL.",
            code="upload_limit",
        )
    try:
        request = HuggingFaceRequest.model_validate_json(data)
    except ValidationError as error:
        raise invalid_parameters(error.errors()) from error
    audio.write(request.inputs)
    audio.seek(0)
    return request.parameters or HuggingFaceParameters()
