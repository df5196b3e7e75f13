// The examples that pass the filter. Only those in sight are on the page, and few are in memory.
const PAGE = 120;
const MOST_PAGES = 24;
const MOST_SELECTED = 10_000;
const TALLEST = 6_000_000; // Browsers make nothing much taller, so a longer list scrolls faster.

const grid = {
  element: byId("grid"),
  filter: {},
  total: 0,
  pages: new Map(),
  cards: new Map(),
  selected: new Map(),
  cursor: 0,
  anchor: 0,

  async show(filter) {
    const first = source.examples((this.wanted = filter), 0, PAGE);
    const { total, items } = await first;
    if (this.wanted !== filter) return;
    Object.assign(this, { filter, total, cursor: 0, anchor: 0, pages: new Map([[0, { items }]]) });
    this.cards.forEach((it) => it.remove());
    this.cards.clear();
    this.selected.clear();
    this.element.scrollTop = 0;
    this.draw();
  },

  page(number) {
    const { pages } = this;
    if (!pages.has(number)) {
      const page = {};
      page.loaded = source.examples(this.filter, number * PAGE, PAGE).then(({ items }) => {
        page.items = items;
        this.draw();
      }, (error) => (showError(error), setTimeout(() => pages.delete(number), 2000)));
      pages.set(number, page);
      if (pages.size > MOST_PAGES) pages.delete(pages.keys().next().value);
    }
    return pages.get(number);
  },

  async item(place) {
    const page = this.page(Math.floor(place / PAGE));
    await page.loaded;
    return page.items?.[place % PAGE];
  },

  measure() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const least = SOUNDS.length ? 230 : HAS_LAYER ? Math.min(230, width / 2.2) : Math.min(150, width / 3.3);
    const columns = IS_TABLE ? 1 : Math.max(Math.floor((width - 12) / least), 1);
    const side = (width - 12) / columns;
    const row = IS_TABLE ? 34 : Math.round(SOUNDS.length ? side * 0.55 + 82 : side + 42);
    const top = IS_TABLE ? row : 0;
    const whole = Math.ceil(this.total / columns) * row + top + 8;
    const speed = whole > TALLEST ? (whole - height) / (TALLEST - height) : 1;
    return { columns, side, row, top, height, speed, track: Math.min(whole, TALLEST) };
  },

  draw() {
    const { columns, side, row, top, height, speed, track } = this.measure();
    byId("track").style.height = `${track}px`;
    const offset = this.element.scrollTop * speed;
    const first = Math.max(Math.floor(offset / row) - 1, 0) * columns;
    const end = Math.min(Math.ceil((offset + height) / row + 1) * columns, this.total);
    for (const [place, element] of this.cards) {
      if (place < first || place >= end) element.remove(), this.cards.delete(place);
    }
    // While the scroll bar is dragged, no page is asked for until it rests.
    const isFlying = Math.abs(first - this.first) > 2 * PAGE;
    this.first = first;
    clearTimeout(this.timer);
    if (isFlying) this.timer = setTimeout(() => this.draw(), 80);
    for (let place = first; place < end; place++) {
      const number = Math.floor(place / PAGE);
      const item = (isFlying ? this.pages.get(number) : this.page(number))?.items?.[place % PAGE];
      if (!item) continue;
      if (!this.cards.has(place)) {
        const element = Object.assign(card(item, this.filter.flag), { item, place, id: `example-${place}` });
        updateCard(element, item);
        this.cards.set(place, byId("window").appendChild(element));
      }
      const element = this.cards.get(place);
      const [x, y] = [IS_TABLE ? 0 : 6 + (place % columns) * side, top + Math.floor(place / columns) * row - offset];
      element.style.cssText = `transform: translate(${x}px, ${Math.round(y)}px); height: ${row}px;` + (IS_TABLE ? "" : `width: ${side}px`);
      element.ariaSelected = String((element.querySelector("input").checked = this.selected.has(item.id)));
      element.classList.toggle("cursor", place === this.cursor);
    }
    if (end < this.total && !isFlying) this.page(Math.floor(Math.min(end + PAGE / 2, this.total - 1) / PAGE));
    this.element.setAttribute("aria-activedescendant", `example-${this.cursor}`);
    byId("selection").hidden = !this.selected.size;
    byId("selected").textContent = `${this.selected.size.toLocaleString("en")} selected`;
  },

  moveTo(place) {
    const { columns, row, top, height, speed } = this.measure();
    this.cursor = Math.max(Math.min(place, this.total - 1), 0);
    const y = Math.floor(this.cursor / columns) * row;
    const offset = this.element.scrollTop * speed;
    if (y < offset) this.element.scrollTop = Math.floor(y / speed);
    else if (y + row + top > offset + height) this.element.scrollTop = Math.ceil((y + row + top - height) / speed);
    this.draw();
  },

  async toggle(place) {
    const item = await this.item((this.anchor = place));
    if (item && !this.selected.delete(item.id)) this.selected.set(item.id, item);
    this.draw();
  },

  async selectRange(one, other) {
    const [start, count] = [Math.min(one, other), Math.abs(one - other) + 1];
    if (count > MOST_SELECTED) throw new Error(`At most ${counted(MOST_SELECTED, "example")} can be selected at once. Narrow the filter.`);
    for (const item of (await source.examples(this.filter, start, count)).items) this.selected.set(item.id, item);
    this.draw();
  },

  async targets() {
    return this.selected.size ? [...this.selected.values()] : [await this.item(this.cursor)].filter(Boolean);
  },
};

if (IS_TABLE) {
  const names = ["", "key", "split", settings.label, ...SHOWN_COLUMNS].filter((it) => it !== null);
  byId("window").append(make("div", { className: "card heading" }, ...names.map((it) => make("span", { title: printable(it) }, printable(it)))));
  grid.element.style.setProperty("--columns", names.length - 3);
}
grid.element.classList.add(IS_TABLE ? "table" : "pictures");
grid.element.onscroll = () => grid.draw();
new ResizeObserver(() => grid.draw()).observe(grid.element);
