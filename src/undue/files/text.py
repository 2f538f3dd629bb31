"""Bytes into text, by the encoding that the user names or that charset-normalizer finds."""

import codecs

import numpy as np

from undue.errors import InputError

REMEDY = "Name its encoding with --encoding, or save it as 'CSV UTF-8'."
# Text is seldom valid UTF-8 by accident, so the first of these that fits is the likeliest.
_UNICODE = ["utf_8", "utf_16"]
_USUAL = [*_UNICODE, "cp1252"]
_TITLES = {"utf-16": "UTF-16", "cp1252": "Windows-1252"}


def known_encoding(name: str) -> str:
    """Python's own name for an encoding of text."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding {name!r}. Give one such as utf-8, windows-1250, mac-roman or gb18030."
        ) from None
    return codecs.lookup(name).name


def as_utf8(data: memoryview, encoding: str | None, notes: list[str]) -> memoryview:
    """The text in UTF-8, without a byte-order mark. A note says if it was in anything else.

    One `encoding` serves all the files of a run, so a code page stands only for those that are not Unicode.
    """
    is_ascii = np.frombuffer(data, np.uint8).max(initial=0) < 128
    if encoding is None and is_ascii:
        return data  # it needs no decoding, and so no copy
    if encoding is not None and (is_ascii or encoding.startswith("utf")):
        used = encoding
    elif (used := _likeliest(data, encoding)) == "utf-8":
        return _unmarked(data)  # the library has decoded all of it
    try:
        text = str(data, used).encode()
    except UnicodeError as error:
        line = bytes(data[: getattr(error, "start", 0)]).count(b"\n") + 1
        raise InputError(f"line {line} is not text in {_TITLES.get(used, used)}. {REMEDY}") from None
    if not used.startswith("utf-8"):
        notes.append(encoding_note(used, assumed=encoding is None and used != "utf-16"))
    return _unmarked(memoryview(text))


def encoding_note(encoding: str, assumed: bool) -> str:
    doubt = " If its letters look wrong, name its encoding with --encoding." if assumed else ""
    return f"The file was read as {_TITLES.get(encoding, encoding)}, not UTF-8.{doubt}"


def _likeliest(data: memoryview, named: str | None) -> str:
    import charset_normalizer

    # The threshold admits any text that decodes: a table of codes looks untidy beside prose.
    matches = charset_normalizer.from_bytes(
        bytes(data), cp_isolation=_UNICODE if named else _USUAL, threshold=10, preemptive_behaviour=False
    )
    if not matches and named:
        return named
    if not matches:
        raise InputError(f"it is not a table in UTF-8, UTF-16 or Windows-1252. {REMEDY}")
    return known_encoding(min((match.encoding for match in matches), key=_USUAL.index))


def _unmarked(text: memoryview) -> memoryview:
    return text[3:] if bytes(text[:3]) == codecs.BOM_UTF8 else text
