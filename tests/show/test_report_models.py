"""The regression page for each kind of model and of errors, on simulated data."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import undue
from undue.analysis import affordable
from undue.analysis.own_clusters import own_clusters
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


def words(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize("budget", [affordable.BUDGET, 20_000, 0])
def test_every_interface_says_the_same_of_the_clusters(table, page, tmp_path, capsys, monkeypatch, budget):
    monkeypatch.setattr(affordable, "BUDGET", budget)
    table.to_csv(source := tmp_path / "data.csv", index=False)
    d = undue.diagnose("swayed ~ w | firm", table, cluster="firm")
    (clusters,) = own_clusters(d)
    said = words(clusters)
    assert ("were not examined" in said) == (budget <= 20_000)
    assert said in words(d) and said in page(d).text and said in html.unescape(d._repr_html_())
    for flags in [], ["--out", str(tmp_path / "out"), "--no-report"], ["--out", str(tmp_path / "out")]:
        assert main(["fit", str(source), "swayed ~ w | firm", "--cluster", "firm", *flags]) == 0
        assert said in words(capsys.readouterr().out)


def clustered(formula, rows):
    return smf.ols(formula, rows).fit(cov_type="cluster", cov_kwds={"groups": rows["firm"]}, use_t=True)


def test_a_cluster_that_moves_an_estimate_far_is_the_headline(page):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "y"]).assign(firm=np.arange(100) // 10)
    rows.loc[rows["firm"] == 4, "x"] *= 20
    rows["y"] += rows["x"] * np.where(rows["firm"] == 4, 2, 3)
    full, rest = clustered("y ~ x", rows), clustered("y ~ x", rows[rows["firm"] != 4])
    shift = (rest.params["x"] - full.params["x"]) / full.bse["x"]
    headline = f"Without firm 4, x moves by {shift:.2g} standard errors"
    d = undue.diagnose("y ~ x", rows, cluster="firm")
    assert page(d).headline == headline and headline in words(d)


def test_a_borderline_test_blames_no_cluster_and_hides_no_large_mover(page):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(320, 2)), columns=["x", "y"]).assign(firm=np.arange(320) // 4)
    rows.loc[rows["firm"] == 4, ["x", "y"]] = [[2, -3], [-2, 3], [1, -2], [-1, 1]]
    fit = clustered("y ~ x", rows)
    rows["y"] += rows["x"] * (1e-6 - fit.conf_int().loc["x", 0])  # just significant
    without = pd.DataFrame(
        (it.params["x"], it.pvalues["x"])
        for it in (clustered("y ~ x", rows[rows["firm"] != firm]) for firm in range(80))
    )
    tipping = without[1] > 0.05
    mover = (without[0] - clustered("y ~ x", rows).params["x"]).abs().idxmax()
    assert tipping.sum() > 10 and not tipping[mover]
    d = undue.diagnose("y ~ x", rows, cluster="firm")
    assert (
        f"The test of x is borderline: leaving out any one of {tipping.sum()} clusters tips it"
        in page(d).text
    )
    ax = undue.plot.groups(undue.groups(d, "firm"), most=10)
    drawn = [int(label.get_text()) for label in ax.get_yticklabels()]
    assert mover in drawn and tipping[drawn].sum() >= 5


def test_many_groups_have_their_tests_or_say_that_they_lack_them(monkeypatch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, 2)), columns=["x", "y"]).assign(firm=np.arange(600) // 2)
    rows["y"] = (rows["y"] + rows["x"]).where(rows["firm"] >= 50)
    d = undue.diagnose("y ~ x", rows, cluster="firm")
    found = undue.groups(d, "firm").findings
    assert found[0].startswith("Of 250 groups in the fit,") and "significant at 5% in each" in found[-1]
    monkeypatch.setattr(affordable, "BUDGET", 0)
    assert "were not examined" in undue.groups(d, "firm").findings[-1]


def test_the_verdict_names_what_the_default_focus_sets_aside(table, page):
    rows, sentence = table.assign(rel=np.arange(len(table)) % 11), "The default focus sets aside C(rel),"
    d = undue.diagnose("y ~ x + C(rel)", rows)
    assert sentence in words(d) and sentence in page(d).text
    assert "sets aside" not in words(undue.diagnose("y ~ x + C(rel)", rows, focus="x"))


def test_clusters_too_many_to_refit_are_drawn_without_intervals(table, page, monkeypatch):
    monkeypatch.setattr(affordable, "BUDGET", 8 * (len(table) + affordable.PER_REFIT))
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
    assert "Endogenous: x. Instruments: z. With all rows, the first stage's" in found.text
    assert f"classical F is {strength:.3g};" in found.text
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
