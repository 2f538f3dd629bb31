"""Both reports in headless Chromium, by pointer, by keyboard, on a phone and on paper."""

import re
import shutil
import subprocess
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest

import undue
from undue.show.report import explorer

# Points at the middle of each spot, and returns the names of those for which the tip opens with another's.
MISSED = """spots => spots.filter((spot) => {
  const box = spot.getBoundingClientRect();
  const at = { clientX: box.x + box.width / 2, clientY: box.y + box.height / 2 };
  spot.ownerSVGElement.dispatchEvent(new PointerEvent("pointermove", { ...at, bubbles: true }));
  const tip = document.getElementById("tip").textContent;
  return !tip.startsWith(spot.dataset.tip) && !tip.split("Also here: ")[1]?.includes(spot.dataset.name);
}).map((spot) => spot.dataset.name)"""
# The cells that are hidden, or that no sliding of their table brings out from under its first column.
OUT_OF_REACH = """cells => cells.filter((cell) => {
  cell.scrollIntoView({ block: "center", inline: "end" });
  const box = cell.getBoundingClientRect();
  const onTop = document.elementFromPoint(box.right - 2, box.y + box.height / 2);
  return !box.width || onTop?.closest("td") !== cell;
}).map((cell) => cell.textContent)"""


def column(page, table, heading):
    place = page.locator(f"{table} th button").all_text_contents().index(heading) + 1
    return page.locator(f"{table} tbody td:nth-child({place})").all_text_contents()


def numbers(page, table, heading):
    return [float(re.sub("[,%]", "", text)) for text in column(page, table, heading)]


def everything(page, table):
    if page.is_visible(f"{table} .more") and page.text_content(f"{table} .more") != "Show fewer":
        page.dispatch_event(f"{table} .more", "click")


def count(page):
    return int(
        re.search(r": ([\d,]+|no) finding", page.text_content("h1"))[1].replace(",", "").replace("no", "0")
    )


def within(lines, year):
    return lines[(lines["first"].str[:4] <= year) & (lines["last"].str[:4] >= year)]


def test_a_regression_sorts_filters_and_names_its_points_with_their_groups(visit, awkward, tmp_path):
    data = undue.example("hills").assign(side=np.resize(["<b>east", "west"], 35))
    data = data.rename(
        index=dict(zip(["Bens of Jura", "Knock Hill", "Lairig Ghru", *data.index[:5]], awkward, strict=True))
    )
    data.loc["Ben Nevis", "time"] = None
    d = undue.diagnose("time ~ `<b>$c$</b>`", data.rename(columns={"dist": "<b>$c$</b>"}), by="side")
    page, rows = visit(undue.report(d, tmp_path / "report.html")), d.rows()
    assert column(page, "#rows", "Row") == list(rows.cooks_d.nlargest(10).index)

    page.click("#rows .more")
    for ascending in False, True:
        page.click("#rows th:has-text('Leverage')")
        assert column(page, "#rows", "Row")[:3] == list(rows.hat.sort_values(ascending=ascending).index[:3])
        assert column(page, "#rows", "Row")[-1] == "Ben Nevis"
    for query, found in (
        ("HILL", data.index[data.index.str.endswith(" Hill")]),
        ("HIL", data.index[data.index.str.contains("Hill")]),
        ("</scr", ["</script>"]),
        ("missing", ["Ben Nevis"]),
        ("Everest", []),
    ):
        page.fill("#rows input", query)
        assert sorted(column(page, "#rows", "Row")) == sorted(found)
    assert page.text_content("#rows .count") == "Nothing in this table matches “Everest”."

    plot, top = page.locator('svg[aria-label="Cook\'s distance"]'), rows.cooks_d.idxmax()
    assert f"{top} ({data.side[top]})" in plot.locator("text").all_text_contents()
    names = page.eval_on_selector_all("#plots .spot", "spots => spots.map((spot) => spot.dataset.name)")
    assert set(names) == {f"{name} ({side})" for name, side in data.dropna().side.items()}


def test_the_pointer_names_the_nearest_dot(visit, hills, hills_page, round_page):
    page = visit(hills_page)
    plot = page.locator("svg[aria-label*='everage']")
    plot.scroll_into_view_if_needed()
    # The markers that matplotlib drew, and not the rings that the page lays over them.
    markers = plot.evaluate("""svg => [...svg.querySelectorAll("g[clip-path] > use")].map((use) => {
      const drawn = new DOMPoint(use.x.baseVal.value, use.y.baseVal.value);
      const { x, y } = drawn.matrixTransform(svg.getScreenCTM());
      return [x, y];
    })""")
    named = []
    for x, y in sorted(markers):
        page.mouse.move(x, y)
        named.append(page.text_content("#tip").partition("\n")[0])
    assert sorted(named) == sorted(hills.index)
    assert hills.rows().hat[named].round(9).is_monotonic_increasing
    assert page.locator(".lit").count() > 5

    page = visit(round_page)
    page.select_option("#pick-year", "2014")
    assert min(page.locator(f"{plot} .spot").count() for plot in ("#series", "#heat", "#map")) >= 40
    assert page.eval_on_selector_all(".spot", MISSED) == []


