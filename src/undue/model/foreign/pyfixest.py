"""A pyfixest fit as a Design."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats
from undue.engine.estimators.interface import Fitted
from undue.engine.likelihood.families import family_of
from undue.errors import InputError, counted, listing
from undue.files.tables import as_frame
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Convention, Errors, Grouping
from undue.model.foreign.by_function import UnrepresentedError, offering
from undue.model.foreign.corrections import AsPyfixest, Counts
from undue.model.foreign.refit import (
    FREQUENCY_WEIGHTS,
    ONLY_EFFECTS,
    diagnose_with_own_errors,
    left_out_note,
    with_instruments,
)
from undue.model.structure import Structure

_LEAST_SQUARES = ("feols", "twfe", "saturated")  # `event_study` gives the last two names to fits by feols
_FAMILIES = {
    **dict.fromkeys(_LEAST_SQUARES, ("gaussian", None)),
    "feglm-gaussian": ("gaussian", None),
    "fepois": ("poisson", None),
    "feglm-logit": ("binomial", "logit"),
    "feglm-probit": ("binomial", "probit"),
}
_KINDS = {"iid": "classical", "hetero": "HC1", "HC1": "HC1", "HC2": "HC2", "HC3": "HC3", "CRV1": "clustered"}
_USUAL_SSC = {"k_adj": True, "k_fixef": "nonnested", "G_adj": True, "G_df": "min"}
_BY_FUNCTION = (
    "To diagnose it by refits, with your own call and `data`, run:\n"
    "undue.from_function(lambda t: pyfixest.{call}({formula!r}, t{options}).coef(), data)"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class _AsCounted(AsPyfixest):
    """pyfixest's counts may depart from its own rule. Refits keep the departures of the full fit.

    A logit counts separated levels, and their rows where all are ones. With instruments, it may take the
    wrong factor to be nested in the clusters.
    """

    more: tuple[int, int, int] = (0, 0, 0)  # rows, effects and clusters

    def departures(self, theirs: Any, ours: Fitted, errors: Errors) -> tuple[int, int, int]:
        kept = self._counted_rows(ours.used)
        counts = self._counts(ours, kept, errors)
        effects = {"none": 0, "full": counts.effects + 1, "nonnested": counts.unnested + 1}[self.k_fixef]
        sizes = [len(np.unique(way.codes[kept])) for way in errors.clusters]
        clusters = int(min(theirs._G) - min(sizes)) if sizes else 0
        return int(theirs._N - counts.n[0]), int(theirs._df_k - counts.coefficients[0] - effects), clusters

    def factor_and_df(self, counts: Counts, errors: Errors) -> tuple[Floats, Floats]:
        rows, effects, clusters = self.more
        theirs = counts._replace(
            n=counts.n + rows,
            effects=counts.effects + effects,
            unnested=counts.unnested + effects,
            clusters=counts.clusters + clusters,
        )
        return super().factor_and_df(theirs, errors)


def from_pyfixest(
    fit: Any, data: Any = None, *, focus: Any = None, method: str | None = None, cutoffs: Any = "textbook"
) -> Diagnostics:
    """Diagnose a fit by `feols`, `fepois` or `feglm`, with its effects, instruments, weights and errors.

    There is one row for each row of the fit. pyfixest forgets a table's index, so rows are labelled by their
    position in the table; give that table as `data` to have its own labels.
    """
    with offering(lambda: _by_function(fit)):
        _refuse_unsupported(fit)
        table = fit._data.copy()
        matrices = _matrices(fit, table)
    table.index = table.index if data is None else _labels(fit, as_frame(data))
    main, names = matrices.second_stage, [str(name) for name in fit._coefnames]
    terms, variables = _terms(main.rhs.model_spec, names, table)
    absorbed = [name.strip() for name in fit._fixef.split("+")] if fit._has_fixef else []
    design = Design(
        x=main.rhs[names].to_numpy(float),
        y=main.lhs.to_numpy(float)[:, 0],
        family=family_of(*_FAMILIES[fit._method]),
        columns=names,
        weights=_column(table, fit._weights_name),
        offset=_column(table, getattr(fit, "_offset_name", None)),
        index=table.index,
        response=str(fit._depvar),
        terms=terms,
        term_variables=variables,
        formula=str(fit._fml),
        data=table,
        notes=list(_notes(fit)),
        groupings={name: _levels(table, name) for name in absorbed},
        structure=Structure(absorbed=absorbed),
    )
    if fit._is_iv:
        first, instruments = matrices.first_stage, [str(name) for name in fit._coefnames_z]
        design = with_instruments(design, list(first.lhs), first.rhs[instruments])
    theirs = Errors(kind="foreign", name=str(fit._vcov_type_detail), given=np.array(fit._vcov, float))
    ours = _errors(fit, design, table) or theirs
    coef = np.array(fit._beta_hat, float).ravel()
    found = diagnose_with_own_errors(design, "pyfixest", coef, ours, theirs, focus, method, cutoffs)
    rule = ours.convention.correction
    if not (absorbed and isinstance(rule, _AsCounted) and any(more := rule.departures(fit, found.fit, ours))):
        return found
    ours = replace(ours, convention=Convention(correction=replace(rule, more=more)))
    return diagnose_with_own_errors(design, "pyfixest", coef, ours, theirs, focus, method, cutoffs)


def _refuse_unsupported(fit: Any) -> None:
    if hasattr(fit, "all_fitted_models"):
        count = counted(len(fit.all_fitted_models), "model")
        raise InputError(f"This holds {count}. Pass one at a time, such as fit.fetch_model(0).")
    if not hasattr(fit, "_fml"):
        raise InputError(
            f"{type(fit).__name__} is not a pyfixest fit. Pass what feols, fepois or feglm returns."
        )
    if fit._method not in _FAMILIES or type(fit).__name__ == "FeolsCompressed":
        kind = fit._method if type(fit).__name__ == "Feols" else type(fit).__name__
        raise UnrepresentedError(f"undue cannot represent a {kind} fit. It takes feols, fepois, feglm.")
    if not hasattr(fit, "_data"):
        raise InputError(
            "This fit does not hold its rows. Fit it again without lean=True or store_data=False."
        )
    if not len(fit._coefnames):
        raise InputError(ONLY_EFFECTS)
    if not hasattr(getattr(fit, "_model_spec", None), "second_stage"):
        raise UnrepresentedError("undue cannot read the fits of this version of pyfixest. It reads 0.60.")


def _by_function(fit: Any) -> str:
    call, options = fit._method.partition("_")[0].partition("-")[0], ""
    if call not in ("feols", "fepois", "feglm", "quantreg"):  # the others take no such formula
        return "To diagnose it by refits, give undue.from_function a function that fits it to a table."
    if call == "quantreg":
        options = f", quantile={fit._quantile:g}"
    return _BY_FUNCTION.format(call=call, formula=fit._fml, options=options)


def _matrices(fit: Any, table: pd.DataFrame) -> Any:
    """A fit keeps only demeaned columns, so build them again, with the centres and levels that it learned."""
    own = import_module("pyfixest.estimation.formula.model_matrix")
    context = {"log": own.log, "i": own.factor_interaction, "__fixed_effect__": own._factorize}
    specs = fit._model_spec._map(_reusable, as_type=type(fit._model_spec))
    matrices = specs.get_model_matrix(table.reset_index(drop=True), context=context | dict(fit._context))
    if len(matrices.second_stage.lhs) != len(table):
        raise UnrepresentedError(
            "A term of this formula reads other rows, as a lag does. Make it a column first."
        )
    if absent := [name for name in fit._coefnames if name not in matrices.second_stage.rhs]:
        raise UnrepresentedError(f"The columns {listing(absent, 5)} cannot be built again. Give i() a ref.")
    return matrices


def _reusable(spec: Any) -> Any:
    """`i` forgets its reference level among those that it learned, so it must learn them again."""
    kept = {name: state for name, state in spec.encoder_state.items() if not name.startswith("i(")}
    return spec.update(structure=None, encoder_state=kept)


def _labels(fit: Any, data: pd.DataFrame) -> pd.Index:
    """Those of the fit's rows, which it knows by their positions in the table, or in its part of a split."""
    if (split := fit._sample_split_var) in data:
        is_part = pd.api.types.is_scalar(value := fit._sample_split_value)
        data = data[data[split] == value if is_part else data[split].notna()]
    positions, own = fit._data.index.to_numpy(), fit._data.select_dtypes("number")
    shared = [name for name in own if name in data]
    if not (
        shared
        and positions.max() < len(data)
        and all(
            np.array_equal(
                pd.to_numeric(data[name].iloc[positions], "coerce").astype(float),
                own[name].astype(float),
                True,
            )
            for name in shared
        )
    ):
        raise InputError(
            "`data` is not the table that was fitted, or has changed since. Pass that one, or none."
        )
    return data.index[positions]


