// The filters: a control for each of the catalog's facets, and a chip for each filter in the address.

import { byId, element, icon } from "./dom.js";
import { say } from "./language.js";
import { among } from "./results.js";
import { drawIfChanged, go, state } from "./state.js";

export function filterBy(where) {
  go({ ...state.place, tab: "search", where, shown: "", view: "", nearest: "" });
}

/** A control sets the one filter that starts with its `prefix`, such as price<=. */
function control(tag, prefix, properties, ...children) {
  const node = element(tag, properties, ...children);
  node.dataset.prefix = prefix;
  node.addEventListener("change", () => {
    const where = state.place.where.filter((filter) => !filter.startsWith(prefix));
    if (node.value) {
      const value = node.type === "number" ? String(node.valueAsNumber) : node.value;
      // The space keeps a value such as <5 apart from the comparison.
      where.push(prefix + (/^[<>=]/.test(value) ? " " : "") + value);
    }
    filterBy(where);
  });
  return node;
}

function bound(column, comparison, placeholder) {
  const properties = { type: "number", step: "any", placeholder, ariaLabel: `${column} ${placeholder}` };
  return control("input", column + comparison, properties);
}

function facetControls({ column, values }) {
  const title = element("span", { className: "name" }, column);
  if (!values) {
    const bounds = [bound(column, ">=", say("at_least")), "–", bound(column, "<=", say("at_most"))];
    return element("div", { className: "facet" }, title, element("div", { className: "row" }, ...bounds));
  }
  const options = [new Option(say("any_value"), ""), ...values.map((value) => new Option(value, value))];
  return element("div", { className: "facet" }, title, control("select", `${column}=`, { ariaLabel: column }, ...options));
}

function chip(filter) {
  const text = filter.replace(/<=|>=|!=|=/, (sign) => ({ "<=": " ≤ ", ">=": " ≥ ", "!=": " ≠ ", "=": ": " })[sign]);
  const onclick = () => {
    filterBy(state.place.where.filter((other) => other !== filter));
    byId("results-title").focus({ preventScroll: true });
  };
  const ariaLabel = say("remove_filter", { filter: text });
  return element("button", { type: "button", className: "chip", ariaLabel, onclick }, text, icon("close"));
}

export function drawFilters() {
  const { where } = state.place;
  const facets = among() === "images" ? state.catalog.facets : [];
  byId("filters").hidden = facets.length === 0;
  drawIfChanged(byId("facets"), facets, (node) => node.replaceChildren(...facets.map(facetControls)));
  for (const node of byId("facets").querySelectorAll("[data-prefix]")) {
    const { prefix } = node.dataset;
    const value = where.find((filter) => filter.startsWith(prefix))?.slice(prefix.length).trim() ?? "";
    drawIfChanged(node, value, () => (node.value = value));
  }
  drawIfChanged(byId("chips"), where, (node) => node.replaceChildren(...where.map(chip)));
}
