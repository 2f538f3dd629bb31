"""What the words of an answer mean."""

import re

import numpy as np

from undue.files.names import keyword

CHOICES = ("correct", "outbreak", "stock-out", "closed", "wrong", "still checking")  # the drop-down
RIGHT, CLOSED, WRONG, PENDING, OTHER = "right", "closed", "wrong", "pending", "other"
_SPELLINGS = {
    RIGHT: "correct outbreak stockout right confirmed verified ok true real realoutbreak valid",
    CLOSED: "closed",
    WRONG: "wrong error incorrect mistake typo corrected dataentryerror",
    PENDING: "open unknown na",
}
MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
# With these an answer stays open, whatever else it says.
DOUBTS = re.compile("^(checking|pending)|stillchecking|dontknow|notsure")
QUESTION_MARKS = frozenset("?\N{INVERTED QUESTION MARK}\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}")
PASSING = {"outbreak": "outbreak", "realoutbreak": "outbreak", "stockout": "stock-out"}
WHOLE_TOTAL = "total"  # the answer which insists that a corrected value is for the whole of its line


def meaning_of(answer: str, corrected: float) -> str:
    """A question is no answer yet. A corrected value without a known word says that the report was wrong."""
    word = keyword(answer)
    if is_question(answer) or DOUBTS.search(word):
        return PENDING
    if word in MEANINGS:
        return MEANINGS[word]
    if not np.isnan(corrected):
        return WRONG
    return OTHER if word else PENDING


def is_question(answer: str) -> bool:
    return not QUESTION_MARKS.isdisjoint(answer)


def passing_cause(answer: str) -> str | None:
    """The cause that an answer names, if it is one that should end, so that its going on is news."""
    return PASSING.get(keyword(answer))
