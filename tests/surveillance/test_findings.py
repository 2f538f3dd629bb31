"""The list of incidents: each kind, its words, its order and its ids."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import undue
from undue.surveillance.assemble import build_panels
from undue.surveillance.quality.series import median, run_starts, run_totals
from undue.surveillance.quality.suspicion import score_reports
from undue.surveillance.simulate import COLUMNS, simulate

CLEAN = {"errors": 0, "outbreaks": 0, "shocks": 0}
UNITS, MONTHS = 32, 60
PERIODS = pd.period_range("2015-01", periods=MONTHS, freq="M").astype(str)


@pytest.fixture
def counts():
    """Four regions of eight units, with a season and about 15% noise. Unit 3 has no line by chance."""
    rng = np.random.default_rng(0)
    mean = 300 * np.exp(0.6 * np.sin(np.arange(MONTHS) * np.pi / 6))
    grid = rng.poisson(mean * rng.gamma(50, 1 / 50, (UNITS, MONTHS))).astype(float)
    grid[3] = np.clip(grid[3], 0.8 * mean, 1.2 * mean).round() + np.arange(MONTHS) % 7
    return grid


def screened(counts=None, **options):
    """`counts` is one grid, or a grid for each indicator by name."""
    grids = counts if isinstance(counts, dict) else {"cases": counts}
    units, months = next(iter(grids.values())).shape
    unit = np.arange(units).repeat(months)
    table = pd.DataFrame({"unit": [f"U{one:02}" for one in unit], "month": np.tile(PERIODS[:months], units)})
    table = table.assign(zone=[f"R{one // 8}" for one in unit], **{k: v.ravel() for k, v in grids.items()})
    return undue.screen(table, "unit", "month", list(grids), region="zone", influence=False, **options)


def lines_at(found, period, unit="U03", last=None):
    overlap = (found["first"] <= PERIODS[last or period]) & (found["last"] >= PERIODS[period])
    return found[overlap & (found["unit"] == unit)]


def only(lines):
    assert len(lines) == 1, lines
    return lines.iloc[0]


@pytest.mark.parametrize("seed", [0, 2])
def test_a_gap_is_not_filled_from_a_report_that_is_replaced(seed):
    """Every third unit is new and erratic. There is no season, so its estimates should be much alike."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(300 * rng.gamma(20, 1 / 20, (96, MONTHS))).astype(float)
    counts[::3] = np.nan
    counts[::3, [52, 53, 58, 59]] = (300 * rng.lognormal(0, 1, (32, 4))).round()
    changed = screened(counts).adjusted().query("reason in ['high', 'low', 'missing']").groupby("unit")
    both = changed.filter(lambda own: {"missing"} < set(own["reason"])).groupby("unit")["adjusted"]
    assert len(both) >= 3 and (both.max() < 2 * both.min()).all()


