"""Two-stage least squares, against R's frozen answers on simulated data and refits with dummies."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import undue
from undue import InputError

DATA = pd.read_csv(Path(__file__).with_name("data.csv"))
R = json.loads(Path(__file__).with_name("answers.json").read_text())
PLAIN, PANEL = "y ~ x | a + b ~ z1 + z2 + z3", "y ~ x | firm + year | a + b ~ z1 + z2 + z3"


def errors(formula, **options):
    return undue.diagnose(formula, DATA, **options).coefficients().std_error


def test_it_equals_ivreg():
    d = undue.diagnose(PLAIN, DATA)
    assert_allclose(d.coefficients()[["estimate", "std_error"]].T, [R["coef"], R["se"]], 1e-8)
    for ours, theirs in (d.hat, "hat"), (d.dfbeta, "dfbeta"), (d.student_resid, "student"):
        assert_allclose(ours, R[theirs], 1e-7, 1e-10)
    assert d.summary()["first_stage_f"] == pytest.approx(R["f"])
    assert_allclose(errors(PLAIN, errors="HC3"), R["hc3"], 1e-7)
    assert_allclose(errors(PLAIN, cluster="firm"), R["clustered"], 1e-7)


def test_with_effects_it_equals_fixest():
    d = undue.diagnose(PANEL, DATA, weights="w")
    assert_allclose(
        d.coefficients()[["estimate", "std_error"]].T, [R["panel"]["coef"], R["panel"]["se"]], 1e-7
    )
    assert_allclose(errors(PANEL, weights="w", cluster="firm"), R["panel"]["clustered"], 1e-7)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("hc1", PLAIN, {"errors": "HC1"}),
        ("clustered", PLAIN, {"cluster": "firm"}),
        ("panel", PANEL, {"cluster": "firm", "weights": "w"}),
    ],
)
def test_the_first_stage_in_the_model_s_own_errors_is_fixest_s(name, formula, options):
    d = undue.diagnose(formula, DATA, **options)
    assert_allclose(list(d.first_stages[0].wald.values()), R["wald"][name], 1e-7)
    assert d.summary()["first_stage_wald_f"] == pytest.approx(min(R["wald"][name]))


def test_an_instrument_that_only_the_classical_f_favours_is_called_weak():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(20, 3)), columns=["y", "a", "z"]).rename_axis("state").reset_index()
    data = pd.concat([data] * 200, ignore_index=True)  # copies add nothing to what the states say
    data["y"] += rng.normal(size=len(data))
    first = smf.ols("a ~ z", data)
    wald = first.fit(cov_type="cluster", cov_kwds={"groups": data["state"]}).tvalues["z"] ** 2
    assert wald < 10 < first.fit().fvalue
    d = undue.diagnose("y ~ 1 | a ~ z", data, cluster="state")
    assert f"first-stage F {wald:.3g} (Wald)" in repr(d)
    assert "instruments are weak" in d.notes[0]


def test_groups_and_overturn_say_when_the_first_stage_goes_with_a_group():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["y", "a", "z"]).assign(state=np.arange(200) // 10)
    data.loc[data["state"] == 7, "z"] *= 5
    data["a"] += data["z"] * (data["state"] == 7)
    data["y"] += data["a"]
    before, after = (smf.ols("a ~ z", rows).fit().fvalue for rows in (data, data[data["state"] != 7]))
    assert after < 10 < before
    d, fall = undue.diagnose("y ~ 1 | a ~ z", data), f"classical F goes from {before:.3g} to {after:.3g}."
    assert f"Without group 7, the first stage's {fall}" in undue.groups(d, "state").findings
    assert (
        f"Without it, the first stage's {fall}"
        in undue.overturn(d, "a", "significance", drop="state").findings
    )


def by_hand(rows, factors):
    """The coefficients of a and x, and the first stage's F."""
    root = np.sqrt(rows.w.to_numpy())[:, None]
    dummies = [pd.get_dummies(rows[name], dtype=float) for name in factors] or [np.ones(len(rows))]
    exogenous = np.column_stack([rows.x, *dummies]) * root
    z, a = np.c_[exogenous, rows[["z1", "z2"]] * root], rows[["a"]].to_numpy() * root
    predicted, restricted = (m @ np.linalg.lstsq(m, a)[0] for m in (z, exogenous))
    coef = np.linalg.lstsq(np.c_[predicted, exogenous], rows.y.to_numpy() * root[:, 0])[0][:2]
    variance = ((a - predicted) ** 2).sum() / (len(rows) - np.linalg.matrix_rank(z))
    return coef, ((predicted - restricted) ** 2).sum() / 2 / variance


