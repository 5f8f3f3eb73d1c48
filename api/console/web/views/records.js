/** @import {Stream, Visit} from "../types.js" */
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
 * @param {number} from
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<Stored[]>}
 */
async function read({ stream, partition }, from, limit, signal) {
  const found = await lines(withQuery(`v1/streams/${encodeURIComponent(stream)}/records`, { partition, from, limit }), signal);
  return found.map((line) => ({ ...JSON.parse(line), line }));
}

/**
 * Returns an offset within a few records of the end of a source's longest partition. The API only
 * reads forwards, so this is a search.
 * @param {Source} source
 * @param {AbortSignal} signal
 */
async function nearEnd(source, signal) {
  /** @param {number} offset */
  const reaches = async (offset) => (await read(source, offset, 1, signal)).length > 0;
  let [low, high] = [0, PAGE];
  while (await reaches(high)) [low, high] = [high, high * 16];
  while (high - low > PAGE / 10) {
    const middle = Math.floor((low + high) / 2);
    if (await reaches(middle)) low = middle;
    else high = middle;
  }
  return high;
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
    from ??= Math.max(0, (await nearEnd(source, signal)) - PAGE);
    offset.value = String(from);
    const found = await read(source, from, PAGE, signal);
    const lastOffsets = new Map(found.map((r) => [r.partition, r.offset]));
    following = found.length > 0 ? Math.min(...lastOffsets.values()) + 1 : from;
    list.update(found);
    fill(hint, found.length === PAGE && !source.partition && "If the stream has several partitions, pick one: a page of them all may skip some.");
  });
}
