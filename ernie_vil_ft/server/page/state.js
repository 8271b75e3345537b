// The page's one state. Events change it through `update`, and the views draw the screen from it.

import { language } from "./language.js";

export const state = {
  // What the address says: the tab, and the query with its filters, or the labels.
  place: placeInAddress(),
  // Whether Back, Forward or a tab led there, and not a new query.
  cameBack: false,
  // What the server says of its model, and of its catalog.
  server: null,
  catalog: null,
  // Why the server cannot be used: "unreachable" or "server_busy".
  outage: null,
  // The search tab's answer, and the classify tab's photos.
  results: null,
  cards: [],
};

const views = [];
const visitors = [];
const drawnFrom = new WeakMap();

export function update(changes = {}) {
  Object.assign(state, changes);
  views.forEach((draw) => draw());
}

export function drawWith(view) {
  views.push(view);
}

/** Call `draw` if `node` was last drawn from other values. That spares the focus, and what is being typed. */
export function drawIfChanged(node, values, draw) {
  const signature = JSON.stringify([language, values]);
  if (drawnFrom.get(node) !== signature) {
    drawnFrom.set(node, signature);
    draw(node);
  }
}

function placeInAddress() {
  const [, tab, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const parameters = new URLSearchParams(query);
  return { ...Object.fromEntries(parameters), tab, where: parameters.getAll("where") };
}

export function addressOf({ tab, where = [], ...others }) {
  const pairs = [...Object.entries(others).sort(), ...where.map((filter) => ["where", filter])];
  const query = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return query ? `#${tab}?${query}` : `#${tab}`;
}

export function openTab() {
  const { place, server } = state;
  const searchesFirst = !place.tab && (!server.classes.length || Boolean(state.catalog?.product));
  return server.index && (place.tab === "search" || searchesFirst) ? "search" : "classify";
}

/** Call `visitor` after each change of the address, to fetch what it asks for. */
export function onArrival(visitor) {
  visitors.push(visitor);
}

export function arrive(cameBack = false) {
  state.cameBack = cameBack;
  state.place = placeInAddress();
  visitors.forEach((visit) => visit());
  update();
}

/** Change the address. With `replace`, Back does not stop at the one that is left. */
export function go(place, { replace = false, note = null } = {}) {
  const address = addressOf(place);
  if (replace || address === location.hash) {
    history.replaceState(history.state, "", address);
  } else {
    history.pushState(note, "", address);
  }
  arrive();
}
