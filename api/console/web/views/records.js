/** @import {Stream, Visit} from "../types.js" */
/** @import {Query} from "../parts.js" */
/** @import {Column} from "../table.js" */
import { json, lines, load } from "../api.js";
import { show } from "../dialog.js";
import { fill, h } from "../dom.js";
import { clip, dateTime } from "../format.js";
import { jsonView, member } from "../json.js";
import { button, card, code, heading, input, muted, remember, select, withQuery } from "../parts.js";
import { table } from "../table.js";

/** @typedef {{partition: number, offset: number, timestamp: number, key: string | null, line: string}} Stored */
/** @typedef {{stream: string, partition: string}} Source The partition is "" for all. */

const PAGE = 50;

/** @type {Column<Stored>[]} */
const COLUMNS = [
  { title: "Partition", kind: "number", cell: (r) => r.partition },
  { title: "Offset", kind: "number", cell: (r) => r.offset },
  { title: "Time", cell: (r) => muted(dateTime(r.timestamp)) },
  { title: "Key", cell: (r) => (r.key === null ? muted("none") : code(clip(r.key, 40))) },
  { title: "Value", kind: "grow", cell: (r) => code(clip(member(r.line, "value"), 300)) },
  { title: "", cell: (r) => button("Open", () => show(`Partition ${r.partition}, offset ${r.offset}`, jsonView(r.line))) },
];

/**
 * @param {Source} source
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<Stored[]>}
 */
async function read({ stream, partition }, query, signal) {
  const found = await lines(withQuery(`v1/streams/${encodeURIComponent(stream)}/records`, { partition, limit: PAGE, ...query }), signal);
  return found.map((line) => ({ ...JSON.parse(line), line }));
}

/**
 * Returns the last page of a source's partition, or else of the first that has records. The others
 * fill what room is left.
 * @param {Source} source
 * @param {AbortSignal} signal
 */
async function newest(source, signal) {
  const partition = source.partition || (await read(source, { limit: 1 }, signal)).at(0)?.partition;
  if (partition === undefined) return [];
  const found = await read(source, { partition, last: PAGE }, signal);
  return found.length === PAGE || source.partition ? found : read(source, { from: found.at(0)?.offset }, signal);
}

/** @param {Visit} visit */
export function records({ root, params, signal }) {
  let stream = params.get("stream") ?? "";
  /** @type {number | undefined} Unset to find the newest. */
  let from = params.has("from") ? Number(params.get("from")) : undefined;
  let following = 0;
  /** @type {Stream[] | undefined} */
  let streams;

  /** @param {number | undefined} offset */
  function go(offset) {
    from = offset && Math.max(0, offset);
    refresh();
  }
  const chooser = select("stream", []);
  chooser.ariaLabel = "Stream";
  chooser.addEventListener("change", () => {
    stream = chooser.value;
    partition.value = "";
    go(undefined);
  });
  const partition = input("partition", {
    type: "number", min: 0, value: params.get("partition") ?? "", placeholder: "Partition", "aria-label": "Partition", change: () => go(undefined),
  });
  const offset = input("from", { type: "number", min: 0, "aria-label": "From offset", title: "From offset", change: () => go(Number(offset.value)) });
  const fault = h("div");
  const list = table(COLUMNS, (r) => `${stream} ${r.partition} ${r.offset}`, "No records here.");
  const hint = h("p", { class: "muted" });
  const pager = [
    button("Oldest", () => go(0)),
    button("Earlier", () => go((from ?? 0) - PAGE)),
    offset,
    button("Later", () => go(following)),
    button("Newest", () => go(undefined)),
  ];
  root.append(heading("Records", "Read back from the store.", chooser, partition, ...pager), fault, card("", list.element), hint);

  const refresh = load(signal, fault, async (signal) => {
    streams ??= /** @type {Stream[]} */ (await json("v1/streams", { signal }));
    stream ||= streams.at(0)?.name ?? "";
    fill(chooser, ...[...new Set([...streams.map((s) => s.name), stream])].map((value) => h("option", { value }, value || "No streams")));
    chooser.value = stream;
    list.update([], stream ? "Loading…" : "No streams yet.");
    if (!stream) return;
    const source = { stream, partition: partition.value };
    remember({ ...source, from });
    const found = await (from === undefined ? newest(source, signal) : read(source, { from }, signal));
    from ??= found.at(0)?.offset ?? 0;
    offset.value = String(from);
    const lastOffsets = new Map(found.map((r) => [r.partition, r.offset]));
    following = found.length > 0 ? Math.min(...lastOffsets.values()) + 1 : from;
    list.update(found);
    fill(hint, found.length === PAGE && !source.partition && "If the stream has several partitions, pick one: a page of them all may skip some.");
  });
}
