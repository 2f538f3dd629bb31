"""Swap a run's files into a folder, in steps that can be undone from any point.

The files are written under `new/` in a hidden folder, and their record beside it. The earlier results move
to `old/`, and only then do the new ones move in, so a folder never mixes two runs. Moving the record in is
the last step. While it is still in the hidden folder, `clear` undoes the swap: at once after a failure, and
at the start of the next run after a kill.
"""

import errno
import os
import secrets
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from undue.errors import InputError
from undue.files.writing.guards import uninterrupted
from undue.files.writing.proof import Checksums, blocked_at, is_folder, names_in
from undue.files.writing.record import RECORD, Record, read_record

_PREFIX, _DIGITS = ".undue-staging-", 16


class Staging:
    """A hidden folder inside the destination, so that every move is a rename within one file system."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self.new, self._old = path / "new", path / "old"
        self._record = path / RECORD
        self._moving = path / "moving.json"  # a record of the new files alone

    def finish(self, checksums: Checksums) -> dict[str, str]:
        """The new files' checksums, worked out while the disk takes the files in."""
        names = [name for name in names_in(self.new) if (self.new / name).is_file()]
        with ThreadPoolExecutor(1) as pool:
            flushes = pool.map(_flush, (self.new / name for name in names))
            found = checksums.of(self.new, names)
            list(flushes)
        if len(found) < len(names):
            raise OSError(errno.EIO, "what was written cannot be read back")
        return found

    def replace(self, name: str) -> None:
        """Swap in one file without a record. That is a single step."""
        self._keep_permissions([name])
        (self.new / name).replace(self.folder / name)

    def swap(
        self, earlier: Mapping[str, str], new: dict[str, str], record: Record, checksums: Checksums
    ) -> None:
        """Put the `new` files in place of the `earlier` ones, which must still have these checksums."""
        self._keep_permissions(new)
        self._old.mkdir()
        draft = self.path / "draft"
        for path, content in (self._moving, Record(new)), (draft, record):
            path.write_text(content.text(), encoding="utf-8")
            _flush(path)
        with uninterrupted():
            draft.replace(self._record)
            _move(earlier, self.folder, self._old)
            moved = checksums.of(self._old, earlier)
            for name, checksum in earlier.items():
                if moved.get(name) != checksum:
                    raise InputError(f"{str(self.folder / name)!r} has just changed, so it stays. Run again.")
            _move(new, self.new, self.folder)
            self._record.replace(self.folder / RECORD)

    def clear(self) -> None:
        """Undo an unfinished swap, and remove the hidden folder."""
        with uninterrupted():
            if self._record.exists():
                self._undo()
                self._record.unlink()
            for _ in range(3):  # the workers of a run that was stopped may still be adding files
                shutil.rmtree(self.path, ignore_errors=True)

    def _undo(self) -> None:
        """Files move back and are not deleted, so this can itself be cut short and done again."""
        written = read_record(self._moving).files
        moved = Checksums().of(self.folder, (name for name in written if not (self.new / name).exists()))
        _move([name for name in moved if moved[name] == written[name]], self.folder, self.new)
        _move([name for name in names_in(self._old) if self._is_free(name)], self._old, self.folder)

    def _is_free(self, name: str) -> bool:
        return not os.path.lexists(self.folder / name) and not blocked_at(self.folder, name)

    def _keep_permissions(self, names: Iterable[str]) -> None:
        for place in {place for name in names for place in (Path(name), *Path(name).parents[:-1])}:
            if (self.folder / place).exists():
                shutil.copymode(self.folder / place, self.new / place)


@contextmanager
def staging_in(folder: Path) -> Iterator[Staging]:
    """Each run's has its own name, so that the workers of a killed run cannot write into the next one's."""
    staging = Staging(folder / f"{_PREFIX}{secrets.token_hex(_DIGITS // 2)}")
    try:
        # On Windows, the files would keep a private folder's access rights after they have left it.
        staging.path.mkdir(0o777 if sys.platform == "win32" else 0o700)
        staging.new.mkdir()
        yield staging
    finally:
        staging.clear()


def recover(folder: Path) -> None:
    """Clear up after runs that were killed. The caller holds the folder's lock, so none is alive."""
    for path in list(folder.glob(_PREFIX + "[0-9a-f]" * _DIGITS)):
        if is_folder(path):
            Staging(path).clear()


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())  # a full disk may not be reported until now


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    """Never over anything. A sub-folder that moves whole does so in one step, and is never seen in part."""
    inside: defaultdict[str, list[str]] = defaultdict(list)
    for top, _, rest in (name.partition("/") for name in names):
        inside[top].append(rest)
    for top, rests in inside.items():
        here, there = source / top, target / top
        if any(rests) and (is_folder(there) or names_in(here) != sorted(rests)):
            there.mkdir(exist_ok=True)
            _move(rests, here, there)
        elif os.path.lexists(there):
            raise FileExistsError(errno.EEXIST, f"{top!r} is in the way")
        else:
            here.rename(there)
