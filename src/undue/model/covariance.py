"""Sandwich covariances, from any model's scores and bread. Each is (G, p, p) for G models, with its df.

    HC0 to HC3   MacKinnon and White 1985, Journal of Econometrics 29
    clustered    Liang and Zeger 1986, Biometrika 73; several ways, Cameron, Gelbach and Miller 2011, JBES 29
    jackknife    MacKinnon, Nielsen and Webb 2023, Journal of Applied Econometrics 38
    survey       Binder 1983, International Statistical Review 51, for clusters drawn with replacement

Here a coefficient without an estimate has 0 in the bread, and so in the covariance.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, diagonal, spans, tally
from undue.engine.estimators.capabilities import HasLinearPredictor
from undue.engine.estimators.interface import Fitted, Scores
from undue.engine.run.batches import by_size
from undue.engine.run.threads import in_threads
from undue.errors import UnsupportedError
from undue.model.error_choice import WHITE, Convention, Errors, Grouping, cells_of
from undue.model.set_deletion import delete_sets

BLOCK = 262_144  # entries of x that are worked on at once, so that they stay in the cache


class Lines(NamedTuple):
    """The scores of rows, or of sums of rows."""

    scores: Scores
    used: Bools
    models: Ints | None  # each line's, where there are several


class Sizes(NamedTuple):
    """What the small-sample factors count, for each model."""

    n: Ints
    parameters: Ints
    by_fewest: bool = False
    counted: Bools | None = None  # the lines whose clusters count, if not all of those in the fit

    @classmethod
    def of(cls, fit: Fitted, clusters: Sequence[Grouping] = ()) -> "Sizes":
        own = fit.small_sample([cluster.codes for cluster in clusters])
        counted, n = own.counted or (None, fit.estimates.n)
        return cls(n, own.parameters, own.by_fewest, counted)


def squares(values: Floats, owners: Ints | None, count: int, basis: Floats | None = None) -> Floats:
    """For each of `count` owners, the sum of v v' over its lines v, each first multiplied by its `basis`."""
    if owners is None:
        lines = values if basis is None else values @ basis[0]
        return (lines.T @ lines)[None]
    width = values.shape[1] if basis is None else basis.shape[2]
    sums = np.zeros((count, width, width))
    for some, table in by_size(owners, len(owners)):
        lines = np.where((table >= 0)[..., None], values[table], 0)
        lines = lines if basis is None else lines @ basis[some]
        sums[some] = lines.mT @ lines
    return sums


def totals(scores: Scores, cells: Ints, count: int) -> Floats:
    """The summed scores of each of `count` cells. A line in cell -1 is left out."""
    from scipy.sparse import csc_array

    x, n = scores.x, len(cells)
    factor = np.ones(n) if scores.factor is None else scores.factor
    summing = csc_array((factor, cells + 1, np.arange(n + 1)), (count + 1, n))
    if x.flags.c_contiguous:
        return (summing @ x)[1:]
    return np.column_stack(list(in_threads(lambda column: summing @ column, list(x.T))))[1:]


def determined_by(fit: Fitted, rows: Ints, models: Ints | None, bread: Floats) -> Bools:
    """The coefficients, (G, p), that rest on these rows of leverage 1, whose residuals are always 0."""
    found = np.zeros(bread.shape[:2], bool)
    if not rows.size:
        return found
    if not isinstance(fit, HasLinearPredictor):
        return fit.refit(rows).undetermined(fit)
    x, owners = fit.x_within[rows], np.zeros_like(rows) if models is None else models[rows]
    pulls = x @ bread[0] if models is None else (x[:, None] @ bread[owners])[:, 0]
    shares = pulls**2 * fit.working_weights[rows, None] / diagonal(bread)[owners]  # partial leverages
    np.logical_or.at(found, owners, shares > 1e-10)
    return found


