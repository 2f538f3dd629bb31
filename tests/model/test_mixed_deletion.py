"""Mixed models and their deletions against a dense likelihood, on simulated data."""

import mixed_dense
import numpy as np
import pandas as pd
import pytest

import undue
from undue.engine.estimators.mixed import layouts, likelihood, model

SHAPES = {
    "intercept": ("(1 | g)", [("g", ["one"])]),
    "slope": ("(1 + x | g)", [("g", ["one", "x"])]),
    "uncorrelated": ("(1 + x || g)", [("g", ["one"]), ("g", ["x"])]),
    "nested": ("(1 | g/h)", [("g", ["one"]), ("gh", ["one"])]),
    "crossed": ("(1 + x | g) + (1 | c)", [("g", ["one", "x"]), ("c", ["one"])]),
}


def simulated(seed, family="gaussian", groups=12, spread=0.7, most=9):
    """Unbalanced, with a group of one row."""
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(groups), [1, *rng.integers(2, most, groups - 1)]))
    n = len(g)
    data = pd.DataFrame({"g": g, "h": rng.integers(0, 2, n), "c": rng.integers(0, 4, n), "one": 1.0})
    data = data.assign(gh=2 * g + data["h"], x=rng.normal(size=n), w=rng.integers(1, 4, n).astype(float))
    effects = spread * rng.normal(size=(4, 2 * groups))
    eta = 0.5 + (0.4 + effects[1, g] / 2) * data["x"] + effects[0, g] + effects[2, data["gh"]] / 2
    eta += effects[3, data["c"]] / 2
    draws = {
        "gaussian": lambda: eta + rng.normal(size=n),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negbin": lambda: rng.negative_binomial(1, 1 / (1 + 3 * np.exp(eta))),
    }
    return data.assign(y=draws[family]())


def dense(data, shape, family, reml=True):
    terms = [(data[group].to_numpy(), data[z].to_numpy()) for group, z in SHAPES[shape][1]]
    x, y = data[["one", "x"]].to_numpy(), data["y"].to_numpy(float)
    return mixed_dense.fit(x, y, terms, family, data["w"].to_numpy(), reml)


def variances(d, nuisance):
    return [
        value**2 for it, value in zip(d.fit.components, nuisance, strict=False) if it.effect and not it.other
    ]


def check(data, shape, family="gaussian", reml=True, groups=(0, 3), rows=(5,)):
    d = undue.diagnose(f"y ~ x + {SHAPES[shape][0]}", data, family=family, weights="w", reml=reml)
    coef, table = d.coefficients()["estimate"].to_numpy(), undue.groups(d, "g")
    cases = [(data, 0, d.fit.estimates.nuisance[0])]
    for g in groups:
        cases.append((data[data["g"] != g], table.dfbeta.loc[g], table.table.loc[g, d.fit.nuisance_names]))
    for row in rows:
        cases.append((data.drop(row), d.dfbeta[row], d.fit.deleted[0].nuisance[row]))
    for rest, dfbeta, nuisance in cases:
        expected = dense(rest, shape, family, reml)
        np.testing.assert_allclose(coef - dfbeta, expected[0], rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(variances(d, nuisance), expected[1], rtol=1e-6, atol=1e-7)
    return d, table.table


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_gaussian(shape, reml):
    check(simulated(len(shape) + reml), shape, reml=reml, rows=() if shape == "crossed" else (5,))


@pytest.mark.parametrize(
    ("family", "shape"),
    [("binomial", "intercept"), ("poisson", "slope"), ("negbin", "nested"), ("poisson", "crossed")],
)
def test_laplace(family, shape):
    check(
        simulated(3, family),
        shape,
        family,
        groups=(0, 3)[: 1 + (shape == "intercept")],
        rows=(5,) * (shape != "crossed"),
    )


def test_crossed_factors_with_a_sparse_link(monkeypatch):
    monkeypatch.setattr(layouts, "SPARSE_FROM", 0)
    monkeypatch.setattr(layouts, "SPARSE_BELOW", np.inf)
    check(simulated(1), "crossed", groups=(3,), rows=())


def test_a_large_table_is_summed_in_blocks(monkeypatch):
    monkeypatch.setattr(likelihood, "BATCH", 20)
    check(simulated(3, "poisson"), "nested", "poisson", groups=(3,), rows=())


def test_one_site_can_be_all_of_the_variance():
    data = simulated(4, spread=0)
    data["y"] -= 0.8 * (data["y"] - 0.4 * data["x"]).groupby(data["g"]).transform("mean")
    data.loc[data["g"] == 3, "y"] += 4
    d, table = check(data, "intercept")
    assert d.fit.estimates.nuisance[0, 0] > 0.5
    assert list(table.index[table["sd(Intercept | g)"] == 0]) == [3]


def test_a_deletion_can_leave_the_boundary():
    for seed in range(100):
        data = simulated(seed, spread=0.1)
        d = undue.diagnose("y ~ x + (1 | g)", data, weights="w")
        if (
            d.fit.estimates.nuisance[0, 0] == 0
            and (sd := undue.groups(d, "g").table["sd(Intercept | g)"]).any()
        ):
            break
    assert "boundary: sd(Intercept | g) is 0" in d.notes[0]
    check(data, "intercept", groups=(sd.idxmax(), sd.idxmin()))


@pytest.mark.parametrize(
    ("family", "shape"), [("gaussian", "slope"), ("gaussian", "nested"), ("negbin", "nested")]
)
@pytest.mark.parametrize("by", ["g", "gh"])
def test_many_groups_need_no_refits_and_equal_them(family, shape, by, monkeypatch):
    data = simulated(2, family, groups=150, most=20)
    formula = f"y ~ x + {SHAPES[shape][0]}"
    d = undue.diagnose(formula, data, family=family)
    monkeypatch.delattr(model, "_refits")
    found = undue.groups(d, by)
    for level in found.table["cooks_d"].sort_values().index[[-1, -30, -90, 10]]:
        rest = undue.diagnose(formula, data[data[by] != level], family=family).fit.estimates
        change = d.fit.estimates.coef[0] - rest.coef[0]
        np.testing.assert_allclose(found.dfbeta.loc[level], change, atol=1e-6 * np.abs(change).max())
        np.testing.assert_allclose(
            found.table.loc[level, d.fit.nuisance_names].astype(float), rest.nuisance[0], 1e-6
        )


@pytest.mark.parametrize("method", ["deletion", "refit"])
def test_a_deletion_from_a_thin_table_can_raise_a_new_peak(method):
    """The peak next to the full fit's has a variance of 0, and is lower than the one that lme4 finds."""
    data = pd.DataFrame(
        {
            "g": [1, 3, 3, 1, 3, 3, 2, 3, 0, 2],
            "h": [1, 1, 0, 0, 1, 0, 1, 1, 0, 1],
            "x": [-0.87, -1.51, 0.39, -0.67, -1.92, -0.81, -0.47, -1.19, -1.49, 0.04],
            "y": [2.27, 0.53, -0.57, 3.03, 1.78, 1.01, 3.85, 0.87, 2.97, 0.61],
        }
    )
    d = undue.diagnose("y ~ x + (1 | g/h)", data, reml=False)
    change = d.dfbeta[6] if method == "deletion" else d.without([6]).fit.dfbeta_from(d.fit)[0]
    np.testing.assert_allclose(d.coefficients()["estimate"] - change, [0.838954, -1.09001], rtol=1e-4)
