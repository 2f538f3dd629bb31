"""The bytes of a file or of standard input, unpacked within a stated limit."""

import bz2
import io
import lzma
import mmap
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa

from undue.errors import InputError, listing, located, unknown

Location = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 2 * 10**9
_BLOCK = 2**20
_KEPT_BYTES = 2**28
_MAPPED_BYTES = 2**24
_STREAMS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": lambda packed: pa.input_stream(packed, compression="gzip"),
    rb"BZh\d1AY&SY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda packed: pa.input_stream(packed, compression="zstd"),
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def describe(source: Location) -> str:
    return "standard input" if source == "-" else repr(str(source))


def reading(source: Location) -> AbstractContextManager[None]:
    """Say which file a problem is in."""
    return located(f"Cannot read {describe(source)}: ")


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Around a format's own library, which may raise anything on a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:150] or type(error).__name__
        raise InputError(f"it is not a readable {kind} ({reason}). Save or download it again.") from error


def home_expanded(place: Location) -> Path:
    """A shell leaves the tilde of `--out=~/results` as it is."""
    return Path(place).expanduser() if os.fspath(place).startswith("~/") else Path(place)


def existing_file(source: Location) -> Path:
    path = home_expanded(source)
    try:
        if path.is_dir():
            raise InputError(f"{describe(source)} is a folder. Name a file in it.")
        if path.exists():
            return path
        beside = [str(other) for other in path.parent.iterdir() if other.suffix == path.suffix]
    except OSError:
        beside = []
    if near := get_close_matches(str(path), beside, n=1, cutoff=0.9):
        raise unknown("file", str(source), near)
    raise InputError(f"There is no file {describe(source)}. Check its name and folder.")


def read_bytes(source: Location) -> memoryview:
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("'-' reads standard input, and nothing is piped in. Name a file instead.")
        return memoryview(_all_of(sys.stdin.buffer))
    try:
        with existing_file(source).open("rb") as file:
            # Copying a large file into memory would take a third as long as parsing it.
            large = os.fstat(file.fileno()).st_size > _MAPPED_BYTES
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read())
    except OSError as error:
        raise InputError(f"Cannot read {describe(source)}: {error.strerror}.") from error


@lru_cache(maxsize=1)
def _all_of(stream: BinaryIO) -> bytes:
    """A pipe can be read only once, and the folder of results also needs to know what it held."""
    return stream.read()


def unpacked(data: memoryview) -> memoryview:
    """The content of a compressed file, known by its first bytes; any other file as it is."""
    if opener := next((opener for magic, opener in _STREAMS.items() if re.match(magic, data)), None):
        with decoding("compressed file"):
            return memoryview(_inflate(lambda: opener(io.BytesIO(data))))
    if not is_zip(data):
        return data
    with decoding("ZIP archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = members(archive)
        if _WORKBOOK_PARTS.intersection(names):
            return data
        if len(names) != 1:
            raise InputError(f"it holds {len(names)} files ({listing(names)}). Unpack it and name one.")
        return memoryview(archive.read(names[0]))


def is_zip(data: bytes | memoryview) -> bool:
    return data[:4] in (b"PK\x03\x04", b"PK\x05\x06")


def is_workbook(data: memoryview) -> bool:
    """Of data that is `unpacked`, and so is no other ZIP archive."""
    return is_zip(data) or data[:4] == _OLD_EXCEL


def members(archive: zipfile.ZipFile) -> list[str]:
    """An archive's files, without the hidden ones that macOS adds."""
    # zipfile never yields more than the size that an entry declares.
    _check_size(sum(entry.file_size for entry in archive.infolist()))
    files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    return [name for name in files if not PurePosixPath(name).name.startswith(".")]


def _inflate(opened: Callable[[], Any]) -> bytes:
    """Anything large is measured before it is kept, so that a refusal costs little memory."""
    blocks, size = [], 0
    with opened() as stream:
        while block := stream.read(_BLOCK):
            size += len(block)
            _check_size(size)
            if size <= _KEPT_BYTES:
                blocks.append(block)
    if size <= _KEPT_BYTES:
        return b"".join(blocks)
    with opened() as stream:
        return stream.read(size)


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB. "
            "If that is expected, unpack it first or save it as Parquet."
        )
