// The review in audit.html. Events change `state` or the stored work, and `draw` alone changes the screen.
// Users' text reaches the page only through textContent and attributes.
"use strict";

const byId = (id) => document.getElementById(id);
const { key, hasTags, classes, issues, earlier } = JSON.parse(byId("content").textContent);
const classByLabel = new Map(classes.map((entry) => [entry.label, entry]));
const ACTIONS = ["keep", "relabel", "drop"];
const STORAGE_KEY = `ernie-ft-review-${key}`;
const PICTURES_SHOWN = 6;
const END = issues.length;
// A decision that comes sooner was meant for the picture before.
const MILLISECONDS_TO_SEE = 300;

const state = {
  // The work, which all tabs share. A decision is {action, labels}, under its issue's index.
  decisions: {},
  isDownloaded: true,
  // An issue's index, or END.
  current: END,
  wasSeen: false,
  skipped: new Set(),
  // What each decision of this tab replaced, for undo.
  replaced: [],
  // While the list of classes is open: {labels, words}.
  choice: null,
  showsNextStep: false,
};
let isStored = true;
let seenTimer;

// The work

// Some browsers give a local file no storage. The work then stays in this tab, and closing it asks first.
function recall() {
  try {
    if (isStored) {
      Object.assign(state, JSON.parse(localStorage.getItem(STORAGE_KEY)));
    }
  } catch {
    isStored = false;
  }
}

/** Change the latest work, to which another tab may have added. */
function changeWork(change) {
  recall();
  change();
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ decisions: state.decisions, isDownloaded: state.isDownloaded }));
  } catch {
    isStored = false;
  }
}

function setDecision(index, decision) {
  changeWork(() => {
    delete state.decisions[index];
    if (decision) {
      state.decisions[index] = decision;
    }
    state.isDownloaded = false;
  });
}

function undecided() {
  return [...issues.keys()].filter((index) => !state.decisions[index]);
}

function areSame(labels, others) {
  return labels.length === others.length && labels.every((label) => others.includes(label));
}

/** What Relabel gives the current picture, or null. */
function proposal() {
  return state.decisions[state.current]?.labels ?? issues[state.current].suggested;
}

function labelCell(labels) {
  if (!labels?.length) {
    return "";
  }
  return hasTags ? JSON.stringify(labels) : classByLabel.get(labels[0]).cell;
}

function correctionsCsv() {
  const rows = [["image_id", "action", "label"], ...earlier];
  for (const [index, { action, labels }] of Object.entries(state.decisions)) {
    rows.push([issues[index].cell, action, labelCell(labels)]);
  }
  const quoted = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return rows.map((row) => row.map(quoted).join(",") + "\r\n").join("");
}

// What the reviewer does

function update(changes) {
  Object.assign(state, changes);
  draw();
}

function goTo(index) {
  clearTimeout(seenTimer);
  seenTimer = setTimeout(() => update({ wasSeen: true }), MILLISECONDS_TO_SEE);
  update({ current: index, wasSeen: false, choice: null });
  document.querySelector("main").scrollTop = 0;
}

function goToUndecided(after = -1) {
  const left = undecided();
  goTo(left.find((index) => index > after) ?? left[0] ?? END);
}

function canDecide() {
  return state.current !== END && state.wasSeen;
}

function decide(action, labels = undefined) {
  if (!canDecide()) {
    return;
  }
  state.replaced.push([state.current, state.decisions[state.current]]);
  setDecision(state.current, { action, labels });
  goToUndecided(state.current);
}

function relabel() {
  if (!canDecide() || !classes.length) {
    return;
  }
  if (proposal()) {
    decide("relabel", proposal());
  } else {
    choose();
  }
}

function choose() {
  const labels = proposal() ?? issues[state.current].labels;
  update({ choice: { labels, words: "" } });
  byId("choices").querySelector(":checked")?.scrollIntoView({ block: "center" });
}

function matchesWords(entry) {
  return entry.name.toLowerCase().includes(state.choice.words.trim().toLowerCase());
}

function findClass(words) {
  state.choice.words = words;
  if (!hasTags) {
    const found = classes.filter(matchesWords);
    const best = found.find((entry) => entry.label.toLowerCase() === words.trim().toLowerCase()) ?? found[0];
    state.choice.labels = best ? [best.label] : [];
  }
  draw();
}

function tick(label, isTicked) {
  const others = hasTags ? state.choice.labels.filter((other) => other !== label) : [];
  state.choice.labels = isTicked ? [...others, label] : others;
  draw();
}

