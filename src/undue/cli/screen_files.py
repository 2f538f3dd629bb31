"""The files of a screening."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from undue.files.answers import WORKBOOKS
from undue.files.writing import Content, ResultFolder, save
from undue.surveillance.screening import ROUND_TABLES, STAGE_TABLES, Screening

LOG = "answer-log.csv"
PAGES = "pages"  # the folder of the regions' own reports


@dataclass(frozen=True)
class Extras:
    """Which files are wanted, beside those of every screening."""

    report: bool = True
    adjusted: bool = False
    workbooks: bool = False
    figures: str | None = None  # their format


def checked_folder(
    out: str, extras: Extras, influence: bool = True, inputs: Sequence[str] = (), examples: Sequence[str] = ()
) -> ResultFolder:
    """The folder for a screening's results, with nothing in their way."""
    folder = ResultFolder(out, inputs)
    names = [*examples, LOG, "summary.json", *(f"{name}.csv" for name in ("rows", *_short_tables(influence)))]
    if extras.adjusted:
        names.append("adjusted.csv")
    if extras.report:
        names.append("report.html")
    folder.check(names)
    return folder


def kept_answers(folder: ResultFolder) -> list[Path]:
    """The log of earlier runs, if there is one. Each screening into the folder reads and rewrites it."""
    return [folder.path / LOG] if (folder.path / LOG).exists() else []


def write_results(
    s: Screening, folder: ResultFolder, extras: Extras, examples: Mapping[str, Content]
) -> None:
    """The log of answers outlasts any later run into the folder, as example data do."""
    logged = extras.workbooks or s.settings.since is not None or len(s.memory.answers) or kept_answers(folder)
    names, pages = {}, {}
    if extras.workbooks:
        from undue.show.workbooks import workbook_names

        wanted = workbook_names(s)
        names = dict(zip(wanted, folder.free_names(wanted.values()), strict=True))
        of_pages = (f"{PAGES}/{Path(name).stem}.html" for name in wanted.values())
        pages = dict(zip(wanted, folder.free_names(of_pages), strict=True))
    with folder.staged([*examples, LOG] if logged else examples) as staged, ThreadPoolExecutor(2) as pool:
        # Long tables are written outside Python's lock, and workbooks partly by other processes. So they
        # overlap with all the other work.
        beside = [pool.submit(_save_long, staged, s, "rows")]
        if logged:
            save(staged, {LOG: s.answer_log(sent=extras.workbooks)})
        if extras.workbooks:
            beside.append(pool.submit(_save_workbooks, staged, s, names))
        if extras.adjusted:
            beside.append(pool.submit(_save_long, staged, s, "adjusted"))
        for name, content in _other_files(s, extras, pages):
            save(staged, {name: content})
        save(staged, examples)
        for job in beside:
            job.result()
    if extras.workbooks and not len(s.memory.answers):
        books = folder.path / WORKBOOKS
        if set(books.glob("*.xlsx")) - {folder.path / name for name in names.values()}:
            folder.notes.append(f"No answers were read. If {str(books)!r} has some, give it to --answers.")


def _save_long(staged: Path, s: Screening, table: str) -> None:
    """One indicator at a time, which saves memory."""
    pieces = (getattr(s.only(name), table)().reset_index(names="row") for name in s.indicators)
    save(staged, {f"{table}.csv": pieces})


def _save_workbooks(staged: Path, s: Screening, names: Mapping[object, str]) -> None:
    from undue.show.workbooks import workbooks

    for region, book in workbooks(s):
        save(staged, {names[region]: book})


def _short_tables(influence: bool) -> tuple[str, ...]:
    return ROUND_TABLES + STAGE_TABLES if influence else ROUND_TABLES


def _other_files(s: Screening, extras: Extras, pages: Mapping[object, str]) -> Iterator[tuple[str, Content]]:
    for table in _short_tables(s.settings.influence):
        yield f"{table}.csv", getattr(s, table)()
    yield "summary.json", s.summary()
    if extras.figures:
        from undue.show.manuscript import manuscript_files

        yield from manuscript_files(s, extras.figures)
    if extras.report:
        from undue.show.report.screen import ScreenPages

        report = ScreenPages(s)
        yield "report.html", report.whole()
        yield from ((name, report.of_region(region)) for region, name in pages.items())
