"""The focus as ratios, such as odds or rate ratios."""

from undue.analysis.result import focus_names, keys_of
from undue.display import Block
from undue.model.diagnostics import Diagnostics
from undue.show.words.common import percent, shown


def ratios(d: Diagnostics, level: float) -> list[Block]:
    d = d.excerpt
    lines = d.coefficients(exponentiate=True, level=level)
    lines = lines[lines["term"].isin(focus_names(d))]
    lines = lines.drop(columns=["std_error", "statistic", "p_value", "status"])
    title = f"As ratios, exp(estimate), with {percent(1 - level)} intervals:"
    return [title, *shown(lines.rename(columns={"estimate": "ratio"}), keys=keys_of(d))]
