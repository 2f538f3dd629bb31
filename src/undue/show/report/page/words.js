// The view in plain words.
const MOST_NAMED = 12, MOST_OPENING = 3; // units in a sentence; indicators in the opening
const share = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole + 1e-9) / 10}%` : "-"); // down, so that 100% means all
const completenessWords = ({ reports, due, until }) => (due ? share(reports, due) + (until ? ` until ${until}` : "") : "none due");
const effect = (after, before) => (before ? after / before - 1 : NaN);
const signed = (change) => (Number.isNaN(change) ? "-" : change.toLocaleString("en", { style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero" }));
const whole = (count) => grouped(Math.round(count));
const yearWords = (years) => [...new Set([years[0], years[years.length - 1]])].join(" to ");
const missingIn = (list) => list.filter((line) => line.kind === "missing").length;
const placeOf = (line) => line.unit?.name ?? (line.region.name ? `All of ${line.region.name}` : "All units");
const ofIndicator = (at, before = " of ") => (data.indicators.length > 1 ? before + data.indicators[at] : "");
const lineWords = (line) => `${whenWords(line)}${ofIndicator(line.indicator, ", ")}: ${line.why}`;

function headline({ view, lost, place, when, sifted, shared, lines: own }) {
  if (lost) return `Nothing matches ${PICKERS.filter((name) => view[name]).map((name) => `“${view[name].trim()}”`).join(" with ")}`;
  const only = [view.indicator, sifted].filter(Boolean).join("; ");
  const found = own.length ? counted(own.length, "finding") : "no findings";
  const events = shared.length ? `${own.length ? " and" : " apart from"} ${counted(shared.length, "regional event")}` : "";
  return `${place}, ${when}: ${found}${events} to check${only && ` (${only})`}`;
}

function* opening(scope) {
  const { members, periods, lines: own } = scope;
  if (scope.lost) return yield "This page has no such unit, region, period or reason. That does not mean that there is nothing to check: try fewer letters, or clear the choices.";
  if (own.length) yield `Start with ${placeOf(own[0]).replace(/^All/, "all")}, ${lineWords(own[0])}${own[0].why.endsWith("?") ? "" : "."}`;
  for (const line of scope.shared.slice(0, 1)) yield `Reports from here are part of a finding for ${placeOf(line).replace(/^All/, "all")}, ${lineWords(line)}.`;
  if (own.length > missingIn(own) && !scope.sifted) yield [...kindsFound(scope)].join(" ");
  const earlier = scope.timed ? 0 : own.filter((line) => (line.step ? line.start : line.end) < periods[0]).length;
  if (earlier) yield `The list keeps ${counted(earlier, "finding")} from earlier periods, still open or reported late.`;
  const reporting = bySize(scope).filter(({ at }) => members.some((unit) => due[seriesOf(unit, at)].periods));
  if (!reporting.length) yield "There are no reports from here.";
  const shown = reporting.slice(0, MOST_OPENING), stopped = shown.map(({ at }) => stoppedNames(scope, at));
  for (const total of shown) yield [dueWords(scope, total.at), total.reported && totalWords(total, scope.years)].filter(Boolean).join(" ");
  // Said once, where the same units have stopped for every indicator.
  const alike = new Set(stopped).size === 1;
  for (const [place, names] of stopped.slice(0, alike ? 1 : undefined).entries())
    if (names) yield `No longer due${alike ? "" : ofIndicator(shown[place].at, " for ")}, after six months of silence or the answer “closed”: ${names}.`;
  if (reporting.length > MOST_OPENING) yield `These are the largest ${MOST_OPENING} of ${reporting.length} indicators. Choose another above, or see the totals below.`;
}

function dueWords({ members, periods }, at) {
  const facts = completeness(members, [at], periods), subject = ofIndicator(at, " for ");
  return facts.due ? `Completeness${subject}: ${grouped(facts.reports)} of the ${counted(facts.due, "report")} due came in (${completenessWords(facts)}).`
    : `No report was due${subject} in these periods.`;
}

function stoppedNames({ members, periods }, at) {
  const stopped = noLongerDue(members, at, periods);
  const names = stopped.slice(0, MOST_NAMED).map(({ unit, silence }) => `${unit.name} (last report ${data.periods[silence - 1]})`);
  return names.join(", ") + (stopped.length > MOST_NAMED ? `, and ${grouped(stopped.length - MOST_NAMED)} more` : "");
}

function totalWords({ at, reported, cleaned, completed }, years) {
  const stated = `The total${ofIndicator(at)} for ${yearWords(years)} is ${whole(reported)}.`;
  const changes = [
    cleaned !== reported && `${whole(cleaned)} with suspect counts replaced`,
    completed !== cleaned && `${whole(completed)} with the gaps filled${cleaned === reported ? "" : " too"}`,
  ].filter(Boolean);
  return changes.length ? `${stated} It would be ${changes.join(", and ")} (${signed(effect(completed, reported))}).` : stated;
}

function* kindsFound({ members, indicators, periods, lines: own }) {
  const missing = missingIn(own), regional = own.filter((line) => !line.unit).length, unusual = own.length - missing - regional;
  const kinds = [[unusual, "unusual counts"], [missing, "missing reports"], [regional, "a whole region"]].filter(([count]) => count)
    .map(([count, what], at) => `${grouped(count)}${at ? "" : count === 1 ? " is" : " are"} about ${what}`);
  const chance = data.falseAlarms * completeness(members, indicators, [Math.max(periods[0], data.chosen[0]), periods[1]]).reports;
  const doubt = chance >= 1 ? `Even if every report were right, about ${whole(chance)} would be listed by chance. ` : "";
  if (kinds.length > 1) yield `Of the findings, ${kinds.slice(0, -1).join(", ")} and ${kinds[kinds.length - 1]}.`;
  yield `${doubt}An unusual count may be real, as in an outbreak, so check the register before you change it.`;
}

function* trends({ members, indicators, unit }) {
  for (const at of unit ? [] : indicators) {
    const years = data.wholeYears[at], ends = [years[0], years[years.length - 1]];
    if (years.length < 2) continue;
    const [first, last] = ends.map((year) => totals(members, at, [year])), change = (name) => signed(effect(last[name], first[name]));
    if (first.reported)
      yield `From ${ends.join(" to ")} the total${ofIndicator(at)} changed by ${change("reported")} as reported, ` +
        `${change("cleaned")} with suspect counts replaced, and ${change("completed")} with the gaps filled too.`;
  }
}
