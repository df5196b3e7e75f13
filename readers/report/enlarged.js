// One example with all that is known of it, and the queue of suggestions to accept or skip.
const enlarged = {
  element: byId("enlarged"),
  item: null,

  async show(place) {
    grid.moveTo(place);
    if (!this.element.open) this.element.showModal();
    this.element.focus();
    const listed = await grid.item(grid.cursor);
    if (!listed || place !== grid.cursor) return this.item || this.element.close();
    this.item = listed;
    byId("enlarged-title").textContent = printable(listed.key);
    byId("enlarged-place").textContent = `${(place + 1).toLocaleString("en")} of ${grid.total.toLocaleString("en")}`;
    byId("enlarged-media").replaceChildren(...this.media(listed));
    this.history = make("table", { className: "values" });
    this.refresh();
    const whole = await source.example(listed.id);
    if (this.item !== listed) return;
    this.item = whole;
    this.refresh();
    this.addPartners(whole);
    clearTimeout(this.timer);
    if (source.history) this.timer = setTimeout(() => this.addHistory(whole).catch(showError), 200);
  },

  media(item) {
    const figure = (caption, ...content) => make("figure", {}, ...content, make("figcaption", {}, caption));
    const figures = settings.pictures.map((name, number) =>
      figure(`${printable(name)}, as stored`, picture(item, number, true), SOUNDS.includes(`sound${number}`) && player(item, `sound${number}`)),
    );
    if (settings.hasSources && source.history) {
      const original = Object.assign(figure("The source's file"), { hidden: true, className: "source" });
      original.prepend(make("div", { className: "picture" }, image(source.media(item, "source"), { onload: () => (original.hidden = false) })));
      figures.splice(HAS_LAYER ? 1 : 0, 0, original);
    }
    return figures;
  },

  async addPartners(item) {
    const flags = item.flags.filter((it) => it.other_id >= 0).slice(0, 5);
    for (const flag of IS_TABLE ? [] : flags) {
      const other = await source.example(flag.other_id);
      if (!other || this.item !== item) continue;
      const button = make("button", { className: "exclusion", item: other, onclick: () => toggleExcluded([other]) });
      const about = `${wordsFor(flag.name)}: ${printable(other.key)} · ${other.split} · ${printable(other.label)} `;
      byId("enlarged-media").append(make("figure", { className: "partner" }, picture(other, 0, true), SOUNDS.length && player(other, SOUNDS[0]), make("figcaption", {}, about, button)));
    }
    this.refresh();
  },

  async addHistory(item) {
    const table = this.history;
    const rows = (await source.history(item.id)).reverse().map((it) => {
      const said = it.split ? [it.split, it.label, it.key !== item.key && it.key].filter(Boolean).join(" · ") : it.note || "absent";
      return make("tr", {}, make("th", {}, [`v${String(it.version).padStart(4, "0")}`, ...it.tags].join(" ")), make("td", {}, printable(said)));
    });
    table.replaceChildren(make("caption", {}, "History"), ...rows);
  },

  refresh() {
    const { item } = this;
    if (!item) return;
    const button = (action, text, key, className = "") => {
      const element = make("button", { className }, text, key && make("kbd", {}, key));
      element.dataset.action = action;
      return element;
    };
    const proposal = proposalFor(item);
    const legend = item.classes.map((name, n) => make("span", {}, make("i", { className: "swatch", style: `background: ${item.colors[n]}` }), printable(name)));
    const layers = make("input", { type: "checkbox", checked: !document.body.classList.contains("plain"), onchange: ({ target }) => showLayers(target.checked) });
    const values = item.cells.map((it, n) => make("tr", {}, make("th", {}, printable(settings.columns[n])), make("td", {}, ...String(it ?? "-").split("\n").map((line) => make("div", {}, printable(line))))));
    const hadFocus = byId("enlarged-facts").contains(document.activeElement);
    byId("enlarged-facts").replaceChildren(
      ...[
        make("p", { className: "summary" }, !HAS_LAYER && labelView(item), make("span", { className: "faint" }, item.split), correctionOf(item).exclude && make("b", { className: "alert" }, "excluded")),
        HAS_LAYER && make("div", { className: "legend" }, ...legend, make("label", { className: "layers" }, layers, "Annotations")),
        proposal && make("div", { className: "row proposal" }, button("accept", proposal.suggested ? `Label it ${printable(proposal.suggested)}` : "Exclude it", "A", "main"), button("next", "Skip", "S")),
        make(
          "div",
          { className: "row" },
          button("exclude", correctionOf(item).exclude ? "Include" : "Exclude", "X"),
          canRelabel(item) && button("relabel", "Relabel", "L"),
          settings.hasEmbeddings && source.history && button("like", "Most alike", "M"),
          undoable.length && button("undo", "Undo", "Z"),
        ),
        !byId("error").hidden && make("p", { className: "alert" }, byId("error").textContent),
        ...item.flags.map((it) => make("p", { className: "why" }, make("span", { className: "flag" }, wordsFor(it.name), it.score !== undefined && ` ${it.score.toFixed(2)}`), ` ${printable(it.note ?? "")}`)),
        make("table", { className: "values" }, ...values),
        this.history,
      ].filter(Boolean),
    );
    for (const each of this.element.querySelectorAll(".exclusion")) each.textContent = correctionOf(each.item).exclude ? "Include that" : "Exclude that";
    this.element.classList.toggle("excluded", correctionOf(item).exclude);
    if (hadFocus) this.element.focus(); // Or the keys would go dead with the button that had it.
  },
};

// What the chosen flag proposes: another class, or else to exclude the example.
function proposalFor(item) {
  const flags = item.flags.filter((it) => it.suggested || it.name === "outlier");
  return flags.find((it) => it.name === grid.filter.flag) ?? flags[0];
}

enlarged.element.onclose = () => {
  if (enlarged.element.open) return;
  enlarged.item = null;
  byId("enlarged-media").replaceChildren();
  refocus();
};

// A dialog says late that it has closed. By then the user may be typing elsewhere.
function refocus() {
  if (!document.activeElement.closest("#filters, #picker[open]")) (enlarged.element.open ? enlarged.element : grid.element).focus();
}
