// Reading the page's data, which explorer.py describes, and adding it up.
const DIGITS = new Uint8Array(128);
[..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/"].forEach((letter, at) => (DIGITS[letter.charCodeAt(0)] = at));

// The reverse of `pack` in packing.py.
function unpack({ digits, decimals }) {
  const values = new Float64Array(digits[0]?.length ?? 0), open = new Uint32Array(values.length), scale = 10 ** decimals;
  digits.forEach((letters, place) => {
    for (let at = 0, kept = 0, weight = 32 ** place; at < letters.length; at++) {
      const digit = DIGITS[letters.charCodeAt(at)], owner = place ? open[at] : at;
      values[owner] += (digit & 31) * weight;
      if (digit & 32) open[kept++] = owner;
    }
  });
  for (let at = 0; at < values.length; at++) values[at] = values[at] ? (values[at] - 1) / scale : NaN;
  return values;
}

// Packed columns as a list of records.
function records(packed) {
  const columns = Object.entries(packed).map(([name, column]) => [name, unpack(column)]);
  return Array.from(columns[0][1], (_, at) => {
    const record = {};
    for (const [name, values] of columns) record[name] = values[at];
    return record;
  });
}

const data = JSON.parse(byId("data").textContent);
const T = data.periods.length, YEARS = [...new Set(data.years)];
const regions = data.regions.map((name) => ({ name, key: searchable(name) }));
const units = data.units.name.map((name, at) => {
  const region = regions[data.units.region[at]], key = searchable(name, `${region.name} ${data.units.id[at]}`);
  return { at, name, region, key, lon: data.units.lon[at] ?? NaN, lat: data.units.lat[at] ?? NaN };
});
const { reasons, ...packedLines } = data.lines;
const lines = records(packedLines).map(({ owner, indicator, kind, why, start, end, reports, reported, expected, lasting }) => ({
  unit: data.kinds[kind] === "region" ? null : units[owner], region: units[owner].region,
  kind: data.kinds[kind], why: reasons[why], indicator, start, end, reported, expected, step: data.kinds[kind] === "shift" || lasting > 0,
  // The runs of periods that it covers, first and last: two swapped reports may lie far apart.
  runs: data.kinds[kind] === "swapped" && reports === 2 && end > start + 1 ? [[start, start], [end, end]] : [[start, end]],
}));
const touches = (line, from, to) => line.runs.some(([first, last]) => first < to && last >= from);
const cases = unpack(data.cases), due = records(data.due), closed = new Set(unpack(data.closed));
const detail = data.detail && {
  expected: unpack(data.detail.expected), low: unpack(data.detail.low), high: unpack(data.detail.high), models: data.detail.models,
  flagged: new Map(records(data.detail.flagged).map((flag, at) => [flag.at, { ...flag, distance: data.detail.distances[at] }])),
};

const seriesOf = (unit, indicator) => indicator * units.length + unit.at;
const periodsOf = (year) => [data.years.indexOf(year), data.years.lastIndexOf(year) + 1];

// How many reports were due from these units in the periods from `from` up to `to`, and how many came.
// If they had all stopped before the end, `until` is the last period in which any was due.
function completeness(members, indicators, [from, to]) {
  const found = { due: 0, reports: 0 };
  let last = -1;
  for (const unit of members)
    for (const indicator of indicators) {
      const series = seriesOf(unit, indicator), { opens, periods } = due[series];
      for (let t = Math.max(from, opens), stop = Math.min(to, opens + periods); t < stop; t++) {
        if (closed.has(series * T + t)) continue;
        found.due++;
        last = Math.max(last, t);
        if (cases[series * T + t] >= 0) found.reports++;
      }
    }
  return found.due && last < to - 1 ? { ...found, until: data.periods[last] } : found;
}

// The units that stopped in these periods or shortly before, and now count as closed; the latest first.
function noLongerDue(members, indicator, [from, to]) {
  return members.map((unit) => ({ unit, ...due[seriesOf(unit, indicator)] })).filter(({ periods }) => periods)
    .map(({ unit, opens, periods }) => ({ unit, silence: opens + periods }))
    .filter(({ silence }) => silence > from - data.newsOfStopping && silence < to).sort((a, b) => b.silence - a.silence);
}

// Each series' cases in each year: as reported, with suspect counts replaced, and with the gaps filled too.
function byYear() {
  const reported = new Float64Array(due.length * YEARS.length), place = data.years.map((year) => YEARS.indexOf(year));
  for (let series = 0, cell = 0; series < due.length; series++)
    for (let t = 0; t < T; t++, cell++) if (cases[cell] > 0) reported[series * YEARS.length + place[t]] += cases[cell];
  const cleaned = reported.slice(), completed = reported.slice();
  for (const year of records(data.adjusted)) [cleaned[year.at], completed[year.at]] = [year.cleaned, year.completed];
  return { reported, cleaned, completed };
}
const yearly = byYear();

function totals(members, indicator, years) {
  let reported = 0, cleaned = 0, completed = 0;
  for (const year of years) {
    const place = YEARS.indexOf(year);
    for (const unit of members) {
      const at = seriesOf(unit, indicator) * YEARS.length + place;
      reported += yearly.reported[at];
      cleaned += yearly.cleaned[at];
      completed += yearly.completed[at];
    }
  }
  return { reported, cleaned, completed };
}

// The totals of each indicator in view, the largest first.
const bySize = ({ members, indicators, years }) => indicators.map((at) => ({ at, ...totals(members, at, years) })).sort((a, b) => b.reported - a.reported);

// The periods of these years, as far as the round goes.
const periodsOfAll = (years) => [periodsOf(years[0])[0], Math.min(periodsOf(years[years.length - 1])[1], data.chosen[1])];

// Where an indicator's data begin after the start of these years, or end before their end: those periods' names.
function cutShort(years, indicator) {
  const first = data.firstReports[indicator], last = data.chosen[1] - 1;
  const isPart = (year) => periodsOfAll([year])[1] - Math.max(periodsOf(year)[0], first) < data.perYear;
  const cut = (at) => years.includes(data.years[at]) && isPart(data.years[at]);
  // A first year may also be the last, and be short at only one end.
  const late = cut(first) && !/-[WQ]?0?1$/.test(data.labels[first]);
  return { from: late && data.periods[first], to: cut(last) && data.periods[last] };
}

// For each period, the cases of those of these units that reported, and what was expected of them.
function periodTotals(members, indicator) {
  const found = data.periods.map((period, at) => ({ at, period, reports: 0, cases: 0, expected: detail ? 0 : NaN }));
  for (const unit of members)
    for (let t = 0, cell = seriesOf(unit, indicator) * T; t < T; t++, cell++) {
      if (!(cases[cell] >= 0)) continue;
      found[t].reports++;
      found[t].cases += cases[cell];
      if (detail) found[t].expected += detail.expected[cell] >= 0 ? detail.expected[cell] : cases[cell];
    }
  return found.map((total) => (total.reports ? { ...total, expected: Math.round(total.expected) } : { ...total, cases: NaN, expected: NaN }));
}

function unitReports(unit, indicator) {
  return data.periods.map((period, at) => {
    const cell = seriesOf(unit, indicator) * T + at, [expected, low, high] = ["expected", "low", "high"].map((name) => detail?.[name][cell] ?? NaN);
    return { at, period, cases: cases[cell], expected, low, high, flag: detail?.flagged.get(cell) };
  });
}
