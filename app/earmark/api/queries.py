"""The query strings of the routes that classify."""

from functools import lru_cache
from typing import Annotated, TypeVar
from urllib.parse import parse_qs

from pydantic import Field

from earmark.errors import InvalidInput
from earmark.formats.exports import Format
from earmark.inference.options import Options
from earmark.serving.live import Encoding

ANY_CASE = {"aggregate", "encoding", "format"}


class ModelQuery(Options):
    model: str | None = Field(
        None, description="A reference: birds, birds@staging or birds:3. Default: the server's."
    )


class ClassifyQuery(ModelQuery):
    format: Format = Field("json", description="ndjson is sent as it is computed.")


class StreamQuery(ModelQuery):
    sample_rate: Annotated[int, Field(gt=0)]
    encoding: Encoding = "s16le"
    follow: bool = False


Query = TypeVar("Query", bound=ModelQuery)


@lru_cache(maxsize=256)
def parse_query(kind: type[Query], query_string: bytes) -> Query:
    fields: dict[str, object] = {}
    for name, values in parse_qs(query_string.decode(errors="replace")).items():
        if name not in kind.model_fields or kind.model_fields[name].default == ():
            fields[name] = values
        elif len(set(values)) > 1:
            raise InvalidInput(f"`{name}` is given twice. Give it once.", code="invalid_parameter")
        else:
            fields[name] = values[0].lower() if name in ANY_CASE else values[0]
    return kind.parse(fields)
