"""Mixed models as a user meets them. mixed.R made the simulated data, and R's answers."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import undue
from undue.cli import app
from undue.engine.solve.quasi_newton import maximise
from undue.errors import InputError, UnsupportedError

FROZEN = json.loads(Path(__file__).with_name("mixed.json").read_text())
DATA = pd.DataFrame(FROZEN["data"])
MODELS = {
    "slope": ("y ~ x + (1 + x | g)", {"weights": "w"}),
    "crossed": ("y ~ x + (1 | g) + (1 | c)", {"offset": "w", "reml": False}),
    "logit": ("cured ~ x + (1 + x || g)", {"family": "binomial", "trials": "size"}),
    "cloglog": ("cbind(cured, size - cured) ~ x + (1 | g)", {"family": "binomial", "link": "cloglog"}),
    "poisson": ("count ~ x + (1 | g)", {"family": "poisson", "exposure": "size", "weights": "w"}),
    "negbin": ("count ~ x + offset(log(size)) + (1 | g)", {"family": "negbin"}),
}


def one_odd_site():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"site": np.repeat(np.arange(20), 8), "dose": rng.normal(size=160)})
    return data.assign(y=0.5 * data["dose"] + 4 * (data["site"] == 7) + rng.normal(size=160))


@pytest.mark.parametrize("name", MODELS)
def test_equals_r(name):
    formula, options = MODELS[name]
    d, r = undue.diagnose(formula, DATA, **options), FROZEN["answers"][name]
    table, effects = d.coefficients(), d.random_effects().query("group == 'g' and term == 'Intercept'")
    ours = {
        "coef": table["estimate"],
        "std_error": table["std_error"],
        "sd": d.variances(changes=False).query("group != 'Residual'")["std_dev"].dropna(),
        "without": table["estimate"] - d.fit.without(np.where(DATA["g"] == 4, 0, -1)).dfbeta[0],
        "modes": effects["estimate"],
        "errors": effects["std_error"],
        "fitted": d.fitted[:8],
        "hat": d.hat[:8],
    }
    for what, values in ours.items():
        if r[what]:
            np.testing.assert_allclose(values, r[what], rtol=5e-5, atol=2e-5, err_msg=what)


def test_a_fixed_k_at_its_estimate_gives_the_same_fit():
    free = undue.diagnose("count ~ x + (1 | g)", DATA, family="negbin")
    fixed = undue.diagnose("count ~ x + (1 | g)", DATA, family="negbin", k=free.summary()["k"])
    np.testing.assert_allclose(fixed.fitted, free.fitted, 1e-7)
    assert np.allclose(undue.groups(fixed, "g").table["k"], free.summary()["k"])


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_residuals_have_unit_spread_where_the_model_is_right(family):
    rng, g = np.random.default_rng(0), np.arange(3000) // 3
    eta = 1 + rng.normal(size=1000)[g]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else eta > rng.logistic(size=3000)
    d = undue.diagnose("y ~ 1 + (1 | g)", pd.DataFrame({"y": 1.0 * y, "g": g}), family=family)
    assert d.fit.normal_residuals(0)[0].std() == pytest.approx(1, abs=0.07)


def test_units_and_origins_change_nothing():
    d = undue.diagnose("y ~ x + (1 + x | g)", DATA)
    moved = undue.diagnose("y ~ x + (1 + x | g)", DATA.assign(x=2000 + DATA["x"], y=1e9 + 1e6 * DATA["y"]))
    np.testing.assert_allclose(moved.cooks_d, d.cooks_d, 1e-5)


def test_every_row_comes_back():
    data = DATA.assign(g=DATA["g"].mask(DATA.index == 3), w=DATA["w"].mask(DATA.index == 9, 0))
    data["lone"] = 1.0 * (data.index == 20)
    d = undue.diagnose("y ~ x + lone + (1 | g)", data, weights="w")
    assert list(d.status[[3, 9, 20, 21]]) == ["missing", "zero_weight", "leverage_one", "ok"]
    rest = undue.diagnose("y ~ x + lone + (1 | g)", data.drop([3, 9]), weights="w")
    np.testing.assert_allclose(np.delete(d.cooks_d, [3, 9]), rest.cooks_d, 1e-6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(d)).hat, d.hat)
    assert d.limits["hat"] == pytest.approx(2 * np.nanmean(d.hat))


def test_a_group_that_alone_decides_a_coefficient():
    found = undue.groups(
        undue.diagnose("y ~ x + own + (1 | g)", DATA.assign(own=1.0 * (DATA["g"] == 4))), "g"
    )
    assert list(found.dfbeta.loc[4].isna()) == [False, False, True]
    assert list(found.table.index[~np.isfinite(found.table["cooks_d"])]) == [4]


def test_separation():
    data = DATA.assign(rare=1.0 * (DATA.index % 10 == 0), count=DATA["count"] * (DATA.index % 10 > 0))
    d = undue.diagnose("count ~ x + rare + (1 | g)", data, family="poisson")
    assert list(d.coefficients()["status"]) == ["ok", "ok", "infinite"]
    assert set(d.status[::10]) == {"separated"}
    data.loc[10, "count"] = 3
    assert undue.diagnose("count ~ x + rare + (1 | g)", data, family="poisson").status[10] == "no_refit"


def test_top_is_exact_where_it_says():
    data = pd.concat(
        [DATA.assign(g=DATA["g"] + 10 * at, x=DATA["x"] + at / 7) for at in range(5)], ignore_index=True
    )
    top, exact = (
        undue.diagnose("count ~ x + (1 | g)", data, family="negbin", method=it) for it in ("top", "exact")
    )
    first = np.argsort(-exact.cooks_d)[:100]
    np.testing.assert_allclose(top.cooks_d[first], exact.cooks_d[first], 1e-5)
    assert not top.rows()["exact"].all()
    assert np.corrcoef(top.cooks_d_onestep, exact.cooks_d)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | one)", {}, "one has the one level a"),
        ("y ~ x + (1 | row)", {}, "row has a level for each of the 60 rows"),
        ("y ~ x + (1 | g) + (x | g)", {}, "Intercept varies by g in two terms"),
        ("y ~ x + (x + I(2 * x) | g)", {}, "combination of the effects before it"),
        ("y ~ x + (offset(w) | g)", {}, "holds an offset"),
        ("g ~ x + (1 | g)", {}, "did not converge"),
        ("y ~ x", {"reml": False}, "reml belongs to a mixed model"),
        ("size ~ x + (1 | g)", {"family": "gamma"}, "this is gamma"),
        ("count ~ x + (1 | g)", {"family": "poisson", "link": "sqrt"}, "this is sqrt"),
        ("y ~ x + (1 | g)", {"errors": "HC1"}, "jackknife"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises((InputError, UnsupportedError), match=message):
        undue.diagnose(formula, DATA.assign(one="a", row=DATA.index), **options)


def test_variances_that_cannot_be_told_apart_are_noted():
    d = undue.diagnose("y ~ x + (1 | g) + (1 | again)", DATA.assign(again=-DATA["g"]))
    assert "cannot tell some variance components apart" in " ".join(d.notes)
    np.testing.assert_allclose(d.fitted, undue.diagnose("y ~ x + (1 | g)", DATA).fitted, atol=1e-6)


def test_the_verdict_leads_with_the_site_that_is_the_variance():
    d = undue.diagnose("y ~ dose + (1 | site)", data := one_odd_site())
    text = " ".join(str(d).split())
    assert text.index("of a variance: without site 7") < text.index("rows have cooks_d")
    assert "against the normal distribution" in text
    line, rest = d.variances().iloc[0], undue.diagnose("y ~ dose + (1 | site)", data[data["site"] != 7])
    assert line["moved_most_by"] == "site 7"
    assert line["without_it"] == pytest.approx(rest.variances()["std_dev"][0], abs=1e-6)
    assert "7" in [label.get_text() for label in undue.plot.random_effects(d).texts]


def test_by_gives_each_model_its_variances():
    data = DATA.assign(half=DATA["g"] % 2)
    table = undue.diagnose("y ~ x + (1 | g)", data, by="half").variances()
    alone = undue.diagnose("y ~ x + (1 | g)", data[data["half"] == 1]).variances()
    np.testing.assert_allclose(table.query("half == 1")["variance"], alone["variance"])


def test_the_command(tmp_path):
    one_odd_site().to_csv(tmp_path / "a.csv", index=False)
    flags = ["--no-reml", "--out", str(tmp_path / "out"), "--overturn", "dose", "--explain", "57"]
    done = CliRunner().invoke(app, ["fit", str(tmp_path / "a.csv"), "y ~ dose + (1 | site)", *flags])
    assert "by maximum likelihood" in done.output
    assert pd.read_csv(tmp_path / "out" / "levels.csv")["level"][0] == 7
    assert "site 7 is most of a variance" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_groups_on_dask_workers():
    distributed = pytest.importorskip("distributed")
    data = pd.concat(
        [DATA.assign(g=DATA["g"] + 10 * at, x=DATA["x"] + at / 7) for at in range(14)], ignore_index=True
    )
    options = {
        "processes": False,
        "n_workers": 1,
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
    }
    with distributed.Client(**options) as client, distributed.get_task_stream(client) as tasks:
        d = undue.diagnose("y ~ x + (1 | g)", data, scheduler=client, method="one-step")
    assert len(tasks.data) > 2
    here = undue.groups(undue.diagnose("y ~ x + (1 | g)", data), "g")
    np.testing.assert_allclose(undue.groups(d, "g").table["cooks_d"], here.table["cooks_d"], 1e-5)


@pytest.mark.parametrize(
    ("options", "reml"),
    [({}, True), ({"re_formula": "~x"}, False), ({"re_formula": "1", "vc_formula": {"c": "0 + C(c)"}}, True)],
)
def test_from_statsmodels(options, reml):
    api = pytest.importorskip("statsmodels.formula.api")
    data = DATA.assign(y=DATA["y"] + np.sin(7 * DATA["g"] * DATA["c"]) * ("vc_formula" in options))
    with warnings.catch_warnings(action="ignore"):
        theirs = api.mixedlm("y ~ x", data, groups="g", **options).fit(reml=reml, gtol=1e-6)
    d = undue.from_statsmodels(theirs)
    table = d.coefficients()
    for ours, name in ("estimate", "params"), ("std_error", "bse"), ("p_value", "pvalues"):
        np.testing.assert_allclose(table[ours], getattr(theirs, name)[:2], 1e-3)
    expected = [*np.diag(theirs.cov_re), *theirs.vcomp, theirs.scale]
    np.testing.assert_allclose(d.variances()["std_dev"].dropna() ** 2, expected, 1e-3)
    assert "levels of g" in str(d)


def test_a_start_beside_a_saddle_at_zero_does_not_end_there():
    def objective(theta):  # peaks at -1 and 1
        return (theta**2 / 2 - theta**4 / 4)[:, 0], theta - theta**3

    for start in np.geomspace(1e-6, 1e-2, 9):
        found = maximise(objective, np.array([start]), [np.array([0])])
        assert found.converged and abs(found.parameters[0]) == pytest.approx(1)
