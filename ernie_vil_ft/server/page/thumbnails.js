// Pictures of the index. They are fetched by script, since an <img> cannot send the API key.

import { showBlob, showPlaceholder } from "./dom.js";
import { say } from "./language.js";
import { Outage, getBlob, inTurn } from "./requests.js";

const nearScreen = new IntersectionObserver(
  (changes) => {
    for (const { target } of changes.filter((change) => change.isIntersecting)) {
      nearScreen.unobserve(target);
      load(target);
    }
  },
  { rootMargin: "600px" },
);

async function load(frame) {
  const path = frame.dataset.thumbnail;
  const isStillWanted = () => frame.isConnected && frame.dataset.thumbnail === path;
  try {
    const blob = await inTurn(() => path && isStillWanted() && getBlob(path));
    if (blob && isStillWanted()) {
      showBlob(frame, blob);
    }
  } catch (error) {
    if (isStillWanted()) {
      showPlaceholder(frame, say("no_preview"));
      frame.classList.toggle("missed", error instanceof Outage);
    }
  }
}

function loadWhenNear(frame) {
  frame.replaceChildren();
  frame.classList.remove("missed");
  frame.classList.add("loading");
  nearScreen.unobserve(frame);
  nearScreen.observe(frame);
}

export function showThumbnail(frame, key, size = "small") {
  frame.dataset.thumbnail = `thumbnails/${encodeURIComponent(key)}?size=${size}`;
  loadWhenNear(frame);
}

export function forgetThumbnail(frame) {
  delete frame.dataset.thumbnail;
  nearScreen.unobserve(frame);
}

/** Fetch those that an outage cost. */
export function retryThumbnails() {
  document.querySelectorAll(".missed[data-thumbnail]").forEach(loadWhenNear);
}
