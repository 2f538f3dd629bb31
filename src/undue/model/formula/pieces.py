"""A formula's syntax tree, cut into the pieces that the kinds of model use.

y ~ x | firm + industry^year | educ ~ near     absorbed effects and instruments, as in fixest
y ~ x + (1 + x | site)                         random effects, as in lme4
Surv(start, stop, event) ~ x + strata(site)    as in survival
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from undue.errors import InputError
from undue.model.formula.syntax import Node, parse

_INSTRUMENTS = "Write instruments as y ~ x | educ ~ near, or with effects as y ~ x | firm | educ ~ near."
_SURVIVAL_ARGUMENTS = ("time", "time2", "event")


@dataclass
class Pieces:
    response: Node  # of a survival model, the event
    predictors: Node
    times: dict[str, Node] = field(default_factory=dict)  # "time", and "entry" for (start, stop] rows
    absorbed: list[list[Node]] = field(default_factory=list)  # each is the combinations of some variables
    endogenous: Node | None = None
    instruments: Node | None = None
    random: list[Node] = field(default_factory=list)  # each is `effects | groups` or `effects || groups`
    strata: list[Node] = field(default_factory=list)


def pieces_of(text: str) -> Pieces:
    tree = parse(text) if "~" in text else None
    if tree is None or not tree.is_infix("~"):
        raise InputError("Write the response, one ~, then the predictors: y ~ x + z.")
    instruments = None
    if tree.operands[0].is_infix("~"):
        tree, instruments = tree.operands
    left, right = tree.operands
    predictors, *further = _operands(right, "|")
    if left.is_infix("~") or len(further) > (2 if instruments else 1) or (instruments and not further):
        raise InputError(f"It has more parts than a model does. {_INSTRUMENTS}")
    pieces = Pieces(left, predictors, instruments=instruments)
    if instruments:
        pieces.endogenous = further.pop()
    if further and further[0].written != "0":
        pieces.absorbed = _effects(further[0])
    if _is_call(left, "Surv"):
        pieces.response, pieces.times = _survival(left)
    pieces.predictors = _ordinary_terms(predictors, pieces)
    for node in between_terms(pieces.predictors):
        if node.is_infix("~"):
            raise InputError(f"A ~ stands among the predictors. {_INSTRUMENTS}")
        if node.is_infix("|", "||") or _is_call(node, "strata"):
            raise InputError(
                f"{node.written} must be added as a term by itself, as in y ~ x + (1 | site) or "
                '+ strata(site). For "or", write I(a | b).'
            )
    return pieces


def between_terms(tree: Node) -> Iterator[Node]:
    """Every node that is not inside a call or braces."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if node.kind == "operator" or node.is_parenthesised:
            waiting += node.operands[::-1]


def _operands(node: Node, *signs: str) -> list[Node]:
    """a, b and c, of a + b + c."""
    found, waiting = [], [node]
    while waiting:
        if (node := waiting.pop()).is_infix(*signs):
            waiting += node.operands[::-1]
        else:
            found.append(node)
    return found


def _effects(side: Node) -> list[list[Node]]:
    """The variables of each absorbed effect. The effects hold the constant, so - 1 and + 0 change nothing."""
    if side.is_parenthesised:
        return _effects(side.operands[0])
    if side.is_infix("+"):
        return [effect for node in _operands(side, "+") for effect in _effects(node)]
    if side.is_infix("-") and side.operands[1].written == "1":
        return _effects(side.operands[0])
    if side.written in ("0", "1", "-1"):
        return []
    variables = _operands(side, "^", ":")
    if any(node.kind in ("operator", "number") or node.is_parenthesised for node in variables):
        raise InputError(
            f"{side.written} cannot be absorbed. After |, write a + b for two factors, a^b for their "
            "combinations, or I(a * b) for the values of some arithmetic."
        )
    return [variables]


def _is_call(node: Node, name: str) -> bool:
    return node.kind == "call" and node.value.removeprefix("survival::") == name


def _ordinary_terms(right: Node, pieces: Pieces) -> Node:
    """The sum without its random effects and strata, which go to `pieces`."""

    def is_set_aside(node: Node) -> bool:
        if _is_call(node, "strata"):
            pieces.strata += node.operands
            return True
        if node.is_parenthesised and node.operands[0].is_infix("|", "||"):
            pieces.random.append(node.operands[0])
            return True
        return False

    steps = []
    while right.is_infix("+", "-"):
        steps.append(right)
        right = right.operands[0]
    if is_set_aside(right):
        right = replace(right, kind="number", value="1", operands=())
    for step in reversed(steps):
        if step.value == "-" or not is_set_aside(step.operands[1]):
            right = replace(step, operands=(right, step.operands[1]))
    return right


def _survival(call: Node) -> tuple[Node, dict[str, Node]]:
    named, unnamed = dict(call.keywords), list(call.operands)
    given = [named.pop(name, None) or (unnamed.pop(0) if unnamed else None) for name in _SURVIVAL_ARGUMENTS]
    *times, event = [node for node in given if node is not None] or [call]
    if named or unnamed or not times:
        raise InputError(f"{call.written} must be Surv(time, event) or Surv(start, stop, event).")
    return event, dict(zip(("entry", "time")[-len(times) :], times, strict=True))
