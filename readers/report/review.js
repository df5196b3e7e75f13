// Filters, the enlarged view and the corrections file. Users' text only ever becomes textContent.
"use strict";

const controls = document.getElementById("controls");
const viewer = document.getElementById("viewer");
const filters = controls.elements;
const fields = viewer.querySelector("form").elements;
const settings = JSON.parse(controls.dataset.settings);
const cards = [...document.querySelectorAll("[data-card]")].map((element) => ({
  element,
  ...JSON.parse(element.dataset.card),
}));
const MARKED = "marked here";
const UNMARKED = { label: "", exclude: false };

const inUse = new Map(settings.corrections.map(([key, label, exclude]) => [key, { label, exclude }]));
const marks = new Map(remembered());
let current = null;

function remembered() {
  try {
    return JSON.parse(localStorage.getItem(settings.run)) ?? [];
  } catch {
    return []; // A browser may give a local file no storage.
  }
}

function correctionOf(key) {
  return marks.get(key) ?? inUse.get(key) ?? UNMARKED;
}

function mark(card, change) {
  const before = inUse.get(card.key) ?? UNMARKED;
  const after = { ...correctionOf(card.key), ...change };
  if (after.label === card.label && !before.label) after.label = "";
  if (after.label === before.label && after.exclude === before.exclude) marks.delete(card.key);
  else marks.set(card.key, after);
  try {
    localStorage.setItem(settings.run, JSON.stringify([...marks]));
  } catch {} // Then the marks last as long as the page.
  refresh();
}

// Characters that would hide or reorder others are escapes, as on the rest of the page.
function printable(text) {
  return text.replace(/\p{C}/gu, (it) => `\\u${it.codePointAt(0).toString(16).padStart(4, "0")}`);
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function addControls(card) {
  const picture = card.element.querySelector("img");
  const name = printable(card.key);
  const actions = make("span", { className: "actions" });
  if (picture || card.key) {
    card.button = make("button", { type: "button", onclick: () => show(card) });
    card.button.ariaLabel = `${picture ? "Enlarge" : "Edit"} ${name}`;
  }
  if (picture) {
    card.button.className = "enlarge";
    picture.replaceWith(card.button);
    card.button.append(picture);
  } else if (card.key) {
    card.button.append("Edit");
    actions.append(card.button);
  }
  if (card.key) {
    const onchange = () => mark(card, { exclude: card.box.checked });
    card.box = make("input", { type: "checkbox", ariaLabel: `Exclude ${name}`, onchange });
    card.newLabel = make("b", { className: "alert" });
    actions.append(make("label", {}, card.box, "Exclude"), card.newLabel);
    (card.element.cells?.[0] ?? card.element).append(actions);
  }
}

const flagsByKey = new Map();
for (const { key, flag } of cards.filter((it) => it.key && it.flag)) {
  flagsByKey.set(key, [...(flagsByKey.get(key) ?? []), flag]);
}

function valuesOf(card, filter) {
  if (filter === "classes") return card.classes;
  if (filter === "split") return [card.split];
  return [card.flag, ...(flagsByKey.get(card.key) ?? []), marks.has(card.key) ? MARKED : ""];
}

const FILTERS = ["classes", "split", "flag"];

function refresh() {
  for (const card of cards) {
    const chosen = FILTERS.filter((name) => filters[name].value);
    card.element.hidden = !chosen.every((name) => valuesOf(card, name).includes(filters[name].value));
    if (card.key) {
      const { label, exclude } = correctionOf(card.key);
      card.box.checked = exclude;
      card.element.classList.toggle("excluded", exclude);
      card.newLabel.textContent = label && label !== card.label ? `→ ${printable(label)}` : "";
    }
  }
  // A pair is shown whole if either side passes the filters.
  for (const group of document.querySelectorAll("[data-pair], [data-cards]")) {
    const members = [...group.querySelectorAll("[data-card]")];
    group.hidden = members.length > 0 && members.every((it) => it.hidden);
    if ("pair" in group.dataset) members.forEach((it) => (it.hidden = group.hidden));
  }
  filters.status.value = `${marks.size} marked here` + (inUse.size ? `, ${inUse.size} in use` : "");
}

function show(card) {
  current = card;
  const { label, exclude } = correctionOf(card.key);
  const picture = (card.element.querySelector("img") ?? card.element.closest("li")?.querySelector("img"));
  const facts = [card.label, card.split, card.flag, card.element.querySelector(".note")?.textContent];
  document.getElementById("viewer-title").textContent = printable(card.key);
  document.getElementById("viewer-note").textContent = printable(facts.filter(Boolean).join(" · "));
  document.getElementById("viewer-picture").replaceChildren(picture?.cloneNode() ?? "");
  document.getElementById("viewer-marks").hidden = !card.key;
  document.getElementById("viewer-label").hidden = !(settings.labels && card.label);
  fields.exclude.checked = exclude;
  fields.label.value = label;
  fields.label.placeholder = printable(card.label);
  fields.suggestion.hidden = !card.suggestion;
  fields.suggestion.textContent = `Label it ${printable(card.suggestion)}`;
  if (!viewer.open) viewer.showModal();
}

function move(step) {
  const shown = cards.filter((it) => it === current || (it.button && !it.element.hidden));
  show(shown[shown.indexOf(current) + step] ?? current);
}

// As store/corrections.py writes a cell, with the patterns of formats/formulas.py.
function cell(text) {
  const [code, beforeSign] = settings.formula.map((it) => new RegExp(it, "g"));
  const guarded = (code.test(text) ? text.replace(beforeSign, "$1'") : text).replace(/^# /, "'# ");
  return /[",;|\t\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

function download() {
  const rows = [...new Map([...inUse, ...marks])]
    .filter(([, it]) => it.label || it.exclude)
    .map(([key, it]) => `${cell(key)},${cell(it.label)},${it.exclude ? "true" : ""}\n`);
  const file = new Blob(["key,label,exclude\n", ...rows], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: "corrections.csv" }).click();
}

cards.forEach(addControls);
for (const name of FILTERS) {
  const values = new Set([...cards.flatMap((it) => valuesOf(it, name)), name === "flag" ? MARKED : ""]);
  filters[name].append(...[...values].filter(Boolean).map((it) => new Option(printable(it), it)));
}
document.getElementById("labels").append(...(settings.labels ?? []).map((it) => new Option("", it)));
controls.onchange = refresh;
filters.download.onclick = download;
fields.exclude.onchange = () => mark(current, { exclude: fields.exclude.checked });
fields.label.oninput = () => mark(current, { label: fields.label.value.trim() });
fields.suggestion.onclick = () => mark(current, { label: (fields.label.value = current.suggestion) });
fields.previous.onclick = () => move(-1);
fields.next.onclick = () => move(1);
viewer.onclose = () => current.button.focus();
viewer.onkeydown = (event) => {
  const actions = {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    x: () => current.key && fields.exclude.click(),
    l: () => fields.label.focus(),
  };
  const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (action && event.target !== fields.label && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    action();
  }
};
controls.hidden = cards.length === 0;
refresh();
