// The screening's tables. Each heading names its column, which gives a cell's text, its value to sort by, and any link.
const MOST_PRINTED = 1000, UNITS_PRINTED = 60;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const figure = (value, form = grouped) => ({ text: form(value), value });
const linkTo = ({ unit, region }) => address({ ...readView(), find: unit ? "" : scope.unnamed, unit: unit?.name, region: unit ? readView().region : data.place ? "" : region.name });

function table(id, columns, printed = 0) {
  const headings = all("th", byId(id)), cellOf = (entry, at) => columns[headings[at].dataset.column](entry);
  function rowOf(entry) {
    const row = element("tr");
    headings.forEach((heading, at) => {
      const { text, href } = cellOf(entry, at), cell = row.appendChild(element("td", { className: heading.className }));
      if (href) cell.append(element("a", { href, textContent: text }));
      else if (cell.matches(".when")) cell.append(...text.split(/( to | and )/).map((part, place) => (place % 2 ? part : element("span", { textContent: part }))));
      else cell.append(text);
      cell.dataset.label = heading.textContent;
    });
    return row;
  }
  return sortable(byId(id), rowOf, (entry, at) => cellOf(entry, at).value ?? cellOf(entry, at).text, printed);
}

const indicatorCell = ({ indicator }) => ({ text: data.indicators[indicator] });
const showLines = table("rows", {
  where: (line) => ({ text: placeOf(line), get href() { return linkTo(line); } }),
  region: (line) => ({ text: line.region.name }),
  indicator: indicatorCell,
  when: (line) => ({ text: whenWords(line), value: line.start }),
  kind: (line) => ({ text: KIND_WORDS[line.kind] }),
  reported: (line) => figure(line.reported),
  expected: (line) => figure(line.expected),
  why: (line) => ({ text: line.why }),
}, MOST_PRINTED);

const RANK_COLUMNS = {
  where: (rank) => ({ text: rank.name, get href() { return linkTo(rank); } }),
  region: (rank) => ({ text: rank.region.name }),
  findings: (rank) => figure(rank.lines.length),
  rate: (rank) => figure(rank.due ? (100 * rank.lines.length) / rank.due : NaN, (rate) => (rate >= 0 ? rate.toFixed(1) : "-")),
  completeness: (rank) => ({ text: completenessWords(rank), value: rank.reports / rank.due }),
  missing: (rank) => figure(rank.due - rank.reports),
  gaps: (rank) => figure(rank.gaps),
  effect: (rank) => figure(rank.effect, signed),
};
const showRegions = table("region-ranks", RANK_COLUMNS, MOST_PRINTED), showUnits = table("unit-ranks", RANK_COLUMNS, UNITS_PRINTED);

const showTotals = table("years", {
  year: (total) => ({ text: yearWords([total.year], total.indicator), value: total.year }),
  indicator: indicatorCell,
  completeness: RANK_COLUMNS.completeness,
  reported: (total) => figure(total.reported, whole),
  cleaned: (total) => figure(total.cleaned, whole),
  completed: (total) => figure(total.completed, whole),
  effect: (total) => figure(effect(total.completed, total.reported), signed),
}, MOST_PRINTED);

const showFlags = table("flags", {
  when: (report) => ({ text: report.period, value: report.at }),
  indicator: indicatorCell,
  reported: (report) => figure(report.cases),
  range: (report) => ({ text: `${grouped(report.low)} to ${grouped(report.high)}`, value: report.low }),
  suspicion: (report) => figure(report.flag.suspicion),
  distance: ({ flag }) => ({ text: flag.distance, value: Number(flag.distance.replace(/,/g, "").replace("infinite", "Infinity")) }),
  flag: ({ flag }) => ({ text: ["suspect", "influential"].filter((name) => flag[name]).join(", ") }),
}, MOST_PRINTED);

const showTerms = table("terms", {
  indicator: indicatorCell,
  ...Object.fromEntries(["term", "all", "without"].map((name, at) => [name, ({ cells }) => ({ text: cells[at] })])),
}, MOST_PRINTED);

function groupedBy(list, keyOf) {
  const groups = new Map();
  for (const entry of list) groups.get(keyOf(entry))?.push(entry) ?? groups.set(keyOf(entry), [entry]);
  return groups;
}

// The units or the regions in view, with the most findings first and then the least complete. `level` says which.
function ranking(scope, level) {
  const found = groupedBy(scope.lines, (line) => line[level]), main = bySize(scope)[0].at, ranks = [];
  for (const [place, members] of groupedBy(scope.members, (unit) => (level === "unit" ? unit : unit.region))) {
    const facts = completeness(members, scope.indicators, scope.periods), own = found.get(place) ?? [];
    if (!facts.due && !own.length && !scope.indicators.some((at) => noLongerDue(members, at, scope.periods).length)) continue;
    const total = totals(members, main, scope.years), inYears = completeness(members, [main], periodsOfAll(scope.years));
    const yearly = { gaps: inYears.due - inYears.reports, effect: effect(total.completed, total.reported) };
    ranks.push({ region: members[0].region, [level]: place, name: place.name, lines: own, ...facts, ...yearly });
  }
  return ranks.sort((a, b) => b.lines.length - a.lines.length || (a.reports / a.due || 0) - (b.reports / b.due || 0));
}

// Under each heading of the rankings, the periods and the indicators that its column covers.
function labelRanks(scope) {
  const several = scope.indicators.length > 1, every = several && "all indicators", main = bySize(scope)[0].at;
  const inPeriods = [scope.when, every], inYears = [yearWords(scope.years, main), several && data.indicators[main]];
  const earlier = !scope.timed && scope.lines.some((line) => line.start < scope.periods[0]);
  const covers = {
    findings: [earlier ? `up to ${data.periods[scope.periods[1] - 1]}` : scope.when, every],
    completeness: inPeriods, rate: inPeriods, missing: inPeriods, gaps: inYears, effect: inYears,
  };
  for (const heading of all("#where th.n")) {
    const labels = covers[heading.dataset.column].filter(Boolean).map((textContent) => element("small", { textContent }));
    heading.replaceChildren(heading.firstChild, ...labels);
  }
  byId("where").classList.toggle("whole-years", String(scope.periods) === String(periodsOfAll(scope.years)));
}

function yearTotals({ members, indicators, timed, years }) {
  return indicators.flatMap((indicator) => (timed ? years : YEARS).map((year) => (
    { indicator, year, ...totals(members, indicator, [year]), ...completeness(members, [indicator], periodsOfAll([year])) }
  ))).filter((total) => total.due);
}
