// The Classify tab: a card for each photo, with its best classes as bars.

import { byId, chooseFilesWith, element, errorNotice, iconButton, showBlob, warningNotice } from "./dom.js";
import { say } from "./language.js";
import { postFile, taskQueue } from "./requests.js";

const BARS = 3;
const CLASSES_NAMED = 12;

const enqueue = taskQueue(4);
const cards = new Set();
const warnings = new Set();
let server;
let findSimilar;
let ownLabels = "";

export function setUpClassify(info, onFindSimilar) {
  server = info;
  findSimilar = onFindSimilar;
  chooseFilesWith(byId("choose-photos"), byId("photo-files"), addPhotos);
  byId("labels-form").hidden = !server.encodes_text;
  byId("labels-form").addEventListener("submit", (event) => {
    event.preventDefault();
    useLabels(byId("labels").value.trim());
  });
  byId("reset-labels").addEventListener("click", () => {
    byId("labels").value = "";
    byId("labels").focus();
    useLabels("");
  });
  byId("precision").addEventListener("change", refreshClassify);
  byId("clear-photos").addEventListener("click", () => cards.forEach(remove));
  useLabels("");
}

export function addPhotos(files) {
  const added = files.map(newCard);
  byId("cards").prepend(...added.map((card) => card.node));
  added.forEach(classify);
  showCount();
}

/** Ask again about every photo, after a setting or the language has changed. */
export function refreshClassify() {
  useLabels(ownLabels);
}

function takesPrecision() {
  return server.takes_min_precision && !ownLabels;
}

function classesNote() {
  if (ownLabels) {
    return say("own_labels_note");
  }
  if (!server.classes.length) {
    return say("no_classes_note");
  }
  const names = server.classes.slice(0, CLASSES_NAMED).map((known) => known.name);
  if (server.classes.length > CLASSES_NAMED) {
    names.push("…");
  }
  const values = { count: server.classes.length, names: names.join(say("comma")) };
  return server.has_tags ? say("tags_note", values) : say("classes_note", values);
}

function useLabels(labels) {
  ownLabels = labels;
  byId("reset-labels").hidden = !ownLabels || !server.classes.length;
  byId("precision-control").hidden = !takesPrecision();
  byId("classes-note").textContent = classesNote();
  warnings.clear();
  showWarnings([]);
  cards.forEach(classify);
}

function showWarnings(added) {
  added.forEach((warning) => warnings.add(warning));
  byId("classify-notices").replaceChildren(...[...warnings].map(warningNotice));
}

function showCount() {
  byId("classify").classList.toggle("has-photos", cards.size > 0);
  byId("clear-photos").hidden = cards.size === 0;
}

function newCard(file) {
  const card = { file, answer: element("div", { className: "answer" }), pending: null };
  const frame = element("div", { className: "frame" });
  showBlob(frame, file);
  const footer = element("footer", {}, element("span", { className: "name soft", title: file.name }, file.name));
  if (server.index) {
    footer.append(iconButton("search", { label: "find_similar" }, () => findSimilar(file)));
  }
  footer.append(iconButton("close", { label: "remove" }, () => remove(card)));
  card.node = element("li", { className: "card" }, frame, card.answer, footer);
  cards.add(card);
  return card;
}

function remove(card) {
  card.pending?.abort();
  card.node.remove();
  cards.delete(card);
  showCount();
  byId("choose-photos").focus({ preventScroll: true });
}

function classify(card) {
  card.pending?.abort(); // An answer for the earlier labels must not arrive after this one.
  card.pending = new AbortController();
  const signal = card.pending.signal;
  if (!ownLabels && !server.classes.length) {
    card.answer.replaceChildren(element("p", { className: "soft" }, say("no_classes_note")));
    return;
  }
  const fields = { top: BARS };
  if (ownLabels) {
    fields.labels = ownLabels;
  }
  if (takesPrecision() && byId("precision").value) {
    fields.min_precision = byId("precision").value;
  }
  card.node.setAttribute("aria-busy", "true");
  card.answer.replaceChildren(element("p", { className: "soft working" }, say("classifying")));
  enqueue(async () => {
    try {
      const limit = server.limits.body_bytes;
      const result = await postFile("predict", { name: "files", file: card.file, fields, limit, signal });
      card.answer.replaceChildren(...answerFor(result.predictions[0]));
      showWarnings(result.warnings);
    } catch (error) {
      if (signal.aborted) {
        return;
      }
      card.answer.replaceChildren(errorNotice(error, () => classify(card)));
    }
    card.node.removeAttribute("aria-busy");
  });
}

function answerFor(prediction) {
  const best = prediction.top[0];
  const isSure = prediction.accepted ?? best.score >= server.sure_probability;
  const heading = element("h2");
  const bars = element("ol", { className: "bars" }, ...(prediction.tags?.length ? prediction.tags : prediction.top).map(bar));
  if (prediction.unknown) {
    heading.append(element("span", { className: "mark unknown", title: say("unknown_hint") }, say("unknown")));
    bars.classList.add("muted");
  } else if (prediction.tags?.length) {
    heading.append(prediction.tags.map((tag) => tag.name).join(say("comma")));
  } else if (prediction.tags) {
    heading.append(element("span", { className: "mark unsure" }, say("no_tag")));
    bars.classList.add("muted");
  } else if (isSure) {
    heading.append(best.name);
  } else {
    heading.append(best.name, " ", element("span", { className: "mark unsure" }, say("unsure")));
  }
  return [heading, bars];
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