def white_squares(fit: Fitted, lines: Lines, kind: str, bread: Floats) -> Floats:
    """HC0, HC2 or HC3: a sum over rows. HC2 and HC3 are 0 / 0 for what a row of leverage 1 determines."""
    x, factor = lines.scores
    factor = lines.used.astype(float) if factor is None else factor
    unknown = np.zeros(bread.shape[:2], bool)
    if power := {"HC2": 0.5, "HC3": 1.0}.get(kind):
        if "hat" not in fit.measures:
            raise UnsupportedError(f"{kind} errors need leverages, which this model lacks. Use HC0 or HC1.")
        rest = 1 - fit.measure("hat")
        factor = np.where(rest > 1e-12, factor / rest**power, 0)
        unknown = determined_by(fit, np.flatnonzero(lines.used & ~(rest > 1e-12)), lines.models, bread)

    def scaled(span: slice) -> Floats:
        values = x[span] * factor[span, None]
        values[~lines.used[span]] = 0
        return values

    if lines.models is not None:
        summed = squares(scaled(slice(None)), lines.models, len(bread), bread)
    else:
        blocks = list(spans(len(x), max(BLOCK // x.shape[1], 512)))
        summed = sum(in_threads(lambda span: squares(scaled(span), None, 1, bread), blocks), 0 * bread)
    return np.where(unknown[:, None] | unknown[..., None], np.nan, summed)


def white_factor(kind: str, n: Ints, rank: Ints) -> Floats:
    return n / (n - rank) if kind == "HC1" else np.ones(len(n))


def white(fit: Fitted, summed: Floats, kind: str) -> tuple[Floats, Floats]:
    sizes = Sizes.of(fit)
    return summed * white_factor(kind, sizes.n, sizes.parameters)[:, None, None], fit.estimates.df


def cells_in_models(models: Ints | None, codes: list[Ints], wanted: Bools) -> tuple[Ints, Ints]:
    """Each wanted line's combination of these codes within its model, and the model of each, or else -1."""
    cells = cells_of(codes if models is None else [models, *codes])
    cells = cells if wanted.all() else np.where(wanted, cells, -1)
    owners = np.full(cells.max(initial=-1) + 2, -1)
    owners[cells] = 0 if models is None else models
    return cells, owners[:-1]


def _counts(owners: Ints, count: int, weights: Floats | Bools | None = None) -> Floats:
    return tally(owners, weights, count).astype(float)


def cluster_factor(clusters: Floats, n: Ints, parameters: Ints, convention: Convention) -> Floats:
    """The small-sample factor. It is NaN for a single cluster."""
    factor = np.where(clusters > 1, clusters / (clusters - 1) if convention.cluster_factor else 1.0, np.nan)
    residual = n - parameters - convention.further_parameters
    return factor * (n - 1) / residual if convention.size_factor else factor


def clustered(sizes: Sizes, lines: Lines, errors: Errors, bread: Floats) -> tuple[Floats, Floats]:
    """With several ways, add those of each way, take off those of each pair's cells, and so on."""
    ways, count = [cluster.codes for cluster in errors.clusters], len(bread)
    used, parts = lines.used if sizes.counted is None else sizes.counted, []
    for size in range(1, len(ways) + 1):
        for chosen in combinations(ways, size):
            cells, owners = cells_in_models(lines.models, list(chosen), used)
            summed = totals(lines.scores, cells, len(owners))
            sandwich = squares(summed, None if lines.models is None else owners, count, bread)
            parts.append(((-1) ** (size - 1) * sandwich, _counts(owners, count)))
    fewest = np.min([clusters for _, clusters in parts], axis=0)
    covariance = np.zeros(bread.shape)
    for sandwich, clusters in parts:
        counted = fewest if sizes.by_fewest else clusters
        factor = cluster_factor(counted, sizes.n, sizes.parameters, errors.convention)
        covariance += factor[:, None, None] * sandwich
    if sizes.by_fewest and len(ways) > 1:  # drop negative eigenvalues, as fixest does
        values, axes = np.linalg.eigh(np.nan_to_num(covariance))
        covariance -= (axes * np.minimum(values, 0)[:, None]) @ axes.mT
    return covariance, fewest - 1


def jackknife_factor(clusters: Floats) -> Floats:
    return np.where(clusters > 1, (clusters - 1) / clusters, np.nan)


def jackknife(changes: Floats, owners: Ints | None, count: int) -> tuple[Floats, Floats]:
    """From the change in each coefficient without each cluster. One that is ever unknown has no variance."""
    clusters = np.array([float(len(changes))]) if owners is None else _counts(owners, count)
    return jackknife_factor(clusters)[:, None, None] * squares(changes, owners, count), clusters - 1


def cluster_changes(fit: Fitted, cluster: Ints, models: Ints | None) -> tuple[Floats, Ints]:
    """Each coefficient less its value without each cluster, and that cluster's model."""
    cells, owners = cells_in_models(models, [cluster], fit.used)
    present = np.flatnonzero(owners >= 0)
    sets = np.append(np.cumsum(owners >= 0) - 1, -1)[cells]
    return delete_sets(fit, sets, owners[present]).changes(), owners[present]


class Strata(NamedTuple):
    """Sums over the sampling units of each stratum, which partitions add together."""

    squares: Floats  # (H, p, p), of the units' influence
    totals: Floats  # (H, p)
    sampled: Floats  # units
    present: Floats  # those with a row in the fit


def stratum_sums(lines: Lines, errors: Errors, bread: Floats) -> tuple[Strata, Ints]:
    """With each stratum's model. A unit without a complete row still counts, with an influence of 0."""
    assert errors.sampled is not None
    codes = errors.stratum_codes()
    units, unit_models = cells_in_models(
        lines.models, [errors.sampling_units()], errors.sampled & (codes >= 0)
    )
    strata, models = cells_in_models(lines.models, [codes], units >= 0)
    stratum = np.full(len(unit_models) + 1, -1)
    stratum[units] = strata
    stratum, fitted, count = stratum[:-1], np.where(lines.used, units, -1), len(models)
    summed, basis = totals(lines.scores, fitted, len(stratum)), bread[models]
    sampled = _counts(stratum, count)
    if errors.outside is not None:
        own = np.zeros(count + 1, np.intp)
        own[strata] = codes
        sampled += errors.outside[models if len(errors.outside) > 1 else 0, own[:-1]] * (models >= 0)
    sums = Strata(
        squares=squares(summed, stratum, count, basis),
        totals=(totals(Scores(summed, None), stratum, count)[:, None] @ basis)[:, 0],
        sampled=sampled,
        present=_counts(stratum, count, _counts(fitted, len(stratum)) > 0),
    )
    return sums, models


def survey(rank: Ints, strata: Strata, models: Ints) -> tuple[Floats, Floats]:
    """Where a refit leaves a stratum one unit, the unit that it lacks counts, as in a subset."""
    units = np.maximum(strata.sampled, 2)[:, None, None]
    about_mean = strata.squares - strata.totals[:, :, None] * strata.totals[:, None] / units
    covariance = np.zeros((len(rank) + 1, *about_mean.shape[1:]))
    np.add.at(covariance, models, about_mean * units / (units - 1))
    design_df = _counts(models, len(rank), np.maximum(strata.present - 1, 0))
    covariance = np.where(design_df[:, None, None] > 0, covariance[:-1], np.nan)
    return covariance, design_df + 1 - rank


def covariance_of(fit: Fitted, lines: Lines, errors: Errors, bread: Floats) -> tuple[Floats, Floats]:
    if errors.kind in WHITE:
        return white(fit, white_squares(fit, lines, errors.kind, bread), errors.kind)
    if errors.kind == "clustered":
        return clustered(Sizes.of(fit, errors.clusters), lines, errors, bread)
    return survey(fit.estimates.rank, *stratum_sums(lines, errors, bread))
