"""The first layer of a result: each input row's label, model, status and measures."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import Floats, Ints, lazy, tally
from undue.engine.estimators.interface import STATUS_WORDS, Fitted, Status
from undue.engine.measures import MEASURES, PER_COEFFICIENT, Measure
from undue.errors import InputError, UnsupportedError
from undue.model.design import Design
from undue.model.seal import seal_of
from undue.model.select import positions_of
from undue.model.validate import Prepared

if TYPE_CHECKING:
    import pandas as pd


class _Measure:
    """A row measure: a read-only array with one entry per input row, computed on first use."""

    def __init__(self, measure: Measure) -> None:
        self.name, self.__doc__ = measure.name, f"{measure.label}. {measure.meaning}."

    def __get__(self, instance: MeasuredRows | None, owner: type | None = None) -> Any:
        return self if instance is None else instance.public_measure(self.name)


class MeasuredRows:
    """A fit as its input rows see it. `Diagnostics` fits the model, and sets these."""

    design: Design
    data: Prepared
    fit: Fitted
    codes: Ints | None  # each row's model, with -1 where its group is missing
    groups: pd.Index | None  # each model's label
    _seal: list[int] | None
    _widened: dict[str, Floats]

    # Each of `MEASURES` is an attribute. These are declared for the type checker.
    fitted: Floats
    cooks_d: Floats
    cooks_d_onestep: Floats
    hat: Floats
    std_resid: Floats
    student_resid: Floats
    press_resid: Floats
    dffits: Floats
    dfbeta: Floats
    dfbetas: Floats
    covratio: Floats
    rms_change: Floats
    deleted_k: Floats

    def __len__(self) -> int:
        return len(self.design.y)

    @lazy
    def index(self) -> pd.Index:
        """The row labels."""
        import pandas as pd

        return pd.RangeIndex(len(self)) if self.design.index is None else self.design.index

    @lazy
    def fractional(self) -> bool:
        """Whether some response in the fit is not a whole number."""
        return bool((self.data.y[self.fit.used] % 1).any())

    def positions(self, labels: Hashable | Iterable[Hashable]) -> Ints:
        """The positions of the rows with this label or these labels, or that a mask marks."""
        return positions_of(self.index, labels)

    @lazy
    def term_names(self) -> NDArray[np.object_]:
        """The names of each model's own coefficients: (G, p), padded with ""."""
        return self.design.term_names(self.fit.models)

    def per_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Spread one value per model over the rows; for one model, as an array of length 1."""
        return values if self.codes is None else np.append(values, np.nan)[self.codes]

    def per_model(self, values: NDArray[Any]) -> Floats:
        """Sum one value per row within each model, skipping NaN."""
        if values.dtype != bool:
            values = np.where(np.isnan(values), 0, values)
        elif self.codes is None:
            return np.array([np.count_nonzero(values)], float)
        if self.codes is None:
            return values.sum(keepdims=True, dtype=float)
        return tally(self.codes, values, self.fit.models).astype(float)

    def measure(self, name: str) -> Floats:
        """A row measure by name. One with a value per coefficient has the columns of `term_names`."""
        if name not in self.fit.measures and name in MEASURES:
            raise UnsupportedError(f"This model has no {name}. It has: {', '.join(self.fit.measures)}.")
        self._check_seal(name)
        return self.fit.measure(name)

    def measure_at(self, name: str, rows: Ints | None = None, columns: Ints | None = None) -> Floats:
        """Some rows or columns of a measure. With many dummies, that costs far less than the whole."""
        if self.fit.tabled_columns is None:
            self.measure(name)  # which checks that it can be had
        return self.fit.measure_at(name, rows, columns)

    def public_measure(self, name: str) -> Any:
        """The measure as its attribute gives it."""
        widened = name in PER_COEFFICIENT and self.design.own is not None
        return self.for_every_term(name) if widened else self.measure(name)

    def for_every_term(self, name: str) -> Floats:
        """A measure with a column for each term of any group. Only the latest is kept, as it can be large."""
        from undue.model.formula.limits import MOST_CELLS

        if (values := self._widened.get(name)) is None:
            if len(self) * (total := len(self.design.columns)) > MOST_CELLS:
                raise InputError(
                    f"{name} for {len(self):,} rows and the {total:,} terms of all groups is past the limit "
                    f"of {MOST_CELLS:,} cells. Take one group's with .group(label).{name}."
                )
            values = self.design.by_term(self.measure(name), self.codes, np.arange(total))[0]
            values.setflags(write=False)
            self._widened = {name: values}
        return values

    def _check_seal(self, *names: str) -> None:
        if self._seal is not None and any(map(self.fit.reads_input, names)):
            self.check_unchanged()

    def check_unchanged(self) -> None:
        """Refuse to compute from a borrowed X that its owner has since changed."""
        if self._seal is not None and seal_of(self.design.x) != self._seal:
            raise InputError(
                "X has changed since it was diagnosed, and is too large for a copy to have been kept. "
                "Call from_arrays again, or pass X.copy()."
            )

    @property
    def _refused(self) -> Mapping[int, str]:
        return {} if self.design.own is None else self.design.own.refused

    @lazy
    def status_codes(self) -> NDArray[np.int8]:
        """Each row's place in `STATUS_WORDS`."""
        codes = self.measure("status").astype(np.int8)
        if self._refused and self.codes is not None:
            weighted = True if self.data.weights is None else self.data.weights > 0
            codes[np.isin(self.codes, list(self._refused)) & weighted] = Status.TOO_FEW_ROWS
        if self.data.missing is not None:
            codes[self.data.missing] = Status.MISSING
        if self.codes is not None:
            codes[self.codes < 0] = Status.MISSING
        return codes

    @lazy
    def status(self) -> NDArray[np.object_]:
        """'ok', or why the row lacks some measures."""
        return np.array(STATUS_WORDS, object)[self.status_codes]


for _name, _measure in MEASURES.items():
    setattr(MeasuredRows, _name, _Measure(_measure))
