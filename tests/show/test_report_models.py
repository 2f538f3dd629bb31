"""The regression page for each kind of model and of errors, on simulated data."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import undue
from undue.analysis import decisive
from undue.cli import main
from undue.show.report import fit_groups


@pytest.fixture(autouse=True)
def few_plots(monkeypatch):
    """The plots of single rows take most of a page's time, and have their own tests."""
    monkeypatch.setattr("undue.show.report.fit.model_pictures", lambda *_: [])
    monkeypatch.setattr("undue.show.report.fit.comparison_pictures", lambda *_: [])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(5)
    firm, (z, w, u, e) = np.repeat(np.arange(12), 10), rng.normal(size=(4, 120))
    x = z + u
    return pd.DataFrame(
        {
            "firm": [f"F{at}" for at in firm],
            "year": np.tile(np.arange(10), 12),
            "x": x,
            "z": z,
            "w": w,
            "y": x + u + e + 2 * rng.normal(size=12)[firm],
            "swayed": e + 4 * w * (firm == 3),
            "count": rng.negative_binomial(1, 0.15, 120),
            "time": rng.exponential(np.exp(-0.5 * x)),
            "died": rng.binomial(1, 0.8, 120),
        }
    )


class Page:
    def __init__(self, path):
        self.source = re.sub(r"(?s)<(script|style).*?</\1>", "", path.read_text(encoding="utf-8"))
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.source)).split())
        self.headline = html.unescape(re.search(r"<h1[^>]*>(.*?)</h1>", self.source)[1])
        self.sections = re.findall(r"<h2[^>]*>(.*?)</h2>", self.source)
        self.plots = re.findall(r'<svg[^>]*aria-label="([^"]*)"', self.source)


@pytest.fixture
def page(tmp_path):
    return lambda d, *include: Page(undue.report(d, tmp_path / "a.html", include))


def test_the_errors_and_the_focus_are_named_and_give_the_intervals(table, page):
    found = page(undue.diagnose("y ~ x + w", table, errors="HC3", focus="w"))
    assert "Standard errors: HC3. Focus: w." in found.text
    assert "For w, the most influential is row" in found.text
    low, high = smf.ols("y ~ x + w", table).fit(cov_type="HC3", use_t=True).conf_int().loc["x"]
    assert f"{low:.3g} to {high:.3g}" in found.text


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + w", {}),
        ("y ~ x", {"by": "firm"}),
        ("count ~ x", {"family": "poisson", "errors": "HC1"}),
        ("count ~ x", {"family": "poisson", "zero": "1"}),
    ],
)
def test_the_page_counts_and_concludes_as_the_verdict_does(table, page, formula, options):
    d = undue.diagnose(formula, table, **options)
    text, printed = page(d).text, [block for block in d.blocks() if isinstance(block, str)]
    count = re.search(r"(\d+|[Nn]o) rows? ha(?:ve|s) cooks_d", " ".join(printed))[1]
    assert f"{count.lower().replace('no', 'none')} of 120 rows" in text.lower()
    assert printed[1] in text  # the model
    for block in printed:
        assert block in text or not re.match(r"(No|\d+) conclusion|The largest distance", block)


def test_a_failed_check_leads_and_the_command_spells_its_remedy_as_a_flag(table, tmp_path):
    table.to_csv(source := tmp_path / "data.csv", index=False)
    flags = ["--family", "poisson", "--cluster", "firm", "--exponentiate", "--out", str(tmp_path)]
    assert main(["fit", str(source), "count ~ x", *flags[:2], *flags[4:]]) == 0
    found = Page(tmp_path / "report.html")
    assert found.headline == "The model does not fit: overdispersion"
    assert found.sections[0] == "Checks of the model"
    assert "Use --family negbin" in found.text
    assert "Ratio 95% interval" in found.text
    assert main(["fit", str(source), "count ~ x", *flags, "--groups", "firm"]) == 0
    assert Page(tmp_path / "report.html").plots == ["Without each firm"]


def test_clusters_lead_a_panel_model(table, page):
    found = page(undue.diagnose("swayed ~ w | firm + year", table, cluster=["firm", "year"]))
    assert "firm F3" in found.headline
    assert found.sections[:2] == ["Clusters: firm", "Clusters: year"]
    assert found.plots == ["Without each firm", "Without each year"]
    assert "without each whole group" in found.text
    without = smf.ols("swayed ~ w + firm + C(year)", table[table["firm"] != "F3"]).fit().params["w"]
    assert f"it lies between {without:.3g} and" in found.text


