"""The OpenAPI document: what FastAPI derives, and the routes, keys and problems that it cannot."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from earmark.api import embed, problems
from earmark.api.huggingface import HuggingFaceRequest
from earmark.api.queries import ClassifyQuery
from earmark.api.schemas import BINARY, Classification, LabelScore, upload_body
from earmark.formats.exports import MEDIA_TYPES

Json = dict[str, Any]

DESCRIPTION = """Classifies environmental sound. Send a recording to `POST /classify`.

Live audio goes to the WebSocket `/stream?sample_rate=16000&encoding=s16le`, which OpenAPI cannot
describe: binary messages of mono PCM in, the objects of `format=ndjson` out, and the text message
`end` for the summary."""

ERRORS = {
    400: "The body cannot be read",
    401: "The key is missing, unknown, expired or revoked",
    403: "The key is not an admin key, or is limited to other models",
    404: "No such model, version, alias or key",
    408: "The client stalled",
    409: "Refused as things stand; `detail` says why",
    413: "Past a limit on size, length, channels or sample rate",
    422: "The upload or a parameter is not valid",
    429: "At capacity; see `Retry-After`",
    503: "The model, the device, the registry or the disk is not available; see `Retry-After`",
}
ERRORS_BY_TAG = {
    "Classify": (401, 403, 404, 408, 413, 422, 429, 503),
    "Models": (401, 403, 404, 422, 503),
    "Admin": (400, 401, 403, 404, 408, 409, 413, 422, 503),
    "Operations": (401, 403, 503),
    "Probes": (503,),
}
AUDIO = "A recording in any common format"
REFERENCE = "#/components/schemas/{model}"


def document(app: FastAPI) -> Json:
    derived = FastAPI.openapi(app)
    models = (Classification, embed.Embeddings, HuggingFaceRequest, LabelScore, problems.Problem)
    _, own = models_json_schema([(each, "validation") for each in models], ref_template=REFERENCE)
    schemas = {**derived["components"]["schemas"], **own["$defs"]}
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    paths = {
        "/classify": {"post": _classify()},
        "/embed": {"post": _embed()},
        "/huggingface": {"post": _huggingface()},
    }
    return {
        **derived,
        "paths": {
            path: {method: _completed(operation) for method, operation in item.items()}
            for path, item in (paths | derived["paths"]).items()
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _schema(name: str) -> Json:
    return {"$ref": REFERENCE.format(model=name)}


def _completed(operation: Json) -> Json:
    (tag,) = operation["tags"]
    content = {problems.MEDIA_TYPE: {"schema": _schema("Problem")}}
    errors = {
        str(status): {"description": ERRORS[status], "content": content}
        for status in ERRORS_BY_TAG[tag]
    }
    successes = {key: each for key, each in operation["responses"].items() if key < "300"}
    key: list[Json] = [{"key": []}]
    security = {"Probes": [], "Admin": key}.get(tag, [*key, {}])
    return {**operation, "responses": successes | errors, "security": security}


def _parameters(names: Iterable[str], query: type[ClassifyQuery] = ClassifyQuery) -> list[Json]:
    fields, parameters = query.model_json_schema()["properties"], []
    for name in names:
        field = fields[name]
        field |= field.pop("anyOf", [{}])[0]  # in a URL, null is spelt by leaving it out
        schema = {key: value for key, value in field.items() if value not in (None, [])}
        description = schema.pop("description")
        parameters.append(
            {"name": name, "in": "query", "description": description, "schema": schema}
        )
    return parameters


def _classify() -> Json:
    first = ["model", "format"]
    names = first + [name for name in ClassifyQuery.model_fields if name not in first]
    content: Json = {kind: {"schema": {"type": "string"}} for kind in MEDIA_TYPES.values()}
    content[MEDIA_TYPES["json"]] = {"schema": _schema("Classification")}
    return {
        "operationId": "classify",
        "tags": ["Classify"],
        "summary": "Classify a recording",
        "description": "The content decides the audio's format; the name and content type do not.",
        "parameters": _parameters(names),
        "requestBody": upload_body(AUDIO),
        "responses": {"200": {"description": "In the `format` asked for", "content": content}},
    }


def _embed() -> Json:
    content = {
        embed.MEDIA_TYPES["json"]: {"schema": _schema("Embeddings")},
        embed.MEDIA_TYPES["npy"]: {"schema": BINARY},
    }
    return {
        "operationId": "embed",
        "tags": ["Classify"],
        "summary": "Give each frame's embedding",
        "parameters": _parameters(["model", "format", "overlap"], embed.EmbedQuery),
        "requestBody": upload_body(AUDIO),
        "responses": {"200": {"description": "In the `format` asked for", "content": content}},
    }


def _huggingface() -> Json:
    body = upload_body(AUDIO)
    body["content"]["application/json"] = {"schema": _schema("HuggingFaceRequest")}
    content = {"application/json": {"schema": {"type": "array", "items": _schema("LabelScore")}}}
    return {
        "operationId": "classify_for_huggingface",
        "tags": ["Classify"],
        "summary": "Classify for Hugging Face's InferenceClient",
        "parameters": _parameters(["model", "top_k", "aggregate", "overlap"]),
        "requestBody": body,
        "responses": {"200": {"description": "Most probable first", "content": content}},
    }
