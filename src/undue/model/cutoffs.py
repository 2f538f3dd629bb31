"""Cut-offs: conventions for which rows deserve a look. Every comparison is strict."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, spans
from undue.engine.measures import MEASURES, Measure
from undue.engine.run.threads import in_threads
from undue.errors import InputError, unknown
from undue.model.cutoff_formula import value_of

Cutoffs = str | float | Mapping[str, Any]


RAW_RESIDUAL = "2sd"  # in place of the studentised residual: the raw one, beyond two standard deviations

BLOCK_ROWS = 32_768

PRESETS = ("textbook", "r")  # the fields of a `Measure` that hold its cut-offs


class Rule(NamedTuple):
    measure: Measure
    cutoff: str | float  # a formula in n, p, mean and spread, or a number

    @property
    def text(self) -> str:
        """Such as 'cooks_d > 4/n'."""
        if self.cutoff == RAW_RESIDUAL:
            return "|residual| > 2 SD"
        name, centre = self.measure.name, self.measure.centre
        subject = name if centre is None else f"|{name} - {centre:g}|" if centre else f"|{name}|"
        return f"{subject} > {self.cutoff:{'' if isinstance(self.cutoff, str) else 'g'}}"

    @property
    def needs_mean(self) -> bool:
        return "mean" in str(self.cutoff)

    def limit(self, n: Any, p: Any, mean: Any = np.nan, spread: Any = 1.0) -> Floats:
        """The cut-off's value for models of n rows and rank p, whose rows have this mean `size`."""
        if isinstance(self.cutoff, str) and self.cutoff != RAW_RESIDUAL:
            known = {"n": n, "p": p, "mean": mean, "spread": spread}
            return value_of(self.cutoff, {name: np.asarray(value, float) for name, value in known.items()})
        return np.full(np.shape(n), 2.0 if self.cutoff == RAW_RESIDUAL else self.cutoff, float)

    def size(self, values: Floats) -> Floats:
        """What is compared with the limit, from the measure's values."""
        if self.measure.per_coefficient:
            blocks = [values[span] for span in spans(len(values), BLOCK_ROWS)] or [values]
            return np.concatenate(list(in_threads(_largest_size, blocks)))
        return np.abs(values - self.measure.centre if self.measure.centre else values)


def _largest_size(values: Floats) -> Floats:
    return np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))


def exceeds(size: Floats, limit: Floats) -> Bools:
    """size > limit, where a size that equals the limit but for rounding does not."""
    return size > limit * (1 + 1e-12)


def rules_of(
    cutoffs: Cutoffs, offered: Mapping[str, Measure] = MEASURES, allow_for_spread: bool = False
) -> dict[str, Rule]:
    """From a preset, a cut-off for Cook's distance, a mapping, or text such as 'r, hat=0.5'.

    Only the textbook's cut-offs allow for the spread: R's and the user's own are taken as they stand.
    """
    if isinstance(cutoffs, str) and cutoffs in PRESETS:
        return dict(_preset(cutoffs, offered, allow_for_spread))
    changes: dict[str, Any] = {}
    if isinstance(cutoffs, Mapping):
        changes.update(cutoffs)
    else:
        for part in str(cutoffs).replace(" ", "").split(","):
            name, _, value = part.rpartition("=")
            changes[name or ("preset" if value.isalpha() and value != "mean" else "cooks_d")] = value
    preset = str(changes.pop("preset", "textbook")).lower()
    if preset not in PRESETS:
        raise unknown("set of cut-offs", preset, PRESETS)
    rules, ruled = rules_of(preset, offered, allow_for_spread), rules_of("textbook", offered)
    for name, value in changes.items():
        measure = "cooks_d" if name in ("cook", "cooks") else name
        if measure not in ruled:
            raise unknown("measure with a cut-off called", name, ruled)
        rules[measure] = Rule(offered[measure], _cutoff(measure, value))
    return rules


def _preset(
    preset: str, offered: Mapping[str, Measure], allow_for_spread: bool
) -> Iterator[tuple[str, Rule]]:
    for name, measure in offered.items():
        cutoff = getattr(measure, preset)
        if allow_for_spread and preset == "textbook" and measure.spread_factor:
            cutoff = f"{measure.spread_factor}*{cutoff}"
        if cutoff is not None:
            yield name, Rule(measure, cutoff)


def _cutoff(measure: str, value: object) -> str | float:
    text = str(value).replace(" ", "")
    if (measure, text.lower()) == ("student_resid", RAW_RESIDUAL):
        return RAW_RESIDUAL
    try:
        cutoff: str | float = float(text)
    except ValueError:
        cutoff = text
    fault = ""
    try:
        typical = Rule(MEASURES[measure], cutoff).limit(1e6, 3, 1)
        if text.lower() != RAW_RESIDUAL and typical >= 0 and (cutoff != text or np.isfinite(typical)):
            return cutoff
    except InputError as error:
        fault = f" {error}"
    raise InputError(
        f"The cut-off for {measure} is {value!r}.{fault} Give a number of 0 or more, or arithmetic in n, p "
        "and mean, such as 4/(n-p-1), 3*mean, 2sqrt(p/n), t(0.975) or F(0.5)."
    )