@pytest.mark.parametrize("seed", [1, 2])
def test_shifts_and_regional_lines_are_as_large_as_the_manual_says(seed):
    """Regions of three units, with changes near the least that is listed."""
    rng = np.random.default_rng(seed)
    mean = rng.lognormal(5.5, 1, (90, 1)) * np.ones(MONTHS)
    mean[::2, 30:] *= rng.uniform(1.7, 2.6, (45, 1)) ** rng.choice([-1, 1], (45, 1))
    mean *= np.where(rng.random((30, MONTHS)) < 0.05, rng.uniform(1.4, 2.4, (30, MONTHS)), 1).repeat(
        3, axis=0
    )
    unit = np.arange(90).repeat(MONTHS)
    cases = rng.poisson(mean * rng.gamma(50, 1 / 50, mean.shape)).ravel()
    table = pd.DataFrame({"unit": unit, "month": np.tile(PERIODS, 90), "zone": unit // 3, "cases": cases})
    found = undue.screen(table, "unit", "month", "cases", region="zone", influence=False).findings()
    for kind, least in ("shift", 2), ("region", 1.6):
        sizes = found["why"][found["kind"] == kind].str.extract(r"([\d.]+) times|(\d+)% of").astype(float)
        assert len(sizes) >= 5 and ((sizes[0] >= least) | (sizes[1] <= 100 / least + 0.5)).all()
    moved = found["why"][found["kind"] == "region"].str.extract(r"^(\d+) of (\d+)").astype(int)
    assert (2 * moved[0] > moved[1]).all()


@pytest.mark.parametrize(
    ("kind", "first", "last", "write", "words"),
    [
        ("high", 30, 30, lambda x: 10 * x, "extra digit"),
        ("high", 30, 32, lambda x: 5 * x, "over 3 months"),
        ("low", 30, 30, lambda x: x // 10, "lost digit"),
        ("low", 30, 33, lambda x: x // 4, "over 4 months"),
        ("low", 59, 59, lambda x: 0 * x, "zero where"),
        ("zeros", 30, 30, lambda x: 0 * x, "zero where"),
        ("zeros", 20, 35, lambda x: 0 * x, "zero for 16 months"),
        ("shift", 30, 59, lambda x: 4 * x, "step up from 2017-07"),
        ("shift", 20, 35, lambda x: x // 4, "step down"),
        ("shift", 48, 59, lambda x: 0 * x, "nothing but zeros"),
        ("merged", 30, 31, lambda x: [0, x.sum()], "zero for 2017-07, then"),
        ("merged", 30, 31, lambda x: [np.nan, x.sum()], "no report for 2017-07, then"),
        ("swapped", 27, 33, lambda x: [x[-1], *x[1:-1], x[0]], "other way round"),
        ("missing", 30, 33, lambda x: np.nan * x, "no report for 4 months"),
    ],
)
def test_an_incident_is_one_line(counts, kind, first, last, write, words):
    true = counts[3, first : last + 1].copy()
    counts[3, first : last + 1] = write(true)
    line = only(lines_at(screened(counts).findings(), first - 1, last=min(last + 1, MONTHS - 1)))
    assert (line["kind"], line["first"], line["last"]) == (kind, PERIODS[first], PERIODS[last])
    assert words in line["why"]
    assert line["at_stake"] == np.nan_to_num(line["reported"]) - line["expected"]
    assert line["expected"] == pytest.approx(
        true[[0, -1] if kind == "swapped" else slice(None)].sum(), rel=0.3
    )


@pytest.mark.parametrize(
    ("wobble", "words"), [([0] * 4, "exactly 410"), ([0, 2, -1, 1, 0, -2, 1, 3], "steadier")]
)
def test_copies_and_flat_spells(counts, wobble, words):
    counts[3, 25 : 25 + len(wobble)] = np.add(410, wobble)
    line = only(lines_at(screened(counts).findings(), 26, last=24 + len(wobble)))
    assert (line["kind"], line["first"], line["last"]) == ("repeated", PERIODS[26], PERIODS[24 + len(wobble)])
    assert words in line["why"]


def test_small_counts_may_repeat_and_be_zero():
    found = screened(np.random.default_rng(0).poisson(1.0, (UNITS, MONTHS)).astype(float)).findings()
    assert not found["kind"].isin(["repeated", "region"]).any()
    assert len(found) < 0.01 * UNITS * MONTHS


def test_opening_and_closing_are_not_incidents(counts):
    counts[3, :20], counts[4, 40:], counts[5, :20] = np.nan, np.nan, 0
    found = screened(counts).findings()
    assert lines_at(found, 0, "U03", 21).empty and lines_at(found, 0, "U05", 21).empty
    assert lines_at(found, 39, "U04", 59).empty


@pytest.mark.parametrize(("first", "last"), [(30, 30), (30, 32), (59, 59), (40, 59)])
@pytest.mark.parametrize(
    ("factor", "words"), [(10, "possible outbreak or a bad import"), (0.25, "low"), (0, "zero")]
)
def test_a_regional_event_stands_for_its_units(counts, factor, words, first, last):
    counts[8:16, first : last + 1] = (factor * counts[8:16, first : last + 1]).round()
    found = screened(counts).findings()
    line = found.iloc[0]
    assert (line["kind"], line["region"], line["first"], line["last"]) == (
        "region",
        "R1",
        *PERIODS[[first, last]],
    )
    assert pd.isna(line["unit"]) and words in line["why"]
    assert line["reported"] == counts[8:16, first : last + 1].sum()
    assert (found["kind"] == "region").sum() == 1
    during = found["region"].eq("R1") & found["first"].between(PERIODS[first], PERIODS[last])
    assert during.sum() - 1 <= 1 + 0.02 * counts[8:16, first : last + 1].size  # those by chance


def test_half_of_a_region_is_not_most_of_it(counts):
    counts[:4, 30] *= 20
    assert screened(counts).findings().query("first == '2017-07'")["kind"].head(4).tolist() == ["high"] * 4


@pytest.mark.parametrize(("first", "last"), [(30, 30), (30, 32), (59, 59), (58, 59)])
@pytest.mark.parametrize(("risen", "factor"), [(3, 10), (4, 10), (4, 3.5)])
def test_a_rise_in_part_of_a_region_excuses_no_member_and_blames_no_other(counts, risen, factor, first, last):
    true, at = counts.copy(), np.s_[8 : 8 + risen, first : last + 1]
    counts[at] = (factor * counts[at]).round()
    s = screened(counts)
    found = s.findings().query(
        f"region == 'R1' and first <= '{PERIODS[last]}' and last >= '{PERIODS[first]}'"
    )
    assert sorted(found["unit"]) == [f"U{8 + one:02}" for one in range(risen)]
    assert found["kind"].eq("high").all() and found["why"].str.contains("rose with it").all()
    adjusted = s.adjusted()["adjusted"].to_numpy().reshape(true.shape)
    assert adjusted[at].sum() == pytest.approx(true[at].sum(), rel=0.25)
    if factor == 10:
        assert s.rows()["flag_suspect"].to_numpy().reshape(true.shape)[at].all()


@pytest.mark.parametrize("periods", [np.s_[58:], np.s_[57:], np.s_[:2]])
@pytest.mark.parametrize(
    ("units", "factor", "kind"),
    [(3, 10, "high"), (3, 30, "high"), (3, 0.1, "low"), (np.s_[:8], 10, "region"), (np.s_[:8], 0, "region")],
)
def test_a_change_at_an_end_is_no_step_yet(counts, periods, units, factor, kind):
    true = counts[units, periods].sum()
    counts[units, periods] = (factor * counts[units, periods]).round()
    line = screened(counts).findings().iloc[0]
    assert (line["kind"], line["first"], line["last"]) == (kind, *PERIODS[periods][[0, -1]])
    assert line["expected"] == pytest.approx(true, rel=0.25) and "lasting" not in line["why"]


@pytest.mark.parametrize("units", [3, np.s_[:8]])
def test_a_young_step_is_measured_at_its_full_size(counts, units):
    true = counts[units, 56:].sum()
    counts[units, 56:] *= 10
    line = screened(counts).findings().iloc[0]
    assert line["first"] == PERIODS[56] and line["expected"] == pytest.approx(true, rel=0.25)


def test_the_years_after_an_epidemic_are_not_held_against_it(counts):
    counts[:8, 16:28] = (counts[:8, 16:28] * np.geomspace(1.3, 8, 12)).round()
    found = screened(counts).findings()
    assert found[found["kind"].isin(["region", "shift"]) & (found["last"] > PERIODS[30])].empty


@pytest.mark.parametrize(
    ("first", "factor", "kind"), [(40, 10, "shift"), (40, 0.1, "shift"), (58, 0.1, "low")]
)
def test_half_of_a_region_cannot_hide_a_step_or_a_fall(counts, first, factor, kind):
    true = counts[8:12, first:].sum()
    counts[8:12, first:] = (factor * counts[8:12, first:]).round()
    found = screened(counts).findings().head(4)
    assert sorted(found["unit"]) == ["U08", "U09", "U10", "U11"]
    assert set(zip(found["kind"], found["first"], strict=True)) == {(kind, PERIODS[first])}
    assert found["expected"].sum() == pytest.approx(true, rel=0.2)


@pytest.mark.parametrize("mean", [20, 300])
def test_erratic_counts_give_few_lines(mean):
    table = simulate(**CLEAN, mean=mean, k=0.7, seed=11).table
    found = undue.screen(table, **COLUMNS, influence=False).findings()
    assert found["kind"].ne("missing").sum() <= 0.015 * table["cases"].count()


def test_a_run_that_is_mostly_one_report_is_not_called_an_outbreak(counts):
    counts[3, 30:32] *= [20, 3]
    why = only(lines_at(screened(counts).findings(), 30))["why"]
    assert f"mostly one report, {counts[3, 30]:,.0f} for {PERIODS[30]}" in why and "outbreak" not in why


def test_a_rule_leaves_the_adjustment_as_it_was(counts):
    tested = (2.5 * counts * np.random.default_rng(1).gamma(400, 1 / 400, counts.shape)).round()
    counts[3, 30] *= 10
    tested[5, 20] //= 10
    counts[9, 40], tested[9, 40] = tested[9, 40], counts[9, 40]
    free, ruled = (
        screened({"cases": counts, "tested": tested}, rule=rule) for rule in ((), "cases <= tested")
    )
    assert ruled.findings()["kind"].eq("inconsistent").sum() == 3
    assert ruled.adjusted()["reason"].eq("inconsistent").sum() == 4
    pd.testing.assert_frame_equal(free.totals(), ruled.totals())
    # A count that is as expected stays, whatever rule it breaks.
    strict = screened({"cases": counts, "tested": tested}, rule="cases <= 0.35 * tested")
    assert strict.totals()["completed"].tolist() == pytest.approx(free.totals()["completed"].tolist())


def test_a_huge_report_is_not_lost_in_its_regions_rise(counts):
    counts[:8, 30] *= 3
    counts[3, 30] *= 30
    assert only(lines_at(screened(counts).findings(), 30))["kind"] == "high"


def test_a_rise_in_a_panel_without_regions_is_shown():
    table = simulate(20, 48, **CLEAN).table.drop(columns="region")
    table.loc[table["month"] == "2014-03", "cases"] *= 10
    line = undue.screen(table, "facility", "month", "cases", influence=False).findings().iloc[0]
    assert (line["kind"], line["first"], line["last"]) == ("region", "2014-03", "2014-03")


def test_regional_events_follow_the_regions_that_label_the_lines():
    table = simulate(40, 48, **CLEAN).table
    table.loc[(table["month"] == "2014-03") & (table["region"] == "Tete"), "cases"] *= 10
    line = undue.screen(table, "facility", "month", "cases", influence=False).findings().iloc[0]
    assert (line["kind"], line["region"]) == ("region", "Tete") and "of 10 units" in line["why"]


def test_more_cases_at_stake_come_first(counts):
    counts[4] *= 20
    counts[[3, 4], [20, 40]] = 0
    assert screened(counts).findings()["unit"].head(2).tolist() == ["U04", "U03"]


def test_an_id_outlasts_growth_a_revision_and_other_units(counts):
    counts[3, 48:] = 0
    ids = {only(lines_at(screened(counts[:, :end]).findings(), 48))["id"] for end in (49, 50, 60)}
    counts[3, 48:52], counts[3, 52:] = 9, counts[4, 52:]
    ids.add(only(lines_at(screened(counts[:20]).findings(), 48))["id"])
    assert len(ids) == 1


def test_a_bad_report_stays_out_of_its_neighbours_ranges():
    table = simulate(24, 60, **CLEAN, missing=0, mean=200, k=40).table
    panel = build_panels(table, **COLUMNS)[0]
    nearest = np.argsort(np.hypot(panel.lon - panel.lon[3], panel.lat - panel.lat[3]))[1]
    panel.cases[nearest, 30] *= 2  # with the bad report, it would make the two witnesses of an outbreak
    before = score_reports(panel)
    panel.cases[3, 30] *= 100
    after = score_reports(panel)
    assert after.too_high[3, 30] and not after.neighbours_high[3, 30]
    np.testing.assert_allclose(np.delete(after.high[:, 30], 3), np.delete(before.high[:, 30], 3), rtol=0.1)
    np.testing.assert_allclose(after.high[3, [29, 31]], before.high[3, [29, 31]], rtol=0.15)


def with_tests(counts):
    return {"confirmed": counts, "tested": np.random.default_rng(1).poisson(2.5 * counts).astype(float)}


def test_one_indicator_informs_another(counts):
    grids = with_tests(counts)
    for grid in grids.values():
        grid[3, 20:22] = 0
    counts[3, 40] = round(0.68 * grids["tested"][3, 40] / 2.5)
    found = screened(grids).findings().query("indicator == 'confirmed'")
    assert "tested fell too" in only(lines_at(found, 20))["why"]
    assert "tested is as usual" in only(lines_at(found, 40))["why"]
    assert lines_at(screened(counts).findings(), 40).empty


def test_a_partner_that_keeps_its_proportion_is_not_as_usual(counts):
    rng = np.random.default_rng(2)
    confirmed = (counts * np.exp(0.3 * rng.standard_t(3, counts.shape).clip(-8, 8))).round()
    tested = 2 * confirmed + rng.integers(0, 40, counts.shape)
    found = screened({"confirmed": confirmed, "tested": tested}).findings()
    assert len(found) > 20 and not found["why"].str.contains("as usual").any()


@pytest.mark.parametrize(("wrong", "factor"), [("confirmed", 10), ("tested", 0.1)])
def test_a_broken_rule_names_the_unusual_indicator(counts, wrong, factor):
    grids = with_tests(counts)
    grids[wrong][3, 30] = round(factor * grids[wrong][3, 30])
    grids["tested"][5, 10] = np.nan
    found = screened(grids, rule="confirmed <= tested").findings()
    line = only(lines_at(found, 30))
    assert (line["kind"], line["indicator"]) == ("inconsistent", wrong)
    assert f"{wrong} is the unusual one" in line["why"]
    assert (found["kind"] == "inconsistent").sum() == 1


@pytest.mark.parametrize("quote", ["", "`", '"'])
def test_a_rule_may_hold_any_name(counts, quote):
    grids = dict(zip(["RDT +ve (<5y)", "RDT +ve (<5y), or not"], with_tests(counts).values(), strict=True))
    counts[3, 30] *= 10
    rule = " <= ".join(quote + name + quote for name in grids)
    assert only(screened(grids, rule=[rule]).findings().query("kind == 'inconsistent'"))["unit"] == "U03"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "cases <= tests"}, "no column 'tests'.*--cases"),
        ({"rule": "cases + 1"}, "not a condition"),
        ({"rule": "cases <="}, "cannot be used"),
        ({"rule": [3]}, "Give text"),
        ({"false_alarms": 5}, "such as 0.01"),
        ({"false_alarms": 0}, "such as 0.01"),
    ],
)
def test_bad_options(counts, options, message):
    with pytest.raises(undue.InputError, match=message):
        screened(counts, **options)


def test_cases_entered_under_the_other_indicator(counts):
    slides = np.zeros(counts.shape)
    slides[3, 30], counts[3, 30] = counts[3, 30], 0
    result = screened({"rapid": counts, "microscopy": slides})
    line = only(lines_at(result.findings(), 30))
    assert (line["kind"], line["indicator"]) == ("swapped", "rapid")
    assert "entered under microscopy" in line["why"]
    cells = result.incidents.cells.query("unit == 3 and period == 30")
    assert sorted(cells["indicator"]) == [0, 1] and cells["finding"].nunique() == 1


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.05])
def test_lines_by_chance_follow_the_rate(rate):
    result = undue.screen(simulate(120, **CLEAN).table, **COLUMNS, influence=False, false_alarms=rate)
    kinds, rows = result.findings()["kind"], result.rows()
    assert 0.5 < (kinds != "missing").sum() / (rate * rows["cases"].count()) < 1.5
    assert 0.3 < rows["flag_suspect"].mean() / rate < 1.5
    assert (kinds == "region").sum() <= rate * 4 * 120 + 2


