"""Checksums, which show that a file is still as undue wrote it.

They guard against accidents and not forgery, so they are XXH3's 128 bits, at a tenth of the cost of SHA-256.
"""

import hashlib
import os
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xxhash import xxh3_128

PAGES = (".html", ".htm")
LARGE_BYTES = 4_000_000


class Checksums:
    """The checksums of files. A large one is read once in a run, unless its size or time changes."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], str] = {}

    def of(self, folder: Path, names: Iterable[str]) -> dict[str, str]:
        """By name. Whatever is absent, unreadable, a link or behind a link is left out."""
        names = [name for name in names if not blocked_at(folder, name)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = pool.map(self._of_file, (folder / name for name in names))
            return {name: checksum for name, checksum in zip(names, found, strict=True) if checksum}

    def _of_file(self, path: Path) -> str | None:
        try:
            status = path.lstat()
            if not stat.S_ISREG(status.st_mode):
                return None
            key = path.name, status.st_ino, status.st_size, status.st_mtime_ns
            if status.st_size < LARGE_BYTES or key not in self._known:
                with path.open("rb") as file:
                    self._known[key] = hashlib.file_digest(file, xxh3_128).hexdigest()
            return self._known[key]
        except OSError:
            return None


def checksum_of(content: bytes | memoryview) -> str:
    return xxh3_128(content).hexdigest()


def blocked_at(folder: Path, name: str) -> Path | None:
    """The file or link that stands where `name` needs a sub-folder, if there is one."""
    for parent in reversed(Path(name).parents[:-1]):
        place = folder / parent
        if os.path.lexists(place) and not is_folder(place):
            return place
    return None


def is_folder(path: Path) -> bool:
    """A folder itself, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


def names_in(folder: Path) -> list[str]:
    """Every file, link and empty folder at any depth, in the form `sub-folder/name`."""
    ends = (path for path in folder.rglob("*") if not (is_folder(path) and any(path.iterdir())))
    return sorted(path.relative_to(folder).as_posix() for path in ends)


def sealed(page: bytes) -> bytes:
    """A web page that ends in its own checksum, so that it needs no record beside it."""
    return page + f"\n<!-- undue xxh128:{checksum_of(page)} -->\n".encode()


def is_sealed(path: Path) -> bool:
    """Whether this is a page that undue wrote and that nobody has changed."""
    if path.suffix.lower() not in PAGES or path.is_symlink() or not path.is_file():
        return False
    page = path.read_bytes()
    return sealed(page[: -len(sealed(b""))]) == page
