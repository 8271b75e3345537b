// The Search tab. The query is kept in the address, so that Back, Forward and links work.

import { byId, chooseFilesWith, element, errorNotice, iconButton, showBlob, warningNotice } from "./dom.js";
import { say } from "./language.js";
import { getJson, postFile } from "./requests.js";
import { cellText, forgetThumbnail, nameOf, showThumbnail, showThumbnailWhenNear } from "./thumbnails.js";
import { openViewer, setUpViewer } from "./viewer.js";

const PAGE = 60;
const FIELDS_SHOWN = 2;

// An address cannot hold a photo, so it holds a key to this map.
const photos = new Map();
let server;
let query = {};
let items = [];
let pending = null;

export function setUpSearch(info) {
  server = info;
  const { pictures, texts } = server.index;
  byId("among").value = pictures ? "images" : "texts";
  byId("among").hidden = !(pictures && texts);
  byId("among").addEventListener("change", () => go({ ...query }));
  if (!server.encodes_text) {
    byId("words").disabled = true;
    byId("words").dataset.placeholder = "photo_search_only";
    byId("search-button").hidden = true;
  }
  byId("search-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const words = byId("words").value.trim();
    go(words ? { q: words } : {});
  });
  chooseFilesWith(byId("choose-query"), byId("query-file"), (files) => searchByPhoto(files[0]));
  byId("show-more").addEventListener("click", loadMore);
  byId("grid").addEventListener("keydown", moveFocus);
  setUpViewer(searchLike);
}

export function searchByPhoto(file) {
  const key = String(Date.now());
  photos.set(key, file);
  go({ photo: key });
}

function searchLike(item) {
  go({ like: item.key });
}

function go(wanted) {
  const parameters = new URLSearchParams(wanted);
  if (!byId("among").hidden) {
    parameters.set("among", byId("among").value);
  }
  const address = `#search?${parameters}`;
  if (location.hash === address) {
    showSearch(parameters);
  } else {
    location.hash = address;
  }
}

/** Run the query that the address holds. */
export function showSearch(parameters) {
  query = Object.fromEntries(parameters);
  if (!photos.has(query.photo)) {
    delete query.photo; // The page was reloaded since.
  }
  byId("among").value = query.among ?? (server.index.pictures ? "images" : "texts");
  byId("words").value = query.q ?? "";
  byId("show-all").hidden = isBrowsing();
  showQuery();
  const hadFocus = byId("grid").contains(document.activeElement);
  byId("grid").querySelectorAll(".frame").forEach(forgetThumbnail);
  byId("grid").replaceChildren();
  items = [];
  if (hadFocus) {
    byId("results-title").focus({ preventScroll: true });
  }
  window.scrollTo(0, 0);
  loadMore();
}

function isBrowsing() {
  return !(query.q || query.like || query.photo);
}

function showQuery() {
  const frame = byId("query-picture");
  const title = byId("results-title");
  forgetThumbnail(frame);
  frame.hidden = !query.photo;
  if (query.photo) {
    showBlob(frame, photos.get(query.photo));
    title.textContent = say("similar_to", { name: photos.get(query.photo).name });
  } else if (query.like) {
    title.textContent = say("find_similar");
  } else if (query.q) {
    title.textContent = say("results_for", { words: query.q });
  } else {
    title.textContent = byId("among").value === "texts" ? say("all_texts") : say("all_pictures");
  }
}

async function showLikedItem(signal) {
  const item = await getJson(`entries/${encodeURIComponent(query.like)}`, {}, signal);
  byId("results-title").textContent = say("similar_to", { name: nameOf(item) });
  if (item.kind !== "text") {
    byId("query-picture").hidden = false;
    showThumbnail(byId("query-picture"), item.key);
  }
}

/** The next page of the grid, with its warnings. */
async function fetchMore(signal) {
  const among = byId("among").value;
  if (isBrowsing()) {
    const listing = await getJson("entries", { among, start: items.length, count: PAGE }, signal);
    return { added: listing.entries, warnings: [], total: listing.total };
  }
  const fields = { among, top: Math.min(items.length + PAGE, server.limits.top) };
  let result;
  if (query.photo) {
    const limit = server.limits.body_bytes;
    result = await postFile("search", { name: "file", file: photos.get(query.photo), fields, limit, signal });
  } else if (query.like) {
    if (!items.length) {
      await showLikedItem(signal);
    }
    result = await getJson("search", { like: query.like, ...fields }, signal);
  } else {
    result = await getJson("search", { q: query.q, ...fields }, signal);
  }
  const { index } = await getJson("info", {}, signal); // The index may have changed since the page was opened.
  const total = among === "texts" ? index.texts : index.pictures;
  const warnings = result.no_match ? [say("no_match"), ...result.warnings] : result.warnings;
  return { added: result.results.slice(items.length), warnings, total };
}

async function loadMore() {
  pending?.abort();
  pending = new AbortController();
  const signal = pending.signal;
  const note = byId("results-note");
  const wantsFocus = document.activeElement === byId("show-more");
  byId("show-more").hidden = true;
  byId("search-notices").replaceChildren();
  byId("grid").setAttribute("aria-busy", "true");
  note.textContent = say("searching");
  note.classList.add("working");
  try {
    const { added, warnings, total } = await fetchMore(signal);
    const tiles = added.map(tile);
    items.push(...added);
    byId("grid").append(...tiles);
    byId("search-notices").replaceChildren(...warnings.map(warningNotice));
    showTotals(total);
    if (wantsFocus) {
      tiles[0]?.firstChild.focus({ preventScroll: true });
    }
  } catch (error) {
    if (signal.aborted) {
      return;
    }
    note.textContent = "";
    byId("search-notices").replaceChildren(errorNotice(error, loadMore));
  }
  note.classList.remove("working");
  byId("grid").removeAttribute("aria-busy");
}

function showTotals(total) {
  const reachable = isBrowsing() ? total : Math.min(total, server.limits.top);
  byId("show-more").hidden = items.length >= reachable;
  const counts = { count: items.length, total };
  byId("results-note").textContent = isBrowsing() ? say("browsing_note", counts) : say("results_note", counts);
}

function tile(item) {
  const name = nameOf(item);
  const frame = element("span", { className: "frame" });
  const caption = element("span", { className: "caption" });
  const button = element("button", { type: "button", className: "tile", onclick: () => searchLike(item) }, frame, caption);
  const node = element("li", {}, button);
  button.title = say("similar_to", { name });
  if (item.kind === "text") {
    frame.append(element("span", { className: "quote" }, name));
    caption.append(element("span", { className: "name" }, item.id));
  } else {
    showThumbnailWhenNear(frame, item.key);
    const cells = Object.values(item.fields ?? {}).map(cellText).filter(Boolean).slice(0, FIELDS_SHOWN);
    caption.append(element("span", { className: "name" }, cells.join(" · ") || name));
    node.append(iconButton("enlarge", { label: "enlarge", name }, () => openViewer(items, item)));
  }
  if (item.kind === "video") {
    button.append(element("span", { className: "badge" }, say("video")));
  }
  if ("score" in item) {
    caption.append(element("span", { className: "number" }, item.score.toFixed(2)));
  }
  return node;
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