@pytest.mark.parametrize("plot", ["#map", "#heat"])
def test_a_dot_opens_its_unit(visit, round_page, plot):
    page = visit(round_page)
    spot = page.locator(f"{plot} .spot").nth(3)
    name = spot.get_attribute("data-name")
    spot.click(force=True)
    assert name.startswith(unit := page.input_value("#pick-unit"))
    assert unit
    assert page.evaluate("document.activeElement.textContent").startswith(f"{unit}, ")


def test_the_pickers_drive_the_list_the_ranks_and_the_totals(visit, named_round, round_page):
    page, s = visit(round_page), named_round
    lines, totals, complete = s.findings(), s.totals(), s.completeness()
    assert count(page) == len(lines)
    assert column(page, "#rows", "Why") == list(lines.why[:10])
    assert page.locator("#comparison").count() == 0

    page.select_option("#pick-indicator", "cases")
    page.select_option("#pick-year", "2014")
    lines = within(lines[lines.indicator == "cases"], "2014")
    totals = totals.query("indicator == 'cases' and year == 2014").set_index("region")
    complete = complete[(complete.indicator == "cases") & complete.period.str.startswith("2014")]
    regions = column(page, "#region-ranks", "Region")
    complete = complete.groupby("region")[["active", "missing"]].sum().loc[regions]
    assert numbers(page, "#region-ranks", "Findings") == sorted(lines.region.value_counts(), reverse=True)
    assert numbers(page, "#region-ranks", "Reports missing") == list(complete.missing)
    shares, effects = 100 - 100 * complete.missing / complete.active, totals.completed / totals.reported - 1
    assert numbers(page, "#region-ranks", "Completeness") == pytest.approx(list(shares), abs=0.1)
    assert numbers(page, "#region-ranks", "Effect on total") == pytest.approx(
        list(100 * effects[regions]), abs=0.051
    )
    everything(page, "#unit-ranks")
    ranks = zip(column(page, "#unit-ranks", "Unit"), numbers(page, "#unit-ranks", "Findings"), strict=True)
    assert {unit: found for unit, found in ranks if found} == lines.unit.value_counts().to_dict()

    page.click("#region-ranks a:text('Tete')")
    page.select_option("#pick-kind", "missing")
    everything(page, "#rows")
    assert column(page, "#rows", "Why") == list(lines.query("region == 'Tete' and kind == 'missing'").why)
    shown = [
        numbers(page, "#years", name)[0]
        for name in ("As reported", "Suspect counts replaced", "Gaps filled too")
    ]
    assert shown == pytest.approx(
        list(totals.loc["Tete", ["reported", "without_suspect", "completed"]]), abs=0.51
    )
    assert page.text_content("#chart-name").startswith("Tete:")


def test_a_units_chart_has_its_numbers_and_the_five_stages_come_last(visit, screening, awkward, tmp_path):
    path, rows, lines = (
        undue.report(screening, tmp_path / "report.html"),
        screening.rows(),
        screening.findings(),
    )
    for unit in [*awkward[:2], lines.unit.dropna().iloc[0]]:
        page, own = visit(path, urlencode({"unit": unit})), rows[rows.unit == unit].dropna(subset="cases")
        page.wait_for_function("unit => document.querySelector('h1').textContent.startsWith(unit)", arg=unit)
        spots = page.eval_on_selector_all(
            "#series .spot", "all => all.map(s => [s.dataset.name, s.cy.baseVal.value, s.dataset.tip])"
        )
        drawn = pd.DataFrame(spots, columns=["period", "y", "tip"]).merge(own, how="right")
        assert drawn.y.corr(drawn.cases ** (0.5 if page.is_checked("#root") else 1)) == pytest.approx(-1)
        for row in drawn.itertuples():
            assert f"reported {row.cases:,.0f}," in row.tip
            assert f"range {row.expected_low:,.0f} to {row.expected_high:,.0f}" in row.tip
        for line in lines[(lines.unit == unit) & (lines["first"] == lines["last"])].itertuples():
            assert any(f"expected {line.expected:,g}\n" in tip and line.why in tip for _, _, tip in spots)
        assert column(page, "#flags", "When") == sorted(own.period[own.flag_suspect | own.flag_generalised])
    assert "SIMULATED" in page.inner_text("header")
    sections = page.eval_on_selector_all("section", "all => all.map((section) => section.id)")
    assert sections.index("comparison") > max(map(sections.index, ("check", "chart", "totals")))


