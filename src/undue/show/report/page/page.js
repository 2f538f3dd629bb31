const FIRST_ROWS = 10;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const grouped = (value) => value.toLocaleString("en");
// So that "hopital" finds "Hôpital".
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const matcher = (query) => {
  const words = folded(query).split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
};

function enliven(listing) {
  const body = listing.querySelector("tbody"), search = listing.querySelector("input");
  const more = listing.querySelector(".more"), headings = all("th", listing);
  const { noun } = listing.dataset, collator = new Intl.Collator("en", { numeric: true });
  // The filter reads names and words, not the measures, in which any few digits turn up.
  const searched = (row) => folded(all(".name, td:not([data-n])", row).map((cell) => cell.textContent).join(" "));
  const original = [...body.rows].map((row) => ({ row, text: searched(row) }));
  let entries = original, expanded = original.length <= FIRST_ROWS + 5;

  function show() {
    const matches = matcher(search.value), found = entries.filter((entry) => matches(entry.text));
    const shown = expanded ? found : found.slice(0, FIRST_ROWS);
    body.replaceChildren(...shown.map((entry) => entry.row));
    const filter = search.value.trim() ? ` that match "${search.value.trim()}"` : "";
    listing.querySelector(".count").textContent =
      shown.length === original.length ? "" : `Showing ${grouped(shown.length)} of ${grouped(found.length)} ${noun}${filter}.`;
    more.hidden = found.length <= FIRST_ROWS || original.length <= FIRST_ROWS + 5;
    more.textContent = expanded ? "Show fewer" : "Show all";
  }

  function sort(heading, at) {
    const numeric = heading.classList.contains("n"), before = heading.getAttribute("aria-sort");
    const sign = (before ? before === "ascending" : numeric) ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const key = ({ row }) => (numeric ? Number(row.cells[at].dataset.n) : row.cells[at].textContent);
    // A missing number goes last, whichever way the column runs.
    const order = numeric
      ? (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b))
      : (a, b) => sign * collator.compare(a, b);
    entries = original.map((entry) => [key(entry), entry]).sort((a, b) => order(a[0], b[0])).map((pair) => pair[1]);
    show();
  }

  headings.forEach((heading, at) => heading.addEventListener("click", () => sort(heading, at)));
  search.addEventListener("input", show);
  more.addEventListener("click", () => {
    expanded = !expanded;
    show();
  });
  listing.querySelector(".tools").hidden = original.length <= FIRST_ROWS / 2;
  show();
}

function nameOnHover() {
  const tip = document.getElementById("tip");
  // Each title serves a reader without scripts. Here it would be a second, slower tip.
  for (const title of all(".spot title")) {
    title.parentNode.dataset.tip = title.textContent;
    title.remove();
  }
  function point(event) {
    const spot = event.target.closest?.(".spot");
    for (const lit of all(".lit")) lit.classList.remove("lit");
    tip.hidden = !spot;
    if (!spot) return;
    for (const other of all(".spot")) other.classList.toggle("lit", other.dataset.name === spot.dataset.name);
    tip.textContent = spot.dataset.tip;
    tip.style.left = "0";
    const box = spot.getBoundingClientRect(), room = document.documentElement.clientWidth - tip.offsetWidth - 6;
    tip.style.left = `${Math.max(6, Math.min(box.left + (box.width - tip.offsetWidth) / 2, room))}px`;
    tip.style.top = `${box.top > tip.offsetHeight + 10 ? box.top - tip.offsetHeight - 4 : box.bottom + 4}px`;
  }
  document.addEventListener("pointerover", point);
  document.addEventListener("scroll", () => point({ target: document.querySelector(".spot:hover") ?? document }), true);
}

for (const cell of all("td.unit")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: cell.textContent });
  cell.replaceChildren(button);
}
all(".listing").forEach(enliven);
nameOnHover();
