"""Where results go, and the one rule: undue replaces or removes only what it wrote and nobody has changed."""

import errno
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from undue.errors import InputError, listing
from undue.files.sources import Location, home_expanded, read_bytes
from undue.files.writing.formats import Content, save
from undue.files.writing.guards import locked, tidy_termination
from undue.files.writing.proof import Checksums, blocked_at, checksum_of, is_sealed, names_in
from undue.files.writing.record import RECORD, Record, check_names, folded, read_record
from undue.files.writing.staging import recover, staging_in

_CHANGED = "has been changed since undue wrote it"
_UNKNOWN = "is there already, and undue has no record of writing it"
_UNPROVEN = "is there already, and is not as undue would have left it"


class ResultFolder:
    """A folder that holds one run's results, beside any files of the user's own.

    Call `check` before the work, and again whenever more names become known. Then `write` once, or fill
    the folder that `staged` gives. `inputs` are the files and folders that the run reads.
    """

    def __init__(self, folder: Location, inputs: Collection[Location] = ()) -> None:
        if not os.fspath(folder).strip():
            raise InputError("The folder for the results has no name. Give one, or . for the current folder.")
        self.path = home_expanded(folder)
        self.notes: list[str] = []
        self._inputs = [home_expanded(source) for source in inputs]
        self._piped = {checksum_of(read_bytes("-"))} if "-" in inputs else set()
        self._whole: set[str] = set()
        self._checksums = Checksums()

    def __str__(self) -> str:
        return "this folder" if self.path == Path() else str(self.path)

    def check(self, names: Iterable[str] = (), whole: Iterable[str] = ()) -> None:
        """Refuse now what would stop the writing later.

        `whole` are sub-folders that are read as one table, where any other file would count as rows.
        """
        names = list(names)
        check_names(names)
        self._whole.update(whole)
        for source in self._inputs:
            if source.is_dir() and self.path.resolve().is_relative_to(source.resolve()):
                raise InputError(
                    f"Writing to {str(self.path)!r} would change the input folder. "
                    "Choose a folder outside it."
                )
        with _explained(self.path):
            if _nearest_folder(self.path) == self.path:
                with _held(self.path):
                    self._replaced(names, read_record(self.path / RECORD))

    def free_names(self, names: Iterable[str]) -> list[str]:
        """The names, each with a number added if it is taken: by another of them, or by a file that stays."""
        with _explained(self.path):
            record = read_record(self.path / RECORD)
            ours = self._intact(record.results, record) if self.path.is_dir() else {}
        chosen: dict[str, str] = {}
        for name in names:
            stem, dot, ending = name.rpartition(".")
            numbered = chain([name], (f"{stem} ({number}){dot}{ending}" for number in count(2)))
            free = next(
                each
                for each in numbered
                if folded(each) not in chosen and (each in ours or not os.path.lexists(self.path / each))
            )
            chosen[folded(free)] = free
        return list(chosen.values())

    def write(self, files: Mapping[str, Content]) -> None:
        check_names(files)
        with self.staged() as staged:
            save(staged, files)

    @contextmanager
    def staged(self, examples: Collection[str] = ()) -> Iterator[Path]:
        """An empty folder. If the block ends well, the files put in it become the results.

        `examples` names those that are data to try out, and outlast the run.
        """
        with _held(self.path), staging_in(self.path) as staging:
            yield staging.new.resolve()
            new = staging.finish(self._checksums)
            check_names(new)
            record = read_record(self.path / RECORD)
            replaced = self._replaced(new, record)
            others = {name: checksum for name, checksum in record.files.items() if name not in replaced}
            intact = self._intact(others, record)
            kept = self._still_needed(intact, record)
            outdated = {name: intact[name] for name in intact if name not in kept}
            results = {name: new[name] for name in new if name not in examples}
            inputs = kept | {name: new[name] for name in examples}
            changed = [name for name in others if name not in intact and (self.path / name).exists()]
            staging.swap(outdated | replaced, new, Record(results, inputs), self._checksums)
        self.notes = [
            f"{str(self.path / name)!r} is from an earlier run. It has been changed since, so it stays."
            for name in changed
        ]

    def _replaced(self, names: Iterable[str], record: Record) -> dict[str, str]:
        """The checksums of the files that make way for `names`. Anything else in the way is refused."""
        names = list(names)
        for name in [*names, *(f"{folder}/rows" for folder in self._whole)]:
            if place := blocked_at(self.path, name):
                raise _in_the_way({place: _kind(place, "is a file, where the results need a folder")})
        for folder in self._whole:  # readers of a table pass over hidden files, such as .DS_Store
            names += [f"{folder}/{name}" for name in names_in(self.path / folder) if name[0] != "."]
        taken = [self._recorded_as(name, record) for name in names if os.path.lexists(self.path / name)]
        for name in taken:
            if self._is_input(name, record):
                raise InputError(
                    f"Writing {str(self.path / name)!r} would overwrite the input. Choose another folder."
                )
        pages = self._checksums.of(self.path, (name for name in taken if is_sealed(self.path / name)))
        ours = pages | self._intact(taken, record)
        reasons = {
            self.path / name: _kind(self.path / name, _CHANGED if name in record.files else _UNKNOWN)
            for name in taken
            if name not in ours
        }
        if reasons:
            raise _in_the_way(reasons)
        return ours

    def _recorded_as(self, name: str, record: Record) -> str:
        """Where letter case is ignored, `north.csv` may be the recorded `North.csv`."""
        if name in record.files:
            return name
        here = _identity(self.path / name)
        twins = (other for other in record.files if folded(other) == folded(name))
        return next((other for other in twins if _identity(self.path / other) == here), name)

    def _intact(self, names: Iterable[str], record: Record) -> dict[str, str]:
        found = self._checksums.of(self.path, (name for name in names if name in record.files))
        return {name: checksum for name, checksum in found.items() if checksum == record.files[name]}

    def _still_needed(self, earlier: Mapping[str, str], record: Record) -> dict[str, str]:
        """Earlier files that serve as input. One file of a sub-folder keeps the others with it."""
        read = {Path(name).parts[0] for name in earlier if self._is_input(name, record)}
        return {
            name: earlier[name] for name in earlier if name in record.inputs or Path(name).parts[0] in read
        }

    def _is_input(self, name: str, record: Record) -> bool:
        """What came through standard input has no name, so it is known by its content."""
        return _identity(self.path / name) in self._input_files or record.files.get(name) in self._piped

    @cached_property
    def _input_files(self) -> set[tuple[int, int] | None]:
        """By identity, since a file has many names: links, and other letter cases."""
        inside = [path for source in self._inputs if source.is_dir() for path in source.rglob("*")]
        return set(map(_identity, [*self._inputs, *inside])) - {None}


