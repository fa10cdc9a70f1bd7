"""Reading a request's body: in memory while it is small, then in a file with no name."""

import asyncio
import io
import tempfile
from typing import BinaryIO, Self

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from earmark.api.problems import HttpError, client_gone
from earmark.api.queries import ClassifyQuery
from earmark.errors import InvalidInput, LimitExceeded
from earmark.serving.admission import check_disk
from earmark.serving.service import Service

MEMORY_BYTES = 2 << 20
WRITE_BYTES = 1 << 20  # of a larger upload: one such part is written while the next is received
FORM_BYTES = 1 << 16  # allowed for what a form puts around its file
MAX_FIELDS = 100

Pieces = list[bytes | memoryview]


def declared_bytes(scope: Scope) -> int:
    return int(scope["state"]["headers"].get(b"content-length", 0))


def stalled(seconds: float, what: str) -> HttpError:
    message = f"The client {what} for {seconds:g} seconds (EARMARK_STALL_SECONDS). Try again."
    return HttpError(408, message, "stalled")


class Upload:
    """The multipart field `file`, or else the whole body."""

    def __init__(self, service: Service, max_bytes: int, limit_name: str) -> None:
        self._settings = service.settings
        self._max_bytes, self._limit_name = max_bytes, limit_name
        self._pieces: Pieces = []
        self._spool: BinaryIO | None = None
        self._spooled_bytes = 0
        self._writing: asyncio.Future[None] | None = None
        self.name: str | None = None  # the form's name for the file, once it is read

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pieces.clear()
        if self._writing:
            self._writing.cancel()
        if self._spool:
            await asyncio.to_thread(self._spool.close)  # freeing gigabytes takes a while

    async def read_without_slot(self, request: Request) -> BinaryIO:
        async def receive() -> Message:
            try:
                async with asyncio.timeout(self._settings.stall_seconds):
                    return await request.receive()
            except TimeoutError:
                raise stalled(self._settings.stall_seconds, "sent nothing") from None

        return await self.read(request.scope, receive)

    async def read(self, scope: Scope, receive: Receive) -> BinaryIO:
        """`receive` must give up on a client that stalls."""
        content_type = scope["state"]["headers"].get(b"content-type", b"")
        is_form = content_type[:19].lower() == b"multipart/form-data"
        form = _Form(content_type, self._pieces) if is_form else None
        allowed = self._max_bytes + (FORM_BYTES if form else 0)
        if (declared := declared_bytes(scope)) > allowed:
            raise self._too_large()
        if declared > MEMORY_BYTES:
            floor = self._settings.min_free_disk_bytes
            await asyncio.to_thread(check_disk, declared, floor)

        received = flushed = 0
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise client_gone()
            if (received := received + len(message["body"])) > allowed:
                raise self._too_large()
            (form.write if form else self._pieces.append)(message["body"])
            if not message["more_body"]:
                scope["state"]["body_read"] = True
                break
            if received > MEMORY_BYTES and received - flushed > WRITE_BYTES:
                await self._start_writing()
                flushed = received

        if form:
            form.finish()
            self.name = form.file_name
        if self._spooled_bytes + sum(map(len, self._pieces)) > self._max_bytes:
            raise self._too_large()
        if flushed:
            await (await self._start_writing())
            assert self._spool
            self._spool.seek(0)
            return self._spool
        file = io.BytesIO(b"".join(self._pieces))
        self._pieces.clear()
        return file

    async def _start_writing(self) -> asyncio.Future[None]:
        if self._writing:
            await self._writing
        pieces, self._pieces[:] = self._pieces.copy(), []
        self._spooled_bytes += sum(map(len, pieces))
        self._writing = asyncio.get_running_loop().run_in_executor(None, self._write, pieces)
        return self._writing

    def _write(self, pieces: Pieces) -> None:
        check_disk(MEMORY_BYTES, self._settings.min_free_disk_bytes)
        self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
        self._spool.writelines(pieces)
        self._spool.flush()

    def _too_large(self) -> LimitExceeded:
        return LimitExceeded(
            f"The upload is past the limit of {self._max_bytes:,} bytes ({self._limit_name}). "
            "Send a smaller one.",
            code="upload_limit",
        )


class _Form:
    """Adds the bytes of the field `file` to `pieces`, without copying them."""

    def __init__(self, content_type: bytes, pieces: Pieces) -> None:
        self._pieces = pieces
        self._names: list[str] = []
        self._header = self._disposition = b""
        self._ended = False
        self.file_name: str | None = None
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise _bad_form("has no boundary. Leave the Content-Type header to your HTTP client")
        self._boundary = boundary
        self._parser: MultipartParser | None = None

    def write(self, data: bytes) -> None:
        try:
            self._parser = self._parser or MultipartParser(
                self._boundary,
                {
                    "on_header_field": self._on_header,
                    "on_header_value": self._on_header,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_part,
                    "on_part_data": self._on_data,
                    "on_end": self._on_end,
                },
            )
            self._parser.write(data)
        except FormParserError as error:
            raise _bad_form("is malformed. Let your HTTP client build it") from error

    def finish(self) -> None:
        self._parser = None  # it and this object refer to each other
        if not self._ended:
            raise _bad_form("is cut off, or lacks the boundary that its Content-Type names")
        if "file" not in self._names:
            found = ", ".join(repr(name[:50]) for name in self._names[:5]) or "none"
            raise _bad_form(f"has no field `file` (its fields: {found}). Send the file under it")

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        header, self._header = self._header, b""
        if header[:19].lower() == b"content-disposition":
            self._disposition = header[19:]

    def _on_part(self) -> None:
        options = parse_options_header(self._disposition)[1]
        name = options.get(b"name", b"").decode(errors="replace")
        if name == "file" and name in self._names:
            raise _bad_form("has two files. Send each in a request of its own")
        if name in ClassifyQuery.model_fields:
            raise _bad_form(f"has a field `{name}`. Give that in the URL instead: ?{name}=")
        if len(self._names) == MAX_FIELDS:
            raise _bad_form(f"has more than {MAX_FIELDS} fields. Send only `file`")
        if name == "file":
            self.file_name = options.get(b"filename", b"").decode(errors="replace") or None
        self._names.append(name)
        self._disposition = b""

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._names[-1] == "file":
            self._pieces.append(memoryview(data)[start:end])

    def _on_end(self) -> None:
        self._ended = True


def _bad_form(what: str) -> InvalidInput:
    return InvalidInput(f"The multipart form {what}.", code="invalid_form")
