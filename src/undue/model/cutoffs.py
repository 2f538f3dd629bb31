"""Cut-offs: conventions for which rows deserve a look. Every comparison is strict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from undue.engine.arrays import Bools, Floats
from undue.errors import InputError, unknown

Cutoffs = str | float | Mapping[str, Any]


def _t_quantile(n: Floats, p: Floats) -> Floats:
    from scipy.special import stdtrit

    return stdtrit(n - p - 1, 0.975)


def _f_median(n: Floats, p: Floats) -> Floats:
    from scipy.special import fdtri

    return fdtri(p, n - p, 0.5)


_FORMULAS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "2p/n": lambda n, p: 2 * p / n,
    "3p/n": lambda n, p: 3 * p / n,
    "3p/(n-p)": lambda n, p: 3 * p / (n - p),
    "4/n": lambda n, p: 4 / n,
    "4/(n-p)": lambda n, p: 4 / (n - p),
    "F(0.5)": _f_median,
    "2sqrt(p/n)": lambda n, p: 2 * np.sqrt(p / n),
    "3sqrt(p/(n-p))": lambda n, p: 3 * np.sqrt(p / (n - p)),
    "2/sqrt(n)": lambda n, p: 2 / np.sqrt(n),
    "t(0.975)": _t_quantile,
}
RAW_RESIDUAL = "2sd"  # in place of the studentised residual: the raw one, beyond two standard deviations

_PRESETS: dict[str, dict[str, str | float]] = {
    "textbook": {
        "cooks_d": "4/n",
        "hat": "2p/n",
        "student_resid": "t(0.975)",
        "dffits": "2sqrt(p/n)",
        "dfbetas": "2/sqrt(n)",
        "covratio": "3p/n",
    },
    "r": {
        "cooks_d": "F(0.5)",
        "hat": "3p/n",
        "dffits": "3sqrt(p/(n-p))",
        "dfbetas": 1,
        "covratio": "3p/(n-p)",
    },
}
_SUBJECTS = {
    "cooks_d": "cooks_d",
    "hat": "hat",
    "student_resid": "|student_resid|",
    "dffits": "|dffits|",
    "dfbetas": "|dfbetas|",
    "covratio": "|covratio - 1|",
}


@dataclass(frozen=True)
class Rule:
    measure: str
    cutoff: str | float  # a formula in n and p, or a number

    @property
    def text(self) -> str:
        """Such as 'cooks_d > 4/n'."""
        if self.cutoff == RAW_RESIDUAL:
            return "|residual| > 2 SD"
        return f"{_SUBJECTS[self.measure]} > {self.cutoff:{'' if isinstance(self.cutoff, str) else 'g'}}"

    def limit(self, n: Any, p: Any) -> Floats:
        """The cut-off's value for models of n rows and rank p."""
        n, p = np.asarray(n, float), np.asarray(p, float)
        if self.cutoff in _FORMULAS:
            with np.errstate(all="ignore"):
                return _FORMULAS[str(self.cutoff)](n, p)
        return np.full(n.shape, 2.0 if self.cutoff == RAW_RESIDUAL else self.cutoff, float)

    def size(self, values: Floats) -> Floats:
        """What is compared with the limit, from the measure's values."""
        if self.measure == "dfbetas":
            return np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
        return np.abs(values - 1 if self.measure == "covratio" else values)


def exceeds(size: Floats, limit: Floats) -> Bools:
    """size > limit, where a size that equals the limit but for rounding does not."""
    return size > limit * (1 + 1e-12)


def rules_of(cutoffs: Cutoffs) -> dict[str, Rule]:
    """From a preset, a cut-off for Cook's distance, a mapping, or text such as 'r, hat=0.5'."""
    if isinstance(cutoffs, str) and cutoffs in _PRESET_RULES:
        return dict(_PRESET_RULES[cutoffs])
    changes: dict[str, Any] = {}
    if isinstance(cutoffs, Mapping):
        changes.update(cutoffs)
    else:
        for part in str(cutoffs).replace(" ", "").split(","):
            name, _, value = part.rpartition("=")
            changes[name or ("preset" if value.isalpha() else "cooks_d")] = value
    preset = str(changes.pop("preset", "textbook")).lower()
    if preset not in _PRESETS:
        raise unknown("set of cut-offs", preset, _PRESETS)
    rules = dict(_PRESET_RULES[preset])
    for name, value in changes.items():
        measure = "cooks_d" if name in ("cook", "cooks") else name
        if measure not in _SUBJECTS:
            raise unknown("measure with a cut-off called", name, _SUBJECTS)
        rules[measure] = Rule(measure, _cutoff(measure, value))
    return rules


def _cutoff(measure: str, value: object) -> str | float:
    text = str(value).replace(" ", "")
    if text in _FORMULAS:
        return text
    if (measure, text.lower()) == ("student_resid", RAW_RESIDUAL):
        return RAW_RESIDUAL
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise InputError(
        f"The cut-off for {measure} is {value!r}. "
        f"Give a number of 0 or more, or one of: {', '.join(_FORMULAS)}."
    )


_PRESET_RULES = {
    preset: {measure: Rule(measure, cutoff) for measure, cutoff in cutoffs.items()}
    for preset, cutoffs in _PRESETS.items()
}