def test_search_takes_whole_words_first_and_says_when_nothing_matches(visit, named_round, round_page):
    page, lines = visit(round_page), named_round.findings()
    for query, unit in {
        "Simulated 20": "Simulated 20",
        "an giang": "AN GIANG",
        "dak lak": "Đắk Lắk",
        "ĐẮK LẮK": "Đắk Lắk",
        "st luke's": "St Luke\N{RIGHT SINGLE QUOTATION MARK}s",
        "<!--": "<!--",
    }.items():
        page.fill("#pick-find", query)
        assert page.text_content("#chart-name").startswith(f"{unit}, ")
        assert count(page) == sum(lines.unit == unit)
    page.fill("#pick-find", "giang")
    assert sorted(column(page, "#unit-ranks", "Unit")) == ["AN GIANG", "HA GIANG"]
    page.fill("#pick-find", "extra digit")
    assert count(page) == lines.why.str.contains("extra digit").sum() > 0
    page.select_option("#pick-region", "Tete")
    page.select_option("#pick-kind", "high")
    assert page.text_content("h1").endswith("(High; “extra digit”)")
    page.click("#clear")
    december, tete = lines[(lines["first"] <= "2014-12") & (lines["last"] >= "2014-12")], "region == 'Tete'"
    for query, found in {
        "dec 2014": december,
        "Dec 14": december,
        "2014 December": december,
        "low": lines.query("kind == 'low'"),
        "tete missing": lines.query(f"{tete} and kind == 'missing'"),
        "tete dec 2014": december.query(tete),
    }.items():
        page.fill("#pick-find", query)
        assert count(page) == len(found), query
    page.select_option("#pick-region", "Lake Kariba")
    assert page.text_content("h1").startswith("Lake Kariba, 2014-12: ")
    page.click("#clear")
    page.fill("#pick-find", "dec 1990")
    assert page.text_content("h1") == "Nothing matches “dec 1990”"
    page.fill("#pick-find", "Timbuktu")
    assert page.text_content("h1") == "Nothing matches “Timbuktu”"
    assert not page.is_visible("#chart")
    assert not page.is_visible("#rows")
    assert visit(round_page, "year=1900").wait_for_selector("h1:text-is('Nothing matches “1900”')")


def test_a_regional_event_and_a_warning_show_wherever_they_bear(visit, tmp_path):
    unit, at = np.arange(24).repeat(60), np.tile(np.arange(60), 24)
    change = np.where((unit < 8) & (at >= 36), np.where(at == 48, 0.9, 0.25), 1)
    table = pd.DataFrame(
        {
            "unit": [f"F{one}" for one in unit],
            "month": pd.period_range("2015-01", periods=60, freq="M").astype(str)[at],
            "cases": np.random.default_rng(0).poisson(400 * change) + 0.25 * (unit == 23),
            "region": np.array(["North", "Mid", "South"])[unit // 8],
        }
    )
    s = undue.screen(table, "unit", "month", "cases", region="region", influence=False)
    page = visit(undue.report(s, tmp_path / "report.html"), "region=North")
    for part in "header", "#totals":
        assert "fractional counts" in page.inner_text(part)
    step, spike = s.findings().query("kind == 'region'").sort_values("first").itertuples()
    tip = page.get_attribute("#series .spot[data-name='2019-01']", "data-tip")
    assert f"8 units, expected {spike.expected:,.0f}\n" in tip
    assert f"against {step.expected:,.0f} expected" in tip
    page.select_option("#pick-unit", "F1")
    page.select_option("#pick-year", "2018")
    assert page.text_content("h1") == "F1, North, 2018: no findings apart from 1 regional event to check"
    assert column(page, "#rows", "Where") == ["All of North"]
    assert "is the finding's" in page.get_attribute("#series .spot[data-name='2018-06']", "data-tip")


def _round_with_gaps(**options):
    """Simulated, to August 2021: the South stops after February, and F0 misses March to July."""
    unit, at = np.arange(12).repeat(32), np.tile(np.arange(32), 12)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "unit": [f"F{one}" for one in unit],
            "month": pd.period_range("2019-01", periods=32, freq="M").astype(str)[at],
            "minor": rng.poisson(20, len(at)) * np.where((unit == 0) & (at == 24), 50, 1),
            "major": rng.poisson(400, len(at)),
            "region": np.array(["North", "Mid", "South"])[unit // 4],
        }
    )
    table = table[(at < 26) | ((unit < 8) & ((unit > 0) | (at == 31)))]
    return undue.screen(table, "unit", "month", region="region", influence=False, since="last", **options)


