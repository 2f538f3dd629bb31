// Showing the view, and changing it.
const PAPER = 690, NARROWEST = 280; // pixels across
const NO_MODEL = {
  too_short: "Too few reports for a model of its own, so influence is not measured.",
  all_zero: "No cases in the reports that a model could use, so influence is not measured.",
  internal_error: "A numerical check failed, so do not rely on its influence.",
};
const pickers = Object.fromEntries(PICKERS.map((name) => [name, byId(`pick-${name}`)])), subject = document.title;
const say = (id, sentences) => byId(id).replaceChildren(...[...sentences].map((textContent) => element("p", { textContent })));
let scope, ranked, charts, unitsOffered, printing = false;

// A picker with one choice is hidden. Its first option, which picks all, is in the page.
function offer(name, choices, wordsFor = String) {
  pickers[name].replaceChildren(pickers[name].options[0], ...choices.map((value) => new Option(wordsFor(value), value)));
  pickers[name].parentNode.hidden = choices.length < 2 && name !== "unit";
}

function showPickers(view) {
  if (unitsOffered !== view.region) offer("unit", units.filter((unit) => !view.region || unit.region.name === view.region).map((unit) => unit.name));
  unitsOffered = view.region;
  for (const name of PICKERS) if (pickers[name].value !== view[name]) pickers[name].value = view[name];
  byId("clear").disabled = PICKERS.every((name) => !view[name]);
}

// A chosen year is drawn between its neighbours, to judge it by.
function drawnPeriods({ timed, years }) {
  const around = YEARS.filter((year) => year >= years[0] - 1 && year <= years[years.length - 1] + 1);
  return timed ? [periodsOf(around[0])[0], periodsOf(around[around.length - 1])[1]] : [0, T];
}

function showUnit({ unit, indicators, timed, periods }) {
  const models = unit && detail ? indicators.map((indicator) => ({ indicator, ...detail.models[seriesOf(unit, indicator)] })) : [];
  const inView = (report) => report.flag && (!timed || (report.at >= periods[0] && report.at < periods[1]));
  byId("single").hidden = !models.length;
  showFlags(charts.flatMap(({ indicator, reports }) => reports.filter(inView).map((report) => ({ ...report, indicator }))), "None in these periods.");
  showTerms(models.flatMap(({ indicator, terms = [] }) => terms.map((cells) => ({ indicator, cells }))));
  say("unmodelled", models.filter((model) => model.status in NO_MODEL).map((model) => NO_MODEL[model.status] + ofIndicator(model.indicator, " This is of ")));
}

function draw() {
  if (scope.lost) return all(".drawn svg").forEach((svg) => svg.replaceChildren());
  const width = printing ? PAPER : Math.max(byId("series").clientWidth, NARROWEST), height = width < 600 || charts.length > 1 ? 220 : 290;
  // A unit's chart has its own lines and its region's events. A total's has the events, where it is of one region.
  const events = scope.unit ? lines.filter((line) => !line.unit && line.region === scope.unit.region) : [];
  const marked = [...scope.lines.filter((line) => (line.unit ? scope.unit : !scope.unit && scope.regions.length === 1)), ...events];
  byId("series").replaceChildren();
  for (const { indicator, reports } of charts) {
    if (data.indicators.length > 1) byId("series").append(element("h3", { textContent: data.indicators[indicator] }));
    if (!reports.some((report) => report.cases >= 0)) {
      byId("series").append(element("p", { textContent: "There are no reports to draw." }));
      continue;
    }
    const svg = byId("series").appendChild(byId("heat").cloneNode());
    svg.removeAttribute("id");
    svg.setAttribute("aria-label", `${data.indicators[indicator]} by period`);
    drawSeries(svg, width, height, reports, marked.filter((line) => line.indicator === indicator), scope.timed ? scope.periods : [0, T], byId("root").checked);
  }
  for (const entry of all("#series-key li")) entry.hidden = !byId("series").querySelector(`.${entry.className}:not([d=""])`);

  // A round's heat map reaches back to its earlier findings, but not to the start of an old shift.
  const starts = scope.timed ? [] : scope.lines.map((line) => (line.step ? line.end : line.start));
  const mapWidth = width > 600 ? Math.round(0.32 * width) : width;
  drawMap(byId("map"), mapWidth, ranked, linkTo);
  const beside = width > 600 && !byId("map").closest("figure").hidden, from = starts.reduce((a, b) => Math.min(a, b), scope.periods[0]);
  drawHeat(byId("heat"), beside ? width - mapWidth - 24 : width, ranked, [from, scope.periods[1]], linkTo);
}

