// Calls the server, notices when it is down, and asks for the API key when it wants one.

import { byId } from "./dom.js";
import { language, say } from "./language.js";
import { state, update } from "./state.js";

const KEY_NAME = "ernie-ft-api-key";
const PRINTABLE_ASCII = /^[\x21-\x7e]+$/;
// An answer may take long, but /health does not. A request asks it this often, and waits this long for it.
const PATIENCE_MILLISECONDS = 4000;
// A browser opens six connections to a server. One stays free for a search, and one for /health.
const UPLOADS_AND_THUMBNAILS = 4;
const COMMAND_LINE = /(^|[^A-Za-z0-9-])--[a-z]|ernie-ft/;
let keyPrompt = null;
let healthCheck = null;

/** A request that the server turned down. `code` is that of its first problem. */
export class Refusal extends Error {
  constructor(sentence, code) {
    super(sentence);
    this.code = code;
  }
}

/** The server is down or busy, which `state.outage` tells. */
export class Outage extends Error {}

function outage(reason) {
  update({ outage: reason });
  return new Outage(reason);
}

/** All the requests that wait for the key share one prompt. */
function askForKey(wasWrong) {
  keyPrompt ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    byId("key-wrong").hidden = !wasWrong;
    byId("key").value = "";
    dialog.onclose = () => keyPrompt && !dialog.open && dialog.showModal(); // Nothing works without the key.
    byId("key-form").onsubmit = (event) => {
      event.preventDefault();
      const key = byId("key").value.trim();
      if (!PRINTABLE_ASCII.test(key)) {
        byId("key-wrong").hidden = false; // A header could not carry it.
        return;
      }
      sessionStorage.setItem(KEY_NAME, key);
      keyPrompt = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return keyPrompt;
}

/** A message of the server in the page's language, without its sentences of advice for the command line. */
function forVisitors(english, content) {
  const message = content.translations?.[english] ?? english;
  const sentences = message.split(/(?<=\. |。)/);
  return sentences.filter((sentence) => !COMMAND_LINE.test(sentence)).join("").trim();
}

function isHealthy() {
  healthCheck ??= fetch("health", { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) })
    .then((response) => response.ok, () => false)
    .finally(() => (healthCheck = null));
  return healthCheck;
}

/** A response and its whole body. It is given up when the server stops answering. */
async function exchange(path, { signal, ...options }) {
  signal?.throwIfAborted();
  const stop = new AbortController();
  signal?.addEventListener("abort", () => stop.abort());
  const watch = setInterval(async () => (await isHealthy()) || stop.abort(), PATIENCE_MILLISECONDS);
  try {
    const response = await fetch(path, { ...options, signal: stop.signal });
    return { response, body: await response.blob() };
  } catch {
    signal?.throwIfAborted();
    throw outage("unreachable");
  } finally {
    clearInterval(watch);
  }
}

export async function getBlob(path, options = {}) {
  const key = sessionStorage.getItem(KEY_NAME);
  const headers = { "Ernie-Ft-Language": language };
  if (key) {
    headers.Authorization = `Bearer ${key}`;
  }
  const { response, body } = await exchange(path, { ...options, headers });
  if (response.ok) {
    return body;
  }
  if (response.status === 401) {
    if (key === sessionStorage.getItem(KEY_NAME)) {
      await askForKey(key !== null);
    }
    return getBlob(path, options);
  }
  if ([408, 429].includes(response.status) || response.status >= 500) {
    throw outage("server_busy");
  }
  // A proxy's own refusal is a web page.
  const content = body.type === "application/json" ? JSON.parse(await body.text()) : {};
  const [{ what, code }] = content.problems ?? [{ what: "" }];
  throw new Refusal(forVisitors(what, content) || say("refused"), code);
}

async function getContent(path, options) {
  const body = await getBlob(path, options);
  const content = JSON.parse(await body.text());
  options.signal?.throwIfAborted();
  content.warnings = (content.warnings ?? []).map((warning) => forVisitors(warning, content)).filter(Boolean);
  return content;
}

/** A name and a value for each field that has one, and for each item of a list. */
function pairsOf(fields) {
  const pairs = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  return pairs.filter(([, value]) => value);
}

export function getJson(path, fields = {}, signal = undefined) {
  return getContent(`${path}?${new URLSearchParams(pairsOf(fields))}`, { signal });
}

/** A browser hides the answer to an upload that the server cuts short, so the size is checked here first. */
export async function postFile(path, name, file, fields, signal) {
  const limit = state.server.limits.body_bytes;
  if (file.size >= limit) {
    throw new Refusal(say("too_large", { limit: Math.floor(limit / 2 ** 20) }));
  }
  // Or a file that was moved since it was chosen would look like an outage.
  await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Refusal(say("file_gone"))));
  const body = new FormData();
  body.append(name, file);
  pairsOf(fields).forEach((pair) => body.append(...pair));
  return getContent(path, { method: "POST", body, signal });
}

/** Ask what is served now, since the server follows its model and its index. */
export async function refreshServer(signal = undefined) {
  const server = await getJson("info", {}, signal);
  const catalog = server.index ? await getJson("catalog", {}, signal) : null;
  update({ server, catalog });
}

const waiting = [];
let running = 0;

/** Call `send` once a connection is free for it. In an outage, nothing more is sent. */
export async function inTurn(send) {
  if (running >= UPLOADS_AND_THUMBNAILS) {
    await new Promise((resolve) => waiting.push(resolve));
  } else {
    running += 1;
  }
  try {
    if (state.outage) {
      throw new Outage(state.outage);
    }
    return await send();
  } finally {
    const next = waiting.shift();
    if (next) {
      next();
    } else {
      running -= 1;
    }
  }
}
