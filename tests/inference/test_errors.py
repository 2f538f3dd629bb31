"""Standard errors and tests, against the frozen answers of sandwich, survey and car on simulated data."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import undue
from undue import InputError
from undue.cli import app

FILE = Path(__file__).with_name("data.csv")
DATA = pd.read_csv(FILE)
ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())
KINDS = {
    "classical": {},
    **{kind: {"errors": kind} for kind in ("HC0", "HC1", "HC2", "HC3")},
    "site": {"cluster": "site"},
    "two_way": {"cluster": ["site", "year"]},
    "jackknife": {"cluster": "site", "errors": "jackknife"},
    "survey": {"sampling_weights": "w"},
    "stratified": {"sampling_weights": "w", "strata": "stratum"},
    "staged": {"sampling_weights": "w", "strata": "stratum", "cluster": "site"},
}
CASES = [
    pytest.param(theirs, kind, id=f"{theirs['model']['family']} {theirs['model']['formula']} {kind}")
    for theirs in ANSWERS["models"]
    for kind in theirs["all"]
    if (kind, theirs["model"]["formula"], theirs["model"]["family"])
    != ("classical", "cost ~ x + g", "poisson")
]


def floats(values):
    return np.array([np.nan if isinstance(value, str) else value for value in values])


def agrees(inference, theirs):
    assert_allclose(inference.std_error[0], floats(theirs["se"]), 1e-6)
    if "df" in theirs:
        assert inference.df[0] == theirs["df"]


@pytest.mark.parametrize(("theirs", "kind"), CASES)
def test_they_equal_r_with_and_without_rows_and_clusters(theirs, kind):
    d = undue.diagnose(data=DATA, **theirs["model"], **KINDS[kind])
    agrees(d.inference, theirs["all"][kind])
    agrees(d.without(np.arange(3, 9)).inference, theirs["without_rows"][kind])
    if theirs["model"]["family"] in ("gaussian", *["binomial"] * (kind != "jackknife")):
        lines = undue.groups(d, "site").estimates.query("group == 7")
        assert_allclose(lines["std_error"], floats(theirs["without_site"][kind]["se"]), 1e-6)


@pytest.mark.parametrize("theirs", ANSWERS["models"], ids=lambda theirs: str(theirs["model"]))
def test_terms_are_tested_as_car_does(theirs):
    model = theirs["model"]
    whole = model["family"] != "poisson" or model["formula"].startswith("count")
    for errors in ["HC3", "classical"][: 1 + whole]:
        if (errors, model["family"]) != ("HC3", "gamma"):  # where car's Wald test is not F
            found = undue.diagnose(data=DATA, **model, errors=errors).tests()
            assert_allclose(found["p_value"], theirs["tests"][errors], 1e-5)


def test_a_survey_keeps_the_clusters_that_have_no_complete_row():
    agrees(undue.diagnose("y ~ gappy", DATA, **KINDS["staged"]).inference, ANSWERS["gappy"])


@pytest.mark.parametrize("kind", list(KINDS)[1:])
def test_arrays_and_groups_give_the_same(kind):
    options = KINDS[kind]
    table = pd.concat([DATA.assign(part=0), DATA.assign(part=1, y=DATA["cost"], w=DATA["w"] * 9)[20:]])
    if "sampling_weights" in options:  # a group's rows would stay in the design of the other
        table = table.assign(stratum=table["stratum"].astype(str) + table["part"].astype(str))
        options = {"strata": "part", **options}
    both = undue.diagnose("y ~ x", table.reset_index(), by="part", **options)
    for part, rows in table.groupby("part"):
        given = {name: value if name == "errors" else rows[value] for name, value in options.items()}
        alone = undue.from_arrays(rows[["x"]].assign(one=1)[["one", "x"]], rows["y"], **given)
        assert_allclose(both.inference.p_value[part], alone.inference.p_value[0], 1e-8)
        assert_allclose(both.group(part).inference.p_value, alone.inference.p_value, 1e-8)
        assert_allclose(both.cooks_d_focus[table["part"] == part], alone.cooks_d_focus, 1e-8)


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *(("gaussian", kind) for kind in ("HC2", "two_way", "jackknife", "stratified", "staged")),
        ("poisson", "classical"),
    ],
)
def test_dask_gives_the_same(family, kind, monkeypatch):
    monkeypatch.setattr("undue.model.partitioned.diagnostics.SAMPLE", 20)
    monkeypatch.setattr("undue.model.partitioned.rows.MOST_INFLUENTIAL", 3)
    options = {"family": family, "focus": "gappy", **KINDS[kind]}
    d, large = (undue.diagnose("count ~ gappy + g", it, **options) for it in (DATA, dd.from_pandas(DATA, 2)))
    pd.testing.assert_frame_equal(large.coefficients(), d.coefficients(), rtol=1e-7)
    pd.testing.assert_frame_equal(large.tests(), d.tests(), rtol=1e-6)
    if kind in ("staged", "HC2"):
        assert_allclose(large.cooks_d_focus.compute(), d.cooks_d_focus, 1e-6)
        top = [int(np.nanargmax(d.cooks_d_focus))]
        assert not large.excerpt.complete
        rest = large.excerpt.without(large.excerpt.positions(top))
        assert_allclose(rest.inference.p_value, d.without(np.array(top)).inference.p_value, 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negbin"])
def test_the_unit_of_sampling_weights_changes_no_measure(family):
    one, other = (
        undue.diagnose("count ~ x", DATA, family=family, sampling_weights=weights).rows()
        for weights in ("w", "w / 1000")
    )
    pd.testing.assert_frame_equal(one, other, rtol=1e-6)


def test_intervals_are_on_the_clusters_and_can_be_ratios():
    d = undue.diagnose("sick ~ x", DATA, family="binomial", cluster="site")
    plain, ratios = d.coefficients(level=0.1), d.coefficients(exponentiate=True, level=0.1)
    assert_allclose(plain["conf_high"] - plain["estimate"], stats.t.ppf(0.95, 11) * plain["std_error"])
    ends = ["estimate", "conf_low", "conf_high"]
    assert_allclose(ratios[ends], np.exp(plain[ends]))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(d)).coefficients(level=0.1), plain)


def test_too_few_clusters_for_a_joint_test_give_none():
    found = undue.diagnose("y ~ x + factor(year)", DATA, cluster="stratum").tests()
    assert found["p_value"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "HC4"}, "no kind of standard errors 'HC4'"),
        ({"errors": "HC3", "cluster": "site"}, "independent rows"),
        ({"errors": "classical", "cluster": "site"}, "Give one"),
        ({"errors": "jackknife"}, "needs `cluster`"),
        ({"errors": "jackknife", "cluster": ["site", "year"]}, "takes one `cluster` column"),
        ({"strata": "stratum"}, "need `sampling_weights`"),
        ({"sampling_weights": "w", "weights": "w"}, "both given"),
        ({"sampling_weights": "w", "errors": "HC1"}, "Leave out `errors`"),
        ({"sampling_weights": "w", "cluster": "site", "strata": "site"}, "Only one cluster or row"),
        ({"sampling_weights": "x"}, "weight is negative"),
        ({"cluster": "gappy"}, "cluster is missing in .* gappy is blank"),
        ({"cluster": "same"}, "All rows are in one cluster"),
        ({"cluster": "sight"}, "Did you mean 'site'"),
        ({"focus": "z"}, "no coefficient 'z'"),
    ],
)
@pytest.mark.parametrize("partitioned", [False, True])
def test_bad_options_are_refused(options, message, partitioned):
    table = DATA.assign(same=1)
    with pytest.raises(InputError, match=message):
        undue.diagnose("y ~ x", dd.from_pandas(table, 2) if partitioned else table, **options)


def test_few_clusters_get_a_note():
    assert "With only 12 clusters" in undue.diagnose("y ~ x", DATA, cluster="site").notes[0]
    assert not undue.diagnose("y ~ x", DATA, cluster="site", errors="jackknife").notes


def test_each_group_needs_two_clusters():
    with pytest.raises(InputError, match="No group has standard errors clustered by site"):
        undue.diagnose("y ~ x", DATA, by="site", cluster="site")


def test_the_command_gives_ratios_only_of_a_link_that_has_them(tmp_path):
    command = ["fit", str(FILE), "sick ~ x", "--family", "binomial", "--exponentiate", "--no-report"]
    refused = CliRunner().invoke(app, [*command, "--link", "probit", "--out", str(tmp_path / "no")])
    assert "probit link has none" in str(refused.exception)
    assert not (tmp_path / "no").exists()
    shown = CliRunner().invoke(app, [*command, "--out", str(tmp_path)]).output
    written = pd.read_csv(tmp_path / "coefficients.csv")
    assert (written["conf_low"] > 0).all()
    assert f"{written['estimate'][1]:.3g}" in shown.split("As ratios")[1]


def test_the_command_takes_them(tmp_path):
    flags = "--family binomial --link probit --sampling-weights w --cluster site --strata stratum --focus x"
    more = ["--groups", "site", "--out", str(tmp_path), "--no-report"]
    done = CliRunner().invoke(app, ["fit", str(FILE), "sick ~ x + g", *flags.split(), *more])
    assert done.exit_code == 0, done.output
    theirs, written = ANSWERS["models"][4], pd.read_csv(tmp_path / "coefficients.csv")
    assert_allclose(written["std_error"], theirs["all"]["staged"]["se"], 1e-6)
    without = pd.read_csv(tmp_path / "groups_estimates.csv").query("group == 7")
    assert_allclose(without["std_error"], theirs["without_site"]["staged"]["se"], 1e-6)
    assert "without any one group" in " ".join(done.output.split())
    assert "cooks_d_focus" in pd.read_csv(tmp_path / "rows.csv")