def labels(page, table, name):
    return page.locator(f"{table} th[data-column={name}] small").all_text_contents()


def test_a_round_labels_its_periods_and_names_a_region_that_has_stopped(visit, tmp_path):
    page = visit(undue.report(_round_with_gaps(cases="major"), tmp_path / "report.html"))
    assert all(f"F{one} (last report 2021-02)" in page.inner_text("#finding") for one in range(8, 12))
    shares = zip(*(column(page, "#region-ranks", name) for name in ("Region", "Completeness")), strict=True)
    assert dict(shares) == {"North": "100%", "Mid": "100%", "South": "none due"}
    row = page.locator("#unit-ranks tr:has(a:text-is('F0')) td").all_inner_texts()
    assert row[2:6] == ["1", "100%", "0", "5"]
    covered = [labels(page, "#unit-ranks", name) for name in ("findings", "missing", "gaps", "effect")]
    assert covered == [["up to 2021-08"], ["2021-08"], *[["2021 (to 2021-08 only)"]] * 2]
    page.select_option("#pick-region", "South")
    assert column(page, "#years", "Completeness") == ["100%", "100%", "100% until 2021-02"]


def test_a_round_claims_nothing_of_the_periods_before_it(visit, tmp_path):
    s = _round_with_gaps(cases="major")
    page = visit(undue.report(s, tmp_path / "report.html"))
    in_terminal = re.search(r"To check, (2021-08: .*?\.)", " ".join(str(s).split()))[1]
    assert in_terminal in page.inner_text("#finding")
    assert column(page, "#years", "Year") == ["2019", "2020", "2021 (to 2021-08 only)"]
    page.fill("#pick-find", "F1 2019")
    assert page.text_content("h1") == "F1, North, 2019: outside this round"
    assert "chance" not in page.inner_text("#finding")
    page.fill("#pick-find", "F0 2021")
    assert page.text_content("h1").endswith("partly outside this round, which lists 1 finding from then")


def test_the_page_leaves_out_closed_months_and_says_why_a_line_is_back(visit, tmp_path):
    gap = _round_with_gaps(cases="major").findings().query("unit == 'F0'")
    s = _round_with_gaps(cases="major", answers=gap.assign(answer="closed"))
    page = visit(undue.report(s, tmp_path / "closed.html"), "region=North")
    assert column(page, "#years", "Completeness") == ["100%"] * 3
    s = _round_with_gaps(cases="major", answers=gap.assign(answer="wrong", corrected=400))
    page = visit(undue.report(s, tmp_path / "back.html"), "unit=F0")
    assert "2021-03 to 2021-07: wrong, 400. Not used, because" in column(page, "#rows", "Why")[0]


def test_each_indicator_has_its_total_and_the_ranks_name_theirs(visit, tmp_path):
    s = _round_with_gaps(cases=["minor", "major"])
    page = visit(undue.report(s, tmp_path / "report.html"))
    totals = s.totals().query("year == 2021").set_index(["indicator", "region"])
    stated = re.findall(
        r"The total of (\w+) for 2021 \(to 2021-08 only\) is ([\d,]+)", page.inner_text("#finding")
    )
    assert stated == [(name, f"{totals['reported'][name].sum():,}") for name in ("major", "minor")]
    for name in "major", "minor":
        effects = (100 * totals.completed / totals.reported - 100)[name][
            column(page, "#region-ranks", "Region")
        ]
        assert labels(page, "#region-ranks", "effect")[1:] == (["major"] if name == "major" else [])
        assert numbers(page, "#region-ranks", "Effect on total") == pytest.approx(list(effects), abs=0.051)
        page.select_option("#pick-indicator", "minor")


def test_back_and_forward_return_to_the_same_view(visit, round_page):
    page = visit(round_page)

    def view():
        pickers = page.eval_on_selector_all(
            ".pickers :is(input, select)", "all => all.map((one) => one.value)"
        )
        return pickers, page.text_content("h1"), page.text_content("#rows"), page.inner_html("#series")

    seen = [view()]
    for step in (
        lambda: page.select_option("#pick-unit", "Đắk Lắk"),
        lambda: page.select_option("#pick-unit", "</script>"),
        lambda: page.locator("#pick-find").press_sequentially("tete"),
    ):
        step()
        page.click("nav a:text('Totals')")
        seen.append(view())
    for move, place in (
        (page.go_back, 2),
        (page.go_back, 1),
        (page.reload, 1),
        (page.go_back, 0),
        (page.go_forward, 1),
    ):
        move()
        page.wait_for_function(
            "text => document.querySelector('h1').textContent === text", arg=seen[place][1]
        )
        assert view() == seen[place]


