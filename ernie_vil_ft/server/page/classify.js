// The Classify tab: a card for each photo, with its classes as bars. The address holds the labels and the precision.

import { byId, chooseFilesWith, element, iconButton, notice, showBlob } from "./dom.js";
import { language, say } from "./language.js";
import { Outage, Refusal, inTurn, postFile, refreshServer } from "./requests.js";
import { searchByPhoto } from "./results.js";
import { addressOf, drawIfChanged, go, openTab, state, update } from "./state.js";

const BARS = 3;
// More would push the answers off the screen, so they are folded.
const CLASSES_SHOWN_AT_FIRST = window.innerWidth > 640 ? 40 : 8;
const SEPARATORS = /[,，、;；|｜\t\n]/;
const CHINESE = /\p{Script=Han}/u;

export function setUpClassify() {
  chooseFilesWith(byId("choose-photos"), byId("photo-files"), addPhotos);
  const applyLabels = () => choose({ labels: byId("labels").value.trim() });
  byId("labels").addEventListener("input", () => update());
  byId("labels").addEventListener("change", applyLabels);
  byId("labels-form").addEventListener("submit", (event) => {
    event.preventDefault();
    applyLabels();
  });
  byId("reset-labels").addEventListener("click", () => {
    choose({ labels: "" });
    byId("labels").focus();
  });
  byId("precision").addEventListener("change", (event) => choose({ precision: event.target.value }));
  byId("clear-photos").addEventListener("click", () => remove(state.cards));
}

function choose(settings) {
  go({ ...state.place, tab: "classify", ...settings });
}

/** The names in a list as people type it. Spaces part only a list of Chinese words that has no other separator. */
function namesIn(text) {
  const words = text.split(/\s+/);
  const isSpaced = !SEPARATORS.test(text) && words.every((word) => CHINESE.test(word));
  const names = (isSpaced ? words : text.split(SEPARATORS)).map((name) => name.trim().replace(/。$/, ""));
  return [...new Set(names.filter(Boolean))];
}

/** The visitor's labels as classes, or null. A trained class may be typed by its name, as the page lists it. */
function ownClasses() {
  const { classes, encodes_text: encodesText } = state.server;
  if (!state.place.labels || !encodesText) {
    return null;
  }
  return namesIn(state.place.labels).map((name) => {
    const trained = classes.find((known) => known.label === name) ?? classes.find((known) => known.name === name);
    return trained ?? { label: name, name, isNew: true };
  });
}

function classesInUse() {
  return ownClasses() ?? state.server.classes;
}

function areAllTrained() {
  return !classesInUse().some((known) => known.isNew);
}

function givesTags() {
  return state.server.has_tags && areAllTrained();
}

function hasEnoughClasses() {
  return classesInUse().length >= (givesTags() ? 1 : 2);
}

function takesPrecision() {
  return state.server.takes_min_precision && !ownClasses();
}

function precision() {
  const isOffered = [...byId("precision").options].some((option) => option.value === state.place.precision);
  return takesPrecision() && isOffered ? state.place.precision : "";
}

export async function addPhotos(files) {
  update({ cards: [...files.map((file) => ({ file })), ...state.cards] });
  await refreshServer().catch((error) => error instanceof Outage || Promise.reject(error));
  classifyCards();
}

function remove(cards) {
  cards.forEach((card) => card.pending?.abort());
  update({ cards: state.cards.filter((card) => !cards.includes(card)) });
  byId("choose-photos").focus({ preventScroll: true });
}

/** Ask about each photo whose answer is not for the labels, the precision and the language in use. */
export function classifyCards() {
  if (openTab() !== "classify") {
    return;
  }
  const top = Math.min(classesInUse().length, state.server.limits.top);
  const fields = { top, labels: ownClasses()?.map((known) => known.label), min_precision: precision() };
  const request = JSON.stringify([fields, classesInUse(), language]);
  for (const card of state.cards.filter((card) => card.request !== request || card.answer?.wasMissed)) {
    card.pending?.abort();
    Object.assign(card, { request, answer: null, pending: new AbortController() });
    if (hasEnoughClasses()) {
      classify(card, fields, card.pending.signal);
    }
  }
  update();
}

async function classify(card, fields, signal) {
  try {
    const { predictions, warnings } = await inTurn(() => postFile("predict", "files", card.file, fields, signal));
    card.answer = { prediction: predictions[0], warnings };
  } catch (error) {
    if (signal.aborted) {
      return;
    }
    if (!(error instanceof Outage || error instanceof Refusal)) {
      throw error;
    }
    card.answer = error instanceof Outage ? { wasMissed: true } : { refusal: error.message };
  }
  update();
}

function bar({ name, score }) {
  const fill = element("span");
  fill.style.width = `${100 * score}%`;
  return element(
    "li",
    {},
    element("span", { className: "name", title: name }, name),
    element("span", { className: "number" }, `${(100 * score).toFixed(1)}%`),
    element("span", { className: "bar" }, fill),
  );
}

