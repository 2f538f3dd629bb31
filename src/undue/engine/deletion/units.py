"""Exact deletion for any estimating equations that are sums over independent units.

A unit is a row, or a level of a factor whose own parameters have been profiled out. A deletion changes one
unit, so the estimate without it solves

    total(theta) - removed(theta) = 0,

where `removed` costs one unit and `total` costs a pass over the data. Here `total` is interpolated once by a
polynomial about the full fit, and every deletion is solved against that. The polynomial is then checked
against true passes, from the deletion that leans on it most, and each one that it misses is corrected.

Shifts from the full fit are whitened by its information, so that a length of 1 is about a standard error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Protocol

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, spans
from undue.engine.run.threads import in_threads
from undue.progress import progress

TOLERANCE = 1e-7  # a tenth of the promised relative error, since errors are estimated and not bounded
LEAST_SHIFT = 1e-3  # the error allowed in a shorter shift is that for this one
PROBES = 16  # deletions in a row that the polynomial must get right before the rest are trusted to it
MOST_MONOMIALS = 3000  # interpolating more takes seconds
MOST_ROUNDS = 30
SLOW = 0.1  # an iteration whose steps shrink by less than this goes over to Newton's method
SINGULAR = 1e-6  # with less than this share of the information left in some direction, only a refit will do

Score = Callable[[Ints, Floats], Floats]  # of these deletions, each at its own shift: (m, q)


class Equations(Protocol):
    """The gradient of a log-likelihood in q parameters. Outside their range it may be NaN."""

    def total(self, theta: Floats) -> Floats:
        """Of all the data, at each of m parameter vectors: (m, q) -> (m, q)."""

    def removed(self, deletions: Ints, theta: Floats) -> Floats:
        """What each of m deletions takes from the total, at its own parameters: (m, q) -> (m, q)."""


class ProfiledEquations(Equations, Protocol):
    """Here `total` and `removed` are K sums over the units, of which the gradient is a function."""

    def gradient(self, sums: Floats) -> Floats:
        """(m, K) -> (m, q)."""


@dataclass(frozen=True)
class Polynomial:
    """The total score, less its value at the full fit, as a sum of homogeneous parts of degree 1, 2, ..."""

    parts: list[Floats]  # (monomials of that degree, q)

    def terms(self, shift: Floats) -> list[Floats]:
        return [
            powers @ part
            for powers, part in zip(monomials_of(shift, len(self.parts)), self.parts, strict=True)
        ]

    def nonlinearity(self, shift: Floats) -> Floats:
        """The ratio by which successive terms shrink at each shift. The error grows as its power."""
        length, terms = _length(shift) + TINY, self.terms(shift)[1:]
        ratios = [(_length(term) / length) ** (1 / order) for order, term in enumerate(terms, start=1)]
        return np.max(ratios, axis=0) if ratios else length


def solve_deletions(
    equations: Equations, theta: Floats, information: Floats, count: int, rank_one: bool = False
) -> tuple[Floats, Bools]:
    """The parameters without each of `count` deletions, and which are settled. The caller refits the others.

    `theta` is the full fit, and `information` minus the total's derivative there, which must be positive
    definite. A root is not checked for being in range or a maximum. `rank_one` says that each deletion
    takes information only along its own score, so that its first two steps show how quickly it settles.
    """
    with np.errstate(all="ignore"):
        return _Search(equations, theta, information, count).run(rank_one)


def solve_profiled(
    equations: ProfiledEquations, theta: Floats, information: Floats, count: int
) -> tuple[Floats, Bools, Floats]:
    """Likewise, with the sums that each deletion leaves. It takes q (q + 1) / 2 deletions or more."""
    with np.errstate(all="ignore"):
        search = _ProfiledSearch(equations, theta, information, count)
        return *search.run(), search.sums(search.every, search.shift)


class _Search:
    def __init__(self, equations: Equations, theta: Floats, information: Floats, count: int) -> None:
        self.equations, self.theta, self.every, q = equations, theta, np.arange(count), len(theta)
        self.root = np.linalg.inv(np.linalg.cholesky(information)).T
        self.polynomial = Polynomial([-np.eye(q)])
        # The true total less the polynomial, at each deletion's shift when that was last checked.
        self.defect = np.tile(self.total(np.zeros((1, q))), (count, 1))
        self.at_fit = self.defect[:1].copy()
        self.shift, self.settled = np.zeros((count, q)), np.ones(count, bool)

    def run(self, rank_one: bool = False) -> tuple[Floats, Bools]:
        count, q = self.shift.shape
        first = in_threads(lambda part: self._remaining(part, self.shift[part]), self._parts(self.every))
        for part, step in zip(self._parts(self.every), first, strict=True):
            self.shift[part] = step
        lengths = _length(self.shift)
        self.last_step = lengths.copy() if rank_one else np.full(count, np.inf)
        radius = max(float(np.median(np.nan_to_num(lengths))), LEAST_SHIFT)
        sample = np.random.default_rng(0).permutation(count)[:PROBES]
        for degree in 2, 3:
            # Each degree spares a deletion about one true pass.
            if 2 * (monomials := comb(q + degree - 1, degree)) > 2 * count or monomials > MOST_MONOMIALS:
                break
            if not np.isfinite((better := interpolate(self._rise, q, degree, radius)).parts[-1]).all():
                break
            # The next degree pays if more deletions would need a true pass than it takes passes itself.
            marginal = np.argsort(-lengths)[2 * comb(q + degree, degree + 1) :][: PROBES // 4]
            tried = np.union1d(sample, marginal)
            self.polynomial, self.defect[tried] = better, self.at_fit
            self._solve(tried)
            if not self._correct(tried).any():
                break
        self.defect[:], self.settled[:] = self.at_fit, True
        self._solve(self.every)
        self._verify(sample)
        return self.parameters(self.shift), self.settled

    def parameters(self, shift: Floats) -> Floats:
        found = shift @ self.root.T
        found += self.theta
        return found

    def total(self, shift: Floats) -> Floats:
        return self._whitened(self.equations.total(self.parameters(shift)))

    def sums(self, deletions: Ints, shift: Floats) -> Floats:
        """What these deletions leave of the total, by the polynomial."""
        removed = self._whitened(self.equations.removed(deletions, self.parameters(shift)))
        return self.defect[deletions] + sum(self.polynomial.terms(shift)) - removed

    def _whitened(self, sums: Floats) -> Floats:
        return sums @ self.root

    def _parts(self, deletions: Ints) -> list[Ints]:
        most = max(400_000 // len(self.polynomial.parts[-1]), 256)
        return [deletions[span] for span in spans(len(deletions), min(most, 16_384))]

    def _rise(self, shift: Floats) -> Floats:
        return self.total(shift) - self.at_fit

    def _remaining(self, deletions: Ints, shift: Floats) -> Floats:
        """The score of the units that remain."""
        return self.sums(deletions, shift)

    def _solve(self, deletions: Ints) -> None:
        parts = self._parts(deletions)
        found = in_threads(
            lambda part: find_roots(self._remaining, part, self.shift[part], last=self.last_step[part]), parts
        )
        for part, (shift, settled) in zip(parts, found, strict=True):
            self.shift[part], self.settled[part], self.last_step[part] = shift, settled, np.inf

    def _correct(self, deletions: Ints) -> Bools:
        """Take one true pass for each and solve again, and say which of them that moved too far."""
        settled = self.settled[deletions]
        some, moved = deletions[settled], np.zeros(len(deletions), bool)
        if some.size:
            before = self.shift[some]
            self.defect[some] = self.total(before) - sum(self.polynomial.terms(before))
            self._solve(some)
            moved[settled] = ~(_length(self.shift[some] - before) < _allowance(before))
        return moved

    def _settle(self, deletions: Ints) -> bool:
        """Correct these until they rest. True if the polynomial alone had them all right."""
        for passes in range(MOST_ROUNDS):
            if not (deletions := deletions[self._correct(deletions)]).size:
                return passes == 0
        self.settled[deletions] = False
        return False

    def _verify(self, sample: Ints) -> None:
        strain = np.concatenate(
            [self.polynomial.nonlinearity(self.shift[p]) for p in self._parts(self.every)]
        )
        order = np.argsort(-strain)
        order, done = order[self.settled[order]], 0
        # A miss among the random sample means that the check must reach at least as far down.
        missed = np.isin(order, sample[self._correct(sample)])
        least = np.flatnonzero(missed).max(initial=0)
        with progress("Exact deletion", len(order)) as advance:
            while done < len(order):
                batch = order[done : done + max(PROBES, done // 4)]
                done += len(batch)
                advance(len(batch))
                if self._settle(batch) and done > least and len(self.polynomial.parts) > 1:
                    break


class _ProfiledSearch(_Search):
    """Its polynomial is of the sums as they are. Only their gradient is whitened."""

    def __init__(self, equations: ProfiledEquations, theta: Floats, information: Floats, count: int) -> None:
        super().__init__(equations, theta, information, count)
        self.gradient = equations.gradient
        self.polynomial = Polynomial([np.zeros((len(theta), self.at_fit.size))])

    def _whitened(self, sums: Floats) -> Floats:
        return sums

    def _remaining(self, deletions: Ints, shift: Floats) -> Floats:
        return self.gradient(self.sums(deletions, shift)) @ self.root


def interpolate(rise: Callable[[Floats], Floats], q: int, degree: int, radius: float) -> Polynomial:
    """At the simplex lattice of that degree and its mirror image, which parts odd from even terms."""
    lattice = np.eye(q)[list(combinations_with_replacement(range(q), degree))].sum(axis=1)
    points = np.vstack([lattice / _length(lattice)[:, None], np.eye(q) / 2])
    ahead, behind = np.split(rise(radius * np.vstack([points, -points])), 2)
    powers = monomials_of(points, degree)
    if not np.isfinite(ahead + behind).all():
        return Polynomial([np.full((q, q), np.nan)])
    odd = np.linalg.lstsq(np.hstack(powers[::2]), (ahead - behind) / 2)[0]
    parts = [odd[:q], np.linalg.lstsq(powers[1], (ahead + behind) / 2)[0], odd[q:]][:degree]
    return Polynomial([part / radius**order for order, part in enumerate(parts, start=1)])


def find_roots(
    score: Score, deletions: Ints, shift: Floats, share: float = 0.1, last: Floats | float = np.inf
) -> tuple[Floats, Bools]:
    """Step along the score, which is Newton's step at the full information, or by Newton's own if slow.

    A root is settled once its error is within `share` of the tolerance. `last` is the length of any step
    along the same score that led to `shift`, which shows how quickly the steps shrink.
    """
    active, settled = np.arange(len(deletions)), np.zeros(len(deletions), bool)
    last, slow = np.full(len(deletions), last), np.zeros(len(deletions), bool)
    for _ in range(MOST_ROUNDS):
        step = score(deletions[active], shift[active])
        if (newton := slow[active]).any():
            some = active[newton]
            step[newton] = _newton_step(score, deletions[some], shift[some], step[newton])
        shift[active] += step
        length = _length(step)
        rate = length / last[active]
        slow[active] |= rate > SLOW
        # Once the steps are known to shrink quickly, what is left after one is a small share of it.
        left = np.where((rate > 0) & (rate < SLOW), 3 * rate, 1) * length
        settled[active] = left < share * _allowance(shift[active])
        last[active] = length
        if not (active := active[~settled[active] & np.isfinite(length)]).size:
            break
    return shift, settled


def _newton_step(score: Score, deletions: Ints, shift: Floats, value: Floats) -> Floats:
    """With the remaining information from forward differences; NaN where it is not positive definite."""
    spacing, q = 1e-5, shift.shape[1]
    columns = [(value - score(deletions, shift + spacing * axis)) / spacing for axis in np.eye(q)]
    information = np.nan_to_num(np.stack(columns, axis=2), posinf=0, neginf=0)
    sound = np.linalg.eigvalsh(information + information.mT)[:, 0] > 2 * SINGULAR
    step = np.full(value.shape, np.nan)
    step[sound] = np.linalg.solve(information[sound], value[sound, :, None])[..., 0]
    return step


def monomials_of(shift: Floats, degree: int) -> list[Floats]:
    """For each degree, all products of that many coordinates, in the order of their sorted indices."""
    q, columns = shift.shape[1], np.ascontiguousarray(shift.T)
    found = [columns]
    for order in range(1, degree):
        # The monomials that start at coordinate i or later are the last of their degree.
        found.append(np.vstack([columns[i] * found[-1][-comb(q - i + order - 1, order) :] for i in range(q)]))
    return [powers.T for powers in found]


def _length(shift: Floats) -> Floats:
    return np.sqrt(np.vecdot(shift, shift))


def _allowance(shift: Floats) -> Floats:
    return TOLERANCE * np.maximum(_length(shift), LEAST_SHIFT)
