// The pieces that views are made of.

/** @import {Attributes, Child} from "./dom.js" */
import { fill, h } from "./dom.js";

/** @typedef {Record<string, string | number | undefined>} Query */

/** Returns a path with the parameters that have a value. @param {string} path @param {Query} query */
export function withQuery(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/** @param {string} view @param {Query} query @param {Child[]} children */
export const link = (view, query, ...children) => h("a", { href: withQuery(`#/${view}`, query) }, ...children);

/** Puts a view's settings in the address, for a reload or a colleague. @param {Query} query */
export const remember = (query) => history.replaceState(null, "", withQuery(location.hash.split("?")[0], query));

/** @param {string} label @param {(event: Event) => void} click @param {Attributes} [attributes] */
export const button = (label, click, attributes) => h("button", { type: "button", click, ...attributes }, label);

/** @param {string} title @param {Child} about @param {Child[]} tools */
export const heading = (title, about, ...tools) =>
  h("header", {}, h("div", {}, h("h1", {}, title), h("p", {}, about)), h("div", { class: "tools" }, ...tools));

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), ...children);

/** @param {string} label @param {Child} value @param {Child} [detail] */
export const tile = (label, value, detail) =>
  h("div", { class: "card tile" }, h("span", {}, label), h("strong", {}, value), detail && h("small", {}, detail));

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", {}, h("span", {}, label), control);

/** @param {string} name @param {Attributes} [attributes] */
export const input = (name, attributes) => h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

/** @param {string} name @param {string[]} values @param {string} [blank] The label of an empty first choice. */
export const select = (name, values, blank) =>
  h("select", { name }, blank && h("option", { value: "" }, blank), ...values.map((value) => h("option", { value }, value)));

/** @param {Child[]} children */
export const code = (...children) => h("code", {}, ...children);

/** @param {Child[]} children */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

/** @param {"good" | "warn" | "bad"} tone @param {Child[]} children */
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, ...children);

export const OUTCOMES = ["produced", "accepted", "valid", "partial", "ignored", "invalid", "refused", "not_produced", "unknown"];

const TONES = new Map(
  Object.entries({
    good: ["produced", "delivered", "ok", "running"],
    info: ["accepted", "valid", "pending", "finished"],
    warn: ["partial", "invalid", "ignored", "refused", "paused", "dead_lettered"],
    bad: ["not_produced", "unknown", "failed"],
  }).flatMap(([tone, states]) => states.map((state) => [state, tone])),
);

/** @param {string} state An outcome, or the state of a delivery, destination or gateway. */
export const badge = (state) => h("span", { class: `badge ${TONES.get(state) ?? ""}` }, state);

/** @param {unknown} error */
export const explain = (error) => notice("bad", error instanceof Error ? error.message : String(error));

/**
 * Runs an action, and shows in place what it returns or why it failed. While one runs there,
 * another is dropped, so that a double click sends nothing twice.
 * @param {HTMLElement} place
 * @param {() => Promise<Child | void>} act
 */
export async function attempt(place, act) {
  if (place.ariaBusy) return;
  place.ariaBusy = "true";
  place.replaceChildren();
  try {
    fill(place, (await act()) ?? null);
  } catch (error) {
    fill(place, explain(error));
  } finally {
    place.ariaBusy = null;
  }
}
