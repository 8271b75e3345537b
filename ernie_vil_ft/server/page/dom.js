// Builds the page's parts. Text only ever becomes text nodes, so a file name or a label cannot become markup.

import { say } from "./language.js";

const SVG = "http://www.w3.org/2000/svg";

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  const use = document.createElementNS(SVG, "use");
  use.setAttribute("href", `#icon-${name}`);
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export function iconButton(name, title, onclick) {
  return element("button", { type: "button", className: "round", title, ariaLabel: title, onclick }, icon(name));
}

/** A sentence and its buttons. `kind` is "warning", "error" or "nothing". */
export function notice(kind, sentence, ...buttons) {
  const node = element("div", { className: `notice ${kind}` }, element("p", {}, sentence), ...buttons);
  node.setAttribute("role", kind === "error" ? "alert" : "status");
  return node;
}

export function showPlaceholder(frame, text) {
  frame.classList.remove("loading");
  frame.replaceChildren(element("span", { className: "placeholder" }, icon("photo"), text));
}

/** Show a photo or a video. The model reads formats that a browser cannot show, such as HEIC. */
export function showBlob(frame, blob) {
  const source = URL.createObjectURL(blob);
  const isVideo = blob.type.startsWith("video/");
  const media = isVideo ? element("video", { muted: true }) : element("img", { alt: "", draggable: false });
  media.addEventListener(isVideo ? "loadeddata" : "load", () => {
    frame.classList.remove("loading");
    URL.revokeObjectURL(source);
  });
  media.addEventListener("error", () => {
    URL.revokeObjectURL(source);
    if (media.parentNode === frame) {
      showPlaceholder(frame, say("no_preview"));
    }
  });
  media.src = source;
  frame.replaceChildren(media);
}

/** Let a button open a file input, and pass on what is chosen. */
export function chooseFilesWith(button, input, accept) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = ""; // Or choosing the same file again would do nothing.
    if (files.length) {
      accept(files);
    }
  });
}
