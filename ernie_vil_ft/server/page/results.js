// Fetches what the address of the search tab asks for, into `state.results`.

import { language, say } from "./language.js";
import { Outage, Refusal, getJson, postFile, refreshServer } from "./requests.js";
import { addressOf, go, openTab, state, update } from "./state.js";

export const PAGE = 60;
// A row number is no key: it may name another product after an update.
const KEY = /^k[0-9a-f]+$/;

// An address cannot hold a photo, so it holds a key to this map.
export const photos = new Map();
let pending = null;

/** The address of the list of results, whatever part of it is shown or enlarged. */
export function listAddress(place = state.place) {
  return addressOf({ ...place, tab: "search", shown: "", view: "" });
}

export function isBrowsing() {
  return !(state.place.q || state.place.like || state.place.photo);
}

export function among() {
  return state.place.among ?? (state.server.index.pictures ? "images" : "texts");
}

export function shownCount() {
  const asked = Math.max(Number.parseInt(state.place.shown) || 0, PAGE);
  return Math.min(asked, state.server.limits.top);
}

/** Search for something else, with the same filters. */
export function searchFor(query) {
  const { among, where } = state.place;
  state.results = null;
  go({ tab: "search", among, where, ...query });
}

export function searchByPhoto(file) {
  const key = String(Date.now());
  photos.set(key, file);
  searchFor({ photo: key });
}

async function entryOf(key, signal) {
  if (!KEY.test(key)) {
    throw new Refusal("", "index-row-not-found");
  }
  return getJson(`entries/${key}`, {}, signal);
}

async function fetchList(signal) {
  const { q, like, photo, where } = state.place;
  const fields = { among: among(), where, group_by: among() === "images" && state.catalog.product };
  const top = shownCount();
  if (isBrowsing()) {
    const { entries, total } = await getJson("entries", { ...fields, count: top }, signal);
    return { items: entries, total, hasMore: entries.length < total };
  }
  if (photo && !photos.has(photo)) {
    throw new Refusal(say("photo_missing"), "photo-missing");
  }
  const liked = like && !photo ? await entryOf(like, signal) : null;
  const query = liked ? { like } : { q };
  const answer = photo
    ? await postFile("search", "file", photos.get(photo), { ...fields, top }, signal)
    : await getJson("search", { ...query, ...fields, top }, signal);
  const { results: items, no_match: noMatch, warnings } = answer;
  return { items, liked, noMatch, warnings, hasMore: items.length === top };
}

function problemIn(refusal) {
  const { code } = refusal;
  if (code === "index-row-not-found") {
    return { code, sentence: say("product_gone") };
  }
  if (code === "index-column-unknown" || code?.startsWith("filter-")) {
    return { code, sentence: say("filter_gone") };
  }
  return { code, sentence: refusal.message };
}

/** A shared address may enlarge a product that is no longer among these results. */
async function fetchViewed(items, signal) {
  const { view } = state.place;
  if (!view || items.some((item) => item.key === view)) {
    return {};
  }
  return { viewed: await entryOf(view, signal) };
}

export async function loadResults() {
  if (openTab() !== "search") {
    pending?.abort();
    state.results = null;
    return;
  }
  const list = listAddress();
  const request = JSON.stringify([list, shownCount(), language]);
  const earlier = state.results;
  const { view } = state.place;
  const hasViewed = !view || [earlier?.viewed, ...(earlier?.items ?? [])].some((item) => item?.key === view);
  if (earlier?.request === request && !earlier.wasMissed && !earlier.problem && hasViewed) {
    return;
  }
  pending?.abort();
  pending = new AbortController();
  const { signal } = pending;
  const kept = earlier?.list === list ? earlier : {};
  const results = { items: [], warnings: [], ...kept, list, request, isLoading: true, wasMissed: false, problem: null };
  state.results = results;
  try {
    await refreshServer(signal);
    Object.assign(results, await fetchList(signal));
    Object.assign(results, await fetchViewed(results.items, signal));
  } catch (error) {
    if (signal.aborted) {
      return;
    }
    if (error instanceof Outage) {
      results.wasMissed = true;
    } else if (error instanceof Refusal) {
      results.problem = problemIn(error);
    } else {
      throw error;
    }
  }
  results.isLoading = false;
  update();
}
