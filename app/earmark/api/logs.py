"""The log: a JSON object to a line on stderr, or plain lines on a terminal.

A thread formats and writes, so a request pays for one append, and a full pipe stops nothing.
"""

import logging
import os
import sys
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any, Self

import orjson

FLUSH_SECONDS = 0.1
BACKLOG_LINES = 50_000  # past this, the oldest are dropped
ATOMIC_BYTES = 4096  # a pipe keeps such a write whole among those of other processes

Entry = tuple[float, str, str, dict[str, Any]]  # time, level, message and fields


class Log(logging.Handler):
    def __init__(self, level: str) -> None:
        super().__init__(level.upper())
        self._entries = deque[Entry](maxlen=BACKLOG_LINES)
        self._lost_lines, self._is_cut = 0, False
        self._format = _plain if sys.stderr.isatty() else _json
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)

    def __enter__(self) -> Self:
        logging.getLogger().addHandler(self)
        logging.getLogger("earmark").setLevel(self.level)
        logging.getLogger("python_multipart").setLevel(logging.ERROR)  # it quotes the upload
        logging.captureWarnings(True)
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger().removeHandler(self)
        self._stopping.set()
        self._writer.join(timeout=2)

    def request(self, fields: dict[str, Any]) -> None:
        """Skips `logging`, whose records cost several times as much."""
        if self.level <= logging.INFO:
            self._entries.append((time.time(), "info", "request", fields))

    def emit(self, record: logging.LogRecord) -> None:
        fields = {}
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        message = record.getMessage().encode(errors="replace").decode()
        self._entries.append((record.created, record.levelname.lower(), message, fields))

    def _write(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(FLUSH_SECONDS)
            lines = b""
            while self._entries:
                line = self._line(self._entries.popleft())
                if lines and len(lines) + len(line) > ATOMIC_BYTES:
                    self._put(lines)
                    lines = b""
                lines += line
            if lines:
                self._put(lines)

    def _line(self, entry: Entry) -> bytes:
        try:
            return self._format(*entry)
        except (TypeError, ValueError):  # text that is not Unicode, such as a file's name
            return self._format(*entry[:3], {name: ascii(each) for name, each in entry[3].items()})

    def _put(self, lines: bytes) -> None:
        """Lines that cannot be written are counted, and the next write that works says so."""
        left = lines
        try:
            if self._lost_lines:
                note = f"{self._lost_lines} lines of the log could not be written"
                os.write(2, b"\n" * self._is_cut + self._format(time.time(), "warning", note, {}))
                self._lost_lines, self._is_cut = 0, False
            while left:
                left = left[os.write(2, left) :]
        except OSError:
            self._lost_lines += left.count(b"\n")
            self._is_cut |= left != lines and not lines[: -len(left)].endswith(b"\n")


def _json(created: float, level: str, message: str, fields: dict[str, Any]) -> bytes:
    entry = {"time": datetime.fromtimestamp(created, UTC), "level": level, "message": message}
    return orjson.dumps(entry | fields, option=orjson.OPT_APPEND_NEWLINE)


def _plain(created: float, level: str, message: str, fields: dict[str, Any]) -> bytes:
    traceback = fields.pop("traceback", "").splitlines()
    head = f"{datetime.fromtimestamp(created):%H:%M:%S} {level:7} {message}"
    first = " ".join([head, *(f"{name}={value}" for name, value in fields.items())])
    lines = (line if line.isprintable() else ascii(line) for line in [first, *traceback])
    return "".join(f"{line}\n" for line in lines).encode()
