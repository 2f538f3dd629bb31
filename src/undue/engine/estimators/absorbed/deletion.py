"""The choice of route for deleting rows, or sets of them, exactly from a model with absorbed factors."""

from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, lazy, order_by_code, spans, tally, times
from undue.engine.deletion.units import solve_deletions
from undue.engine.estimators.absorbed.conjugate import reweighted
from undue.engine.estimators.absorbed.levels import Levels, SetEquations
from undue.engine.estimators.absorbed.linear import downdate
from undue.engine.estimators.absorbed.separation import overlapping
from undue.engine.estimators.absorbed.solve import Solution
from undue.engine.likelihood.families import Family
from undue.engine.linalg.within import Within
from undue.engine.run.threads import in_threads
from undue.progress import progress

MOST_GLOBAL = 30  # parameters beside the main factor's, for a polynomial in them to pay
MOST_NEIGHBOURS = 250  # rows in a row's main level, on average, for visiting them all to count as linear
LEAST_WORK = 500_000  # rows times deletions; fewer are quicker by true passes
BLOCK = 100_000  # rows times deletions


class Moves(NamedTuple):
    """What each of m deletions does. One that is not `settled` needs a refit."""

    change: Floats  # (m, r): dfbeta, whitened
    nuisance: Floats  # without the set, on the working scale
    own: Floats  # for a single row, its linear predictor less that without it
    settled: Bools


def has_few_global(within: Within) -> bool:
    return within.rank - within.effects.factors.levels <= MOST_GLOBAL


def has_large_levels(sizes: Ints) -> bool:
    return bool(sizes @ sizes > MOST_NEIGHBOURS * sizes.sum())


def is_quadratic(solution: Solution, within: Within) -> bool:
    """Whether deleting every row takes time that grows as their square."""
    if solution.rows.family.linear:
        return False
    return not has_few_global(within) or has_large_levels(np.bincount(within.effects.factors.level))


class Deleter:
    def __init__(self, solution: Solution, within: Within, unit: float) -> None:
        """`unit` is `likelihood.unit_of` the whole table."""
        self.solution, self.within, self.unit = solution, within, unit
        # A parameter at its bound stays there, unless a deletion could turn its score.
        self.free = solution.free and bool(inside(solution.rows.family, solution.nuisance))

    @lazy
    def levels(self) -> Levels:
        return Levels(self.solution, self.within, self.free, self.unit)

    def delete(self, sets: Ints, single: bool) -> Moves:
        """`sets` numbers the fit's rows from 0, or has -1. `single` promises rows of leverage below 1."""
        solution, count = self.solution, int(sets.max()) + 1
        nuisance, own = np.tile(solution.nuisance, (count, 1)), np.full(count, np.nan)
        change, sound = np.zeros((count, len(self.within.z))), np.ones(count, bool)
        if not single:
            change, sound = downdate(self.within, solution.likelihood.slopes.score, sets, count)
        moves = Moves(change, nuisance, own, np.full(count, solution.rows.family.linear))
        if not solution.rows.family.linear:
            if has_few_global(self.within) and count > 2 * MOST_GLOBAL and count * len(sets) > LEAST_WORK:
                self._by_levels(sets, single, moves)
            self._by_gradients(sets, np.flatnonzero(sound & ~moves.settled), moves)
        return moves._replace(settled=moves.settled & sound & self.keep_to_bounds(sets, moves.nuisance))

    def keep_to_bounds(self, sets: Ints, nuisance: Floats) -> Bools:
        """The sets without which the nuisance parameters stay inside their bounds, or stay at them.

        For the latter, a set must hold far too little of each total score to change its sign.
        """
        if not self.solution.free:
            return np.ones(len(nuisance), bool)
        if self.free:
            return inside(self.solution.rows.family, nuisance)
        sizes = np.abs(self.solution.likelihood.nuisance_scores())
        held = np.array([tally(sets, size + size.mean()) for size in sizes])
        return np.logical_and.reduce(4 * held < np.abs(self.nuisance_totals())[:, None])

    def nuisance_totals(self) -> Floats:
        return self.solution.likelihood.in_nuisance()[0]

    def leave_every_regressor(self, sets: Ints) -> bool:
        """Whether each regressor can still be estimated without any one of these sets."""
        with np.errstate(all="ignore"):
            sound = downdate(self.within, np.zeros(len(sets)), sets, int(sets.max()) + 1)[1]
        return bool(sound[sets[sets >= 0]].all())

    def _by_levels(self, sets: Ints, single: bool, moves: Moves) -> None:
        levels, count, rows = self.levels, len(moves.own), np.flatnonzero(sets >= 0)
        information = levels.information()
        if not (np.isfinite(information).all() and np.linalg.eigvalsh(information)[0] > 0):
            return
        # Deletions from one level are taken together, while its rows are in the cache.
        some_row, numbers = np.empty(count, np.intp), np.full(count + 1, -1)
        some_row[sets[rows]] = rows
        order = order_by_code(levels.level[some_row])
        numbers[order] = np.arange(count)
        equations = SetEquations(levels, numbers[sets])
        at_fit, rank_one = np.zeros(len(information)), single and not self.free
        theta, settled = solve_deletions(equations, at_fit, information, count, rank_one)
        moves.settled[order] = settled & equations.well_posed(len(information))
        shift, moves.nuisance[order] = levels.split(theta)
        moves.change[order] = -shift[:, : len(self.within.z)]
        if single:
            moves.own[order] = equations.own_changes(theta, some_row[order])

    def _by_gradients(self, sets: Ints, chosen: Ints, moves: Moves) -> None:
        solution, within, rows = self.solution, self.within, self.solution.rows
        codes, every = within.effects.factors.codes, np.arange(len(rows))
        can_separate = rows.family.can_separate and rows.family.on_boundary(rows.y).any()

        def job(some: Ints) -> int:
            gone = sets == some[:, None]
            kept = ~gone
            for line in kept if can_separate else ():
                line[line] = overlapping(rows.family, rows.y, codes, every[line])
            moved, moves.nuisance[some], settled = reweighted(
                solution, within, rows.prior() * kept, self.free, self.unit**0.5
            )
            moves.change[some] = -times(moved, within.weights) @ within.z.T
            first, separated = gone.argmax(axis=1), (~kept & ~gone).any(axis=1)
            own = -moved[np.arange(len(some)), first]
            moves.own[some] = np.where(separated, np.copysign(np.inf, own), own)
            # Rows that the deletion separates may take a regressor's last information with them.
            for at in np.flatnonzero(separated & settled):
                settled[at] = downdate(within, np.zeros(len(rows)), -kept[at].astype(np.intp), 1)[1][0]
            moves.settled[some] = settled
            return len(some)

        # Reading a large Schur complement costs more than a pass, so more deletions then share each reading.
        together = min(max(within.effects.factors.width**2 // 10, BLOCK), 30 * BLOCK) // len(rows)
        with progress("Exact deletion", len(chosen)) as advance:
            for done in in_threads(job, [chosen[span] for span in spans(len(chosen), together)]):
                advance(done)


def inside(family: Family, nuisance: Floats) -> Bools:
    """Whether each line of nuisance parameters is away from their bounds."""
    lower, upper = (np.array([getattr(it, end) for it in family.nuisance]) for end in ("lower", "upper"))
    return np.logical_and.reduce((nuisance > lower) & (nuisance < upper), axis=-1)