def _terms(
    spec: Any, names: list[str], table: pd.DataFrame
) -> tuple[dict[str, list[int]], dict[str, list[str]]]:
    """Each term's columns among those that the fit kept, and the table's columns that it reads."""
    places, terms, variables = {name: at for at, name in enumerate(names)}, {}, {}
    for term, indices in spec.term_indices.items():
        own = [places[name] for at in indices if (name := spec.column_names[at]) in places]
        if own and str(term) != "1":
            terms[str(term)] = own
            variables[str(term)] = sorted(str(it) for it in spec.term_variables[term] if it in table)
    return terms, variables


def _column(table: pd.DataFrame, name: str | None) -> Any:
    return None if name is None else np.array(table[name], float)


def _levels(table: pd.DataFrame, name: str) -> pd.Categorical:
    """pyfixest adds a column a_b to its table for a^b."""
    column = name.replace("^", "_").strip("`")
    if column not in table:
        raise InputError(f"The effects of {name} are not those of a column. Make it one, and fit again.")
    return pd.Categorical(table[column]).remove_unused_categories()


def _notes(fit: Any) -> Iterator[str]:
    separated = int(getattr(fit, "n_separation_na", 0))
    if dropped := len(fit._na_index):
        yield left_out_note("pyfixest", dropped, bool(fit._has_fixef and fit._drop_singletons))
    if separated:
        yield f"pyfixest left out {counted(separated, 'separated row')}."
    if collinear := [str(name) for name in fit._collin_vars or ()]:
        yield f"pyfixest left out as collinear: {listing(collinear, 10)}."
    if _has_frequencies(fit):
        yield FREQUENCY_WEIGHTS


