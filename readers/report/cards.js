// One example as a card or a row. Users' text only ever becomes a text node.
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const wordsFor = (flag) => (Object.hasOwn(settings.words, flag) ? settings.words[flag] : flag);
const IS_TABLE = !settings.pictures.length;
const HAS_LAYER = settings.media.includes("layer");
const SOUNDS = settings.media.filter((it) => it.startsWith("sound"));
const SHOWN_COLUMNS = settings.columns.slice(0, 40);

// Characters that would hide or reorder others are escapes, as on the rest of the page.
function printable(value) {
  return String(value ?? "-").replace(/\p{C}/gu, (it) => `\\u${it.codePointAt(0).toString(16).padStart(4, "0")}`);
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function image(address, properties = {}) {
  const onload = ({ target }) => target.classList.toggle("small", Math.max(target.naturalWidth, target.naturalHeight) <= 64);
  return address && make("img", { src: address, alt: "", decoding: "async", onload, onerror: ({ target }) => target.remove(), ...properties });
}

function picture(item, number, isLarge) {
  const layer = HAS_LAYER && number === 0 && image(source.media(item, "layer", isLarge), { className: "layer" });
  return make("div", { className: "picture" }, image(source.media(item, `picture${number}`, isLarge), { alt: printable(item.key) }), layer);
}

function player(item, name) {
  const address = source.media(item, name, true);
  return address && make("audio", { src: address, controls: true, preload: "none" });
}

// The label as it will be, after what it replaces.
function labelView(item) {
  const [label, isChanged] = [labelOf(item), labelOf(item) !== item.label];
  return make("span", { className: "label" }, isChanged && make("s", {}, labelText(item.label)), make("b", { className: isChanged ? "changed" : "" }, labelText(label)));
}

function flagView(item, preferred) {
  const flag = item.flags.find((it) => it.name === preferred) ?? item.flags[0];
  const text = flag && (flag.suggested ? `${printable(flag.suggested)}?` : wordsFor(flag.name));
  return flag && make("span", { className: "flag", title: printable(flag.note ?? "") }, text);
}

function card(item, flag) {
  const box = make("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${printable(item.key)}` });
  const name = make("span", { className: "name", title: printable(item.key) }, make("bdi", {}, printable(item.key)));
  const split = make("span", { className: "faint" }, item.split);
  if (IS_TABLE) {
    const cells = item.cells.slice(0, SHOWN_COLUMNS.length).map((it) => make("span", { className: typeof it === "number" ? "number" : "" }, printable(it)));
    return make("div", { className: "card", role: "option" }, box, make("span", { className: "lead" }, name, flagView(item, flag)), split, settings.label && labelView(item), ...cells);
  }
  const caption = make("div", { className: "caption" }, labelView(item), split);
  return make("div", { className: "card", role: "option" }, picture(item, 0), box, flagView(item, flag), SOUNDS.length && player(item, SOUNDS[0]), caption, name);
}

function updateCard(element, item) {
  element.classList.toggle("excluded", correctionOf(item).exclude);
  element.querySelector(".label")?.replaceWith(labelView(item));
}
