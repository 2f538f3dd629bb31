"""Results are written whole or not at all, and text stays text."""

import csv
import errno
import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from undue.errors import InputError
from undue.files.writing import to_json, write_results

EARLIER = {"a.txt": "old a", "b.txt": "old b"}
LATER = {"a.txt": "new a", "new.txt": "new", "b.txt": "new b"}


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def written(table, folder):
    (path,) = write_results(folder, {"rows.csv": table})
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    texts = [
        "=1+1",
        "+A1",
        "-A1",
        "@SUM(A1)",
        " =1",
        "\t=1",
        "=A1\n+1",
        "-3.5",
        "a-b",
        'x,"y";=1',
        "São",
        None,
    ]
    table = pd.DataFrame({"=name": texts, "level": pd.Categorical(texts), "number": -1.5})
    header, *rows = written(table, tmp_path)
    expected = [f"'{text}" for text in texts[:7]] + texts[7:-1] + [""]
    assert header == ["'=name", "level", "number"]
    assert rows == [[text, text, "-1.5"] for text in expected]


def test_a_table_of_many_blocks_reads_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("undue.files.writing.CELLS_PER_BLOCK", 100)
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": [
                np.nan,
                np.inf,
                -np.inf,
                *random.normal(size=497) * 10.0 ** random.integers(-200, 200, 497),
            ],
            "n": random.integers(-(2**62), 2**62, 500),
            "flag": random.random(500) < 0.5,
            "name": random.choice(["a", "b, c"], 500),
        }
    )
    write_results(tmp_path, {"rows.csv": table, "rows.parquet": table})
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "rows.csv", engine="pyarrow"), table, check_exact=True
    )
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows.parquet"), table)


def test_awkward_columns(tmp_path):
    table = pd.DataFrame(
        {
            "mixed": [1, "a"],
            "pair": [("a", 1), ("b", 2)],
            "list": [[1, 2], []],
            "day": pd.to_datetime(["2020-01-01", None]),
            "maybe": pd.array([True, None], "boolean"),
            "nothing": [None, None],
        }
    )
    assert written(table, tmp_path)[1:] == [
        ["1", "('a', 1)", "[1, 2]", "2020-01-01", "True", ""],
        ["a", "('b', 2)", "[]", "", "", ""],
    ]
    assert written(table[:0], tmp_path) == [list(table)]


def test_json_is_strict():
    value = {
        "k": np.inf,
        "p": [np.float32("nan"), np.int64(3)],
        np.int64(1): np.array([-np.inf, 0.5]),
        "t": pd.NA,
    }
    assert json.loads(to_json(value), parse_constant=pytest.fail) == {
        "k": None,
        "p": [None, 3],
        "1": [None, 0.5],
        "t": None,
    }


def test_the_input_is_never_replaced_or_removed_under_any_name(tmp_path):
    write_results(tmp_path, EARLIER)
    (link := tmp_path / "link").symlink_to(tmp_path / "b.txt")
    for source in (tmp_path / "b.txt", link, tmp_path / ".." / tmp_path.name / "b.txt"):
        with pytest.raises(InputError, match="overwrite the input"):
            write_results(tmp_path, LATER, inputs=[source])
    write_results(tmp_path, {}, inputs=[link], stale=["a.txt", "b.txt"])
    assert contents(tmp_path) == {"b.txt": "old b", "link": "old b"}


def test_a_destination_that_is_not_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        write_results(tmp_path / "file" / "out", LATER)


@pytest.mark.parametrize(
    ("trouble", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_trouble_while_staging_leaves_earlier_output_whole(tmp_path, monkeypatch, trouble, raised):
    write_results(tmp_path, EARLIER)
    outcomes = [trouble, None, None]

    def sync(descriptor):
        if outcome := outcomes.pop():
            raise outcome

    monkeypatch.setattr("os.fsync", sync)
    with pytest.raises(raised):
        write_results(tmp_path, LATER)
    assert contents(tmp_path) == EARLIER


def test_a_file_locked_by_a_spreadsheet_puts_the_others_back(tmp_path, monkeypatch):
    write_results(tmp_path, EARLIER)
    replace = Path.replace

    def locked(source, target):
        if target.name == "b.txt":
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match="Close any"):
        write_results(tmp_path, LATER)
    assert contents(tmp_path) == EARLIER


def test_ctrl_c_waits_until_every_file_is_swapped_in(tmp_path, monkeypatch):
    write_results(tmp_path, EARLIER)
    replace = Path.replace

    def interrupted(source, target):
        signal.raise_signal(signal.SIGINT)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        write_results(tmp_path, LATER)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert contents(tmp_path) == LATER


def test_a_private_file_stays_private(tmp_path):
    write_results(tmp_path, EARLIER)
    (tmp_path / "a.txt").chmod(0o600)
    write_results(tmp_path, LATER)
    assert (tmp_path / "a.txt").stat().st_mode & 0o777 == 0o600
