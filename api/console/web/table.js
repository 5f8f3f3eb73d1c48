// A table that can be refreshed under the user's hands.

/** @import {Child} from "./dom.js" */
import { fill, h } from "./dom.js";
import { count } from "./format.js";

const MOST_ROWS = 500;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => Child} cell
 * @property {"number" | "grow" | "wrap"} [kind] "grow" takes the spare width on one line, "wrap" on many.
 * @property {(items: T[]) => boolean} [when] Shows the column only if this is true.
 */

let hasPeers = false;

/** @param {boolean} show */
export function showNodes(show) {
  hasPeers = show;
}

/** @type {Column<{node?: string}>} */
export const nodeColumn = { title: "Node", cell: (item) => item.node, when: () => hasPeers };

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {(item: T, index: number) => string | number} keyOf
 * @param {string} [whenEmpty]
 */
export function table(columns, keyOf, whenEmpty = "") {
  const head = h("tr");
  const body = h("tbody");
  const foot = h("p", { class: "empty" }, "Loading…");
  const element = h("div", { class: "table" }, h("table", {}, h("thead", {}, head), body), foot);
  /** @type {Map<string | number, HTMLElement>} */
  let rows = new Map();

  /** @param {T[]} items @param {string} [ifNone] */
  function update(items, ifNone = whenEmpty) {
    const shown = columns.filter((column) => column.when?.(items) ?? true);
    fill(head, ...shown.map((column) => h("th", { scope: "col", class: column.kind }, column.title)));
    const old = rows;
    rows = new Map();
    items.slice(0, MOST_ROWS).forEach((item, i) => {
      const row = old.get(keyOf(item, i)) ?? h("tr");
      fill(row, ...shown.map((column) => h("td", { class: column.kind }, column.cell(item))));
      rows.set(keyOf(item, i), row);
    });
    for (const [key, row] of old) if (!rows.has(key)) row.remove();
    [...rows.values()].forEach((row, i) => {
      if (body.children[i] !== row) body.insertBefore(row, body.children[i] ?? null);
    });
    fill(foot, items.length === 0 ? ifNone : items.length > MOST_ROWS && `The first ${MOST_ROWS} of ${count(items.length)}.`);
    return element;
  }
  return { element, update };
}
