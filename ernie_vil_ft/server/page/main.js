// Starts the page, draws what both tabs share, and hands dropped and pasted photos to the open tab.

import { addPhotos, classifyCards, drawClassify, setUpClassify } from "./classify.js";
import { byId } from "./dom.js";
import { say, showSentences, switchLanguage } from "./language.js";
import { Outage, Refusal, refreshServer } from "./requests.js";
import { loadResults, searchByPhoto } from "./results.js";
import { drawSearch, setUpSearch } from "./search.js";
import { arrive, drawWith, onArrival, openTab, state, update } from "./state.js";
import { retryThumbnails } from "./thumbnails.js";
import { drawViewer, setUpViewer } from "./viewer.js";

function drawTabs() {
  byId("model-name").textContent = state.server.model;
  byId("tabs").hidden = !state.server.index;
  byId("no-search").hidden = Boolean(state.server.index) || state.place.tab !== "search";
  for (const name of ["classify", "search"]) {
    byId(name).hidden = name !== openTab();
    byId(`${name}-tab`).setAttribute("aria-current", name === openTab() ? "page" : "false");
  }
}

function drawOutage() {
  const banner = byId("outage");
  // Nothing behind an open dialog can be clicked.
  const parent = byId("viewer").open ? byId("viewer") : document.body;
  if (banner.parentNode !== parent) {
    parent.append(banner);
  }
  banner.hidden = !state.outage;
  byId("outage-reason").textContent = state.outage === "unreachable" ? say("unreachable") : say("server_busy");
}

function draw() {
  byId("connecting").hidden = Boolean(state.server || state.outage);
  if (state.server) {
    drawTabs();
    drawClassify();
    drawViewer();
    drawSearch();
  }
  drawOutage();
}

function fetchWhatIsMissing() {
  if (state.server) {
    state.outage = null;
    loadResults();
    classifyCards();
    retryThumbnails();
  }
}

async function connect() {
  update({ outage: null });
  try {
    await refreshServer();
  } catch (error) {
    if (error instanceof Refusal) {
      update({ outage: "server_busy" });
    } else if (!(error instanceof Outage)) {
      throw error;
    }
    return;
  }
  arrive();
}

function receive(event, files) {
  if (!files.length || !state.server) {
    return;
  }
  event.preventDefault();
  if (openTab() === "classify") {
    addPhotos([...files]);
  } else {
    searchByPhoto(files[0]);
  }
}

function acceptDropsAndPastes() {
  const cover = byId("drop-cover");
  window.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) {
      event.preventDefault();
      cover.hidden = false;
    }
  });
  cover.addEventListener("dragleave", () => (cover.hidden = true));
  window.addEventListener("drop", (event) => {
    cover.hidden = true;
    receive(event, event.dataTransfer.files);
  });
  window.addEventListener("paste", (event) => {
    // A spreadsheet copies its cells both as text and as a picture. In a text box, the text is meant.
    const isTextForBox = event.target instanceof HTMLInputElement && event.clipboardData.types.includes("text/plain");
    if (!isTextForBox) {
      receive(event, event.clipboardData.files);
    }
  });
}

/** The second click of a double click would land on whatever the first one brought up. */
function ignoreSecondClick(event) {
  if (event.detail > 1 && !event.target.closest("input, summary, #viewer-previous, #viewer-next")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

showSentences();
setUpClassify();
setUpSearch();
setUpViewer();
acceptDropsAndPastes();
drawWith(draw);
onArrival(fetchWhatIsMissing);
window.addEventListener("popstate", () => arrive(true));
window.addEventListener("click", ignoreSecondClick, { capture: true });
byId("retry").addEventListener("click", connect);
byId("language").addEventListener("click", () => {
  switchLanguage();
  arrive();
});
connect();
