"""Fits by pyfixest and linearmodels, on a simulated panel, against those libraries' own refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import undue

pf, lm = pytest.importorskip("pyfixest"), pytest.importorskip("linearmodels")
pytestmark = pytest.mark.filterwarnings("ignore")


def simulated(n=240):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x", "z", "z2", "u"])
    data = data.assign(firm=np.arange(n) // 8, year=np.arange(n) % 8, w=rng.uniform(1, 3, n))
    data = data.assign(kind=rng.choice(list("abc"), n), region=data.firm // 3, educ=data.z + data.z2 + data.u)
    data["y"] = data.x / 5 + data.educ / 2 + data.u + rng.normal(size=n)
    data["count"] = rng.poisson(np.exp(1 + data.x / 3)) * (data.firm != 4)
    data = data.assign(flow=data["count"] * data.w, any=(data.y > 0) * 1)
    data.loc[[50, 90], "x"] = np.nan
    # Firm 0 keeps one row, and firm 1 two, which are of different years.
    return data.drop(index=[*range(1, 8), *range(10, 16)]).rename(index="r{}".format)


DATA = simulated()
PANEL = DATA.set_index(["firm", "year"])
BY_FIRM = {"CRV1": "firm"}


def assert_same_in_refits(d, table_of, column, label):
    """`table_of(label)` is the library's estimates, errors and p-values without that group, or with all."""
    assert not [note for note in d.notes if "cannot be computed" in note or "not the maximum" in note]
    ours = d.coefficients().set_index("term")
    theirs = table_of(None).loc[ours.index]
    assert_allclose(ours[["estimate", "std_error", "p_value"]], theirs, 2e-4, 1e-9)
    without = undue.groups(d, column).estimates.query("group == @label").set_index("term")
    theirs = table_of(label).loc[without.index]
    assert len(without)
    assert_allclose(without[["estimate", "std_error", "p_value"]], theirs, 2e-4, 1e-9)


@pytest.mark.parametrize(
    ("call", "formula", "options"),
    [
        ("feols", "y ~ x + C(kind)", {"vcov": BY_FIRM, "weights": "w"}),
        ("feols", "y ~ x + educ", {"vcov": "HC3"}),
        ("feols", "y ~ x + i(kind, ref='a') | firm + year", {"vcov": "iid", "weights": "w"}),
        ("feols", "y ~ x + log(w) + region | firm + year", {"vcov": BY_FIRM}),
        ("feols", "y ~ x | firm + kind^region", {"vcov": "hetero", "fixef_rm": "none"}),
        ("feols", "y ~ x | firm", {"vcov": {"CRV1": "firm + year"}}),
        ("feols", "y ~ x + i(kind) + i(kind, z) | firm", {"vcov": "iid"}),
        ("feols", "y ~ x | firm", {"vcov": BY_FIRM, "ssc": pf.ssc(k_fixef="full", G_df="conventional")}),
        ("feols", "y ~ x | firm", {"vcov": "iid", "ssc": pf.ssc(k_adj=False, k_fixef="none")}),
        ("feols", "y ~ x | educ ~ z + z2", {"vcov": "hetero"}),
        ("feols", "y ~ x | firm + year | educ ~ z", {"vcov": BY_FIRM, "weights": "w"}),
        ("fepois", "count ~ x | firm + year", {"vcov": BY_FIRM, "offset": "w"}),
        ("fepois", "flow ~ x | firm", {"vcov": "iid"}),
        ("feglm", "any ~ x + z | year", {"vcov": "hetero", "family": "logit"}),
        ("feglm", "any ~ x + z", {"vcov": "iid", "family": "probit"}),
    ],
)
def test_pyfixest_errors_hold_in_refits(call, formula, options):
    options = options | ({} if call == "feols" else {"iwls_tol": 1e-12})

    def fit(year):
        return getattr(pf, call)(formula, DATA[DATA.year != year], **options)

    d = undue.from_pyfixest(fit(None), DATA)
    assert_same_in_refits(d, lambda year: fit(year).tidy().iloc[:, [0, 1, 3]], "year", 1)


def test_pyfixest_rows_are_labelled_and_those_left_out_are_counted():
    fit = pf.fepois("count ~ x | firm", DATA)
    d, own = undue.from_pyfixest(fit, DATA), undue.diagnose("count ~ x | firm", DATA, family="poisson").rows()
    assert list(d.index) == list(own.index[own["status"] == "ok"])
    assert_allclose(pickle.loads(pickle.dumps(d)).cooks_d, own["cooks_d"][d.index], 1e-6, 1e-12)
    assert list(DATA.index[undue.from_pyfixest(fit).index]) == list(d.index)
    assert "3 rows with missing values, or alone" in " ".join(d.notes)
    assert "8 separated rows" in " ".join(d.notes)
    with pytest.raises(undue.InputError, match="not the table that was fitted"):
        undue.from_pyfixest(fit, DATA[::-1])
    split = pf.feols("y ~ z", DATA, split="kind")
    assert list(undue.from_pyfixest(split.to_list()[1], DATA).index) == list(DATA.index[DATA.kind == "b"])
    with pytest.raises(undue.InputError, match="holds 3 models"):
        undue.from_pyfixest(split)