def test_a_cluster_that_a_finding_rests_on_is_the_headline(table, tmp_path, capsys):
    table = table.assign(y=table["swayed"] - 4 * table["w"] * (table["firm"] == "F3") + 0.5 * table["w"])
    table.loc[table["firm"] == "F3", "y"] -= 8 * table["w"]
    fits = (
        smf.ols("y ~ w", rows).fit(cov_type="cluster", cov_kwds={"groups": rows["firm"]}, use_t=True)
        for rows in (table, table[table["firm"] != "F3"])
    )
    assert [fit.pvalues["w"] < 0.05 for fit in fits] == [False, True]
    table.to_csv(source := tmp_path / "data.csv", index=False)
    assert main(["fit", str(source), "y ~ w", "--cluster", "firm", "--out", str(tmp_path)]) == 0
    headline = "A conclusion changes without firm F3"
    assert Page(tmp_path / "report.html").headline == headline
    assert headline in capsys.readouterr().out
    assert headline in (tmp_path / "summary.json").read_text()
    assert set(pd.read_csv(tmp_path / "groups.csv")["firm"]) == set(table["firm"])


def test_clusters_too_many_to_refit_are_drawn_without_intervals(table, page, monkeypatch):
    monkeypatch.setattr(decisive, "BUDGET", 0)
    d = undue.diagnose("swayed ~ w | firm", table, cluster="firm")
    found = page(d)
    assert found.plots == ["Without each firm"]
    assert fit_groups.UNTESTED in found.text
    assert "with 95% interval" not in found.text
    lines = undue.groups(d, "firm").estimates_of("w", tested=False).set_index("group")
    without = smf.ols("swayed ~ w + firm", table[table["firm"] != "F3"]).fit().params["w"]
    assert lines.loc["F3", "estimate"] == pytest.approx(without)


def test_clusters_that_are_no_column_or_have_their_own_models(table, page):
    labels = table["firm"].to_numpy()
    assert len(page(undue.diagnose("y ~ x", table, cluster=labels)).plots) == 1
    found = page(
        undue.diagnose("swayed ~ w", table.assign(late=table["year"] > 4), by="late", cluster="firm")
    )
    assert "firm F3" in found.headline


def test_a_mixed_model_opens_with_its_groups(table, page):
    found = page(undue.diagnose("y ~ x + (1 | firm)", table))
    assert re.search("group|firm", found.headline)
    assert found.sections[0] == "Groups and variances"
    assert found.plots == ["Random effects of firm", "Without each firm"]
    spread = np.sqrt(smf.mixedlm("y ~ x", table, groups="firm").fit().cov_re.iloc[0, 0])
    assert f"sd(Intercept | firm) {spread:.3g}" in found.text
    assert not re.search("DFFITS|PRESS|COVRATIO", found.text)


def test_instruments_show_their_first_stage(table, page):
    found = page(undue.diagnose("y ~ w | x ~ z", table, method="one-step"))
    assert found.sections[0] == "The first stage"
    strength = smf.ols("x ~ w + z", table).fit().tvalues["z"] ** 2
    assert "Endogenous: x. Instruments: z. With all rows, the classical F" in found.text
    assert f"instruments is {strength:.3g};" in found.text
    assert "one-step" not in found.text  # its deletion has a closed form


def test_cox_has_hazard_ratios_and_says_which_method_ran(table, page):
    found = page(undue.diagnose("Surv(time, died) ~ x", table, family="cox", method="one-step"))
    fit = smf.phreg("time ~ x", table, status=table["died"].to_numpy(), ties="efron").fit()
    ratio, low, high = np.exp([fit.params[0], *fit.conf_int()[0]])
    assert f"{ratio:.3g} {low:.3g} to {high:.3g}" in found.text
    assert "Cook's distance and DFBETAS are one-step approximations" in found.text
    assert not re.search("DFFITS|PRESS|Leverage|Studentised", found.text)


def test_a_function_without_a_covariance_shows_only_what_it_has(page):
    values = pd.DataFrame({"y": [1.0, 2, 3, 4, 30]}, index=list("abcde"))
    found = page(undue.from_function(lambda rows: {"mean": rows["y"].mean()}, values, workers=1))
    assert "DFBETA, mean e 5.5" in found.text  # 8, less 2.5
    assert not re.search(r"DFBETAS|cut-off|s\.e\.|interval|flagged", found.text)
