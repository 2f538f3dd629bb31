"""What a reader needs, beside the formula, to fit the same model."""

from collections.abc import Iterator

from undue.model.design import Design
from undue.show.words.common import joined
from undue.terminal import number


def response_or_formula(design: Design) -> Iterator[str]:
    """Under a table of coefficients: the formula, if it may hold more than their lines show."""
    if design.formula and (design.kind not in ("glm", "two_part") or design.offset is not None):
        yield f"Formula: {design.formula}."
    elif design.response:
        yield f"Response: {design.response}."


def settings(design: Design) -> Iterator[str]:
    if options := list(_options(design)):
        yield f"The model had {joined(options, 'and')}."
    if design.selection:
        yield f"The fit was confined to the observations where {conditions(design, 'was')}."


def conditions(design: Design, verb: str) -> str:
    """Those by which the rows were selected."""
    each = [f"{name} {verb} {joined(list(values), 'or')}" for name, values in design.selection.items()]
    return joined(each, "and")


def _options(design: Design) -> Iterator[str]:
    zeros = f"a {design.structure.zero_link} model"
    present = {
        "weights": "sampling weights" if design.errors.kind == "survey" else "weights",
        "exposure": "an exposure",
        "offset": "an offset",
        "trials": "numbers of trials",
        "zero": f"{zeros} for extra zeros",
        "hurdle": f"{zeros} for the hurdle",
    }
    if design.response.startswith("cbind("):  # it states them
        del present["trials"]
    for option, phrase in present.items():
        if option in design.parts:
            side = design.written.get(option) or " + ".join(design.parts[option].terms)
            yield f"{phrase} (~ {side.removeprefix('~').strip()})" if side else phrase
        elif getattr(design, option, None) is not None:
            yield f"{phrase} ({design.written[option]})" if option in design.written else phrase
    if design.k is not None:
        yield f"k fixed at {number(design.k)}"
