// The filter, which the address holds, the tabs, and what each key and button does.
const form = byId("filters");
const FILTERS = ["search", "where", "split", "class", "flag", "sort", "like"];
const QUEUES = { wrong_label: "likely wrong label", disputed: "disputed label", outlier: "outlier" };
const MOST_LISTED = 1000;
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let shownFilter;

function go(changes) {
  const entries = Object.entries({ ...address(), ...changes }).filter(([, it]) => it);
  const replaces = "search" in changes && address().search;
  history[replaces ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(entries)}`);
  return follow();
}

async function follow() {
  const { tab = "examples", ...given } = address();
  for (const button of document.querySelectorAll("[data-tab]")) {
    button.ariaCurrent = String(!(byId(button.dataset.tab).hidden = button.dataset.tab !== tab));
  }
  if (tab === "overview" && !byId("overview").children.length) {
    byId("overview").textContent = "Loading…";
    byId("overview").innerHTML = await source.overview(); // The server has escaped users' text.
  }
  const entries = FILTERS.filter((it) => given[it]).map((it) => [it, given[it]]);
  if (shownFilter === JSON.stringify(entries)) return;
  shownFilter = JSON.stringify(entries);
  const filter = { ...Object.fromEntries(entries), stamp: Math.random() };
  for (const name of ["search", "where"]) {
    if (form.elements[name] && form.elements[name].value.trim() !== (filter[name] ?? "")) form.elements[name].value = filter[name] ?? "";
  }
  byId("clear").hidden = !entries.length;
  grid.element.ariaBusy = "true";
  showError();
  try {
    await grid.show(filter);
    if (grid.filter === filter) await showCounts();
  } finally {
    if (grid.wanted === filter) grid.element.ariaBusy = "false";
  }
}

function setOptions(name, first, options) {
  const [select, value] = [form.elements[name], grid.filter[name] ?? ""];
  if (value && !options.some(([it]) => it === value)) options.push([value, `${printable(wordsFor(value))} (0)`]);
  const texts = JSON.stringify(options);
  if (select.texts !== texts) select.replaceChildren(new Option(first, ""), ...options.map(([it, text]) => new Option(text, it)));
  Object.assign(select, { texts, value, hidden: !options.length });
  select.classList.toggle("chosen", Boolean(value));
}

async function showCounts() {
  const { filter, total } = grid;
  const held = settings.examples?.length ?? settings.total;
  byId("total").textContent = filter.like
    ? `The ${counted(total, "example")} most like the first`
    : total === held ? counted(total, "example") : total ? `${total.toLocaleString("en")} of ${counted(held, "example")}` : "No example matches.";
  const counts = await source.counts(filter);
  if (grid.filter !== filter) return;
  const options = (name, words) =>
    Object.entries(counts[name]).filter(([, count]) => count).slice(0, MOST_LISTED).map(([it, count]) => {
      const all = name === "flag" && held < settings.total && settings.flagged[it];
      const isCut = all > settings.examples?.filter((each) => each.flags.some((flag) => flag.name === it)).length;
      return [it, `${printable(words(it))} (${isCut ? "the first " : ""}${count.toLocaleString("en")}${isCut ? ` of ${all.toLocaleString("en")}` : ""})`];
    });
  setOptions("split", "All splits", options("split", String));
  setOptions("class", "All classes", options("class", String).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true })));
  setOptions("flag", "Any flag", options("flag", wordsFor));
  const scores = [...Object.keys(QUEUES), "near_duplicate"].filter((it) => counts.flag[it]).map((it) => [it, `${wordsFor(it)}, by score`]);
  const columns = ["key", ...(settings.labels && settings.labels !== "several" ? [settings.label] : []), ...settings.sortable];
  setOptions("sort", "Stored order", [...scores, ...columns.flatMap((it) => [[it, `${printable(it)} ↑`], [`-${it}`, `${printable(it)} ↓`]])]);
  byId("queues").replaceChildren(
    ...Object.entries(QUEUES).filter(([flag]) => counts.flag[flag]).map(([flag, noun]) =>
      make("button", { className: "main", onclick: attempt(async () => (await go({ flag, sort: "", like: "" }), enlarged.show(0))) }, `Review ${counted(counts.flag[flag], noun)}`),
    ),
  );
}

function showCorrections() {
  const differs = (key) => ["label", "exclude"].some((it) => (corrections.get(key) ?? UNMARKED)[it] !== (applied.get(key) ?? UNMARKED)[it]);
  const pending = [...new Set([...corrections.keys(), ...applied.keys()])].filter(differs).length;
  byId("pending").hidden = !pending && !undoable.length;
  byId("pending-note").textContent = !pending ? "No change to apply." : `${counted(pending, "change")} ${settings.file ? "saved. To apply:" : "marked. To apply, download them and run:"}`;
  byId("command").textContent = pending ? printable(settings.command) : "";
  byId("correction-count").textContent = corrections.size ? corrections.size.toLocaleString("en") : "";
  const listed = corrections.size > MOST_LISTED ? ` These are the first ${MOST_LISTED.toLocaleString("en")} of ${corrections.size.toLocaleString("en")}.` : "";
  byId("corrections-note").textContent = corrections.size ? (settings.file ? `They are saved in ${printable(settings.file)}.` : "The file that you download has all of them.") + listed : "There are none. Exclude or relabel an example to make one.";
  const hadFocus = byId("correction-list").contains(document.activeElement);
  byId("correction-list").replaceChildren(
    ...[...corrections].slice(0, MOST_LISTED).map(([target, it]) => {
      const cells = [printable(target), [it.label && `labelled ${printable(it.label)}`, it.exclude && "excluded"].filter(Boolean).join(", "), differs(target) ? "not applied yet" : "in use"];
      const remove = make("button", { ariaLabel: `Remove the correction of ${printable(target)}`, onclick: () => unmark([{ target }]) }, "Remove");
      return make("tr", {}, ...[...cells, remove].map((cell) => make("td", {}, cell)));
    }),
  );
  if (hadFocus) byId("corrections").focus();
  grid.cards.forEach((it) => updateCard(it, it.item));
  enlarged.refresh();
  if (shownFilter) showCounts().catch(showError);
}

function showError(error) {
  Object.assign(byId("error"), { hidden: !error, textContent: error ? printable(error.message) : "" });
  enlarged.refresh();
}

function showLayers(isShown) {
  document.body.classList.toggle("plain", !isShown);
  document.querySelectorAll(".layers input").forEach((it) => (it.checked = isShown));
}

const targets = async () => (enlarged.element.open ? [await grid.item(grid.cursor)] : grid.targets());
const moveBy = (step) => (enlarged.element.open ? enlarged.show(Math.max(Math.min(grid.cursor + step, grid.total - 1), 0)) : grid.moveTo(grid.cursor + step));
const actions = {
  exclude: async () => toggleExcluded(await targets()),
  relabel: async () => pickLabel(await targets(), () => moveBy(1)),
  unmark: async () => unmark(await targets()),
  deselect: () => (grid.selected.clear(), grid.draw()),
  undo,
  download,
  copy: () => navigator.clipboard.writeText(settings.command),
  previous: () => moveBy(-1),
  next: () => moveBy(1),
  close: () => enlarged.element.close(),
  enlarge: () => grid.total && enlarged.show(grid.cursor),
  select: () => grid.toggle(grid.cursor),
  all: () => grid.total && grid.selectRange(0, grid.total - 1),
  search: () => form.elements.search.focus(),
  async accept() {
    const [item] = await targets();
    const proposal = item && proposalFor(item);
    if (!proposal) return;
    if (proposal.suggested) relabel([item], () => proposal.suggested);
    else correct([item], () => ({ exclude: true }));
    return moveBy(1);
  },
  async like() {
    const [item] = await targets();
    if (!(item && settings.hasEmbeddings && source.history)) return;
    enlarged.element.close();
    return go({ ...Object.fromEntries(FILTERS.map((it) => [it, ""])), like: String(item.id) });
  },
};

function attempt(action) {
  return (...values) => Promise.resolve().then(() => action(...values)).catch(showError);
}

function actionOf(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isOpen = enlarged.element.open;
  if (event.altKey) return null;
  if (event.ctrlKey || event.metaKey) return { z: undo, a: !isOpen && actions.all }[key];
  if (byId("examples").hidden) return { z: undo }[key];
  const { columns, row, height } = grid.measure();
  const screen = columns * Math.floor(height / row);
  const steps = { ArrowLeft: -1, ArrowRight: 1, ...(!isOpen && { ArrowUp: -columns, ArrowDown: columns, PageUp: -screen, PageDown: screen, Home: -Infinity, End: Infinity }) };
  if (key in steps) {
    return () => {
      const from = grid.cursor;
      if (!isOpen) grid.element.focus();
      const moved = moveBy(steps[key]);
      return event.shiftKey && !isOpen ? grid.selectRange(from, grid.cursor) : moved;
    };
  }
  const inGrid = !isOpen && !event.target.closest("button, a, input") && { Enter: "enlarge", " ": "select", Escape: "deselect" };
  return actions[{ x: "exclude", l: "relabel", z: "undo", a: "accept", s: "next", m: "like", "/": !isOpen && "search", ...inGrid }[key]];
}

document.onkeydown = (event) => {
  if (event.defaultPrevented || event.target.closest("#picker, #filters, audio")) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  attempt(action)();
};

document.onclick = attempt((event) => {
  const [button, element] = [event.target.closest("[data-action], [data-tab]"), event.target.closest(".card:not(.heading)")];
  if (button?.dataset.tab) return go({ tab: button.dataset.tab.replace("examples", "") });
  if (button) {
    if (!enlarged.element.open && !byId("examples").hidden) grid.element.focus();
    return actions[button.dataset.action]();
  }
  if (event.target === enlarged.element && !enlarged.element.matches(":hover")) return actions.close();
  if (!element || event.target.closest("audio")) return;
  grid.cursor = element.place;
  grid.element.focus();
  if (event.shiftKey) return grid.selectRange(grid.anchor, element.place);
  const selects = event.target.matches("input") || event.ctrlKey || event.metaKey || grid.selected.size;
  return selects ? grid.toggle(element.place) : enlarged.show(element.place);
});

let typing;
form.oninput = ({ target }) => {
  clearTimeout(typing);
  const apply = attempt(() => go({ [target.name]: target.value.trim(), ...(target.name === "sort" && { like: "" }) }));
  if (target.name === "search") typing = setTimeout(apply, 150);
  else if (target.name !== "where" || !target.value) apply();
};
form.onkeydown = (event) => {
  if (!(event.target.matches("input") && event.key === "Enter")) return;
  event.preventDefault();
  clearTimeout(typing);
  attempt(async () => (await go({ [event.target.name]: event.target.value.trim() }), grid.element.focus()))();
};
byId("clear").onclick = attempt(() => (grid.element.focus(), go(Object.fromEntries(FILTERS.map((it) => [it, ""])))));
byId("status").querySelector(".layers").hidden = !HAS_LAYER;
byId("status").querySelector(".layers input").onchange = ({ target }) => showLayers(target.checked);
byId("selection").querySelector("[data-action=relabel]").hidden = !settings.labels;
byId("picker").onclose = refocus;
if (settings.examples?.length < settings.total) {
  const held = settings.examples.length;
  const said = `This report holds ${held.toLocaleString("en")} of the ${counted(settings.total, "example")}, and leaves out ${(settings.total - held).toLocaleString("en")}. To see them all, run `;
  byId("left-out").append(said, make("code", {}, "recordmill view DATASET"), ".");
  byId("left-out").hidden = false;
}
onhashchange = attempt(follow);
onfocus = onstorage = reloadCorrections; // Another tab may have changed them.
reloadCorrections().then(attempt(follow));
grid.element.focus();
