// The view is what the pickers say, and lives in the address. Its scope is the units, periods and lines that it selects.
const PICKERS = ["region", "unit", "year", "indicator", "kind", "find"];
const KIND_WORDS = {
  high: "High", low: "Low", zeros: "Zeros", shift: "Lasting shift", repeated: "Repeated", merged: "Merged periods",
  swapped: "Swapped", inconsistent: "Breaks a rule", missing: "Missing", region: "Regional event",
};

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(PICKERS.map((name) => [name, given.get(name) ?? ""]));
}

// An empty fragment would scroll the page to its top.
const address = (view) => `#${String(new URLSearchParams(PICKERS.filter((name) => view[name]).map((name) => [name, view[name]]))) || "all"}`;
const spanWords = (first, last) => (first === last ? data.periods[first] : `${data.periods[first]} to ${data.periods[last]}`);
const whenWords = (line) => line.runs.map((run) => spanWords(...run)).join(" and ");

function scopeOf(view) {
  const picked = units.filter((unit) => (!view.region || unit.region.name === view.region) && (!view.unit || unit.name === view.unit));
  const query = view.find.trim(), { members, periods: named, said, name, reason, time } = query ? interpret(query, picked) : { members: picked };
  const indicators = data.indicators.map((_, at) => at).filter((at) => !view.indicator || data.indicators[at] === view.indicator);
  const spans = [view.year && (YEARS.includes(Number(view.year)) ? periodsOf(Number(view.year)) : [0, 0]), named].filter(Boolean), timed = spans.length > 0;
  const periods = timed ? [Math.max(...spans.map(([from]) => from)), Math.min(...spans.map(([, to]) => to), data.chosen[1])] : data.chosen;
  const lost = !members.length || !indicators.length || (timed && periods[0] >= periods[1]) || Boolean(view.kind && !data.kinds.includes(view.kind));

  const chosen = new Set(members), partial = new Set(units.filter((unit) => !chosen.has(unit)).map((unit) => unit.region));
  const unit = members.length === 1 && !(view.region && !view.unit && !name) ? members[0] : null;
  const inView = lost ? [] : lines.filter((line) =>
    indicators.includes(line.indicator) && (!view.kind || line.kind === view.kind) && (!timed || touches(line, ...periods)) &&
    (!said || said.has(line.why) || said.has(KIND_WORDS[line.kind])));
  const own = inView.filter((line) => (line.unit ? chosen.has(line.unit) : !partial.has(line.region)));
  // The events of a region that is only partly in view, where one of these units reported during them.
  const tookPart = (line) => members.some((member) => member.region === line.region && completeness([member], [line.indicator], [line.start, line.end + 1]).reports);
  const shared = inView.filter((line) => !line.unit && partial.has(line.region) && tookPart(line));

  const within = [...new Set(members.map((member) => member.region))], whole = members.length === units.length;
  const region = within.length === 1 && !partial.has(within[0]) ? within[0].name : "";
  const place = unit ? [unit.name, unit.region.name].filter(Boolean).join(", ")
    : region || (whole ? "All units" : `${counted(members.length, "unit")} that match “${name}”`);
  const year = data.years[periods[0]], isYear = timed && (view.year ? !named : String(periodsOf(year)) === String(named));
  return {
    view, lost, members, unit, indicators, periods, timed, place, regions: within, lines: own, shared,
    outside: timed && periods[0] < data.chosen[0], // some of the periods come before the round
    years: YEARS.filter((one) => one >= year && one <= data.years[periods[1] - 1]),
    when: isYear ? String(year) : spanWords(Math.min(periods[0], T - 1), periods[1] - 1),
    sifted: [KIND_WORDS[view.kind], said && `“${reason}”`].filter(Boolean).join("; "),
    unnamed: [reason, time].filter(Boolean).join(" "), // what Find says besides a name
    narrowed: !whole || timed || Boolean(view.kind || said),
  };
}
