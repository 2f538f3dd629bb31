"""`screen` on awkward panels and bad input."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import undue
from undue import InputError
from undue.files.writing import to_json
from undue.surveillance.simulate import COLUMNS, simulate

TABLES = ["units", "stationarity", "coefficients", "thresholds", "rules", "seasons", "regions", "quality"]
BARE = {"unit": "facility", "time": "month", "cases": "cases"}


@pytest.fixture(scope="module")
def table():
    return simulate(12, 40, seed=3, errors=0.05).table.astype({"cases": float, "population": float})


@pytest.fixture(scope="module")
def result(table):
    return undue.screen(table, **COLUMNS)


def test_shuffled_rows_change_nothing(table, result):
    shuffled = table.sample(frac=1, random_state=0)
    other = undue.screen(shuffled, **COLUMNS)
    assert other.rows().index.equals(shuffled.index)
    pd.testing.assert_frame_equal(other.rows().sort_index(), result.rows(), check_exact=True)
    for name in (*TABLES, "review"):
        pd.testing.assert_frame_equal(getattr(other, name)(), getattr(result, name)(), check_exact=True)


def test_renamed_and_rescaled_columns_change_nothing(table, result):
    changed = table.assign(
        temperature=table["temperature"] + 273.15,
        rainfall=table["rainfall"] / 1e6,
        population=table["population"] / 1000,
    ).rename(columns=lambda name: f"{name} (2), é")
    other = undue.screen(changed, **{role: f"{name} (2), é" for role, name in COLUMNS.items()})
    pd.testing.assert_frame_equal(other.rows().assign(indicator="cases"), result.rows(), rtol=1e-5, atol=1e-8)
    pd.testing.assert_frame_equal(
        other.thresholds().assign(indicator="cases"), result.thresholds(), rtol=1e-5, atol=1e-7
    )


def test_polars_a_file_and_a_repeated_index_give_the_same_rows(table, result, tmp_path):
    table.to_csv(tmp_path / "reports.csv", index=False)
    untouched = table.copy()
    for data in pl.from_pandas(table), tmp_path / "reports.csv", table.set_axis([7] * len(table)):
        pd.testing.assert_frame_equal(
            undue.screen(data, **COLUMNS).rows().reset_index(drop=True), result.rows()
        )
    pd.testing.assert_frame_equal(table, untouched)


def test_the_seed_moves_only_the_folds(table, result):
    other = undue.screen(table, **COLUMNS, seed=1)
    assert other.rows()["cooks_d"].equals(result.rows()["cooks_d"])
    assert not np.allclose(other.thresholds()["mae"], result.thresholds()["mae"])


def test_no_lag_crosses_a_gap_or_a_unit():
    table = simulate(2, 30, missing=0).table.astype({"cases": float}).drop(10)
    table.loc[20, "cases"], table.loc[25, "rainfall"] = np.nan, np.nan
    status = undue.screen(table, **COLUMNS, difference=False).rows()["status"]
    assert status[status != "ok"].to_dict() == {
        **dict.fromkeys([0, 11, 21, 30], "no_lag"),
        **dict.fromkeys([25, 26], "missing_predictor"),
        20: "missing",
    }


def test_week_53_is_followed_by_week_1():
    weeks = [
        f"{day.year}W{day.week}"
        for day in pd.date_range("2020-09-07", periods=40, freq="7D").isocalendar().itertuples()
    ]
    table = simulate(1, 40, missing=0).table.assign(month=weeks)
    rows = undue.screen(table, **BARE).rows().set_index("period")
    assert list(rows["status"]) == ["no_lag"] + ["ok"] * 39
    without = undue.screen(table[table["month"] != "2020W53"], **BARE).rows().set_index("period")
    assert without["status"]["2021-W01"] == "no_lag"


def test_blank_zero_equals_written_zeros(table, result):
    assert table["cases"].isna().any()
    assert sum("not reported" in note for note in result.notes) == 1
    filled = undue.screen(table.fillna({"cases": 0}), **COLUMNS)
    pd.testing.assert_frame_equal(undue.screen(table, **COLUMNS, blank="zero").rows(), filled.rows())


def test_awkward_units_get_a_reason_or_a_reduced_model_and_disturb_no_other(table, result):
    table = table.copy()
    rows_of = list(table.groupby("facility").groups.values())
    table.loc[rows_of[0][8:], "cases"] = np.nan
    table.loc[rows_of[1], "cases"] = 0
    table.loc[rows_of[2], "cases"] = np.nan
    table.loc[rows_of[3], "temperature"] = 21.7
    table.loc[rows_of[4], ["temperature", "rainfall"]] = np.nan
    table.loc[rows_of[5], "population"] = np.nan
    ours = undue.screen(table, **COLUMNS)
    units, rows = ours.units(), ours.rows()
    assert list(units["status"]) == ["too_short", "all_zero", "no_reports"] + ["ok"] * 9
    assert list(units["dropped_terms"][3:6]) == ["temperature", "temperature, rainfall, lag(rainfall)", ""]
    for at, lacking in (3, {"temperature"}), (4, {"temperature", "rainfall"}), (5, {"population"}):
        roles = {role: name for role, name in COLUMNS.items() if role not in lacking}
        alone = undue.screen(table.loc[rows_of[at]], **roles).rows()
        np.testing.assert_allclose(rows["cooks_d"][rows_of[at]], alone["cooks_d"], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(rows["cooks_d"][240:], result.rows()["cooks_d"][240:], rtol=1e-5, atol=1e-9)


def test_excluded_rows_come_back_and_take_no_part(table):
    rows = undue.screen(table, **COLUMNS, exclude=["Simulated 01"]).rows()
    assert set(rows["status"][:40]) == {"excluded"}
    np.testing.assert_array_equal(rows[["unit", "period"]], table[["facility", "month"]])
    np.testing.assert_array_equal(rows["cases"], table["cases"])
    pd.testing.assert_frame_equal(rows[40:], undue.screen(table[40:], **COLUMNS).rows())


def test_a_switch_is_not_differenced(table):
    table = table.assign(nets=(table["month"] >= "2013-09") * 1.0)
    tests = undue.screen(table, **BARE, covariates=["nets"]).stationarity()
    assert set(tests["covariate"]) == {"nets"}
    assert not tests["differenced"].any()


def test_summaries_equal_plain_group_means(table, result):
    rows = result.rows().join(table["known_problems"]).query("status == 'ok'")
    month = rows["period"].str[-2:].astype(int)
    np.testing.assert_allclose(
        result.seasons()["mean_cooks_d_onestep"], rows.groupby(month)["cooks_d_onestep"].mean()
    )
    rain = table.groupby(table["month"].str[-2:])["rainfall"].mean().to_numpy()
    first = np.argmax([np.roll(rain, -start)[:6].sum() for start in range(12)])
    flagged = rows.assign(wet=(month - 1 - first) % 12 < 6).query("flag_generalised")
    expected = [*flagged.groupby("region")["wet"].mean(), flagged["wet"].mean()]
    np.testing.assert_allclose(result.regions()["wet_share"], expected)
    shares = result.quality().set_index("rule").loc["generalised", ["share_of_unflagged", "share_of_flagged"]]
    np.testing.assert_allclose(shares, rows.groupby("flag_generalised")["known_problems"].mean())
    np.testing.assert_allclose(
        result.rules()["share_flagged"], rows[["flag_classical", "flag_generalised", "flag_cv"]].mean()
    )
    dry_season = (first + 6) % 12 + 1, (first + 11) % 12 + 1
    dry = undue.screen(table, **COLUMNS, wet_season=dry_season).regions()["wet_share"]
    np.testing.assert_allclose(dry, 1 - np.array(expected))


def test_the_quality_test_approaches_every_relabelling_of_the_units(table, result):
    rows = result.rows().query("status == 'ok'")
    shares = pd.crosstab(rows["unit"], rows["flag_generalised"], normalize="columns")
    contrast = (shares[True] - shares[False]).to_numpy()
    known = table.groupby("facility")["known_problems"].first().to_numpy()
    assert known.sum() == 2
    pairs = np.add.outer(contrast, contrast)[np.triu_indices(12, 1)]
    exact = (pairs >= known @ contrast - 1e-12).mean()
    assert result.quality()["p_value"][1] == pytest.approx(exact, abs=0.035)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("cases", -3, "'cases' is negative in row 45: -3 for Simulated 02 in 2012-06"),
        ("cases", 1e300, "too large for a count in row 45"),
        ("population", 0, "'population' is zero or negative in row 45: 0 for Simulated 02"),
        ("rainfall", np.inf, "'rainfall'.* row 45"),
        ("month", "2012-05", "Duplicate .* Simulated 02 in 2012-05, rows 44, 45"),
    ],
)
def test_a_bad_value_is_named(table, column, value, words):
    table = table.copy()
    table.loc[45, column] = value
    with pytest.raises(InputError, match=words):
        undue.screen(table, **COLUMNS)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"blank": "zeros"}, "Did you mean 'zero'"),
        ({"difference": "sometimes"}, "auto, never, always"),
        ({"level": 5}, "level is 5"),
        ({"seed": -1}, "seed is -1"),
        ({"wet_season": "13-2"}, "first and last month"),
        ({"since": "soon"}, "soon"),
        ({"exclude": ["*"]}, "exclude"),
    ],
)
def test_a_bad_option_is_named(table, option, words):
    with pytest.raises(InputError, match=words):
        undue.screen(table, **COLUMNS, **option)


def test_a_row_without_a_generating_function_says_why(result):
    for row, words in (0, "no_lag"), (-5, "no row -5"), (("Simulated 1", "2012-02"), "Did you mean"):
        with pytest.raises(InputError, match=words):
            result.generating_function(row)


def test_a_mistyped_year_that_would_fill_memory_is_refused():
    table = pd.DataFrame({"facility": np.arange(3000), "month": ["2199-01"] + ["2012-01"] * 2999, "cases": 1})
    with pytest.raises(InputError, match=r"'2199-01' in row 0"):
        undue.screen(table, **BARE)


COUNTS = {
    "usual": lambda rng, n: rng.negative_binomial(3, 0.1, n),
    "blank": lambda rng, n: np.full(n, np.nan),
    "zero": lambda rng, n: np.zeros(n),
    "constant": lambda rng, n: np.full(n, 5),
    "one case": lambda rng, n: np.arange(n) == rng.integers(n),
    "sparse": lambda rng, n: rng.poisson(0.15, n),
    "spike": lambda rng, n: np.where(np.arange(n) == n // 2, 1e12, rng.poisson(4, n)),
    "huge": lambda rng, n: rng.gamma(2, 1e11, n).round(),
    "patchy": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.poisson(20, n)),
}
COVARIATES = {
    "usual": lambda rng, n: rng.gamma(2, 50, n),
    "blank": lambda rng, n: np.full(n, np.nan),
    "constant": lambda rng, n: np.full(n, 0.1),
    "pulse": lambda rng, n: np.arange(n) == n // 2,
    "trend": lambda rng, n: np.arange(n) / 3,
    "walk": lambda rng, n: 1e9 * rng.normal(size=n).cumsum().cumsum(),
}


def degenerate_panel(kinds, periods, weekly, gaps, seed):
    rng = np.random.default_rng(seed)
    time = pd.date_range("2020-11-02", periods=periods, freq="7D" if weekly else "MS")
    labels = time.strftime("%GW%V" if weekly else "%Y-%m")
    units = [
        {"facility": f"u{at}", "month": labels, "cases": COUNTS[counts](rng, periods) * 1.0}
        | {"rain": COVARIATES[rain](rng, periods) * 1.0, "pop": 10.0 ** rng.integers(2, 7), "bad": at % 2}
        for at, (counts, rain) in enumerate(kinds)
    ]
    table = pd.concat(map(pd.DataFrame, units), ignore_index=True)
    return table.sample(frac=0.85 if gaps else 1, random_state=seed)


def assert_sound(table, **options):
    if table["cases"].isna().all():
        with pytest.raises(InputError, match=r"blank|no values"):
            undue.screen(table, **BARE, **options)
        return
    result = undue.screen(table, **BARE, **options)
    rows, summary = result.rows(), json.loads(to_json(result.summary()))
    assert rows.index.equals(table.index)
    assert sum(summary["status"].values()) == len(table)
    assert summary["bounds"]["violations"] == 0
    assert (rows["status"] == "missing").equals(table["cases"].isna())
    measures = ["fitted", "hat", "cooks_d_onestep", "cooks_d", "score", "critical_value"]
    assert (np.isfinite(rows[measures]) & (rows[measures] >= 0))[rows["status"] == "ok"].all(axis=None)
    assert not rows[["flag_generalised", "flag_closed", "flag_cv"]][rows["score"].isna()].any(axis=None)
    assert len(result.critical_values()) == len(table)
    assert len(result.review()) == rows["flag_suspect"].sum()


@settings(max_examples=40)
@given(
    kinds=st.lists(
        st.tuples(st.sampled_from(list(COUNTS)), st.sampled_from(list(COVARIATES))), min_size=1, max_size=4
    ),
    periods=st.sampled_from([30, 14, 2, 1]),
    weekly=st.booleans(),
    gaps=st.booleans(),
    seed=st.integers(0, 99),
    options=st.fixed_dictionaries(
        {},
        optional={
            "rainfall": st.just("rain"),
            "population": st.just("pop"),
            "quality": st.just("bad"),
            "pooled": st.just(True),
            "spatial": st.just(True),
            "difference": st.just("always"),
        },
    ),
)
def test_degenerate_panels_account_for_every_row(kinds, periods, weekly, gaps, seed, options):
    assert_sound(degenerate_panel(kinds, periods, weekly, gaps, seed), **options)


@pytest.mark.parametrize("counts", COUNTS)
def test_a_single_degenerate_unit(counts):
    assert_sound(degenerate_panel([(counts, "usual")], 30, False, False, 0), rainfall="rain")


def test_a_wild_count_that_throws_fitted_values_out_of_range():
    table = degenerate_panel([("zero", "usual"), ("spike", "pulse")], 16, False, True, 1103)
    assert_sound(table, rainfall="rain", pooled=True)


def test_vietnam_accounts_for_every_row(real_data):
    path = real_data / "vietnam" / "vietnam_monthly.csv"
    result = undue.screen(
        path,
        "location",
        "time_period",
        "disease_cases",
        population="population",
        temperature="mean_temperature",
        rainfall="rainfall",
    )
    summary = result.summary()
    assert sum(summary["status"].values()) == len(result.rows()) == 57 * 203
    assert summary["status"]["missing"] == 647
    assert summary["bounds"]["violations"] == 0
    assert summary["folds"] == 10


def test_what_is_made_later_does_not_depend_on_later_changes_to_the_input():
    table = simulate(6, 48, errors=0.05).table.astype({"cases": float})
    answers = undue.screen(table, **COLUMNS, influence=False).findings()[:2].assign(answer="wrong")
    expected = undue.screen(table.copy(), **COLUMNS, answers=answers.copy())
    result = undue.screen(table, **COLUMNS, answers=answers)
    table.loc[:, ["cases", "rainfall", "population", "lon"]] = 1
    table.loc[:, "region"] = "elsewhere"
    answers.loc[:, "answer"] = "correct"
    for later in (pickle.loads(pickle.dumps(result)), result):
        for name in ("findings", "totals", "answer_log", "units", "coefficients", "regions"):
            pd.testing.assert_frame_equal(getattr(later, name)(), getattr(expected, name)())
    result.summary()["status"].clear()
    assert result.summary()["status"] == expected.summary()["status"] != {}