def test_the_keyboard_reaches_points_and_focus_follows_a_jump(visit, hills, hills_page, round_page):
    page = visit(hills_page)
    page.press("nav a:text('Plots')", "Enter")
    page.keyboard.press("Tab")
    assert page.text_content("#tip").startswith("Bens of Jura\n")
    assert page.locator(".lit").count() > 5
    reached = set()
    for _ in hills.index:
        reached.add(page.evaluate("document.activeElement.dataset.name"))
        page.keyboard.press("ArrowRight")
    assert reached == set(hills.index)

    page = visit(round_page)
    page.focus("#heat .spot[tabindex='0']")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    unit = page.text_content("#tip").partition("\n")[0]
    assert page.get_attribute("#map .lit", "data-name") == unit
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent").startswith(f"{unit}, ")
    page.keyboard.press("Tab")
    assert page.text_content("#tip").startswith("2012-01\nreported")


def test_every_value_can_be_reached_on_a_phone(visit, hills_page, round_page):
    for path, view in (hills_page, ""), (round_page, ""), (round_page, "unit=AN+GIANG"):
        page = visit(path, view)
        page.set_viewport_size({"width": 390, "height": 700})
        page.eval_on_selector_all("details", "all => all.forEach((one) => (one.open = true))")
        cells = page.locator("tbody:visible tr:first-child td:not(.region)")
        assert cells.evaluate_all(OUT_OF_REACH) == []
        assert cells.count() > 15
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        right = "all => Math.max(...all.map((one) => one.getBoundingClientRect().right))"
        assert page.eval_on_selector_all("svg", right) <= 390


def test_a_print_is_the_chosen_list_under_its_own_title(visit, named_round, round_page):
    page, rows = visit(round_page), named_round.rows()
    lines = within(named_round.findings().query("region == 'Lake Kariba'"), "2014")
    page.fill("#pick-find", "kariba 2014")
    page.emulate_media(media="print")
    page.wait_for_selector("#rows tbody tr:nth-child(11)")
    assert column(page, "#rows", "Why") == list(lines.why)
    texts = [page.inner_text("main")]
    if shutil.which("pdftotext"):
        page.emulate_media(media="null")
        run = subprocess.run(
            ["pdftotext", "-raw", "-", "-"], input=page.pdf(), capture_output=True, check=True
        )
        texts.append(run.stdout.decode())
    others = rows[rows.region != "Lake Kariba"]
    for text in texts:
        assert f"Lake Kariba, 2014: {len(lines)} findings to check" in text[:300]
        assert "Showing 10 of" not in text
        assert not [name for name in {*others.unit, *others.region} if name in text]


def test_2600_units_have_true_counts_and_no_dead_link(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "MOST_IN_DETAIL", 1000)
    rng, unit = np.random.default_rng(0), np.arange(2600).repeat(14)
    months = np.tile(pd.period_range("2020-01", periods=14, freq="M").astype(str), 2600)
    cases = np.where(rng.random(len(unit)) < 0.1, np.nan, rng.poisson(50, len(unit)))
    table = pd.DataFrame(
        {"unit": [f"F{at}" for at in unit], "month": months, "cases": cases, "region": unit % 7}
    )
    s = undue.screen(table, "unit", "month", "cases", region="region", influence=False)
    page, lines = visit(undue.report(s, tmp_path / "report.html")), s.findings()
    assert count(page) == len(lines) > 3000
    assert "leave out the expected counts" in page.text_content("#chart figcaption")
    assert page.locator("#pick-unit option").count() == 2601
    page.select_option("#pick-region", "3")
    lines = lines[lines.region.astype(str) == "3"]
    assert count(page) == len(lines)
    everything(page, "#rows")
    links = page.eval_on_selector_all("#rows td a", "all => all.map((link) => link.hash)")
    assert links == [f"#region=3&unit={name}" for name in lines.unit]
    page.locator("#rows td a").last.click()
    own = table[table.unit == lines.unit.iloc[-1]].dropna()
    tips = page.eval_on_selector_all("#series .spot", "all => all.map((spot) => spot.dataset.tip)")
    assert {f"{row.month}\nreported {row.cases:.0f}" for row in own.itertuples()} <= {
        "\n".join(tip.split("\n")[:2]) for tip in tips
    }
