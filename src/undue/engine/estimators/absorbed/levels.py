"""Exact deletion from a GLM with one large factor, whose levels are the units of `deletion.units`.

The global parameters are the regressors' coefficients, the other factors' effects and any nuisance
parameters. Given those, each main level's effect solves one equation in its own rows.
"""

from typing import NamedTuple

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, spans, times
from undue.engine.estimators.absorbed.solve import Solution
from undue.engine.likelihood.families import Family
from undue.engine.likelihood.nuisance import each
from undue.engine.linalg.within import Within
from undue.engine.run.batches import by_size
from undue.engine.run.threads import in_threads

BLOCK = 32_768  # rows at a time
MOST_STEPS = 60
MOST_SHARE = 0.5  # of the information on the global parameters, in levels that a deletion may separate
SETTLED = 1e-7  # a step this short is taken to first order


class Profile(NamedTuple):
    """Levels at their best effects. The last axis of the inputs runs over a level's rows."""

    effect: Floats  # its change from the full fit
    scores: Floats  # of the rows, weighted
    nuisance: Floats  # (..., m): the level's scores for those parameters


def profile(family: Family, y: Floats, eta: Floats, weights: Floats, nuisance: Floats, free: bool) -> Profile:
    """`nuisance` is (..., m). A level of weight 0 has no scores."""
    if family.counts and not family.nuisance and family.link.name == "log":  # in closed form
        observed, expected = weights * y, weights * np.exp(eta)
        ratio = np.einsum("...i->...", observed) / (np.einsum("...i->...", expected) + TINY)
        expected *= ratio[..., None]
        return Profile(np.log(ratio), observed - expected, np.zeros((*ratio.shape, 0)))
    shape = np.broadcast_shapes(eta.shape, weights.shape)
    y, eta, weights = (np.broadcast_to(array, shape).reshape(-1, shape[-1]) for array in (y, eta, weights))
    nuisance = np.broadcast_to(nuisance, (*shape[:-1], nuisance.shape[-1])).reshape(len(y), -1)
    effect, scores = np.zeros(len(y)), np.full(y.shape, np.nan)
    others, active = np.full((len(y), nuisance.shape[1] * free), np.nan), np.arange(len(y))
    for _ in range(MOST_STEPS):
        now = np.where(weights > 0, eta + effect[active, None], family.link.of_mean(np.array(0.5)))
        point = family.at(y, now, *nuisance.T[..., None])
        score, curvature = point.score() * weights, point.observed() * weights
        total = curvature.sum(axis=1)
        if not family.concave or family.link.bounded:
            total = np.maximum(total, 1e-2 * np.vecdot(point.expected(), weights))
        step = score.sum(axis=1) / (total + TINY)
        reach = np.abs(now).min(axis=1, where=weights > 0, initial=1e300) / 2 if family.link.bounded else 1.0
        effect[active] += np.clip(step, -reach, reach)
        if (done := ~(np.abs(step) > SETTLED * reach)).any():
            scores[active[done]] = (score - curvature * step[:, None])[done]
            more = point.derivatives(weights).nuisance if free else None
            for j, (own, cross) in enumerate(zip(more.score, more.cross, strict=True) if more else ()):
                others[active[done], j] = (own.sum(axis=1) - cross.sum(axis=1) * step)[done]
            active, y, eta, weights, nuisance = (part[~done] for part in (active, y, eta, weights, nuisance))
        if not active.size:
            break
    return Profile(effect.reshape(shape[:-1]), scores.reshape(shape), others.reshape(*shape[:-1], -1))


def level_totals(level: Ints, values: Floats) -> Floats:
    """Each line's sum in each level."""
    return np.array([np.bincount(level, line) for line in values])


class _Alike(NamedTuple):
    """Levels of like size, a line for each, padded at weight 0."""

    levels: Ints
    rows: Ints
    z: Floats  # (levels, coordinates, size)
    y: Floats
    eta: Floats
    weights: Floats


