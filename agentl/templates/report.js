const byId = (id) => document.getElementById(id);
const traces = [...byId("traces").children];
const filters = ["text", "candidate", "kind"].map((name) => byId("filter-" + name));
const best = Math.max(...traces.map((trace) => Number(trace.dataset.reward)).filter(Number.isFinite));
const PAGE = 50;
let limit = PAGE;

function filter() {
  const [text, candidate, kind] = filters.map((control) => control.value.toLowerCase());
  let matches = 0;
  for (const trace of traces) {
    const { kinds, reward } = trace.dataset;
    const fits =
      (!candidate || trace.dataset.candidate === candidate) &&
      (!kind || (kind === "short" ? Number(reward) < best : kinds.split(" ").includes(kind))) &&
      (!text || trace.textContent.toLowerCase().includes(text));
    trace.hidden = !fits || ++matches > limit;
  }
  byId("shown").value = matches + " of " + traces.length;
  byId("more").hidden = matches <= limit;
}

byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => {
  limit += 4 * PAGE;
  filter();
});

const look = document.documentElement.style;
byId("theme").addEventListener("click", () => {
  const isDark = look.colorScheme ? look.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  look.colorScheme = isDark ? "light" : "dark";
});

addEventListener("hashchange", () => byId(location.hash.slice(1))?.setAttribute("open", ""));

// A run in progress reloads the page, and the reader's place is carried over in the history entry.
if (history.state) {
  look.colorScheme = history.state.theme;
  history.state.open.forEach((id) => byId(id)?.setAttribute("open", ""));
  filters.forEach((control, index) => (control.value = history.state.filters[index]));
}
setInterval(() => {
  const isReading = traces.some((trace) => trace.open) || filters.includes(document.activeElement);
  if (!byId("follow")?.checked || isReading) return;
  const open = [...document.querySelectorAll("details[id][open]")].map((details) => details.id);
  history.replaceState({ theme: look.colorScheme, open, filters: filters.map((control) => control.value) }, "");
  location.reload();
}, 3000);

filter();
