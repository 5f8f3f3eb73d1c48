// Calls the server, and asks for a token when it wants one. Paths are relative to the page, so
// that a proxy may serve it all under a prefix.

/** @import {Problem} from "./types.js" */
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { explain, field, input, notice } from "./parts.js";

const TOKEN = "headgate.token";
/** The most of a list of records that is read at once, in characters. */
const MOST_TEXT = 16 << 20;

export class ApiError extends Error {
  /** @param {string} message @param {number} status It is 0 if there was no reply. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/**
 * The question that all calls wait on. Once it is declined it stays so until a reload, or each
 * poll would put it again.
 * @type {Promise<boolean> | undefined}
 */
let asking;

async function askForToken() {
  const given = await ask(
    {
      title: "This server needs a token",
      verb: "Continue",
      act: (form) => sessionStorage.setItem(TOKEN, String(form.get("token")).trim()),
    },
    hasToken() && notice("bad", "That token is not one of this server's."),
    h("p", {}, "Watching needs the read scope, and changes need admin. The token is kept until this tab is closed."),
    field("Token", input("token", { type: "password", required: true, autofocus: true })),
  );
  if (given) asking = undefined;
  return given;
}

/**
 * Returns the server's reply, whatever its status.
 * @param {string} path
 * @param {RequestInit} [init]
 * @returns {Promise<Response>}
 */
export async function exchange(path, init) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers();
  // A header is bytes, and a token may be any text.
  if (token) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`);
  const response = await fetch(path, { ...init, headers, cache: "no-store" }).catch(() => {
    throw new ApiError("The server does not answer.", 0);
  });
  if (response.status === 401 && (token !== sessionStorage.getItem(TOKEN) || (await (asking ??= askForToken())))) {
    return exchange(path, init);
  }
  return response;
}

/** Returns a reply that is a success. @param {string} path @param {RequestInit} [init] */
export async function call(path, init) {
  const response = await exchange(path, init);
  if (response.ok) return response;
  /** @type {{errors?: Problem[], message?: string}} The registry has only a message, and a proxy may have no JSON. */
  const body = await response.json().catch(() => ({}));
  const causes = body.errors?.map((p) => (p.path ? `${p.path}: ${p.message}` : p.message)).join("\n");
  throw new ApiError(causes || body.message || `The reply was HTTP ${response.status}.`, response.status);
}

/** @param {string} path @param {RequestInit} [init] */
export const json = async (path, init) => (await call(path, init)).json();

/**
 * Returns the lines of an NDJSON reply as text, stopping early if they are huge.
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function lines(path, signal) {
  const body = /** @type {ReadableStream} */ ((await call(path, { signal })).body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    text += chunk.value;
    if (text.length > MOST_TEXT && chunk.value.includes("\n")) await reader.cancel();
  }
  return text.split("\n").slice(0, -1);
}

/**
 * Calls refresh now and then again and again, while the tab is shown and until the signal ends.
 * After a slow call it waits longer, so that watching takes little from a busy server.
 * @param {AbortSignal} signal
 * @param {Element} fault Where a failure is shown.
 * @param {(signal: AbortSignal) => Promise<unknown>} refresh
 * @param {{pause?: number, once?: boolean}} [options] The pause is in milliseconds. With once, only an outage brings another call.
 * @returns {() => void} a function that drops the call under way and refreshes at once
 */
export function poll(signal, fault, refresh, { pause = 1000, once = false } = {}) {
  let round = new AbortController();
  let timer = 0;
  let due = true;
  async function next() {
    due = true;
    clearTimeout(timer);
    round.abort();
    const own = (round = new AbortController()).signal;
    if (signal.aborted || document.hidden) return;
    const start = performance.now();
    const error = await refresh(own).then(() => undefined, (cause) => cause);
    if (own.aborted) return;
    fill(fault, error && !isOutage(error) && explain(error)); // the frame reports an outage, once for all views
    due = !once || isOutage(error);
    if (due) timer = setTimeout(next, Math.min(Math.max(pause, 10 * (performance.now() - start)), 3 * pause));
  }
  signal.addEventListener("abort", () => round.abort());
  document.addEventListener("visibilitychange", () => due && next(), { signal });
  next();
  return next;
}

/**
 * Is poll for what is loaded only on arrival and on demand.
 * @param {AbortSignal} signal
 * @param {Element} fault
 * @param {(signal: AbortSignal) => Promise<unknown>} refresh
 */
export const load = (signal, fault, refresh) => poll(signal, fault, refresh, { once: true });

/** @param {unknown} error */
export const isOutage = (error) => error instanceof ApiError && error.status === 0;
