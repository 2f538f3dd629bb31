"""What a screening reads beside the reports, and what it keeps apart from its caller. Simulated data."""

import numpy as np
import pandas as pd
import pytest

import undue


@pytest.fixture
def reports():
    rng = np.random.default_rng(0)
    months = pd.period_range("2020-01", periods=36, freq="M").astype(str)
    table = pd.DataFrame({"unit": np.repeat(["Žilina", "Łódź", "Brno", "Plzeň"], 36), "month": [*months] * 4})
    return table.assign(**{name: rng.poisson(mean, 144) for name, mean in MEANS.items()})


MEANS = {"cases": 80, "tested": 300, "deaths": 3}
ROLES = {"unit": "unit", "time": "month", "cases": "cases"}


def test_each_units_suspect_reports_are_counted(reports):
    reports.loc[30, "cases"] = 900
    s = undue.screen(reports, **ROLES)
    counted = s.rows().groupby("unit").flag_suspect.sum()
    assert s.units().set_index("unit").flagged_suspect.to_dict() == counted.to_dict()
    assert counted["Žilina"] >= 1


@pytest.mark.parametrize("saved", ["cp1250", "utf-8", "utf-8-sig", "utf-16"])
def test_a_named_code_page_serves_only_the_files_that_need_it(reports, tmp_path, saved):
    reports.loc[30, "cases"] = 900
    reports.to_csv(tmp_path / "reports.csv", index=False, encoding="cp1250")
    units = pd.DataFrame({"unit": reports.unit.unique(), "region": ["Západ", "Východ"] * 2})
    units.to_csv(tmp_path / "units.csv", index=False, encoding=saved)
    options = {**ROLES, "units": tmp_path / "units.csv", "region": "region", "encoding": "windows-1250"}
    first = undue.screen(tmp_path / "reports.csv", influence=False, **options)
    assert first.rows().groupby("unit").region.first().to_dict() == dict(units.to_numpy())
    answer = first.findings()[:1][["id"]].assign(answer="correct", comment="šťastný, ověřeno")
    answer.to_csv(tmp_path / "answers.csv", index=False, encoding=saved)
    second = undue.screen(tmp_path / "reports.csv", answers=tmp_path / "answers.csv", **options)
    assert "šťastný, ověřeno" in second.answer_log().comment.tolist()


def test_a_joined_rule_blames_only_the_half_that_fails(reports):
    reports.loc[7, list(MEANS)] = 40, 30_000, 45
    options = {**ROLES, "cases": list(MEANS), "influence": False}
    found = undue.screen(reports, rule="(cases <= tested & deaths <= cases)", **options).findings()
    assert found[found.kind == "inconsistent"].indicator.tolist() == ["deaths"]


@pytest.mark.filterwarnings("error")
def test_with_nothing_to_adjust_every_count_stands(reports):
    adjusted = undue.screen(reports, false_alarms=1e-6, influence=False, **ROLES).adjusted()
    assert adjusted.adjusted.tolist() == reports.cases.tolist()
    assert adjusted.reason.eq("").all()


def test_the_row_labels_are_shared_with_no_one(reports):
    labels = np.arange(144)
    s = undue.screen(reports.set_axis(pd.Index(labels, copy=False)), **ROLES)
    labels[:] = 0
    s.influence_function().index.name = "changed"
    assert s.rows().index.tolist() == list(range(144)) and s.rows().index.name is None
