"""The tables of a mixed model's random part."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from undue.engine.estimators.capabilities import HasRandomEffects
from undue.engine.estimators.interface import Fitted
from undue.engine.estimators.stacked import Stacked
from undue.errors import UnsupportedError
from undue.model.design import Design
from undue.model.tables import table
from undue.terminal import label_text


def groupings_of(design: Design, fit: Fitted) -> dict[str, pd.Categorical]:
    """Those of the random terms, but for any with a level for each row, whose deletions are the rows'."""
    named = {term.grouping: design.groupings[term.grouping] for term in design.structure.random}
    return {name: it for name, it in named.items() if np.bincount(it.codes[fit.used]).max(initial=0) > 1}


def _mixed(fit: Fitted) -> HasRandomEffects:
    if not isinstance(fit, HasRandomEffects):
        raise UnsupportedError("This model has no random effects. Add a term such as (1 | site).")
    return fit


def variance_table(design: Design, fit: Fitted, changes: bool) -> pd.DataFrame:
    components = _mixed(fit).components
    values = fit.estimates.nuisance[0, : len(components)]
    paired = np.array([bool(it.other) for it in components])
    sd = {(it.group, it.effect): value for it, value in zip(components, values, strict=True) if not it.other}
    products = np.array([sd[it.group, it.effect] * sd[it.group, it.other or it.effect] for it in components])
    columns = {
        "group": [it.group for it in components],
        "term": [", ".join(filter(None, [it.effect, it.other])) for it in components],
        "variance": products * np.where(paired, np.nan_to_num(values), 1),
        "std_dev": np.where(paired, np.nan, values),
        "correlation": np.where(paired, values, np.nan),
    }
    if changes and (groupings := groupings_of(design, fit)):
        deletions = [fit.without(it.codes.astype(np.intp)) for it in groupings.values()]
        levels = [(name, level) for name, it in groupings.items() for level in it.categories]
        after = np.vstack([it.nuisance[:, : len(components)] for it in deletions])
        furthest = np.nan_to_num(np.abs(after - values), nan=-1).argmax(axis=0)
        without = after[furthest, np.arange(len(components))]
        moved = np.abs(without - values) > 0
        names = [" ".join(map(label_text, levels[at])) for at in furthest]
        columns |= {
            "moved_most_by": np.where(moved, names, ""),
            "without_it": np.where(moved, without, np.nan),
        }
    return pd.DataFrame(columns)


def effect_table(design: Design, fit: Fitted) -> pd.DataFrame:
    parts = []
    for name, found in _mixed(fit).random_effects().items():
        columns = {
            "group": name,
            "level": design.groupings[name].categories.repeat(len(found.effects)),
            "term": np.tile(found.effects, len(found.modes)),
            "estimate": found.modes.ravel(),
            "std_error": found.std_error.ravel(),
        }
        parts.append(pd.DataFrame(columns).dropna(subset="estimate"))
    return pd.concat(parts, ignore_index=True)


def of_each_model(
    design: Design, fit: Fitted, groups: pd.Index | None, table_of: Callable[[Design, Fitted], pd.DataFrame]
) -> pd.DataFrame:
    """With `by`, the tables of the models that have a fit, one under another."""
    if groups is None or not isinstance(fit, Stacked):
        return table_of(design, fit)
    members = [member for member in fit.members if member.fit.estimates.fitted[0]]
    parts = [table_of(design.group(member.models[0], member.rows), member.fit) for member in members]
    labels = groups[[member.models[0] for member in members]].repeat([len(part) for part in parts])
    return table(dict(pd.concat(parts, ignore_index=True).items()), labels.to_frame(), None)
