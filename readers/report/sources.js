// Where examples and corrections come from: the server of `view`, or the report's own file.
const settings = JSON.parse(document.getElementById("settings").textContent);
const asCorrections = (rows) => new Map(rows.map(([key, label, exclude]) => [key, { label, exclude }]));
const inUse = asCorrections(settings.inUse);
const applied = settings.applied ? asCorrections(settings.applied) : inUse; // In the newest version.
const UNMARKED = { label: "", exclude: false };

function servedSource() {
  async function ask(path, parameters = {}, options = {}) {
    const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, options).catch(() => {
      throw new Error("The server does not answer, so nothing can be saved. Start `recordmill view` again.");
    });
    const found = await response.json().catch(() => ({ error: response.statusText }));
    if (!response.ok) throw new Error(found.error);
    return found;
  }
  const headers = { "Content-Type": "application/json" };
  return {
    examples: (filter, start, count) => ask("examples", { ...filter, start, count }),
    counts: (filter) => ask("counts", filter),
    example: (id) => ask(`examples/${id}`),
    history: (id) => ask(`examples/${id}/history`),
    overview: () => ask("overview"),
    media: (item, name, isLarge) => `examples/${item.id}/${name}${isLarge ? "?large" : ""}`,
    corrections: async () => asCorrections(await ask("corrections")),
    save: async (changes) =>
      asCorrections(await ask("corrections", {}, { method: "POST", headers, body: JSON.stringify(Object.fromEntries(changes)) })),
  };
}

function savedSource() {
  const all = settings.examples;
  const byId = new Map(all.map((it) => [it.id, it]));
  const valuesOf = {
    split: (it) => [it.split],
    class: (it) => it.classes,
    flag: (it) => [...new Set(it.flags.map((flag) => flag.name)), ...(corrections.has(it.target) ? ["corrected"] : [])],
  };
  function passing(filter, but) {
    const text = (filter.search ?? "").toLowerCase();
    const names = Object.keys(valuesOf).filter((name) => name !== but && filter[name]);
    return all.filter((it) => it.key.toLowerCase().includes(text) && names.every((name) => valuesOf[name](it).includes(filter[name])));
  }
  function sorted(items, sort) {
    const name = settings.columns.includes(sort) ? sort : sort.replace(/^-/, "");
    const column = settings.columns.indexOf(name);
    const valueOf = (it) => {
      if (column >= 0) return it.cells[column];
      if (name === "key" || name === settings.label) return isNaN(it[name === "key" ? name : "label"]) ? it[name === "key" ? name : "label"] : +it[name === "key" ? name : "label"];
      const flag = it.flags.find((each) => each.name === name);
      return flag ? -(flag.score ?? 0) : null;
    };
    const way = name === sort ? 1 : -1;
    const pairs = items.map((it) => [valueOf(it), it]);
    pairs.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : way * ((a > b) - (a < b))));
    return pairs.map(([, it]) => it);
  }

  // Marks are kept by dataset, and not by version. Each change reads them anew, for other tabs' sake.
  const storeName = `recordmill ${settings.dataset}`;
  let marks = new Map();
  let isFirst = true;
  function current(changes = []) {
    try {
      marks = new Map(JSON.parse(localStorage.getItem(storeName)) ?? marks);
    } catch {} // A browser may give a local file no storage. Then marks last as long as the page.
    for (const [key, change] of changes) marks.set(key, { ...marks.get(key), ...change });
    // A mark that was applied is forgotten, or it would return once its row is deleted.
    const isApplied = ([key, mark]) => Object.keys(mark).every((it) => mark[it] === (inUse.get(key) ?? UNMARKED)[it]);
    const done = isFirst ? [...marks].filter(isApplied) : [];
    for (const [key] of done) marks.delete(key);
    isFirst = false;
    try {
      if (changes.length || done.length) localStorage.setItem(storeName, JSON.stringify([...marks]));
    } catch {}
    const found = new Map(inUse);
    for (const [key, mark] of marks) found.set(key, { ...UNMARKED, ...inUse.get(key), ...mark });
    return new Map([...found].filter(([, it]) => it.label || it.exclude));
  }

  let last = {};
  return {
    async examples(filter, start, count) {
      if (last.filter !== filter) last = { filter, found: sorted(passing(filter), filter.sort ?? filter.flag ?? "") };
      return { total: last.found.length, items: last.found.slice(start, start + count) };
    },
    async counts(filter) {
      const counts = {};
      for (const [name, values] of Object.entries(valuesOf)) {
        const own = (counts[name] = Object.create(null));
        for (const value of passing(filter, name).flatMap(values)) own[value] = (own[value] ?? 0) + 1;
      }
      return counts;
    },
    example: async (id) => byId.get(id),
    media: (item, name) => item.media[name],
    corrections: async () => current(),
    save: async (changes) => current(changes),
  };
}

const source = settings.examples ? savedSource() : servedSource();