def check_file(path: Path) -> None:
    """Refuse now what would stop `write_file` later."""
    with _explained(path.parent):
        _nearest_folder(path.parent)
        if os.path.lexists(path) and not is_sealed(path):
            raise _in_the_way({path: _kind(path, _UNPROVEN)})


def write_file(path: Path, content: Content) -> None:
    """Write one file, with no record. It replaces only a page whose own checksum holds."""
    with _explained(path.parent):
        if path.is_file() and isinstance(content, bytes) and path.read_bytes() == content:
            return
    with _held(path.parent), staging_in(path.parent) as staging:
        save(staging.new, {path.name: content})
        staging.finish(Checksums())
        check_file(path)
        staging.replace(path.name)


def _kind(path: Path, if_a_file: str) -> str:
    return "is a link" if path.is_symlink() else "is a folder" if path.is_dir() else if_a_file


def _in_the_way(reasons: Mapping[Path, str]) -> InputError:
    (first, reason), *others = reasons.items()
    also = f" Also in the way: {listing((path.name for path, _ in others), 20)}." if others else ""
    return InputError(
        f"{str(first)!r} {reason}.{also} Nothing was replaced. "
        f"Move or rename {'them' if others else 'it'}, or write somewhere else."
    )


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """The folder to ourselves, as the last run that finished left it."""
    with _explained(folder), tidy_termination():
        _nearest_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            recover(folder)
            yield


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = (
            "Free some space"
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else "Close any of its files that are open, check that you may write there"
        )
        raise InputError(
            f"Cannot write to {str(folder)!r}: {error.strerror or error}. Earlier output is kept. "
            f"{remedy}, or choose another folder."
        ) from error


def _nearest_folder(folder: Path) -> Path:
    """The folder itself or, if it is yet to be made, the one that it would be made in."""
    place = next((place for place in (folder, *folder.parents) if os.path.lexists(place)), folder)
    if not place.is_dir():
        kind = "is a file" if place.exists() else "leads nowhere"
        raise InputError(f"{str(place)!r} {kind}, and the results need a folder. Choose another.")
    if not os.access(place, os.W_OK):
        raise PermissionError(errno.EACCES, f"{str(place)!r} is read-only")
    return place


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
