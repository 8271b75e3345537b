// What a shop shows of a row of the index.

import { state } from "./state.js";

/** A table's cell, which JSON Lines can give any type. */
export function cellText(value) {
  if (value === null || value === undefined) {
    return "";
  }
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function nameOf(item) {
  if (item.kind === "text") {
    return item.text;
  }
  const fileName = item.path.endsWith(".arrow") ? item.id : item.path.split(/[\\/]/).pop();
  return cellText(item.fields?.[state.catalog.name]) || fileName;
}

export function priceOf(item) {
  return cellText(item.fields?.[state.catalog.price]);
}
