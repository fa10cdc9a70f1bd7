"""Live sources, and their audio. An address may hold a password, so no message repeats one."""

import errno
import os
import re
import stat
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import av
import certifi
import numpy as np

from earmark.arrays import Floats
from earmark.audio.downmix import downmix
from earmark.audio.limits import AudioLimits
from earmark.audio.readers.ffmpeg.buffer import BlockBuffer
from earmark.errors import InvalidAudio, InvalidInput

STDIN = "-"
TLS_SCHEMES = ("rtsps", "https")
SCHEMES = ("rtsp", "http", *TLS_SCHEMES)
DEVICES = ("alsa", "pulse", "oss", "avfoundation", "dshow")
BLOCK_SECONDS = 0.1
TIMEOUT_SECONDS = 15  # above the length of an HLS segment
STALLED = f"It sent nothing for {TIMEOUT_SECONDS} seconds."
LOUDEST = 16  # of floats, whose full scale is 1
PIPE_BACKLOG_SECONDS, NETWORK_BACKLOG_SECONDS = 5, 60
# By default FFmpeg reads five seconds of audio before it gives any.
QUICK_START = {"analyzeduration": "100000", "max_probe_packets": "1"}


@dataclass(frozen=True)
class Source:
    name: str
    address: str = field(repr=False)
    raw_sample_rate: int | None = None  # of stdin, where it has no header
    verify_tls: bool = True

    @property
    def is_stdin(self) -> bool:
        return self.address == STDIN

    @property
    def backlog_seconds(self) -> float:
        """The past audio that may be waiting as it is opened, as in a streaming server's buffer."""
        if not self.is_stdin:
            return NETWORK_BACKLOG_SECONDS
        return 0 if _stdin_is_file() else PIPE_BACKLOG_SECONDS

    def blocks(self, limits: AudioLimits) -> Generator[tuple[Floats, int], None, None]:
        """Short mono blocks and their sample rate, for as long as one connection lasts."""
        buffer, seconds, asked = BlockBuffer(limits, lossy=True), 0.0, time.monotonic()
        try:
            with self._open() as container:
                if not container.streams.audio:
                    raise InvalidAudio("It has no audio. On a camera, turn the microphone on.")
                for packet in container.demux(container.streams.best("audio")):
                    with suppress(av.FFmpegError):  # a damaged packet costs only itself
                        for frame in packet.decode():
                            assert isinstance(frame, av.AudioFrame)
                            buffer.add(frame)
                            seconds += frame.samples / frame.sample_rate
                    if seconds >= BLOCK_SECONDS:
                        yield from _take(buffer)
                        seconds = 0
                    asked = time.monotonic()
        except av.FFmpegError as error:
            cause = self._cause(error, time.monotonic() - asked)
            yield from _take(buffer)
            raise InvalidAudio(cause) from None
        yield from _take(buffer)

    def _cause(self, error: av.FFmpegError, waited_seconds: float) -> str:
        if waited_seconds >= TIMEOUT_SECONDS and not self.is_stdin:
            return STALLED  # which RTSP reports as invalid data
        cause = f"{error.strerror}."  # the rest of the error's text has the address
        if error.errno == errno.EIO and self.verify_tls and self.address.startswith(TLS_SCHEMES):
            cause += " If its certificate is self-signed, set SSL_CERT_FILE to that."
        return cause

    def _open(self) -> av.container.InputContainer:
        address, format, options = self.address, None, QUICK_START.copy()
        kind, _, device = address.partition(":")
        if self.is_stdin:
            address, options["protocol_whitelist"] = "fd:", "fd"  # a playlist opens nothing more
            if self.raw_sample_rate:
                format, options["sample_rate"] = "s16le", str(self.raw_sample_rate)
            elif not _stdin_is_file():
                options["ignore_length"] = "1"  # a live WAV's header can only guess it
        elif kind in DEVICES:
            address, format = device, kind
            # PyAV's own copy of ALSA would look in the folder where it was built.
            os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
        else:
            options |= {
                "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto",
                "rtsp_transport": "tcp",  # which loses no packets, and passes firewalls
                "allowed_media_types": "audio",
                "ignore_length": "1",
                "tls_verify": str(int(self.verify_tls)),
                "ca_file": os.environ.get("SSL_CERT_FILE") or certifi.where(),
            }
        timeout = None if self.is_stdin else TIMEOUT_SECONDS
        return av.open(address, "r", format, options, metadata_errors="replace", timeout=timeout)


def _stdin_is_file() -> bool:
    return stat.S_ISREG(os.fstat(0).st_mode)


def _take(buffer: BlockBuffer) -> Generator[tuple[Floats, int], None, None]:
    buffer.flush()
    while buffer.ready:
        block = buffer.ready.pop(0)
        channels = block.channels.clip(-LOUDEST, LOUDEST)
        channels[np.isnan(channels)] = 0  # np.nan_to_num would cost more than decoding
        yield downmix(channels), block.sample_rate


def parse_sources(
    texts: Sequence[str], raw_sample_rate: int | None = None, *, verify_tls: bool = True
) -> list[Source]:
    """Each is `ADDRESS` or `NAME=ADDRESS`."""
    sources = []
    for number, text in enumerate(texts, 1):
        named = re.fullmatch(r"([^=:/]*)=(.*)", text := text.strip(), re.DOTALL)
        default = "stdin" if text == STDIN else f"source{number}"
        name, address = named.groups() if named else (default, text)
        if not re.fullmatch(r"\w[\w-]{0,63}", name):
            raise InvalidInput(f"Name source {number} with up to 64 letters, digits, _ and -.")
        sources.append(Source(name, _checked(name, address), raw_sample_rate, verify_tls))
    if len({source.name.casefold() for source in sources}) < len(sources):
        raise InvalidInput("Two sources have the same name. Give each its own: door=rtsp://...")
    if sum(source.is_stdin for source in sources) > 1:
        raise InvalidInput("Only one source can be stdin.")
    return sources


def _checked(name: str, address: str) -> str:
    kind, colon, rest = address.partition(":")
    if (kind := kind.lower()) in SCHEMES:
        check_url(address, f"The address of {name}", SCHEMES)
    elif colon and kind in DEVICES:
        if kind not in av.formats_available:
            usable = ", ".join(each for each in DEVICES if each in av.formats_available)
            raise InvalidInput(f"This FFmpeg has no {kind} devices. It has: {usable or 'none'}.")
    elif address != STDIN:
        raise InvalidInput(
            f"{name} is not a live source. Give an rtsp:// or http:// URL, a device such as "
            "alsa:default, or - for stdin. For a file, use `earmark classify`."
        )
    return kind + colon + rest


def check_url(url: str, what: str, schemes: Sequence[str]) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_whole = (parts.hostname or "").encode("idna") and parts.port != 0 and not parts.fragment
        if parts.scheme in schemes and is_whole and url.isprintable():
            return
    raise InvalidInput(
        f"{what} must be written as {schemes[0]}://HOST:PORT/PATH, with USER:PASSWORD@ before "
        "the host if it needs them. In a password, write / as %2F, ? as %3F and # as %23."
    )
