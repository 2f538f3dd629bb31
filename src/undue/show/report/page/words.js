// The view in plain words.
const MOST_NAMED = 12, MOST_OPENING = 3; // units in a sentence; indicators in the opening
const share = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole + 1e-9) / 10}%` : "-"); // down, so that 100% means all
const completenessWords = ({ reports, due, until }) => (due ? share(reports, due) + (until ? ` until ${until}` : "") : "none due");
const effect = (after, before) => (before ? after / before - 1 : NaN);
const signed = (change) => (Number.isNaN(change) ? "-" : change.toLocaleString("en", { style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero" }));
const whole = (count) => grouped(Math.round(count));
const missingIn = (list) => list.filter((line) => line.kind === "missing").length;
const placeOf = (line) => line.unit?.name ?? (line.region.name ? `All of ${line.region.name}` : "All units");
const ofIndicator = (at, before = " of ") => (data.indicators.length > 1 ? before + data.indicators[at] : "");
const isOfTheRound = (line) => (line.step ? line.start : line.end) >= data.chosen[0];
const lineWords = (line) => `${whenWords(line)}${ofIndicator(line.indicator, ", ")}: ${line.why}`;

// The years of an indicator's total, as in "2021 (to 2021-02 only)".
function yearWords(years, indicator) {
  const ends = Object.entries(cutShort(years, indicator)).filter(([, period]) => period).flat();
  return [...new Set([years[0], years[years.length - 1]])].join(" to ") + (ends.length ? ` (${ends.join(" ")} only)` : "");
}

function headline({ view, lost, place, when, sifted, shared, outside, periods, lines: own }) {
  if (lost) return `Nothing matches ${PICKERS.filter((name) => view[name]).map((name) => `“${view[name].trim()}”`).join(" with ")}`;
  const only = [view.indicator, sifted].filter(Boolean).join("; ");
  if (outside) {
    const kept = own.length + shared.length, extent = periods[1] > data.chosen[0] ? "partly outside" : "outside";
    return `${place}, ${when}: ${extent} this round${kept ? `, which lists ${counted(kept, "finding")} from then` : ""}${only && ` (${only})`}`;
  }
  const found = own.length ? counted(own.length, "finding") : "no findings";
  const events = shared.length ? `${own.length ? " and" : " apart from"} ${counted(shared.length, "regional event")}` : "";
  return `${place}, ${when}: ${found}${events} to check${only && ` (${only})`}`;
}

function* opening(scope) {
  const { members, periods, lines: own } = scope;
  if (scope.lost) return yield "This page has no such unit, region, period or reason. That does not mean that there is nothing to check: try fewer letters, or clear the choices.";
  if (scope.outside) yield `This round starts with ${data.periods[data.chosen[0]]}. From before that it lists only what is still open or was reported late, so there may be more to check. For every finding, screen without --since.`;
  if (own.length) yield `Start with ${placeOf(own[0]).replace(/^All/, "all")}, ${lineWords(own[0])}${own[0].why.endsWith("?") ? "" : "."}`;
  for (const line of scope.shared.slice(0, 1)) yield `Reports from here are part of a finding for ${placeOf(line).replace(/^All/, "all")}, ${lineWords(line)}.`;
  if (!scope.sifted) yield* kindsFound(scope);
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
  const stated = `The total${ofIndicator(at)} for ${yearWords(years, at)} is ${whole(reported)}.`;
  const changes = [
    cleaned !== reported && `${whole(cleaned)} with suspect counts replaced`,
    completed !== cleaned && `${whole(completed)} with the gaps filled${cleaned === reported ? "" : " too"}`,
  ].filter(Boolean);
  return changes.length ? `${stated} It would be ${changes.join(", and ")} (${signed(effect(completed, reported))}).` : stated;
}

// Chance is set beside the findings of the same reports, which are the round's own.
function* kindsFound({ members, indicators, periods, outside, lines: own }) {
  const current = own.filter(isOfTheRound), missing = missingIn(current), unusual = current.length - missing, earlier = own.length - current.length;
  const span = [Math.max(periods[0], data.chosen[0]), periods[1]], { reports } = completeness(members, indicators, span), chance = data.falseAlarms * reports;
  const facts = { incidents: unusual ? counted(unusual, "incident") : "no incident", reports: counted(reports, "report"), chance: chance >= 1 ? `about ${whole(chance)}` : "fewer than 1" };
  const sentences = [
    reports && `For ${spanWords(span[0], span[1] - 1)}: ${data.besideChance.replace(/{(\w+)}/g, (_, name) => facts[name])}`,
    missing && `The list ${reports ? "also " : ""}has ${counted(missing, "run")} of missing reports.`,
    earlier && !outside && `The round keeps ${counted(earlier, "finding")} from earlier periods, still open or reported late.`,
    own.length > missingIn(own) && "An unusual count may be real, as in an outbreak, so check the register before you change it.",
  ].filter(Boolean);
  if (own.length && sentences.length) yield sentences.join(" ");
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
