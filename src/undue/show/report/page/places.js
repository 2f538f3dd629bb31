// Where the findings are: the units over time, and on the map. `ranked` has a record for each unit, the most findings first.
const HEAT_UNITS = 20, HEAT_ROW = 20;
const rankWords = (rank) => `${rank.name}\n${counted(rank.lines.length, "finding")}; completeness ${rank.due ? completenessWords(rank) : "unknown, since no report was due"}`;

// A number at the end of a name may be all that tells it from the next.
function shortened(name, letters) {
  const ending = name.match(/\(?\d{1,5}\)?$/)?.[0] ?? "";
  return name.length > letters ? `${name.slice(0, letters - 1 - ending.length)}…${ending}` : name;
}

function drawHeat(svg, width, ranked, periods, linkTo) {
  const rows = ranked.filter((rank) => rank.lines.length).slice(0, HEAT_UNITS), floor = rows.length * HEAT_ROW;
  svg.closest("figure").hidden = !rows.length;
  const add = canvas(svg, width, floor + 24), letters = Math.floor(Math.min(190, 0.36 * width) / LETTER);
  const left = 12 + LETTER * Math.min(letters, Math.max(1, ...rows.map((rank) => rank.name.length)));
  const x = timeAxis(add, periods, left, width - 10, floor);
  rows.forEach((rank, row) => {
    const top = row * HEAT_ROW, link = linkTo(rank);
    add("rect", { class: "outside", x: left, y: top + 1, width: width - 10 - left, height: HEAT_ROW - 2 });
    add("text", { class: "link", x: left - 6, y: top + 14, "text-anchor": "end" }, shortened(rank.name, letters));
    add("rect", { class: "spot", x: 1, y: top + 1, width: left - 4, height: HEAT_ROW - 2, "data-name": rank.name, "data-tip": rankWords(rank), "data-link": link });
    const runs = rank.lines.flatMap((line) => line.runs.map(([first, last]) => ({ line, from: Math.max(first, periods[0]), to: Math.min(last + 1, periods[1]) })));
    for (const { line, from, to } of runs.filter((run) => run.from < run.to).sort((a, b) => a.from - b.from)) {
      const a = x(from - 0.5), b = x(to - 0.5);
      // A shift runs along the foot of its row, under the other findings.
      const [y, height] = line.kind === "shift" ? [top + 15, 4] : [top + 2, 12], box = { x: a, y, width: Math.max(b - a - 0.5, 1.5), height };
      add("rect", { class: toneOf(line), ...box });
      const label = `${rank.name} ${whenWords(line)}${ofIndicator(line.indicator, ", ")}`;
      add("rect", { class: "spot", ...box, "data-name": label, "data-tip": `${label}\n${line.why}`, "data-link": link });
    }
  });
  enlivenPoints(svg);
}

function drawMap(svg, width, ranked, linkTo) {
  const placed = ranked.filter(({ unit }) => !Number.isNaN(unit.lon + unit.lat));
  svg.closest("figure").hidden = placed.length < 2;
  if (placed.length < 2) return svg.replaceChildren();
  const extent = (name) => placed.reduce(([low, high], { unit }) => [Math.min(low, unit[name]), Math.max(high, unit[name])], [Infinity, -Infinity]);
  const [west, east] = extent("lon"), [south, north] = extent("lat"), squeeze = Math.max(Math.cos(((south + north) * Math.PI) / 360), 0.2);
  const scale = Math.min((width - 24) / (squeeze * (east - west) || 1e-3), 420 / (north - south || 1e-3));
  const add = canvas(svg, width, scale * (north - south) + 24), most = Math.max(1, placed[0].lines.length), full = placed.length > 200 ? 5.5 : 8;
  const dots = placed.map((rank) => ({
    rank, cx: width / 2 + scale * squeeze * (rank.unit.lon - (west + east) / 2), cy: 12 + scale * (north - rank.unit.lat),
    r: full * (0.3 + 0.7 * Math.sqrt(rank.lines.length / most)),
  }));
  for (const { rank, ...dot } of [...dots].reverse())
    add("circle", { class: rank.lines.length ? "place high" : "place gap", ...dot, "fill-opacity": rank.lines.length ? 0.25 + (0.75 * rank.lines.length) / most : 0.7 });
  for (const { rank, cx, cy, r } of dots)
    add("circle", { class: "spot", cx, cy, r: r + 2, "data-name": rank.name, "data-tip": rankWords(rank), "data-link": linkTo(rank) });
  byId("map-scale").textContent = `The largest has ${counted(placed[0].lines.length, "finding")}.` +
    (placed.length < ranked.length ? ` Not placed, for want of coordinates: ${counted(ranked.length - placed.length, "unit")}.` : "");
  enlivenPoints(svg);
}
