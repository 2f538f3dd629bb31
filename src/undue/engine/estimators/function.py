"""Any model, known only through a function that fits it to some of its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.estimators.interface import Deletion, Estimates, Scores, Status
from undue.engine.estimators.single import SingleModel
from undue.engine.run.processes import in_processes, on_cluster
from undue.engine.run.threads import thread_count
from undue.errors import UnsupportedError, counted
from undue.notes import warning
from undue.progress import progress


class Answer(NamedTuple):
    """One call of the function, under the coefficients of the full fit."""

    coef: Floats  # NaN where there is none, or it has changed its meaning
    covariance: Floats | None = None
    df: float = np.inf
    error: str = ""  # what it raised
    warning: str = ""  # the first that it gave


@dataclass(frozen=True)
class Caller:
    call: Callable[[Ints], Answer]  # without the rows at these positions
    scheduler: Any
    workers: int | None

    def __getstate__(self) -> dict[str, Any]:
        """The function and its table stay behind, since a pickle may be passed on."""
        return {"call": _left_behind, "scheduler": None, "workers": 1}

    def each(self, sets: Sequence[Ints]) -> Iterator[tuple[int, Answer]]:
        call = self.call

        def job(rows: Ints) -> Answer:
            return call(rows)._replace(covariance=None)

        if self.scheduler is not None:
            return on_cluster(job, sets, self.scheduler)
        return in_processes(job, sets, self.workers or thread_count())


def _left_behind(rows: Ints) -> Answer:
    raise UnsupportedError(
        "This result was pickled without its function, so it cannot refit. Call from_function again."
    )


class FunctionModel(SingleModel):
    title = "Your function's model"
    offers = ("cooks_d", "dfbetas", "dfbeta")

    def __init__(
        self, caller: Caller, answer: Answer, used: Bools, dropped: Ints, parent: Self | None = None
    ) -> None:
        """`dropped` are the rows that the function no longer sees, and `parent` the fit with them."""
        super().__init__(len(used), "exact", quadratic=True)
        self.caller = caller
        self.answer = answer
        self._used = used
        self.dropped = dropped
        self.parent = parent
        self._notes: list[str] = []
        if answer.covariance is None:  # then dfbeta is all that the row table has to show
            self.measures = {**self.measures, "dfbeta": replace(self.measures["dfbeta"], tabled=True)}

    @property
    def used(self) -> Bools:
        return self._used

    @lazy
    def estimates(self) -> Estimates:
        coef = self.answer.coef
        variance = np.diagonal(self.bread(), axis1=1, axis2=2)
        return replace(
            self.bare_estimates(True, np.isnan(coef), np.zeros(len(coef), bool), np.isinf(coef)),
            status=np.array([Status.REFIT_FAILED if self.answer.error else Status.OK], np.intp),
            coef=np.where(np.isfinite(coef), coef, np.nan)[None],
            std_error=np.sqrt(np.where(variance > 0, variance, np.nan)),
            df=np.array([self.answer.df]),
        )

    def bread(self) -> Floats:
        given, known = self.answer.covariance, np.isfinite(self.answer.coef)
        return np.where(np.outer(known, known), np.nan if given is None else given, np.nan)[None]

    @lazy
    def _estimated(self) -> Ints:
        """Those that have a standard error too."""
        return np.flatnonzero(np.isfinite(self.estimates.std_error[0]))

    def distance(self, dfbeta: Floats) -> Floats:
        """The covariance may be singular, as with few clusters. The distance is then within its range."""
        scale = self.estimates.std_error[0, self._estimated]
        change = dfbeta[:, self._estimated] / scale
        correlations = np.nan_to_num(self._bread / np.outer(scale, scale))
        distances = np.full(len(dfbeta), np.nan)
        patterns, kind = np.unique(~np.isnan(change), axis=0, return_inverse=True)
        for at, kept in enumerate(patterns):
            if kept.any():
                inverse = np.linalg.pinv(correlations[np.ix_(kept, kept)], rtol=1e-13, hermitian=True)
                own = change[kind == at][:, kept]
                distances[kind == at] = np.vecdot(own @ inverse, own)
        return distances / max(np.linalg.matrix_rank(correlations, rtol=1e-13) if scale.size else 0, 1)

    def scores(self) -> Floats:
        """What the deletions from the full fit imply. They rank rows, and are no basis for a sandwich."""
        if not self._estimated.size:
            raise UnsupportedError("This needs standard errors, and the function returns no covariance.")
        full = self
        while full.parent is not None:
            full = full.parent
        changes = np.nan_to_num(full.measure("dfbeta")[:, self._estimated]) * self.used[:, None]
        scores, scale = np.zeros((len(self.used), len(self.answer.coef))), np.sqrt(np.diag(self._bread))
        inverse = np.linalg.pinv(np.nan_to_num(self._bread / np.outer(scale, scale)), hermitian=True)
        scores[:, self._estimated] = (changes / scale) @ inverse / scale
        return scores

    def factored_scores(self) -> Scores:
        raise UnsupportedError(
            "A function's model has only the errors that it returns. Ask for others inside it."
        )

    def refit(self, without: Ints) -> Self:
        dropped, used = np.union1d(self.dropped, without).astype(np.intp), self.used.copy()
        used[without] = False
        return type(self)(self.caller, self.caller.call(dropped), used, dropped, self)

    def by_refits(self, sets: Sequence[Ints]) -> Deletion:
        return self._deletion(self._answers(sets))

    def without_rows(self, rows: Ints) -> Deletion:
        answers = self._answers(list(rows[:, None]))
        for verb, field in ("failed", "error"), ("warned", "warning"):
            if texts := [text for answer in answers if (text := getattr(answer, field))]:
                self._notes.append(
                    warning(f"The function {verb} in {counted(len(texts), 'refit')}, first with {texts[0]}")
                )
        return self._deletion(answers)

    def lose_coefficients(self, deletion: Deletion) -> Bools:
        """A function may also choose its terms. Then the other coefficients move, and the row is ranked."""
        coef = self.estimates.coef[0]
        lost = (deletion.status == Status.OK) & np.isnan(deletion.dfbeta[:, ~np.isnan(coef)]).any(axis=1)
        still = ~(np.abs(deletion.dfbeta) > 1e-6 * np.abs(coef)).any(axis=1)
        return lost & (still | (deletion.cooks_d < 1 / self.estimates.n[0]))

    def _answers(self, sets: Sequence[Ints]) -> list[Answer]:
        answers = {}
        with progress(f"Refitting {len(sets):,} times", len(sets)) as advance:
            for at, answer in self.caller.each([np.append(self.dropped, rows) for rows in sets]):
                answers[at] = answer
                advance(1)
        return [answers[at] for at in range(len(sets))]

    def _deletion(self, answers: Sequence[Answer]) -> Deletion:
        coef = self.estimates.coef[0]
        deletion = self.blank_deletion(len(answers))
        for at, answer in enumerate(answers):
            if answer.error:
                deletion.status[at] = Status.REFIT_FAILED
            elif (np.isinf(answer.coef) & np.isfinite(coef)).any():
                deletion.status[at] = Status.NO_REFIT
            else:
                deletion.status[at], deletion.dfbeta[at] = Status.OK, coef - answer.coef
        self.fill_distances(deletion)
        return deletion

    def notes(self, model: int) -> Sequence[str]:
        if self.answer.error:
            return [warning(f"The function failed with {self.answer.error}")]
        self.measure("status")
        return self._notes
