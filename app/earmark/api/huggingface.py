"""`POST /huggingface`: what `InferenceClient.audio_classification` sends and expects."""

import io
from contextlib import closing
from typing import Annotated, BinaryIO, Literal

import orjson
from pydantic import Base64Bytes, BaseModel, Field, ValidationError
from starlette.types import Scope

from earmark.api.classify import Classify
from earmark.api.queries import ClassifyQuery, ModelQuery, parse_query
from earmark.errors import InvalidInput, LimitExceeded, invalid_parameters
from earmark.inference.results import Summary
from earmark.serving.jobs import Chunks, classify_file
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

    def work(self, file: BinaryIO, model: LoadedModel, query: ClassifyQuery) -> Chunks:
        is_json = file.read(64).lstrip().startswith(b"{")
        file.seek(0)
        if is_json:
            request = _parse(file)
            file, parameters = io.BytesIO(request.inputs), request.parameters
            activation = model.bundle.manifest.activation
            if parameters and parameters.function_to_apply not in (None, activation):
                raise InvalidInput(
                    f"This model's scores come from a {activation}. Leave out function_to_apply.",
                    code="invalid_parameter",
                )
            if parameters and parameters.top_k is not None:
                query = query.model_copy(update={"top_k": parameters.top_k})
        with closing(classify_file(self.service, file, model, query)) as items:
            for item in items:
                if isinstance(item, Summary):
                    ranked = list(item.probabilities.items())[: query.top_k or None]
                    yield orjson.dumps([{"label": name, "score": score} for name, score in ranked])
                else:
                    yield b""


def _parse(file: BinaryIO) -> HuggingFaceRequest:
    if len(data := file.read(MAX_JSON_BYTES + 1)) > MAX_JSON_BYTES:
        raise LimitExceeded(
            f"A JSON body may hold {MAX_JSON_BYTES:,} bytes. Send the audio itself as the body, "
            "with top_k in the URL.",
            code="upload_limit",
        )
    try:
        return HuggingFaceRequest.model_validate_json(data)
    except ValidationError as error:
        raise invalid_parameters(error.errors()) from error
