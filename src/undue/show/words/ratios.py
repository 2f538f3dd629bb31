"""The focus as ratios, such as odds or rate ratios."""

from undue.analysis.result import keys_of
from undue.display import Block
from undue.model.diagnostics import Diagnostics
from undue.show.words.common import shown


def ratios(d: Diagnostics, level: float) -> list[Block]:
    d = d.excerpt
    lines = d.coefficients(exponentiate=True, level=level)
    lines = lines[lines["term"].isin([d.design.columns[at] for at in d.focus.columns])]
    lines = lines.drop(columns=["std_error", "statistic", "p_value", "status"])
    title = f"As ratios, exp(estimate), with {100 - level * 100:g}% intervals:"
    return [title, *shown(lines.rename(columns={"estimate": "ratio"}), keys=keys_of(d))]
