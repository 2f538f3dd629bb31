"""Encodings: the usual ones are found, any can be named, and a note tells of all but UTF-8."""

import gzip

import pytest
from saved_forms import text

import undue
from undue.errors import InputError
from undue.files.tables import read_table


@pytest.mark.parametrize(
    ("encoding", "said"),
    [("utf-8", None), ("utf-8-sig", None), ("utf-16", "UTF-16"), ("cp1252", "Windows-1252")],
)
def test_a_late_first_accent_is_read_and_noted(saved, monkeypatch, encoding, said):
    monkeypatch.setattr("undue.files.sources._MAPPED_BYTES", 64)
    frame = read_table(saved(("name,n\n" + "plain,1\n" * 5000 + "Sédhiou,2\n").encode(encoding)))
    assert list(frame.columns) == ["name", "n"]
    assert frame["name"].iloc[-1] == "Sédhiou"
    assert [said in note for note in frame.attrs["notes"]] == ([True] if said else [])


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("windows-1250", "Łódź"),
        ("cp1251", "Ош"),
        ("mac-roman", "Thiès"),
        ("GBK", "云南"),
        ("utf-16-le", "Mua"),
    ],
)
def test_a_named_encoding(saved, encoding, name):
    content = f"name,n\n{name},1\nb,2\n".encode(encoding)
    for form in (content, gzip.compress(content)):
        frame = read_table(saved(form), encoding=encoding)
        assert frame["name"].tolist() == [name, "b"]
        assert "not UTF-8" in frame.attrs["notes"][0]


def test_a_wrong_or_unknown_encoding_is_refused(saved):
    path = saved("name,n\na,1\nThiès,2\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"table\.csv.*line 3 is not text in utf-8.*--encoding"):
        read_table(path, encoding="UTF8")
    for name in ("klingon", "hex", "", "a\0"):
        with pytest.raises(InputError, match="no encoding"):
            read_table(path, encoding=name)


@pytest.mark.parametrize(("encoding", "given"), [("cp1252", None), ("cp850", "cp850")])
def test_the_note_reaches_a_screening_for_each_file(saved, encoding, given):
    units = saved("facility,population\nSão José,950\n".encode(encoding), "people.csv")
    result = undue.screen(saved(text(encoding=encoding)), units=units, encoding=given)
    assert "São José" in result.units()["unit"].tolist()
    notes = [note for note in result.notes if "not UTF-8" in note]
    assert ["people.csv" in note for note in notes] == [False, True]


def test_the_note_reaches_a_fit(saved):
    assert "Windows-1252" in undue.diagnose("cases ~ rain", saved(text(encoding="cp1252"))).notes[0]