def panel(formula, **settings):
    return lambda data: lm.PanelOLS.from_formula(formula, data.set_index(["firm", "year"]), **settings)


def weighted(data):
    data = data.set_index(["firm", "year"])
    return lm.PanelOLS(data.y, data[["x", "z"]], weights=data.w, time_effects=True, other_effects=data.region)


def instrumented(data):
    return lm.IV2SLS.from_formula("y ~ 1 + x + C(kind) + [educ ~ z + z2]", data, weights=data.w)


def absorbing(data):
    return lm.AbsorbingLS(data.y, data[["x"]], absorb=data[["firm", "kind"]].astype("category"))


ENTITY = {"cov_type": "clustered", "cluster_entity": True}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (panel("y ~ 1 + x + C(kind) + EntityEffects"), {}),
        (panel("y ~ 1 + x + EntityEffects"), ENTITY),
        (panel("y ~ x + EntityEffects + TimeEffects", singletons=False), ENTITY | {"group_debias": True}),
        (panel("y ~ x + EntityEffects"), ENTITY | {"cluster_time": True, "debiased": False}),
        (weighted, {"cov_type": "robust"}),
        (lambda data: lm.PooledOLS.from_formula("y ~ 1 + x", data.set_index(["firm", "year"])), ENTITY),
        (instrumented, {}),
        (instrumented, {"cov_type": "unadjusted"}),
        (instrumented, {"cov_type": "clustered", "debiased": True}),
        (absorbing, {"debiased": True}),
    ],
)
def test_linearmodels_errors_hold_in_refits(model, options):
    complete = DATA.dropna()

    def fit(year):
        data = complete[complete.year != year]
        is_given = model is instrumented and options.get("cov_type") == "clustered"
        return model(data).fit(**options, **({"clusters": data.firm} if is_given else {}))

    def table_of(year):
        result = fit(year)
        return pd.concat([result.params, result.std_errors, result.pvalues], axis=1)

    d = undue.from_linearmodels(fit(None))
    assert_same_in_refits(d, table_of, "year" if d.index.nlevels > 1 else complete.year, 1)


def test_linearmodels_rows_keep_their_labels():
    d = undue.from_linearmodels(panel("y ~ x + EntityEffects")(DATA).fit(**ENTITY))
    own = (
        undue.diagnose("y ~ x | firm", PANEL.assign(firm=DATA.firm.to_numpy()))
        .rows()
        .query("status != 'missing'")
    )
    assert list(d.index) == list(own.index)
    assert_allclose(d.cooks_d, own["cooks_d"])
    assert "clustered by firm" in repr(d)
    assert "left out 2 rows" in " ".join(d.notes)
    d = undue.from_linearmodels(instrumented(DATA).fit())
    assert list(d.index) == list(DATA.dropna().index)
    assert "left out 2 rows" in " ".join(d.notes)


def test_errors_that_cannot_be_had_again_are_not_judged():
    for d in (
        undue.from_linearmodels(panel("y ~ x + EntityEffects")(DATA).fit(cov_type="kernel")),
        undue.from_pyfixest(pf.feols("y ~ x", DATA, vcov={"CRV3": "firm"})),
    ):
        assert d.coefficients()["p_value"].isna().all()
        assert "nothing is said about significance" in " ".join(d.notes)


def test_other_models_are_refused_with_a_line_that_runs():
    data = PANEL.dropna()[:40]
    for adapter, fit in (
        (undue.from_linearmodels, lm.RandomEffects.from_formula("y ~ 1 + x", data).fit()),
        (undue.from_pyfixest, pf.quantreg("y ~ x", data, quantile=0.3)),
    ):
        with pytest.raises(undue.InputError, match="cannot represent") as refusal:
            adapter(fit)
        line = str(refusal.value).splitlines()[-1]
        d = eval(line, {"undue": undue, "data": data, "pyfixest": pf, "RandomEffects": lm.RandomEffects})
        assert_allclose(d.coefficients()["estimate"], fit.params if hasattr(fit, "params") else fit.coef())
    for adapter in undue.from_linearmodels, undue.from_pyfixest:
        with pytest.raises(undue.InputError, match="DataFrame is not a"):
            adapter(DATA)


@pytest.mark.parametrize("vcov", ["iid", "hetero", BY_FIRM])
def test_a_logit_with_separated_levels_keeps_the_errors_of_pyfixest(vcov):
    data = DATA.assign(any=DATA["any"].mask(DATA.firm.isin([5, 6]), 1).mask(DATA.firm.isin([7, 8, 9]), 0))
    fit = pf.feglm("any ~ x | firm", data, family="logit", vcov=vcov)
    assert_allclose(undue.from_pyfixest(fit, data).coefficients().std_error, fit.se(), 2e-4)


@pytest.mark.parametrize("formula", ["y ~ 1 + x", "y ~ [educ ~ z]"])
def test_two_stages_with_an_empty_part_keep_the_row_labels(formula):
    data = DATA.dropna()
    result = lm.IV2SLS.from_formula(formula, data).fit()
    d = undue.from_linearmodels(result)
    assert d.rows().index.equals(data.index)
    assert_allclose(d.coefficients()[["estimate", "std_error"]].T, [result.params, result.std_errors])