function mark(kind, text, title = "") {
  return element("span", { className: `mark ${kind}`, title }, text);
}

function headingOf(prediction) {
  const { top, tags, unknown, accepted } = prediction;
  // `unknown` compares a photo with the training photos, so it says nothing of a new label.
  if (unknown && areAllTrained()) {
    return [mark("unknown", say("unknown"), say("unknown_hint"))];
  }
  if (tags) {
    return [tags.length ? tags.map((tag) => tag.name).join(say("comma")) : mark("unsure", say("no_tag"))];
  }
  const isSure = accepted ?? top[0].score >= state.server.sure_probability;
  return isSure ? [top[0].name] : [top[0].name, " ", mark("unsure", say("unsure"))];
}

function otherBars(others) {
  const list = element("ol", { className: "bars" });
  const ontoggle = () => list.replaceChildren(...others.map(bar));
  return element("details", { ontoggle }, element("summary", {}, say("others", { count: others.length })), list);
}

function answerOf({ answer }) {
  if (!hasEnoughClasses()) {
    return [element("p", { className: "soft" }, say("too_few_labels"))];
  }
  if (!answer) {
    return [element("p", { className: "soft working" }, say("classifying"))];
  }
  if (!answer.prediction) {
    return [answer.wasMissed ? element("p", { className: "soft" }, say("no_answer")) : notice("error", answer.refusal)];
  }
  const { top, tags, unknown } = answer.prediction;
  const best = top.length > BARS + 1 ? top.slice(0, BARS) : top; // Folding one bar away saves no room.
  const first = tags?.length ? tags : best;
  const others = top.filter((scored) => !first.some(({ label }) => label === scored.label));
  const isMuted = (unknown && areAllTrained()) || tags?.length === 0;
  return [
    element("h2", {}, ...headingOf(answer.prediction)),
    element("ol", { className: isMuted ? "bars muted" : "bars" }, ...first.map(bar)),
    ...(others.length ? [otherBars(others)] : []),
  ];
}

function cardNode(card) {
  const { file } = card;
  const frame = element("div", { className: "frame" });
  showBlob(frame, file);
  return element("li", { className: "card" }, frame, element("div", { className: "answer" }), element("footer"));
}

function footerOf(card) {
  const { file } = card;
  const parts = [element("span", { className: "name soft", title: file.name }, file.name)];
  if (state.server.index) {
    parts.push(iconButton("search", say("find_similar"), () => searchByPhoto(file)));
  }
  return [...parts, iconButton("close", say("remove"), () => remove([card]))];
}

function drawCards() {
  const list = byId("cards");
  const nodes = state.cards.map((card) => (card.node ??= cardNode(card)));
  [...list.children].filter((node) => !nodes.includes(node)).forEach((node) => node.remove());
  list.prepend(...nodes.filter((node) => !node.isConnected));
  for (const card of state.cards) {
    const [, answer, footer] = card.node.children;
    const stage = Object.keys(card.answer ?? {});
    drawIfChanged(answer, [card.request, stage], () => answer.replaceChildren(...answerOf(card)));
    drawIfChanged(footer, null, () => footer.replaceChildren(...footerOf(card)));
  }
  byId("classify").classList.toggle("has-photos", nodes.length > 0);
  byId("clear-photos").hidden = nodes.length === 0;
  const warnings = [...new Set(state.cards.flatMap((card) => card.answer?.warnings ?? []))];
  drawIfChanged(byId("classify-notices"), warnings, (node) => {
    node.replaceChildren(...warnings.map((warning) => notice("warning", warning)));
  });
}

function classesNote() {
  const count = classesInUse().length;
  if (!hasEnoughClasses()) {
    return ownClasses() ? say("too_few_labels") : say("no_classes_note");
  }
  if (givesTags()) {
    return say("tags_note", { count });
  }
  return areAllTrained() ? say("classes_note", { count }) : say("own_labels_note", { count });
}

function drawControls() {
  const { server, place } = state;
  const labels = place.labels ?? "";
  byId("labels-form").hidden = !server.encodes_text;
  drawIfChanged(byId("labels"), labels, (box) => (box.value = labels));
  byId("not-applied").hidden = byId("labels").value.trim() === labels.trim();
  byId("reset-labels").hidden = !labels || !server.classes.length;
  byId("precision-control").hidden = !takesPrecision();
  byId("precision").options[0].text = say("below_score", { percent: 100 * server.sure_probability });
  byId("precision").value = precision();
  byId("classes-note").textContent = classesNote();
  const names = classesInUse().map((known) => known.name);
  drawIfChanged(byId("classes"), names, (list) => {
    list.replaceChildren(...names.map((name) => element("li", { className: "chip" }, name)));
    list.parentNode.open = names.length <= CLASSES_SHOWN_AT_FIRST;
  });
}

export function drawClassify() {
  if (openTab() === "classify") {
    byId("classify-tab").hash = addressOf({ ...state.place, tab: "classify" }); // It leads back to these labels.
    drawControls();
    drawCards();
  }
}