COUNTS = st.sampled_from([np.nan, 0, 0, 1, 7, 30, 30, 31, 500, 1e6, 1e15])


@settings(max_examples=25)
@given(arrays(float, st.tuples(st.just(2), st.integers(1, 9), st.integers(1, 30)), elements=COUNTS))
def test_any_panel_gets_a_consistent_list(grids):
    grids[:, 0, 0] = 3
    found = screened({"a": grids[0], "b": grids[1]}, rule="a <= b").incidents
    assert found.table["id"].is_unique and not found.table["why"].str.contains("nan|inf").any()
    cells = found.cells.join(found.table["kind"], on="finding")
    at = ["indicator", "unit", "period"]
    np.testing.assert_array_equal(cells["reported"], grids[tuple(cells[at].to_numpy(int).T)])
    assert not cells[~cells["kind"].isin(["shift", "region"])].duplicated(at).any()
    assert (cells["kind"] == "inconsistent").sum() == (grids[0] > grids[1]).sum()


def test_runs_and_medians():
    chosen, bridged = np.array(
        [[[1, 1, 0, 1, 0, 1], [1, 0, 0, 0, 1, 1]], [[0, 0, 1, 0, 0, 0], [0] * 6]], bool
    )
    starts = run_starts(chosen, bridged)
    assert starts.tolist() == [0, 0, 0, 5, 0, 4, 4]
    assert run_totals(chosen, starts, np.arange(7.0)).tolist() == [3, 3, 3, 3, 4, 11, 11]
    values = np.where(chosen, np.arange(12.0).reshape(2, 6) ** 2, np.nan)
    np.testing.assert_array_equal(median(values), np.nanmedian(values, axis=1))


def test_malawis_known_incidents(real_data):
    folder = real_data / "malawi"
    result = undue.screen(
        [folder / "rdt.csv", folder / "microscopy.csv"], units=folder / "districts.csv", influence=False
    )
    found = result.findings()
    rapid = found[found["indicator"].str.endswith("RDT")].set_index(["unit", "first"]).sort_index()
    assert "Kasungu District Hospital" in found["unit"].head(10).tolist()
    assert rapid.loc[("Mdeza Dispensary", "2020-06"), "kind"] == "zeros"
    assert rapid.loc[("Maonde Health Centre", "2017-04"), "last"] == "2017-11"
    assert "Microscopy" in rapid.loc[("Milonde Health Centre", "2021-06"), "why"]
    assert rapid.query("region == 'Dedza' and first == '2020-05'")["kind"].tolist() == ["region"]


def test_incidents_planted_in_malawi(real_data):
    from benchmarks.studies import errors, incidents

    panel = build_panels(errors.malawi(real_data), **errors.KEYS, region="district", lon="X", lat="Y")[0]
    found = incidents.recall(panel, range(3)).loc["found"]
    assert found["all"] >= 90 and found.min() >= 65
