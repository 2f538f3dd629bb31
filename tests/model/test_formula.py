"""Formulas give R's design matrices, and bad ones give our own error."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import undue
from undue import InputError
from undue.engine.likelihood.families import family_of
from undue.model.diagnose import formula_design

FROZEN = Path(__file__).parent / "r"
DATA = pd.read_csv(FROZEN / "data.csv")
MATRICES = json.loads((FROZEN / "matrices.json").read_text())


def design(formula, data=DATA, family="gaussian", by=None, **options):
    return formula_design(formula, data, family_of(family), options, by=by)


@pytest.mark.parametrize("formula", MATRICES)
def test_the_matrix_is_rs(formula):
    built = design(formula)
    assert_allclose(built.x[~np.isnan(built.y)], MATRICES[formula], rtol=1e-8, atol=1e-9)
    assert len(set(built.columns)) == built.x.shape[1]


def test_splines_of_many_rows_equal_those_of_few():
    formula = "y ~ ns(z, knots = 2.5) + bs(z, knots = c(2, 3))"
    assert_allclose(design(formula, pd.concat([DATA] * 1000)).x, np.tile(design(formula).x, (1000, 1)))


def test_names_and_terms():
    built = design("log(z) ~ C(m) * x + poly(w, 2) + I(x^2) + offset(o)")
    assert built.response == "log(z)"
    assert built.columns == [
        "Intercept", "C(m)[T.6]", "C(m)[T.8]", "x", "poly(w, 2)[1]", "poly(w, 2)[2]", "I(x^2)",
        "C(m)[T.6]:x", "C(m)[T.8]:x",
    ]  # fmt: skip
    assert built.terms == {"C(m)": [1, 2], "x": [3], "poly(w, 2)": [4, 5], "I(x^2)": [6], "C(m):x": [7, 8]}
    assert built.term_variables["C(m):x"] == ["m", "x"]
    assert design("y ~ 0 + g:h").columns[:4] == ["g[a]:h[u]", "g[b]:h[u]", "g[c]:h[u]", "g[a]:h[v]"]


@pytest.mark.parametrize(
    ("spelling", "in_r"),
    [
        ("y ~ np.log(z) + {x**2}", "y ~ log(z) + I(x^2)"),
        ("y ~ C(g, Treatment('b'))", "y ~ relevel(g, 'b')"),
        ("y ~ C(g, Treatment(reference='b'))", "y ~ C(g, ref='b')"),
        ("y ~ C(m, contr.treatment(base=6))", "y ~ relevel(factor(m), ref='6')"),
        ("y ~ C(g, levels=['b', 'a', 'c'])", "y ~ relevel(g, 'b')"),
        ("y ~ np.where(x > 0, x, 0) + np.power(z, 3)", "y ~ pmax(x, 0) + I(z^3)"),
        ("y ~ center(x)", "y ~ I(x - mean(x, na.rm = TRUE))"),
        ("y ~ x + -1", "y ~ 0 + x"),
        ("y ~ x - 0", "y ~ x"),
        ("y ~\n  x +\n  x", "y ~ x"),
        ("y ~ 0 + interaction(g, h)", "y ~ 0 + g:h"),
    ],
)
def test_other_spellings(spelling, in_r):
    assert_allclose(design(spelling).x, design(in_r).x)


@pytest.mark.parametrize(
    "formula",
    [
        "Top speed ~ log(body.mass) + `Rain (mm)` + 2020 pop + class",
        "top  SPEED ~ log(`body.mass`) + 'Rain (mm)' + `2020 pop` + class",
        "'Top speed' ~ log('body.mass') + Q(\"Rain (mm)\") + I(2020 pop * 1) + I(class)",
    ],
)
def test_awkward_column_names(formula):
    names = {"y": "Top speed", "z": "body.mass", "x": "Rain (mm)", "pop": "2020 pop", "w": "class"}
    assert_array_equal(design(formula, DATA.rename(columns=names)).x, design("y ~ log(z) + x + pop + w").x)


def test_a_column_may_share_a_functions_name():
    data = DATA.rename(columns={"x": "C", "z": "log", "w": "T", "o": "lượng mưa"})
    assert_array_equal(
        design("y ~ C + log(log) + I(T) + lượng mưa", data).x, design("y ~ x + log(z) + w + o").x
    )


def test_the_dot_leaves_out_the_response_and_the_options():
    data = DATA[["y", "x", "z", "w", "h", "o"]]
    assert design("abs(y) ~ . - o", data, weights="w", by="h").columns == ["Intercept", "x", "z"]
    assert design("y ~ .^2", data[["y", "x", "z"]]).columns == ["Intercept", "x", "z", "x:z"]


def test_kinds_of_column():
    data = pd.DataFrame(
        {
            "y": [1.0, 4, 2, 8, 5, 7],
            "treated": pd.array([True, False, None, True, False, True]),
            "day": pd.to_datetime(
                ["1970-01-02", "1970-01-03", None, "1970-02-01", "1970-01-01", "1970-01-05"]
            ),
            "dose": pd.Categorical(["low", "high", "low", "high", "low", "low"], ["none", "low", "high"]),
            "count": pd.array([1, 2, 3, None, 5, 6], "Int64"),
        }
    )
    built = design("y ~ treated + day + dose + count", data)
    assert built.columns == ["Intercept", "treated", "day", "dose[T.high]", "count"]
    assert_array_equal(built.x[[0, 1, 4]], [[1, 1, 1, 0, 1], [1, 0, 2, 1, 2], [1, 0, 0, 0, 5]])
    assert_array_equal(design("y ~ day", data.assign(day=data.day.dt.date)).x, design("y ~ day", data).x)
    assert np.isnan(built.x).any(axis=1).tolist() == [False, False, True, True, False, False]


def test_digits_held_as_text_are_a_factor():
    assert_array_equal(design("y ~ m", DATA.astype({"m": str})).x, design("y ~ C(m)").x)


@pytest.mark.parametrize("lacking", ["y", "x", "w", "h"])
def test_a_level_seen_only_in_dropped_rows_goes(lacking):
    data = DATA.assign(**{lacking: DATA[lacking].where(DATA.g != "a")})
    built = design("y ~ g + x", data, weights="w", by="h")
    assert built.columns == ["Intercept", "g[T.c]", "x"]
    assert len(built.x) == len(DATA)


@pytest.mark.parametrize(
    "term", ["g:x", "g + g:x", "I(x > 0)", "I(x^0)", "ns(x, 2)", "C(round(x))", "pmax(x, 0)"]
)
def test_a_blank_makes_its_row_missing(term):
    data = DATA.assign(x=DATA.x.where(DATA.index % 3 > 0))
    assert_array_equal(np.isnan(design(f"y ~ {term}", data).x).any(axis=1), data.x.isna())


def test_log_of_zero_in_a_row_that_is_missing_anyway():
    data = DATA.assign(y=DATA.y.where(DATA.tied > 0))
    result = undue.diagnose("y ~ log(tied)", data)
    assert_allclose(
        result.cooks_d[data.tied > 0], undue.diagnose("y ~ log(tied)", data[data.tied > 0]).cooks_d
    )


@pytest.mark.parametrize(
    "response",
    ["won", "flag", "outcome", "outcome == 'yes'", "I(won > 0)", "factor(won)", "cbind(won, 1 - won)"],
)
def test_binomial_responses(response):
    data = DATA.assign(flag=DATA.won == 1, outcome=np.where(DATA.won, "yes", "no"))
    assert_array_equal(design(f"{response} ~ x", data, "binomial").y, DATA.won)


def test_the_level_that_counts_as_success_is_stated():
    assert "h is v, not u" in design("h ~ x", family="binomial").notes[0]


def test_options_take_names_expressions_and_arrays():
    for weights in ["w", " W", "2 * w / 2", DATA.w, DATA.w.to_numpy(), list(DATA.w), DATA.w[::-1]]:
        assert_array_equal(design("y ~ x", weights=weights).weights, DATA.w)
    assert_array_equal(design("wins ~ x", family="binomial", trials=30).trials, np.full(40, 30))
    assert_allclose(
        design("y ~ offset(o) + offset(x)", offset="log(z)").offset, DATA.o + DATA.x + np.log(DATA.z)
    )


def test_the_table_is_left_as_it_was():
    data = DATA.copy()
    undue.diagnose("gappy ~ scale(x) + g", data, weights="w", offset="o", by="h").rows()
    pd.testing.assert_frame_equal(data, DATA)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ z + (x)**3", r"I\(x\^3\)"),
        ("y ~ log(z)^2", r"I\(log\(z\)\^2\)"),
        ("y ~ (x + 1)^2", "number 1"),
        ("y ~ x / 100", r"inside I\(\)"),
        ("y ~ x * / z", "operator"),
        ("y ~ x +", "operator"),
        ("y x", "one ~"),
        ("~ x", "one ~"),
        ("y ~ log(z", r"closing \)"),
        ("0 ~ x", "uses no column"),
        ("y ~ C(g, Sum)", "treatment contrasts"),
        ("y ~ cr(x, df=3)", r"nearest is ns\(\)"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ y + x", "both the response"),
        ("y ~ x:offset(o)", "offset"),
        ("y ~ log(poop)", "Did you mean 'pop'"),
        ("y ~ sqroot(z)", "Did you mean 'sqrt'"),
        ("y ~ relevel(g, 'd')", "no level of g named 'd'"),
        ("y ~ poly(x, 2.5)", r"In poly\(x, 2.5\), degree"),
        ("y ~ poly(x, z)", "first argument"),
        ("y ~ ns(z, dof=3)", "arguments do not fit"),
        ("y ~ ns(z, knots=9)", "knots must lie"),
        ("y ~ log(tied)", r"log\(tied\) is infinite in 17 rows \(rows 0, 1, .* tied is 0. Try log1p\(tied\)"),
        ("y ~ scale(x, center = c(3, 1))", "center must be one finite number"),
        ("y ~ scale(log(tied))", "in 17 rows"),
        ("y ~ bs(log(tied))", "in 17 rows"),
        ("y ~ sqrt(x)", r"sqrt\(x\) is undefined in"),
        ("y ~ cut(z, c(2, 3))", "cover every value"),
        ("y ~ log(g)", "'g'"),
        ("g ~ x", "holds categories"),
        ("cbind(wins, tries) ~ x", "binomial"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(InputError, match=message):
        design(formula)


def test_names_that_clash():
    with pytest.raises(InputError, match="2 columns are called 'x'"):
        design("y ~ .", DATA[["y", "x", "x"]])
    with pytest.raises(InputError, match="would be called 'Intercept'"):
        design("y ~ Intercept", DATA.assign(Intercept=DATA.x))
    with pytest.raises(InputError, match="formula comes first"):
        undue.diagnose(DATA, "y ~ x")


def test_a_minus_that_was_meant_as_arithmetic():
    assert "I(a - b)" in design("y ~ x - z").notes[0]
    assert design("y ~ x * z - z").notes == design("y ~ . - z", DATA[["y", "x", "z"]]).notes == []


def test_a_weight_of_zero_sets_aside_a_row_with_no_logarithm():
    result = undue.diagnose("y ~ log(tied)", DATA, weights="tied > 0")
    assert list(result.status) == list(np.where(DATA.tied > 0, "ok", "zero_weight"))


def test_later_changes_to_the_table_do_not_reach_the_result():
    data, weights = DATA.copy(), DATA.w.to_numpy(copy=True)
    result = undue.diagnose("y ~ x", data, weights=weights)
    data.loc[:, "y"], weights[:] = 0.0, 1.0
    pd.testing.assert_frame_equal(result.rows(), undue.diagnose("y ~ x", DATA, weights="w").rows())


def test_a_name_that_needs_quotes():
    with pytest.raises(InputError, match=r"in quotes: 'Rain \(mm\)'"):
        design("y ~ Rain (mm)", DATA.rename(columns={"x": "Rain (mm)"}))


def test_bad_options_are_named():
    with pytest.raises(InputError, match=r"`exposure`.*Did you mean 'pop'"):
        design("count ~ x", exposure="popp")
    with pytest.raises(InputError, match="`weights` has 3 values"):
        design("y ~ x", weights=[1, 2, 3])
    with pytest.raises(InputError, match="already gives the trials"):
        design("cbind(wins, tries) ~ x", family="binomial", trials="tries")


def test_an_infinite_cell_is_not_taken_for_a_missing_one():
    with pytest.raises(InputError, match="x is infinite in row 6"):
        design("y ~ g + g:x", DATA.assign(x=DATA.x.replace(3.5, np.inf)))


@pytest.mark.parametrize("formula", ["y ~ pop", "pop ~ x", "y ~ log(pop)", "y ~ ."])
def test_a_stray_word_is_an_error_and_never_a_factor(formula):
    data = DATA[["y", "x", "pop"]].astype({"pop": str})
    data.loc[17, "pop"] = "<5"
    with pytest.raises(InputError, match=r"(?s)(?=.*pop)(?=.*<5)(?=.*17)"):
        design(formula, data)


@pytest.mark.parametrize(
    "attack",
    [
        "open('{path}', 'w')",
        "I(__import__('pathlib').Path('{path}').touch())",
        "np.save('{path}', x)",
        "I(x.to_csv('{path}'))",
        "I([open('{path}', 'w') for _ in x])",
        "I((lambda: open('{path}', 'w'))())",
        "C(g, levels=eval(\"open('{path}', 'w')\"))",
        "{{x.__class__}}",
    ],
)
def test_a_formula_runs_no_code(attack, tmp_path):
    term = attack.format(path=tmp_path / "made")
    for formula, options in [(f"y ~ {term}", {}), (f"{term} ~ x", {}), ("y ~ x", {"weights": term})]:
        with pytest.raises(InputError):
            design(formula, **options)
    assert not list(tmp_path.iterdir())


def test_an_id_is_refused_by_name_and_a_large_factor_is_not():
    n = 20_000
    data = pd.DataFrame(
        {"y": np.sin(np.arange(n)), "code": [f"p{at}" for at in range(n)], "site": np.arange(n) % 1000}
    )
    for rows in (data, data[:50]):
        with pytest.raises(InputError, match=r"code would be a factor .* looks like an ID"):
            design("y ~ code", rows)
    assert design("y ~ C(site)", data[:3000]).x.shape == (3000, 1000)
    with pytest.raises(InputError, match=r"C\(site\):C\(round\(y, 1\)\) needs 21,000 columns"):
        design("y ~ C(site):C(round(y, 1))", data)


def test_sizes_past_the_limits_are_refused_before_any_work():
    tall = pd.DataFrame({"y": np.zeros(300_000), "site": np.arange(300_000) % 4500})
    with pytest.raises(InputError, match=r"cells; C\(site\) alone"):
        design("y ~ C(site)", tall)
    terms = [f"I(x + {at})" for at in range(30)]
    for right in [
        " * ".join(terms),
        f"({' + '.join(terms)})^30",
        "I(" + "-" * 5000 + "x)",
        "log(" * 900 + "z" + ")" * 900,
    ]:
        with pytest.raises(InputError):
            design(f"y ~ {right}")