@pytest.mark.parametrize("seed", range(12))
def test_deletion_equals_refits_with_dummies(seed):
    rng = np.random.default_rng(seed)
    n, factors = 70, ["firm", "year", "plant"][: seed % 4]
    data = pd.DataFrame(rng.standard_t(3, (n, 5)), columns=["x", "z1", "z2", "a", "y"])
    data = data.assign(a=data.a + data.z1, w=rng.uniform(0.3, 3, n) ** (seed % 3), firm=rng.geometric(0.2, n))
    data = data.assign(
        year=rng.integers(0, 4, n), plant=rng.integers(0, 3, n), z2=data.z2.mask(data.index == 3)
    )
    d = undue.diagnose(f"y ~ x | {' + '.join(factors) or 0} | a ~ z1 + z2", data, weights="w")
    whole = data.dropna()
    full = by_hand(whole, factors)[0]
    alone = whole.index[whole.groupby("firm").firm.transform("size") == 1] if factors else []
    assert d.status[3] == "missing" and list(np.flatnonzero(d.status == "leverage_one")) == list(alone)
    for row in np.flatnonzero(d.status == "ok")[::6]:
        coef, strength = by_hand(whole.drop(row), factors)
        assert_allclose(d.dfbeta[row, -2:], full - coef, 1e-6, 1e-11)
        assert d.first_stage_f[row] == pytest.approx(strength)
    for by in "firm", "year":
        found = undue.groups(d, by)
        for level, rows in whole.groupby(by):
            coef, strength = by_hand(whole.drop(rows.index), factors)
            assert_allclose(found.dfbeta.loc[level].iloc[-2:], full - coef, 1e-6, 1e-10)
            assert found.table.first_stage_f[level] == pytest.approx(strength)


def test_the_verdict_says_when_the_first_stage_rests_on_a_few_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["y", "a", "z"])
    assert "instruments are weak" in " ".join(str(undue.diagnose("y ~ 1 | a ~ z", data)).split())
    data.loc[[7, 9], ["a", "z"]] = 9, 10
    note = undue.diagnose("y ~ 1 | a ~ z", data).notes[0]
    assert "rests on few rows" in note and ("7, 9" in note or "9, 7" in note)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x | a + b ~ z1", {}, "too few instruments: 2 endogenous"),
        ("y ~ x | a ~ I(2 * x)", {}, "too few instruments.* 0 of 1 vary"),
        ("y ~ x | firm | a ~ I(firm^2)", {}, "too few instruments"),
        ("y ~ x | a ~ a + z1", {}, "both endogenous and an instrument"),
        ("y ~ x + a | a ~ z1", {}, "a is both endogenous and an ordinary predictor"),
        ("firm ~ x | a ~ z1", {"family": "poisson"}, "for least squares"),
        ("y ~ x + (a ~ z1)", {}, "Write instruments as"),
    ],
)
def test_mistakes_are_named(formula, options, cause):
    with pytest.raises(InputError, match=cause):
        undue.diagnose(formula, DATA, **options)


def test_follow_ups_groups_and_the_report(tmp_path):
    d = pickle.loads(pickle.dumps(undue.diagnose(PLAIN, DATA)))
    without = undue.compare(d, [5]).coefficients.estimate_without
    assert_allclose(without, np.subtract(R["coef"], R["dfbeta"][5]), 1e-7)
    assert undue.overturn(d, "x", "significance", max_share=0.6).found and undue.explain(d, 5).rank
    assert "Two-stage least squares" in undue.report(d, tmp_path / "iv.html").read_text()
    each = undue.diagnose(PLAIN, DATA, by="year")
    assert_allclose(each.cooks_d[DATA.year == 2], undue.diagnose(PLAIN, DATA[DATA.year == 2]).cooks_d)


@pytest.mark.parametrize("formula", [PLAIN, PANEL])
@pytest.mark.parametrize("options", [{"errors": "HC3"}, {"cluster": "firm"}])
def test_a_row_that_is_left_out_is_as_one_that_was_never_there(formula, options):
    gappy = undue.diagnose(formula, DATA.assign(z1=DATA.z1.mask(DATA.index == 3)), **options)
    refit = undue.compare(undue.diagnose(formula, DATA, **options), [3]).refit
    for d in gappy, refit:
        assert_allclose(
            d.coefficients().std_error,
            undue.diagnose(formula, DATA.drop(3), **options).coefficients().std_error,
        )


def test_robust_errors_do_not_depend_on_rows_outside_the_fit():
    blank = pd.concat([DATA, DATA[:3].assign(z1=np.nan)], ignore_index=True)
    for options, expected in ({"errors": "HC3"}, R["hc3"]), ({"cluster": "firm"}, R["clustered"]):
        assert_allclose(undue.diagnose(PLAIN, blank, **options).coefficients().std_error, expected, 1e-7)


@pytest.mark.parametrize("formula", [PLAIN, PANEL])
def test_the_added_variable_plot_has_the_estimate_as_its_slope(formula):
    d = undue.diagnose(formula, DATA, weights="w")
    ax = undue.plot.added_variable(d, "a")
    points = np.unique(np.vstack([it.get_offsets() for it in ax.collections]), axis=0)
    slope = np.linalg.lstsq(points[:, :1], points[:, 1])[0]
    assert_allclose(slope, d.coefficients().set_index("term").estimate["a"])
    assert ax.get_xlabel().startswith("predicted a")
    assert len(undue.plot.overview(d).axes) == 6
    assert "first-stage F" in repr(d)


@pytest.mark.parametrize("formula", [PLAIN, PANEL])
def test_groups_with_no_row_or_one_come_back_with_a_status(formula):
    data = DATA.assign(part=np.minimum(DATA.index // 2, 2), z1=DATA.z1.mask(DATA.index < 3))
    d = undue.diagnose(formula, data, by="part")
    assert list(d.status[:4]) == ["missing"] * 3 + ["too_few_rows"]
    assert_allclose(d.cooks_d[4:], undue.diagnose(formula, DATA[4:]).cooks_d)
