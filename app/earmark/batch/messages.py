"""How a result travels from a worker process: chunks, the last with its warnings, or an error."""

from collections.abc import Callable, Generator, Iterator

from earmark.batch.sources import Source
from earmark.batch.workers import Warnings, Work
from earmark.formats.spools import CHUNK_BYTES

Message = bytes | tuple[bytes, Warnings] | Exception


def messages(work: Work, source: Source) -> Iterator[Message]:
    """Does the work within a worker process. Chunks are joined, since each message has a cost."""
    warnings, joined = Warnings(), bytearray()
    try:
        for chunk in work(source, warnings):
            joined += chunk
            if len(joined) >= CHUNK_BYTES:
                yield bytes(joined)
                joined.clear()
    except Exception as error:
        yield error
    else:
        yield bytes(joined), warnings


def receive(
    next_message: Callable[[], Message], warnings: Warnings
) -> Generator[bytes, None, Exception | None]:
    """The other end of `messages`. Returns the work's error; one of the connection is raised."""
    while isinstance(message := next_message(), bytes):
        yield message
    if isinstance(message, Exception):
        return message
    yield message[0]
    warnings += message[1]
    return None
