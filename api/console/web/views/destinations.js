/** @import {Destination, Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
import { json, poll } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration } from "../format.js";
import { badge, card, heading, muted } from "../parts.js";
import { nodeColumn, table } from "../table.js";

/** @type {Column<Destination>[]} */
const COLUMNS = [
  { title: "Destination", cell: (d) => h("strong", {}, d.destination) },
  { title: "Transport", cell: (d) => d.transport },
  nodeColumn,
  { title: "State", cell: (d) => badge(d.state) },
  { title: "Backlog", kind: "number", cell: (d) => count(d.backlog) },
  { title: "Size", kind: "number", cell: (d) => (d.backlog ? bytes(d.backlog_bytes) : muted("–")) },
  { title: "Oldest", kind: "number", cell: (d) => (d.backlog ? duration(d.backlog_age_seconds * 1000) : muted("–")) },
  { title: "Delivered", kind: "number", cell: (d) => count(d.delivered) },
  { title: "Dead letters", kind: "number", cell: (d) => count(d.dead_lettered) },
  { title: "Last error and warnings", kind: "wrap", cell: (d) => muted([d.last_error, ...(d.warnings ?? [])].filter(Boolean).join("\n")) },
];

/** @param {Visit} visit */
export function destinations({ root, signal }) {
  const fault = h("div");
  const list = table(COLUMNS, (d) => JSON.stringify([d.node, d.transport, d.destination]), "A destination appears once records are sent to it.");
  root.append(heading("Destinations", "Each has a queue of its own. One that fails is paused and retried."), fault, card("", list.element));
  poll(signal, fault, async (signal) => {
    /** @type {Destination[]} */
    const all = await json("v1/transports", { signal });
    list.update(all.toSorted((a, b) => Number(b.state === "paused") - Number(a.state === "paused")));
  });
}