function show() {
  const view = readView();
  if (scope && address(view) === address(scope.view)) return;
  scope = scopeOf(view);
  point(null);
  showPickers(view);
  document.querySelector("h1").textContent = headline(scope);
  document.title = `${headline(scope)} | ${subject}`;
  say("finding", opening(scope));
  for (const name of ["lost", "narrowed"]) document.body.classList.toggle(name, scope[name]);
  document.body.classList.toggle("one-region", scope.regions.length < 2);
  for (const stages of all("[data-indicator]")) stages.hidden = !scope.indicators.includes(Number(stages.dataset.indicator));
  showLines([...scope.lines, ...scope.shared], scope.lost ? "Nothing matches." : `${scope.outside ? "This round lists nothing" : "No findings"} for ${scope.place}, ${scope.when}.`);
  if (scope.lost) return draw();

  charts = scope.indicators.map((indicator) => {
    const reports = scope.unit ? unitReports(scope.unit, indicator) : periodTotals(scope.members, indicator);
    return { indicator, reports: reports.slice(...drawnPeriods(scope)) };
  });
  byId("root").checked = charts.some(({ reports }) => needsRoot(reports));
  byId("chart-name").textContent = `${scope.place}: cases by period`;
  // One unit's chart comes before its list.
  byId("check")[scope.unit ? "before" : "after"](byId("chart"));
  showUnit(scope);
  ranked = scope.unit ? [] : ranking(scope, "unit");
  byId("where").hidden = document.querySelector("nav [href='#where']").hidden = !ranked.length;
  labelRanks(scope);
  showUnits(ranked);
  showRegions(scope.regions.length > 1 ? ranking(scope, "region") : []);
  say("trends", scope.timed ? [] : trends(scope));
  showTotals(yearTotals(scope), "No report was due.");
  draw();
}

function go(to, replace = false) {
  location[replace ? "replace" : "assign"](to);
  show();
}

function follow(to, section) {
  go(to);
  jump(scope.unit ? byId("chart") : section);
}

// A choice gives way to a later one that would contradict it. A period or a reason in Find contradicts no place.
const displaced = () => ({ region: { unit: "", find: scope.unnamed }, unit: { find: scope.unnamed }, find: { unit: "" } });
for (const name of PICKERS)
  pickers[name].addEventListener(name === "find" ? "input" : "change", () => {
    // Typing makes one step in the history, and not one for each letter.
    const typing = name === "find" && Boolean(scope.view.find);
    go(address({ ...scope.view, ...displaced()[name], [name]: pickers[name].value }), typing);
  });
byId("clear").addEventListener("click", () => follow(address({}), document.querySelector("main")));
byId("print").addEventListener("click", () => window.print());
byId("root").addEventListener("change", draw);
document.addEventListener("choose", ({ target }) => target.dataset.link && follow(target.dataset.link, byId("chart")));
document.addEventListener("click", (event) => {
  const link = event.target.closest("td a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link.hash, link.closest("#rows") ? byId("chart") : document.querySelector("main"));
});
window.addEventListener("hashchange", show);
let drawnWidth = window.innerWidth;
window.addEventListener("resize", () => {
  if (drawnWidth !== window.innerWidth) draw();
  drawnWidth = window.innerWidth;
});
onPrint((now) => {
  printing = now;
  draw();
});

const firstListed = lines.reduce((first, line) => Math.min(first, line.end), data.chosen[0]);
offer("region", [...data.regions].sort(collator.compare));
offer("year", YEARS.filter((year) => year >= data.years[firstListed] && year <= data.years[data.chosen[1] - 1]));
offer("indicator", data.indicators);
offer("kind", data.kinds.filter((kind) => lines.some((line) => line.kind === kind)), (kind) => KIND_WORDS[kind]);
byId("without-script").remove();
document.body.classList.add("live");
show();