def _has_frequencies(fit: Any) -> bool:
    return fit._weights_name is not None and fit._weights_type == "fweights"


def _errors(fit: Any, design: Design, table: pd.DataFrame) -> Errors | None:
    """None for a kind that cannot be computed again."""
    kind, ssc, ways = _KINDS.get(fit._vcov_type_detail), fit._ssc_dict, fit._clustervar or ()
    if kind is None or _has_frequencies(fit) or any(name not in table for name in ways):
        return None
    errors = Errors(kind=kind, clusters=tuple(Grouping.of(name, table[name]) for name in ways))
    is_plain = fit._method in _LEAST_SQUARES and not fit._has_fixef and ssc == _USUAL_SSC
    if is_plain and kind not in ("HC2", "HC3") and len(ways) < 2:  # ours are the same, and need fewer refits
        return errors
    correction = _AsCounted(
        factors=tuple(levels.codes.astype(np.intp) for levels in design.groupings.values()),
        drops_singletons=bool(fit._drop_singletons),
        least_squares=fit._method in _LEAST_SQUARES,
        each_way=ssc["G_adj"] and ssc["G_df"] != "min",
        by_fewest=ssc["G_adj"] and ssc["G_df"] == "min",
        k_adj=ssc["k_adj"],
        k_fixef=ssc["k_fixef"],
    )
    return replace(errors, convention=Convention(correction=correction))
