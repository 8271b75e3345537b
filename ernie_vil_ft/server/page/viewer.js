// One picture of the grid, enlarged, with all that the index knows of it.

import { byId, element } from "./dom.js";
import { say } from "./language.js";
import { cellText, nameOf, showThumbnail } from "./thumbnails.js";

let items = [];
let position = 0;

export function setUpViewer(findSimilar) {
  const viewer = byId("viewer");
  byId("viewer-previous").addEventListener("click", () => show(position - 1));
  byId("viewer-next").addEventListener("click", () => show(position + 1));
  byId("viewer-close").addEventListener("click", () => viewer.close());
  byId("viewer-similar").addEventListener("click", () => {
    viewer.close();
    findSimilar(items[position]);
  });
  viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
  viewer.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) {
      show(position + step);
    }
  });
}

export function openViewer(shown, item) {
  items = shown;
  show(items.indexOf(item));
  byId("viewer").showModal();
}

function show(wanted) {
  position = (wanted + items.length) % items.length;
  const item = items[position];
  const details = [...Object.entries(item.fields ?? {}), [say("path"), item.path]];
  if ("score" in item) {
    details.push([say("similarity"), item.score.toFixed(3)]);
  }
  byId("viewer-name").textContent = nameOf(item);
  byId("viewer-details").replaceChildren(
    ...details.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, cellText(value))]),
  );
  showThumbnail(byId("viewer-picture"), item.key, "large");
}