class Levels:
    """The profile score, in the shift of the global parameters from the full fit."""

    def __init__(self, solution: Solution, within: Within, free: bool, unit: float = 1.0) -> None:
        """`free` says whether the nuisance parameters are among them. Scores are over the rows' `unit`."""
        self.unit = unit
        rows, factors = solution.rows, within.effects.factors
        self.solution, self.family, self.free, self.level = solution, rows.family, free, factors.level
        self.slopes = solution.likelihood.slopes
        self.totals = np.bincount(self.level, self.slopes.observed)
        self.z = z = np.vstack([within.z, within.effects.whitened(np.arange(len(rows))).T])
        self.leverage = np.bincount(self.level, times(np.einsum("ji,ji->i", z, z), within.weights))
        for line in z:  # so centred, a shift moves no level's effect to first order
            line -= (np.bincount(self.level, line * self.slopes.observed) / self.totals)[self.level]
        self.groups: list[_Alike] = []
        self.group, self.place = np.zeros((2, factors.levels), np.intp)
        for levels, table in by_size(self.level, len(rows)):
            self.group[levels], self.place[levels] = len(self.groups), np.arange(len(levels))
            at = np.where(table >= 0, table, table[:, :1])
            lines = np.stack([line.take(at) for line in z], axis=1)
            weights = times((table >= 0).astype(float), None if rows.weights is None else rows.weights[at])
            self.groups.append(_Alike(levels, at, lines, rows.y[at], solution.eta[at], weights))

    def information(self) -> Floats:
        main = (self.z * self.slopes.observed) @ self.z.T
        if not self.free:
            return main / self.unit
        _, corner, by_row = self.solution.likelihood.in_nuisance()
        cross, sums = self.z @ by_row.T, level_totals(self.level, by_row)
        return np.block([[main, cross], [cross.T, corner - (sums / self.totals) @ sums.T]]) / self.unit

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """The shift along z, and the nuisance parameters themselves."""
        shift, change = np.split(theta, [len(self.z)], axis=1)
        return shift, self.solution.nuisance + (change if self.free else np.zeros((len(theta), 1)))

    def passes(self, theta: Floats) -> tuple[Floats, Floats]:
        """At each shift, the total score, (m, q), and the change in every level's effect, (m, levels)."""

        def job(span: slice) -> None:
            shift, nuisance = self.split(theta[span])
            for group in self.groups:
                for part in spans(len(group.levels), BLOCK // (group.y.shape[1] * len(shift))):
                    z = group.z[part].swapaxes(0, 1).reshape(len(self.z), -1)
                    eta = group.eta[part] + (shift @ z).reshape(len(shift), *group.y[part].shape)
                    found = profile(
                        self.family, group.y[part], eta, group.weights[part], nuisance[:, None], self.free
                    )
                    score[span, : len(z)] += found.scores.reshape(len(shift), -1) @ z.T
                    score[span, len(z) :] += found.nuisance.sum(axis=1)
                    effects[span, group.levels[part]] = found.effect
            if self.free:
                summarised = self.solution.likelihood.summary.score(*each(nuisance.T[None]))
                score[span, len(self.z) :] += np.vstack(summarised)[:, 0].T

        score, effects = np.zeros(theta.shape), np.zeros((len(theta), len(self.totals)))
        list(in_threads(job, list(spans(len(theta), max(8, BLOCK // len(self.level))))))
        return score / self.unit, effects


class SetEquations:
    """The equations for deleting each of some sets of rows. A piece is one set's share of one level."""

    def __init__(self, levels: Levels, sets: Ints) -> None:
        self.levels, count = levels, len(levels.totals)
        pairs = np.sort((sets * count + levels.level)[sets >= 0])
        self.owner, self.piece_level = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], count)
        self.starts = np.searchsorted(self.owner, np.arange(self.owner[-1] + 2))
        self.sets = [sets[group.rows] for group in levels.groups]

    def total(self, theta: Floats) -> Floats:
        return self.levels.passes(theta)[0]

    def removed(self, deletions: Ints, theta: Floats) -> Floats:
        return self._pieces(deletions, theta)[0] / self.levels.unit

    def effects(self, theta: Floats) -> tuple[Ints, Ints, Floats]:
        """Each piece's set and level, and the change in that level's effect: infinite if it is separated."""
        every = np.arange(len(theta))
        found = in_threads(lambda at: self._pieces(every[at], theta[at])[1], list(spans(len(theta), BLOCK)))
        return self.owner, self.piece_level, np.concatenate(list(found))

    def own_changes(self, theta: Floats, rows: Ints) -> Floats:
        """Where the sets are these single rows: each one's linear predictor, less that without it."""
        slopes = sum(line.take(rows) * theta[:, j] for j, line in enumerate(self.levels.z))
        return -self.effects(theta)[2] - slopes

    def well_posed(self, q: int) -> Bools:
        """False for a set that separates a level, and may so leave one of the q parameters undetermined."""
        large = np.bincount(self.owner, self.levels.leverage[self.piece_level]) > MOST_SHARE
        if not (self.levels.family.can_separate and large.any()):
            return np.ones(len(large), bool)
        effects = self._pieces(np.flatnonzero(large), np.zeros((np.count_nonzero(large), q)))[1]
        return np.bincount(self.owner[large[self.owner]], np.isinf(effects), len(large)) == 0

    def _pieces(self, deletions: Ints, theta: Floats) -> tuple[Floats, Floats]:
        counts = self.starts[deletions + 1] - self.starts[deletions]
        first, line = np.cumsum(counts) - counts, np.repeat(np.arange(len(deletions)), counts)
        level = self.piece_level[(self.starts[deletions] - first)[line] + np.arange(len(line))]
        lost, effects = np.empty((len(line), theta.shape[1])), np.empty(len(line))
        in_group = self.levels.group[level]
        for number in np.flatnonzero(np.bincount(in_group)).tolist():
            pieces, group = np.flatnonzero(in_group == number), self.levels.groups[number]
            for span in spans(len(pieces), BLOCK // group.y.shape[1]):
                at, place = pieces[span], self.levels.place[level[pieces[span]]]
                gone = self.sets[number].take(place, axis=0) == deletions[line[at], None]
                lost[at], effects[at] = self._lost(group, place, gone, theta[line[at]])
        return (lost if len(lost) == len(first) else np.add.reduceat(lost, first)), effects

    def _lost(self, group: _Alike, place: Ints, gone: Bools, theta: Floats) -> tuple[Floats, Floats]:
        """These levels' scores with all of their rows, less those without some; and their effects then."""
        family, free, (shift, nuisance) = self.levels.family, self.levels.free, self.levels.split(theta)
        z, y, eta, whole = (part.take(place, axis=0) for part in (group.z, group.y, group.eta, group.weights))
        eta += np.einsum("mq,mqs->ms", shift, z)
        kept, limit = whole * ~gone, np.zeros(len(y))
        if family.can_separate:
            limit[np.vecdot(kept, y) == 0] = -np.inf
            if family.two_sided:
                limit[np.vecdot(kept, 1 - y) == 0] = np.inf
            kept[limit != 0] = 0
        found = profile(family, y, eta, np.stack([whole, kept]), nuisance, free)
        lost = np.einsum("mqs,ms->mq", z, found.scores[0] - found.scores[1])
        if free:
            rest = family.summarise_sets(y.T[None], (whole - kept).T[None]).score(*each(nuisance.T[None]))
            lost = np.hstack([lost, found.nuisance[0] - found.nuisance[1] + np.vstack(rest)[:, 0].T])
        return lost, np.where(limit == 0, found.effect[1], limit)
