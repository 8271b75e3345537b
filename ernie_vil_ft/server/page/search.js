// The Search tab, drawn from the address and from `state.results`.

import { byId, chooseFilesWith, element, iconButton, notice, showBlob } from "./dom.js";
import { drawFilters, filterBy } from "./filters.js";
import { language, say } from "./language.js";
import { nameOf, priceOf } from "./products.js";
import { PAGE, among, isBrowsing, listAddress, photos, searchByPhoto, searchFor, shownCount } from "./results.js";
import { addressOf, drawIfChanged, go, openTab, state } from "./state.js";
import { forgetThumbnail, showThumbnail } from "./thumbnails.js";
import { openViewer } from "./viewer.js";

// Where the visitor was in each list of results, by its address: {scroll, key}.
const positions = new Map();
// The list that is on the screen, at its position.
let settledList = null;
// The tiles, by all that they show.
let tiles = new Map();

export function setUpSearch() {
  history.scrollRestoration = "manual";
  byId("filters").open = window.innerWidth > 640;
  byId("among").addEventListener("change", (event) => {
    go({ ...state.place, tab: "search", among: event.target.value, where: [], shown: "" });
  });
  byId("search-form").addEventListener("submit", (event) => {
    event.preventDefault();
    searchFor({ q: byId("words").value.trim() });
  });
  chooseFilesWith(byId("choose-query"), byId("query-file"), (files) => searchByPhoto(files[0]));
  byId("show-all").addEventListener("click", () => searchFor({ where: [] }));
  byId("show-more").addEventListener("click", () => {
    byId("grid").lastChild.firstChild.focus({ preventScroll: true }); // The button hides, and Tab goes on from here.
    go({ ...state.place, tab: "search", shown: shownCount() + PAGE }, { replace: true });
  });
  byId("grid").addEventListener("keydown", moveFocus);
  byId("grid").addEventListener("focusin", rememberPosition);
  window.addEventListener("scroll", rememberPosition);
}

function rememberPosition() {
  if (settledList) {
    const key = document.activeElement.closest("#grid li")?.dataset.key ?? positions.get(settledList)?.key;
    positions.set(settledList, { scroll: window.scrollY, key });
  }
}

/** A new list starts at its top. One that the visitor comes back to is as it was left. */
function drawPosition() {
  const { list, isLoading, wasMissed } = state.results;
  if (list === settledList) {
    return;
  }
  settledList = null;
  if (isLoading || wasMissed) {
    return;
  }
  const { scroll = 0, key } = (state.cameBack && positions.get(list)) || {};
  window.scrollTo(0, scroll);
  if (document.activeElement === document.body && positions.size) {
    const tile = [...byId("grid").children].find((node) => node.dataset.key === key);
    (tile?.firstChild ?? byId("results-title")).focus({ preventScroll: true });
  }
  settledList = list;
}

function drawForm() {
  const { encodes_text: encodesText, index } = state.server;
  byId("among").hidden = !(index.pictures && index.texts);
  byId("among").value = among();
  byId("words").disabled = !encodesText;
  byId("words").placeholder = encodesText ? say("search_example") : say("photo_search_only");
  byId("search-button").hidden = !encodesText;
  drawIfChanged(byId("words"), listAddress(), (box) => (box.value = state.place.q ?? ""));
}

function title() {
  const { q, like, photo } = state.place;
  const { liked } = state.results;
  if (photo) {
    return photos.has(photo) ? say("similar_to", { name: photos.get(photo).name }) : say("search_by_photo");
  }
  if (like) {
    return liked ? say("similar_to", { name: nameOf(liked) }) : say("find_similar");
  }
  if (q) {
    return say("results_for", { words: q });
  }
  if (among() === "texts") {
    return say("all_texts");
  }
  return state.catalog.product ? say("all_products") : say("all_pictures");
}

/** With no match, the nearest rows are shown only when asked for. */
function shownItems() {
  const { items, noMatch } = state.results;
  return noMatch && !state.place.nearest ? [] : items;
}

function countNote() {
  const { isLoading, total } = state.results;
  const count = shownItems().length;
  if (isLoading) {
    return say("searching");
  }
  if (!count) {
    return "";
  }
  return isBrowsing() ? say("browsing_note", { count, total }) : say("results_note", { count });
}

