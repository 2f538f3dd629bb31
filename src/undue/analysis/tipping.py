"""The tests of the focus that cross their level when one group is left out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undue.analysis.affordable import can_afford
from undue.engine.arrays import Bools, Floats, Ints, place_in_run
from undue.engine.run.threads import serial_blas
from undue.model.diagnostics import Diagnostics
from undue.model.focus import FocusDistance, Terms, own_places, tested_whole
from undue.model.inference import critical_value
from undue.model.set_deletion import SetDeletion, one_of_each_model
from undue.model.term_tests import term_tests

WITH_TESTS = 3  # times the cost of a bare refit
LIKELIEST = 8  # groups of each model that are tried, where not all can be


class Tipping(NamedTuple):
    """One test in one model, and the groups without any one of which it crosses."""

    term: str
    model: int
    whole: bool  # it is the term's own test, and not a coefficient's
    p_value: float
    places: Ints  # of the groups, from the one that moves it furthest
    p_without: float  # that first group
    move: float  # of the test's normal score, likewise


def crossed(before: Floats, after: Floats, level: float) -> Bools:
    """Of p-values, either of which may be unknown."""
    return np.where(before < level, after >= level, after < level) & np.isfinite(before)


def tippings_of(
    term: str, whole: bool, models: Ints, before: Floats, after: Floats, flips: Bools, level: float
) -> Iterator[Tipping]:
    """Each array has an entry for each group: its model, the two p-values, and whether the sign `flips`."""
    old, new = critical_value(np.inf, before), critical_value(np.inf, after)
    with np.errstate(invalid="ignore"):  # both p-values may be 0
        moves = np.where(flips, old + new, np.abs(new - old))
    crossing = crossed(before, after, level)
    for model in np.unique(models[crossing]).tolist():
        places = np.flatnonzero(crossing & (models == model))
        places = places[np.argsort(-moves[places], kind="stable")]
        first = places[0]
        yield Tipping(term, model, whole, float(before[first]), places, float(after[first]), moves[first])


class WholeTerms(NamedTuple):
    tippings: list[Tipping]
    all_tried: bool


def of_whole_terms(
    d: Diagnostics, deleted: SetDeletion, changes: Floats, present: Bools, level: float
) -> WholeTerms:
    """Factors, splines and terms inside an interaction, whose tests take a refit for each `present` group."""
    terms = tested_whole(d.design, d.focus.terms)
    if not (terms and d.inference.judged):
        return WholeTerms([], True)
    models, tried = deleted.models, np.flatnonzero(present)
    if not can_afford(d, WITH_TESTS * np.bincount(models[tried]).max(initial=0)):
        tried = tried[np.lexsort((-_largest_distance(d, terms, changes, models)[tried], models[tried]))]
        tried = tried[place_in_run(models[tried]) < LIKELIEST]
    after = np.full((len(models), len(terms)), np.nan)
    with np.errstate(all="ignore"), serial_blas():
        before = term_tests(d.design, d.fit, d.inference, terms).p_value[models]
        for places, own in one_of_each_model(tried, models):
            refit = d.inference.without(np.flatnonzero(np.isin(deleted.sets, places)))
            if refit.fit.estimates.fitted[own].any():
                after[places] = term_tests(d.design, refit.fit, refit, terms).p_value[own]
    unsigned = np.zeros(len(models), bool)
    found: list[Tipping] = []
    for at, term in enumerate(terms):
        found += tippings_of(term, True, models, before[:, at], after[:, at], unsigned, level)
    return WholeTerms(found, len(tried) == present.sum())


def _largest_distance(d: Diagnostics, terms: Terms, changes: Floats, models: Ints) -> Floats:
    """Each group's Cook's distance for the term that it moves most."""
    distances = [
        FocusDistance(d.inference.covariance, own_places(d.design, d.fit, columns))(changes, models)
        for columns in terms.values()
    ]
    return np.nan_to_num(distances, nan=np.inf).max(axis=0)
