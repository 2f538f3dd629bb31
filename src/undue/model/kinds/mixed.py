"""Check a design with random effects, and fit it."""

from collections import defaultdict

import numpy as np

from undue.engine.arrays import Bools, Floats
from undue.engine.estimators.interface import Fitted, Status
from undue.engine.estimators.mixed.covariance import Covariance, Factor
from undue.engine.estimators.mixed.fit import Problem
from undue.engine.estimators.mixed.layouts import lies_within
from undue.engine.estimators.mixed.model import MixedModel
from undue.errors import InputError, UnsupportedError, in_rows, listing
from undue.model.design import Design
from undue.model.estimation import rows_of
from undue.model.status import failure
from undue.model.structure import RandomTerm
from undue.model.validate import LARGEST, Prepared

LINKS = {
    "gaussian": ("identity",),
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log",),
    "negbin": ("log",),
}
MOST_EFFECTS = 12  # of each row
MOST_CROSSED = 5000  # effects of all crossed factors but the largest, whose block is dense
MOST_LINKS = 50_000_000  # those times the largest's

_FAILURES = {
    Status.EXACT_FIT: "The fixed effects fit every row exactly, so there is no variance to share out.",
    Status.TOO_FEW_ROWS: "Too few rows and groups are left to estimate the variances. Use fewer terms.",
    Status.NOT_CONVERGED: (
        "The mixed model did not converge: its likelihood goes on rising as a variance or a coefficient "
        "grows, as when the response hardly varies within a group. Use fewer random terms, or group means."
    ),
}


def fit(design: Design, data: Prepared, method: str | None) -> Fitted:
    _check_options(design)
    rows = rows_of(design, data)
    used = rows.prior() > 0
    if used.sum() <= rows.x.shape[1]:
        raise InputError(failure(Status.TOO_FEW_ROWS, int(used.sum()), rows.x.shape[1]))
    terms = defaultdict(list)
    for term in design.structure.random:
        terms[term.grouping].append(term)
    factors = [_factor(design, name, own, used) for name, own in terms.items()]
    _check_size(sorted(factors, key=lambda factor: -factor.levels_in(used)), used)
    covariance = Covariance(factors, used, rows.weights if design.family.linear else None)
    model = MixedModel(Problem(rows, covariance, design.reml), method)
    if (status := Status(model.status[0])) != Status.OK:
        raise InputError(_FAILURES.get(status) or failure(status, int(used.sum()), rows.x.shape[1]))
    return model


def _check_options(design: Design) -> None:
    family = design.family
    if family.name not in LINKS:
        raise UnsupportedError(
            f"Random effects need one of the families {listing(LINKS)}, and this is {family.name}."
        )
    if family.link.name not in LINKS[family.name]:
        raise UnsupportedError(
            f"With random effects, the {family.name} family's link is {' or '.join(LINKS[family.name])}, "
            f"and this is {family.link.name}."
        )
    if design.structure.absorbed:
        raise UnsupportedError("One model cannot have both random and absorbed effects.")
    if design.errors.kind not in ("classical", "jackknife", "foreign"):
        raise UnsupportedError(
            f"A mixed model cannot have standard errors {design.errors.label}. Its own allow for its groups; "
            'for errors that do not lean on the model, give cluster= with errors="jackknife".'
        )


def _factor(design: Design, name: str, terms: list[RandomTerm], used: Bools) -> Factor:
    parts, grouping = [design.parts[term.part] for term in terms], design.groupings[name]
    blocks: list[int] = []
    for term, part in zip(terms, parts, strict=True):
        if part.offset is not None:
            raise InputError(f"({term.part}) holds an offset. Put it among the fixed effects.")
        first, width = len(blocks), len(part.columns)
        blocks += [first] * width if term.correlated else range(first, first + width)
    factor = Factor(
        name=name,
        codes=grouping.codes.astype(np.intp),
        levels=len(grouping.categories),
        z=np.hstack([part.x for part in parts]),
        effects=[column for part in parts for column in part.columns],
        blocks=blocks,
    )
    levels, n = factor.levels_in(used), int(used.sum())
    if levels < 2:
        raise InputError(
            f"{name} has the one level {grouping[int(used.argmax())]} in the rows that are fitted, so it "
            f"has no variance. Drop ({terms[0].part}), or group by a column with several levels."
        )
    widest = int(np.bincount(blocks).max())
    if design.family.linear and levels * widest >= n:
        fault = "a level for each of" if levels == n else f"{levels * widest:,} random effects for"
        raise InputError(
            f"{name} has {fault} the {n:,} rows, so its variance cannot be told from the residual's. "
            "Group by a column whose levels have more rows, or use fewer random terms."
        )
    _check_effects(design, factor, used)
    return factor


def _check_effects(design: Design, factor: Factor, used: Bools) -> None:
    for effect, column in zip(factor.effects, factor.z.T, strict=True):
        if (wrong := np.flatnonzero(used & ~(np.abs(column) < LARGEST))).size:
            raise InputError(
                f"{effect} is {column[wrong[0]]:g} in {in_rows(design.labels(wrong))}. Correct or blank it."
            )
        if factor.effects.count(effect) > 1:
            raise InputError(
                f"{effect} varies by {factor.name} in two terms. "
                f"Name it once: a further slope is (0 + x | {factor.name})."
            )
    for block in set(factor.blocks):
        own = np.flatnonzero(np.equal(factor.blocks, block))
        if (redundant := own[_redundant(factor.z[np.ix_(used, own)])]).size:
            raise InputError(
                f"The random effect {factor.effects[redundant[0]]} by {factor.name} is 0 in every row, or a "
                "combination of the effects before it. Drop it."
            )


def _redundant(z: Floats) -> Bools:
    z = np.vstack([z, np.zeros((z.shape[1],) * 2)])  # so that the triangle is square
    return np.abs(np.diagonal(np.linalg.qr(z, mode="r"))) <= 1e-10 * np.linalg.norm(z, axis=0)


def _check_size(factors: list[Factor], used: Bools) -> None:
    if (width := sum(len(factor.effects) for factor in factors)) > MOST_EFFECTS:
        raise InputError(
            f"Each row has {width} random effects, past the limit of {MOST_EFFECTS}. "
            "For an effect of each level of f within a site, write (1 | site/f)."
        )
    codes = [factor.codes[used] for factor in factors]
    largest, *others = (factor.levels_in(used) * len(factor.effects) for factor in factors)
    if not all(map(lies_within, codes, codes[1:])) and (
        sum(others) > MOST_CROSSED or largest * sum(others) > MOST_LINKS
    ):
        raise InputError(
            f"{factors[0].name} has {largest:,} random effects and the factors crossed with it have "
            f"{sum(others):,}, past the limits of {MOST_CROSSED:,} for those and {MOST_LINKS:,} for the "
            "product. Absorb them: y ~ x | a + b."
        )
