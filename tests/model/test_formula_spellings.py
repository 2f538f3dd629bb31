"""What R's everyday spellings mean, on a table small enough to check by eye."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import undue
from undue import InputError
from undue.engine.likelihood.families import family_of
from undue.files.tables import as_frame
from undue.model.diagnose import formula_design
from undue.model.formula.evaluation import Stretch
from undue.model.formula.variables import read_expression

DATA = pd.DataFrame(
    {
        "y": [1.0, 4, 2, 8, 5, 7],
        "age": [3, 7, 12, 14, -7, 20],
        "dose": [0, 2, 5, 5, 2, 0],
        "x": [0.5, nan, -1.5, 2.5, 0.15, -3],
        "g": ["a", "b", None, "a", "c", "b"],
        "flag": [True, False, True, False, False, True],
        "Rain (mm)": [0, 9, 0, 1, 30, 2],
        "day": pd.date_range("2024-01-30", periods=6),
        "id": pd.array([2**53, 2**53 + 1, None, 2**53 + 2, -(2**53) - 1, -(2**53)], "Int64"),
    }
)


def design(formula, data=DATA, by=None):
    return formula_design(formula, data, family_of("gaussian"), {}, by=by)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(5 * age %/% 5)", [0, 5, 10, 10, -10, 20]),
        ("I(-age %% 5)", [2, 3, 3, 1, 2, 0]),
        ("I(5 * age // 10 % 4)", [1, 3, 2, 3, 0, 2]),
        ("round(x)", [0, nan, -2, 2, 0, -3]),
        ("round(x, 1)", [0.5, nan, -1.5, 2.5, 0.1, -3]),
        ("as.integer(x)", [0, nan, -1, 2, 0, -3]),
        ("floor(log(1000 + 0 * age, 10))", [3] * 6),
        ("I(g %in% c('a'))", [1, 0, 0, 1, 0, 0]),
        ("I(g %in% c('a', NA))", [1, 0, 1, 1, 0, 0]),
        ("I(g == 'a')", [1, 0, nan, 1, 0, 0]),
        ("I('age' == paste0(g, 'ge'))", [1, 0, 0, 1, 0, 0]),
        ("I(flag == 'TRUE')", [1, 0, 1, 0, 0, 1]),
        ("I(flag == 'True')", [1, 0, 1, 0, 0, 1]),
        ("I(~flag)", [0, 1, 0, 1, 1, 0]),
        ("I(dose %in% 1:3)", [0, 1, 0, 0, 1, 0]),
        ("(age > 10L)", [0, 0, 1, 1, 0, 1]),
        ("between(age, 7, 12)", [0, 1, 1, 0, 0, 0]),
        ("is.na(x)", [0, 1, 0, 0, 0, 0]),
        ("ifelse(is.na(x), 0, x)", [0.5, 0, -1.5, 2.5, 0.15, -3]),
        ("ifelse(age > 0, age, NA)", [3, 7, 12, 14, nan, 20]),
        ("ifelse(x > 0, 'hi', 'lo')", [0, nan, 1, 0, 0, 1]),
        ("ifelse(flag, 'Rain (mm)', 0)", [0, 0, 0, 0, 0, 2]),
        ("I('Rain (mm)' == 0)", [1, 0, 1, 0, 0, 0]),
        ("I(age < 'Rain (mm)')", [0, 1, 0, 0, 1, 0]),
        ("I(day >= '2024-02-01')", [0, 0, 1, 1, 1, 1]),
        ("as.numeric(factor(dose))", [1, 2, 3, 3, 2, 1]),
        ("as.numeric(relevel(factor(dose), ref = '5'))", [2, 3, 1, 1, 3, 2]),
        ("as.numeric(as.character(factor(dose)))", [0, 2, 5, 5, 2, 0]),
        ("I(id == 9007199254740993)", [0, 1, nan, 0, 0, 0]),
        ("I(id %in% c(9007199254740992, -9007199254740993))", [1, 0, 0, 0, 1, 0]),
    ],
)
def test_values(term, expected):
    assert_allclose(design(f"y ~ {term}").x[:, 1], expected)


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("relevel(factor(dose), ref = 2)", ["2", "0", "5"]),
        ("relevel(factor(dose + 1), ref = 3)", ["6", "1", "3"]),
        ("relevel(factor(dose + 1), ref = '3')", ["3", "1", "6"]),
        ("relevel(factor(dose), ref = 5)", ["5", "0", "2"]),
        ("C(dose + 1, ref = 3)", ["3", "1", "6"]),
        ("C(factor(dose), contr.treatment(3, base = 3))", ["5", "0", "2"]),
        ("factor(dose, labels = c('none', 'low', 'high'))", ["none", "low", "high"]),
        ("factor(dose, c(5, 2, 0), c('some', 'some', 'none'))", ["some", "none"]),
        ("cut(age, c(-10, 5, 20), labels = c('young', 'old'))", ["young", "old"]),
        ("cut(age, c(-7, 5, 20), include.lowest = TRUE)", ["[-7,5]", "(5,20]"]),
        ("cut(age, c(-7, 5, 20), right = F, include.lowest = T)", ["[-7,5)", "[5,20]"]),
        ("as.character(dose * 5)", ["0", "10", "25"]),
        ("factor(ifelse(flag, 0.1 + 0.2, ifelse(age > 0, 0.3, 1)))", ["0.3", "1"]),
    ],
)
def test_levels(term, levels):
    assert list(design(f"y ~ {term}").factors[term].categories) == levels


def test_a_number_within_a_factor_has_a_slope_for_each_level():
    built = design("y ~ age %in% g")
    assert built.columns == ["Intercept", "g[a]:age", "g[b]:age", "g[c]:age"]


def test_names_keep_the_written_order_where_the_columns_allow():
    assert design("y ~ flag + age:flag").columns[2:] == ["age:flag[False]", "age:flag[True]"]


def test_a_package_may_be_named():
    assert_array_equal(design("y ~ splines::ns(age, 2)").x, design("y ~ ns(df = 2, x = age)").x)


def test_a_removed_variable_keeps_rs_rows_except_after_a_dot():
    assert undue.diagnose("y ~ age + x - x", DATA).status[1] == "missing"
    assert undue.diagnose("y ~ . - x", DATA[["y", "age", "x"]]).status[1] == "ok"


def test_dates_compare_alike_however_they_are_stored(tmp_path):
    formula = "y ~ I(day >= '2024-02-02') + I(day %in% c('2024-01-31', '2024-02-03')) + as.Date(day)"
    for form in ("%Y-%m-%d", "%d/%m/%Y"):
        DATA[["y", "day"]].to_csv(tmp_path / "days.csv", index=False, date_format=form)
        assert_array_equal(design(formula, as_frame(tmp_path / "days.csv")).x, design(formula).x)


def test_the_numbers_of_a_labelled_column_are_its_codes(tmp_path):
    labels = {"dose": {0: "none", 2: "low", 5: "high"}}
    DATA[["y", "dose"]].to_stata(tmp_path / "doses.dta", write_index=False, value_labels=labels)
    assert_array_equal(design("y ~ as.numeric(dose)", as_frame(tmp_path / "doses.dta")).x[:, 1], DATA.dose)


def test_a_lone_expression():
    data = pd.DataFrame({"confirmed cases": [3, 9, nan], "Tested (RDT)": [5, 8, 2]})
    rule = read_expression("confirmed cases <= 'Tested (RDT)'", data)
    assert rule.columns == list(data.columns)
    assert_array_equal(Stretch(data).numbers(rule.expression, {}), [1, 0, nan])


@pytest.mark.parametrize(
    "term",
    [
        "as.numeric(factor(site))",
        "factor(site, labels = c('d', 'c', 'b', 'a'))",
        "relevel(factor(site), 3)",
        "interaction(site, x > 0)",
        "cut(x, 3) + ifelse(site > 10, 'far', 'near')",
        "ns(x, knots = quantile(x, 1:2 / 3))",
    ],
)
def test_a_partition_that_lacks_a_level_codes_the_others_alike(term):
    dd = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"y": rng.normal(size=80), "x": rng.normal(size=80), "site": np.repeat([9, 30, 2, 11], 20)}
    )
    whole, parted = (undue.diagnose(f"y ~ {term}", table) for table in (data, dd.from_pandas(data, 3)))
    pd.testing.assert_frame_equal(parted.coefficients(), whole.coefficients())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + age > 10", r"all of x \+ age > 10 would be one term"),
        ("y ~ I(0 < x < 1)", "Join them with &"),
        ("y ~ I(x = 1, 2)", "do not fit"),
        ("y ~ (dose = 2)", "write =="),
        ("y ~ d$x", "name alone"),
        ("y ~ x - offset(age)", "cannot be subtracted"),
        ("y ~ I(flag == 'yes')", "never equal 'yes'"),
        ("y ~ I(age == 'dose')", "write `dose`"),
        ("y ~ I(age > '5')", "Leave out the quotes"),
        ("y ~ I(day > '31/01/2024')", "not a date"),
        ("y ~ I(dose == c(0, 2))", "not a list"),
        ("y ~ ifelse(flag, factor(dose), 0)", "level numbers"),
        ("y ~ factor(dose, labels = c('a', 'b'))", r"each of the 3 levels \(0, 2, 5\), not 2"),
        ("y ~ ifelse(flag, sqrt(x), NA)", "undefined in rows 2, 5"),
    ],
)
def test_refusals_give_the_reason(formula, message):
    with pytest.raises(InputError, match=message):
        design(formula)


def test_breaks_from_the_data_cannot_differ_between_groups():
    with pytest.raises(InputError, match="Give them as numbers"):
        design("y ~ cut(age, 2)", by="flag")


def _numbered_panel():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": np.arange(60) % 5, "b": np.arange(60) % 6, "x": rng.normal(size=60)}).assign(
        y=rng.normal(size=60)
    )


@pytest.mark.parametrize("effects", ["a + b - 1", "0 + a + b", "-1 + a + b", "(a + b)", "a + (b) + 1"])
def test_a_constant_among_absorbed_effects_changes_nothing(effects):
    found = undue.diagnose(f"y ~ x | {effects}", _numbered_panel()).coefficients().estimate
    dummies = undue.diagnose("y ~ x + C(a) + C(b)", _numbered_panel()).coefficients().estimate
    np.testing.assert_allclose(found[0], dummies[1])


@pytest.mark.parametrize("effects", ["a * b", "a / b", "a - b", "a^2", "a + b:(a + b)", "-a", "a %in% b"])
def test_operators_among_absorbed_effects_are_never_arithmetic(effects):
    with pytest.raises(undue.InputError, match="cannot be absorbed"):
        undue.diagnose(f"y ~ x | {effects}", _numbered_panel())
