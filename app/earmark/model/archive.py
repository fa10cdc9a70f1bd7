"""A bundle as one zip, or as a folder. Nothing that is read here is trusted, or run."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Annotated

from pydantic import Field, TypeAdapter, ValidationError

from earmark.arrays import Tensors
from earmark.errors import InvalidBundle, LimitExceeded
from earmark.model.bundle import Bundle
from earmark.model.format1 import OldManifest, convert
from earmark.model.manifest import Manifest
from earmark.model.weights import dump_weights, load_weights

MANIFEST, WEIGHTS, REPORT = "manifest.json", "weights.safetensors", "report.html"
MAX_BUNDLE_BYTES = 512 << 20
MAX_FILE_BYTES = {MANIFEST: 16 << 20, WEIGHTS: MAX_BUNDLE_BYTES, REPORT: 32 << 20}
MAX_ZIP_ENTRIES = 100
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
ADVICE = "Use a zip made by `earmark models export`."
ANY_FORMAT = TypeAdapter[Manifest](
    Annotated[OldManifest | Manifest, Field(discriminator="format")], config={"defer_build": True}
)

Files = Mapping[str, tuple[int, Callable[[], IO[bytes]]]]  # by name: its size, and how to open it


def pack(bundle: Bundle) -> bytes:
    """The same bundle always gives the same bytes."""
    return _zip(_dump(bundle))


def pack_folder(folder: Path) -> bytes:
    """A trusted folder's files as they are, so that the digest is the same in every release."""
    return _zip({path.name: path.read_bytes() for path in _paths(folder)})


def unpack(data: bytes) -> Bundle:
    _check_size("The bundle", len(data), MAX_BUNDLE_BYTES)
    if data.count(b"PK\1\2") > MAX_ZIP_ENTRIES:  # zipfile would build an object for each
        raise InvalidBundle(f"The zip holds more than {MAX_ZIP_ENTRIES} files. {ADVICE}")
    with _unzipped(io.BytesIO(data)) as files:
        return _load(files)


def read_manifest(file: IO[bytes]) -> Manifest:
    """Of a zip that was checked when it was stored. The weights are not read."""
    with _unzipped(file) as files:
        return _current(_parse_manifest(_read(files, MANIFEST)), {})[0]


def read_report(file: IO[bytes]) -> str | None:
    """Of a zip that was checked when it was stored. The weights are not read."""
    with _unzipped(file) as files:
        return _read_report(files)


def read_zip(file: IO[bytes]) -> Bundle:
    """`file` must be seekable."""
    _check_size("The bundle", file.seek(0, io.SEEK_END), MAX_BUNDLE_BYTES)
    file.seek(0)
    return unpack(file.read())


def read_folder(folder: Path) -> Bundle:
    paths = _paths(folder)
    return _load({path.name: (path.stat().st_size, partial(io.FileIO, path)) for path in paths})


def write_folder(bundle: Bundle, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REPORT).unlink(missing_ok=True)
    for name, data in _dump(bundle).items():
        (folder / name).write_bytes(data)


def _dump(bundle: Bundle) -> dict[str, bytes]:
    files = {
        MANIFEST: bundle.manifest.model_dump_json().encode() + b"\n",
        WEIGHTS: dump_weights(bundle.tensors),
    }
    return files if bundle.report is None else {**files, REPORT: bundle.report.encode()}


def _paths(folder: Path) -> list[Path]:
    return [folder / name for name in MAX_FILE_BYTES if (folder / name).is_file()]


def _zip(files: Mapping[str, bytes]) -> bytes:
    """Weights hardly compress, so nothing is compressed."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # a plain Unix file
            archive.writestr(entry, data)
    return buffer.getvalue()


@contextmanager
def _unzipped(file: IO[bytes]) -> Iterator[Files]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield _members(archive)
    except (*ZIP_ERRORS, OverflowError) as error:
        raise InvalidBundle(f"This is not a whole, readable zip ({error}). {ADVICE}") from error


def _members(archive: zipfile.ZipFile) -> Files:
    """People also zip the unpacked folder, with a model card and their system's hidden files."""
    files: dict[str, tuple[int, Callable[[], IO[bytes]]]] = {}
    for entry in archive.infolist():
        path, shown = PurePosixPath(entry.filename.replace("\\", "/")), repr(entry.filename[:100])
        if path.is_absolute() or ".." in path.parts:
            raise InvalidBundle(f"The path {shown} leads out of the zip. {ADVICE}")
        if not path.name or entry.is_dir() or path.name.startswith(".") or path.suffix == ".md":
            continue
        if path.name not in MAX_FILE_BYTES or path.name in files:
            raise InvalidBundle(
                f"The zip holds {shown}. A bundle holds one each of {', '.join(MAX_FILE_BYTES)}."
            )
        # The other methods unpack without a bound.
        if entry.flag_bits & 1 or entry.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise InvalidBundle(f"{shown} is encrypted, or compressed unusually. {ADVICE}")
        files[path.name] = (entry.file_size, partial(archive.open, entry))
    return files


def _load(files: Files) -> Bundle:
    manifest = _parse_manifest(_read(files, MANIFEST))
    with _open(files, WEIGHTS) as (file, size):
        tensors = load_weights(file, size, manifest)
    return Bundle(*_current(manifest, tensors), _read_report(files))


def _current(manifest: Manifest, tensors: Tensors) -> tuple[Manifest, Tensors]:
    return convert(manifest, tensors) if isinstance(manifest, OldManifest) else (manifest, tensors)


@contextmanager
def _open(files: Files, name: str) -> Iterator[tuple[IO[bytes], int]]:
    if name not in files:
        raise InvalidBundle(f"The bundle has no {name}. {ADVICE}")
    size, open_file = files[name]
    _check_size(name, size, MAX_FILE_BYTES[name])
    with open_file() as file:
        yield file, size


def _read(files: Files, name: str) -> bytes:
    with _open(files, name) as (file, size):
        return file.read(size)


def _read_report(files: Files) -> str | None:
    return _read(files, REPORT).decode(errors="replace") if REPORT in files else None


def _parse_manifest(data: bytes) -> Manifest:
    try:
        return ANY_FORMAT.validate_json(data.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        problems = error.errors(include_input=False, include_url=False)
        if problems[0]["type"] == "union_tag_invalid":
            raise InvalidBundle("The bundle is in a newer format. Upgrade Earmark.") from None
        place = ".".join(map(str, problems[0]["loc"][1:]))[:200]
        raise InvalidBundle(
            f"{MANIFEST} is not valid{place and f' at {place!r}'}: {problems[0]['msg'][:300]}."
        ) from None


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"{what} is larger than the limit of {limit >> 20} MiB.")