function drawHeading() {
  const { liked, isLoading } = state.results;
  const file = photos.get(state.place.photo);
  byId("results-title").textContent = title();
  byId("results-note").textContent = countNote();
  byId("results-note").classList.toggle("working", isLoading);
  byId("show-all").hidden = isBrowsing();
  drawIfChanged(byId("query-picture"), [state.place.photo, liked?.key], (frame) => {
    forgetThumbnail(frame);
    frame.hidden = !file && (!liked || liked.kind === "text");
    if (file) {
      showBlob(frame, file);
    } else if (!frame.hidden) {
      showThumbnail(frame, liked.key);
    }
  });
}

function button(text, onclick) {
  return element("button", { type: "button", onclick }, text);
}

function notices() {
  const { items, noMatch, problem, warnings, isLoading, wasMissed } = state.results;
  const { where, nearest } = state.place;
  if (problem?.code === "photo-missing") {
    return [notice("error", problem.sentence, button(say("choose_photo"), () => byId("query-file").click()))];
  }
  const shown = warnings.map((warning) => notice("warning", warning));
  const ways = where.length ? [button(say("clear_filters"), () => filterBy([]))] : [];
  if (problem) {
    return [notice("error", problem.sentence, ...ways)];
  }
  if (noMatch && items.length && nearest) {
    return [notice("warning", say("nearest_note")), ...shown];
  }
  if (noMatch && items.length) {
    ways.push(button(say("show_nearest"), () => go({ ...state.place, nearest: "1" })));
  }
  if (!shownItems().length && !isLoading && !wasMissed) {
    return [notice("nothing", where.length ? say("no_match_filtered") : say("no_match"), ...ways), ...shown];
  }
  return shown;
}

function tile(item) {
  const name = nameOf(item);
  const findSimilar = () => searchFor({ like: item.key });
  const frame = element("span", { className: "frame" });
  const face = element("button", { type: "button", className: "tile", title: name }, frame);
  const node = element("li", {}, face);
  node.dataset.key = item.key;
  if (item.kind === "text") {
    frame.append(element("span", { className: "quote" }, name));
    face.onclick = findSimilar;
    return node;
  }
  showThumbnail(frame, item.key);
  face.onclick = () => openViewer(item);
  face.append(element("span", { className: "title" }, name), element("span", { className: "price" }, priceOf(item)));
  if (item.kind === "video") {
    face.append(element("span", { className: "badge" }, say("video")));
  }
  node.append(iconButton("search", say("similar_to", { name }), findSimilar));
  return node;
}

function drawGrid() {
  const { isLoading, hasMore } = state.results;
  const earlier = tiles;
  tiles = new Map();
  for (const item of shownItems()) {
    const face = JSON.stringify([language, item.key, nameOf(item), priceOf(item)]);
    tiles.set(face, earlier.get(face) ?? tile(item));
  }
  // A tile that stays is not moved, since that would take its focus.
  for (const [face, node] of earlier) {
    if (!tiles.has(face)) {
      forgetThumbnail(node.querySelector(".frame"));
      node.remove();
    }
  }
  const grid = byId("grid");
  let next = grid.firstChild;
  for (const node of tiles.values()) {
    if (node === next) {
      next = node.nextSibling;
    } else {
      grid.insertBefore(node, next);
    }
  }
  grid.setAttribute("aria-busy", isLoading);
  const isAtLimit = shownCount() >= state.server.limits.top;
  const wantsMore = Boolean(hasMore) && !isLoading && tiles.size > 0;
  byId("show-more").hidden = !wantsMore || isAtLimit;
  byId("narrow-down").hidden = !wantsMore || !isAtLimit;
}

export function drawSearch() {
  if (openTab() !== "search" || !state.results) {
    settledList = null;
    return;
  }
  byId("search-tab").hash = addressOf({ ...state.place, tab: "search", view: "" }); // It leads back to this query.
  drawForm();
  drawFilters();
  drawHeading();
  const { items, ...outcome } = state.results;
  drawIfChanged(byId("search-notices"), [outcome, items.length], (node) => node.replaceChildren(...notices()));
  drawGrid();
  drawPosition();
}

/** Arrow keys move through the grid. */
function moveFocus(event) {
  const nodes = [...byId("grid").children];
  const columns = nodes.filter((node) => node.offsetTop === nodes[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const target = nodes[nodes.indexOf(event.target.closest("li")) + step];
  if (target && !event.altKey && !event.metaKey) {
    event.preventDefault();
    target.firstChild.focus();
  }
}
