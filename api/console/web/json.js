// Shows JSON from its text. JSON.parse would round 64-bit integers and long decimals.

import { h } from "./dom.js";
import { clip, count } from "./format.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const MOST_TOKENS = 20_000;
const LONGEST_TOKEN = 20_000;

/** @param {string} token */
const opens = (token) => token === "{" || token === "[";
/** @param {string} token */
const closes = (token) => token === "}" || token === "]";

/**
 * Returns the text of each item of an array, or of each name and value of an object in turn.
 * @param {string} text
 */
export function parts(text) {
  const found = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && (closes(token) || token === "," || token === ":")) found.push(text.slice(start, index).trim());
    if (opens(token)) depth++;
    if (depth === 1 && (opens(token) || token === "," || token === ":")) start = index + 1;
    if (closes(token)) depth--;
  }
  return found.filter(Boolean);
}

/**
 * Returns the text of one member of an object, or "" if there is none.
 * @param {string} text
 * @param {string} name
 */
export function member(text, name) {
  const all = parts(text);
  const at = all.findIndex((part, i) => i % 2 === 0 && JSON.parse(part) === name);
  return at < 0 ? "" : all[at + 1];
}

/**
 * Returns JSON text indented and coloured.
 * @param {string} text
 */
export function jsonView(text) {
  const view = h("pre", { class: "json", tabindex: 0 });
  let depth = 0;
  let last = "";
  let shown = 0;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (++shown > MOST_TOKENS) {
      view.append(h("em", {}, `\n… ${count(text.length - index)} more characters`));
      break;
    }
    if (closes(token)) depth--;
    if (last === "," || opens(last) !== closes(token)) view.append(`\n${"  ".repeat(depth)}`);
    if (opens(token)) depth++;
    if (token === ":") {
      view.lastElementChild?.setAttribute("class", "name");
      view.append(": ");
    } else if (opens(token) || closes(token) || token === ",") {
      view.append(token);
    } else {
      view.append(h("span", { class: token[0] === '"' ? "string" : "literal" }, clip(token, LONGEST_TOKEN)));
    }
    last = token;
  }
  return view;
}
