// One product of the grid, enlarged, with all that the index knows of it. The address says which.

import { byId, element } from "./dom.js";
import { say } from "./language.js";
import { cellText, nameOf, priceOf } from "./products.js";
import { searchFor } from "./results.js";
import { drawIfChanged, go, state } from "./state.js";
import { showThumbnail } from "./thumbnails.js";

const OPENED_FROM_GRID = "opened from the grid";
// The product that was enlarged last. Its tile gets the focus back.
let lastKey = null;

export function setUpViewer() {
  const viewer = byId("viewer");
  byId("viewer-previous").addEventListener("click", () => step(-1));
  byId("viewer-next").addEventListener("click", () => step(1));
  byId("viewer-close").addEventListener("click", close);
  byId("viewer-similar").addEventListener("click", () => searchFor({ like: state.place.view }));
  viewer.addEventListener("click", (event) => event.target === viewer && close());
  // Escape closes the dialog by itself, and the address follows.
  viewer.addEventListener("close", () => viewedItem() && !viewer.open && close());
  viewer.addEventListener("close", () => byId("grid").querySelector(`[data-key="${lastKey}"] .tile`)?.focus());
  viewer.addEventListener("keydown", (event) => {
    const distance = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (distance && !event.altKey && !event.metaKey) {
      step(distance);
    }
  });
}

export function openViewer(item) {
  go({ ...state.place, tab: "search", view: item.key }, { note: OPENED_FROM_GRID });
}

function close() {
  const leadsBack = history.state === OPENED_FROM_GRID;
  go({ ...state.place, view: "" }, { replace: true });
  if (leadsBack) {
    history.back(); // Or the grid would stand in the history twice.
  }
}

function step(distance) {
  const { items } = state.results;
  const position = items.findIndex((item) => item.key === state.place.view);
  const item = items.at((position + distance) % items.length);
  if (item) {
    go({ ...state.place, view: item.key }, { replace: true });
  }
}

function viewedItem() {
  const { results, place } = state;
  return results && place.view && [...results.items, results.viewed].find((item) => item?.key === place.view);
}

function drawItem(item) {
  const { name, price } = state.catalog;
  const cells = Object.entries(item.fields ?? {}).filter(([column]) => column !== name && column !== price);
  const details = [...cells, [say("path"), item.path]];
  if ("score" in item) {
    details.push([say("similarity"), item.score.toFixed(3)]);
  }
  byId("viewer-name").textContent = nameOf(item);
  byId("viewer-price").textContent = priceOf(item);
  byId("viewer-details").replaceChildren(
    ...details.flatMap(([column, value]) => [element("dt", {}, column), element("dd", {}, cellText(value))]),
  );
  showThumbnail(byId("viewer-picture"), item.key, "large");
}

export function drawViewer() {
  const viewer = byId("viewer");
  const item = viewedItem();
  if (!item) {
    viewer.close();
    return;
  }
  lastKey = item.key;
  if (!viewer.open) {
    viewer.showModal();
  }
  drawIfChanged(viewer, item, () => drawItem(item));
}