function applyChoice() {
  const labels = [...state.choice.labels].sort();
  if (areSame(labels, issues[state.current].labels)) {
    decide("keep");
  } else {
    decide("relabel", labels);
  }
}

function skip() {
  state.skipped.add(state.current);
  goTo(state.current + 1);
}

function undo() {
  const [index, decision] = state.replaced.pop();
  setDecision(index, decision);
  goTo(index);
}

// A page is not told whether a download succeeds, so it never says so.
function download() {
  changeWork(() => (state.isDownloaded = true));
  const link = document.createElement("a");
  // Excel takes a file for UTF-8 only if it starts with the mark.
  link.href = URL.createObjectURL(new Blob(["\ufeff", correctionsCsv()], { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
  update({ showsNextStep: true });
}

// The screen

function source(base64) {
  return `data:image/jpeg;base64,${base64}`;
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function image(base64, loading = "eager") {
  return element("img", { alt: "", loading, src: source(base64) });
}

/** Name `labels`. Those that `others` lacks stand out, and the pictures are of them. */
function drawLabels(section, labels, others) {
  const differing = (labels ?? []).filter((label) => !others?.includes(label));
  const names = (labels ?? []).map((label) => {
    return element("span", { className: differing.includes(label) ? "differs" : "" }, classByLabel.get(label).name);
  });
  const isUntagged = hasTags && labels?.length === 0;
  const parts = isUntagged ? [byId("no-tag").content.cloneNode(true)] : names.flatMap((name) => [" + ", name]).slice(1);
  section.querySelector(".name").replaceChildren(...parts);
  section.hidden = parts.length === 0;

  const each = Math.ceil(PICTURES_SHOWN / differing.length);
  const pictures = differing.flatMap((label) => classByLabel.get(label).typical.slice(0, each));
  section.querySelector(".pictures").replaceChildren(...pictures.slice(0, PICTURES_SHOWN).map((one) => image(one)));
}

function drawSuspect(issue, decision) {
  byId("position").textContent = `${state.current + 1}.`;
  byId("outlier").hidden = issue.kind !== "outlier";
  byId("wrong-label").hidden = issue.kind === "outlier";
  byId("skipped").hidden = Boolean(decision) || !state.skipped.has(state.current);
  for (const action of ACTIONS) {
    byId(`did-${action}`).hidden = decision?.action !== action;
  }
  byId("picture").src = source(issue.picture);
  byId("image-id").textContent = `${issue.split} · ${issue.image_id}`;
  byId("image-id").title = issue.image_id;
  byId("moved-to").hidden = decision?.action !== "relabel";
  byId("or-is-it").hidden = decision?.action === "relabel";
  drawLabels(byId("labelled"), issue.labels, proposal());
  drawLabels(byId("proposed"), proposal(), issue.labels);
}

function drawEnd() {
  const left = undecided().length;
  byId("done").hidden = left > 0;
  byId("unfinished").hidden = left === 0;
  byId("undecided").textContent = left.toLocaleString("en");
  for (const action of ACTIONS) {
    const decisions = Object.values(state.decisions).filter((decision) => decision.action === action);
    byId(`count-${action}`).textContent = decisions.length.toLocaleString("en");
  }
}

function drawButtons(decision) {
  for (const action of ACTIONS) {
    // Not `disabled`, which would take the keyboard's focus away after each decision.
    byId(action).setAttribute("aria-disabled", !canDecide() || (action === "relabel" && !classes.length));
    byId(action).setAttribute("aria-pressed", decision?.action === action);
  }
  byId("choose").disabled = state.current === END || !classes.length;
  byId("previous").disabled = state.current === 0;
  byId("next").disabled = state.current === END;
  byId("undo").disabled = state.replaced.length === 0;
}

function drawProgress() {
  byId("decided").textContent = Object.keys(state.decisions).length.toLocaleString("en");
  byId("unsaved").hidden = state.isDownloaded;
  const strip = byId("suspects");
  [...strip.children].forEach((tile, index) => {
    tile.className = state.decisions[index]?.action ?? "";
    tile.setAttribute("aria-current", index === state.current);
  });
  const tile = strip.children[state.current];
  if (tile && !state.wasSeen) {
    strip.scrollLeft = tile.offsetLeft - (strip.clientWidth - tile.offsetWidth) / 2;
  }
}

function drawDialog(dialog, isOpen) {
  if (isOpen && !dialog.open) {
    dialog.showModal();
  } else if (!isOpen && dialog.open) {
    dialog.close();
  }
}

function drawChoice() {
  const { labels, words } = state.choice;
  byId("chooser-picture").src = source(issues[state.current].picture);
  if (byId("find").value !== words) {
    byId("find").value = words; // Setting it while Chinese is being typed would end the word.
  }
  [...byId("choices").children].forEach((row, index) => {
    const isTicked = labels.includes(classes[index].label);
    row.control.checked = isTicked;
    row.hidden = !isTicked && !matchesWords(classes[index]);
  });
  byId("chosen").textContent = labels.map((label) => classByLabel.get(label).name).join(" + ");
  byId("apply").disabled = !hasTags && labels.length === 0;
}

function draw() {
  const decision = state.decisions[state.current];
  byId("review").hidden = state.current === END;
  byId("end").hidden = state.current !== END;
  if (state.current === END) {
    drawEnd();
  } else {
    drawSuspect(issues[state.current], decision);
  }
  drawButtons(decision);
  drawProgress();
  drawDialog(byId("chooser"), state.choice !== null);
  if (state.choice) {
    drawChoice();
  }
  drawDialog(byId("next-step"), state.showsNextStep);
  if (state.showsNextStep) {
    byId("csv").value = correctionsCsv();
  }
}

// Events

const BUTTON_FOR_KEY = {
  k: "keep",
  r: "relabel",
  d: "drop",
  c: "choose",
  u: "undo",
  s: "save",
  arrowleft: "previous",
  arrowright: "next",
};

function onKey(event) {
  // A key that is held down may browse, but must not press a button again and again.
  if (event.repeat && event.key === "Enter") {
    event.preventDefault();
  }
  const isInDialog = state.choice || state.showsNextStep;
  const isOnLanguages = event.target.name === "language" && event.key.startsWith("Arrow");
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  const button = BUTTON_FOR_KEY[event.key.toLowerCase()];
  if (!button || isInDialog || isOnLanguages || isShortcut) {
    return;
  }
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) {
    byId(button).click();
  }
}

function listSuspects() {
  issues.forEach((issue, index) => {
    const properties = { title: issue.image_id, tabIndex: -1, onclick: () => goTo(index) };
    byId("suspects").append(element("button", properties, image(issue.picture, "lazy")));
  });
}

function listClasses() {
  for (const { label, name, typical } of classes) {
    const onchange = (event) => tick(label, event.target.checked);
    const box = element("input", { type: hasTags ? "checkbox" : "radio", name: "class", onchange });
    const pictures = typical.slice(0, 2).map((one) => image(one, "lazy"));
    byId("choices").append(element("label", {}, box, element("span", {}, name), ...pictures));
  }
}

function listenToButtons() {
  const deciding = { keep: () => decide("keep"), relabel, drop: () => decide("drop") };
  for (const [id, act] of Object.entries(deciding)) {
    // The second half of a slow double click comes after the next picture is shown.
    byId(id).addEventListener("click", (event) => event.detail < 2 && act());
  }
  byId("choose").addEventListener("click", choose);
  byId("previous").addEventListener("click", () => goTo(state.current - 1));
  byId("next").addEventListener("click", skip);
  byId("undo").addEventListener("click", undo);
  byId("resume").addEventListener("click", () => goToUndecided());
  byId("save").addEventListener("click", download);
  byId("finish").addEventListener("click", download);
}

function listenToDialogs() {
  byId("find").addEventListener("input", (event) => findClass(event.target.value));
  byId("chooser-form").addEventListener("submit", (event) => {
    event.preventDefault();
    applyChoice();
  });
  const closeDialogs = () => update({ choice: null, showsNextStep: false });
  byId("cancel").addEventListener("click", closeDialogs);
  byId("close").addEventListener("click", closeDialogs);
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.addEventListener("cancel", closeDialogs);
  }
}

function start() {
  listSuspects();
  listClasses();
  listenToButtons();
  listenToDialogs();
  document.addEventListener("keydown", onKey);
  // A page that Back brings out of the browser's cache has missed the other tabs' events.
  for (const name of ["storage", "pageshow"]) {
    window.addEventListener(name, () => {
      recall();
      draw();
    });
  }
  // A private window forgets its storage too.
  window.addEventListener("beforeunload", (event) => state.isDownloaded || event.preventDefault());
  recall();
  goToUndecided();
}

storageIsReady.then(start);
