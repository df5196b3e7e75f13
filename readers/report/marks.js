// Corrections: making, undoing and downloading them, and choosing a label.
let corrections = new Map(inUse);
const undoable = [];
let saving = Promise.resolve();

const correctionOf = (item) => corrections.get(item.target) ?? UNMARKED;
const sourceLabelOf = (item) => (inUse.get(item.target)?.label ? (item.sourceLabel ?? "?") : item.label);
// Once it is applied, a label is shown as it was stored, which a function or --map-class may change.
const labelOf = (item) => (correctionOf(item).label === (inUse.get(item.target)?.label ?? "") ? item.label : correctionOf(item).label || sourceLabelOf(item));
const classesIn = (label) => (label.startsWith('["') ? JSON.parse(label) : label.split(/[;,]/).map((it) => it.trim()).filter(Boolean));
const labelText = (label) => printable(settings.labels === "several" || HAS_LAYER ? classesIn(label).join(", ") : label);
const canRelabel = (item) => Boolean(settings.labels) && item.isLabelled;

// Changes are saved one after another, and each is worked out from what the one before left.
function inTurn(work) {
  saving = saving.then(work).then(showCorrections, showError);
  return saving;
}

function correct(targets, changeOf) {
  return inTurn(async () => {
    const changes = targets.map((it) => [it.target, changeOf(it)]);
    const inverse = changes.map(([key, change]) => {
      const before = corrections.get(key) ?? UNMARKED;
      return [key, Object.fromEntries(Object.keys(change).map((name) => [name, before[name]]))];
    });
    corrections = await source.save(changes);
    undoable.push(inverse);
  });
}

const undo = () =>
  inTurn(async () => {
    if (undoable.length) corrections = await source.save(undoable.at(-1));
    undoable.pop();
  });
const reloadCorrections = () => inTurn(async () => (corrections = await source.corrections()));
const unmark = (items) => correct(items, () => UNMARKED);

function toggleExcluded(items) {
  let exclude;
  return correct(items, () => ({ exclude: (exclude ??= !items.every((it) => correctionOf(it).exclude)) }));
}

function relabel(items, labelFor) {
  return correct(items.filter(canRelabel), (item) => {
    const label = labelFor(item);
    return { label: label === sourceLabelOf(item) ? "" : label };
  });
}

// Examples with several classes gain one or, if all have it, lose it. None loses its last.
function choosing(items, name) {
  if (settings.labels !== "several") return () => name;
  let loses;
  return (item) => {
    loses ??= items.every((it) => classesIn(labelOf(it)).includes(name));
    const now = classesIn(labelOf(item));
    const names = loses && now.length > 1 ? now.filter((it) => it !== name) : [...new Set([...now, name])];
    return names.some((it) => /[;,]|^\[/.test(it)) ? JSON.stringify(names) : names.join(";");
  };
}

function pickLabel(items, onward) {
  if (!(items = items.filter(canRelabel)).length) return;
  const [picker, text, list] = [byId("picker"), byId("picker-text"), byId("picker-choices")];
  const isNumber = { number: /^-?\d+(\.\d+)?(e-?\d+)?$/, "whole number": /^-?\d+$/ }[settings.labels];
  const added = [...corrections.values()].map((it) => it.label).filter((it) => it && settings.labels === "one");
  const classes = [...new Set([...settings.classes, ...added])];
  let choices = [];
  let chosen = 0;
  function finish(labelFor) {
    picker.close();
    relabel(items, labelFor);
  }
  function refresh() {
    const typed = text.value.trim().toLowerCase();
    const rank = (name) => (name.toLowerCase() === typed ? 0 : name.toLowerCase().startsWith(typed) ? 1 : 2);
    choices = classes.filter((it) => it.toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b)).slice(0, 100);
    if (isNumber) choices = isNumber.test(typed) ? [typed] : [];
    list.replaceChildren(
      ...choices.map((name, n) => make("div", { role: "option", ariaSelected: String(n === chosen), onclick: () => finish(choosing(items, name)) }, printable(name))),
    );
    list.children[chosen]?.scrollIntoView({ block: "nearest" });
    byId("picker-new").hidden = Boolean(isNumber) || !typed || rank(choices[0] ?? "") === 0;
    byId("picker-new").textContent = `Make a new class “${printable(text.value.trim())}”`;
  }
  text.oninput = () => ((chosen = 0), refresh());
  picker.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const goesOn = event.key === "ArrowRight" && text.value && text.selectionStart === text.value.length;
    if (event.target !== text || !(step || goesOn || event.key === "Enter")) return;
    event.preventDefault();
    if (step) {
      chosen = Math.max(Math.min(chosen + step, choices.length - 1), 0);
      refresh();
    } else if (choices.length) {
      const name = choices[chosen];
      finish(choosing(items, name));
      if (goesOn) onward();
    }
  };
  byId("picker-new").onclick = () => {
    const name = text.value.trim();
    finish(choosing(items, name));
  };
  byId("picker-clear").onclick = () => finish(sourceLabelOf);
  byId("picker-close").onclick = () => picker.close();
  byId("picker-title").textContent = `Relabel ${items.length > 1 ? counted(items.length, "example") : printable(items[0].key)}`;
  text.placeholder = isNumber ? `Type a ${settings.labels}${settings.hasFunction ? ", as the source would have it" : ""}` : settings.labels === "one" ? "Find a class" : "Find a class to add or remove";
  text.value = "";
  picker.showModal();
  refresh();
}

// As store/corrections.py writes a cell, with the patterns of formats/formulas.py.
function csvCell(text) {
  const [code, beforeSign] = settings.formula.map((it) => new RegExp(it, "g"));
  const guarded = (code.test(text) ? text.replace(beforeSign, "$1'") : text).replace(/^# /, "'# ");
  return /[",;|\t\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

async function download() {
  await reloadCorrections();
  const rows = [...corrections].map(([key, it]) => `${csvCell(key)},${csvCell(it.label)},${it.exclude ? "true" : ""}\n`);
  const file = new Blob(["key,label,exclude\n", ...rows], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: "corrections.csv" }).click();
}
