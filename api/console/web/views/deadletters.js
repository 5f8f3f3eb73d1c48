/** @import {Problem, Visit} from "../types.js" */
/** @import {Query} from "../parts.js" */
/** @import {Column} from "../table.js" */
import { json, lines, load } from "../api.js";
import { ask, show } from "../dialog.js";
import { fill, h } from "../dom.js";
import { clip, dateTime, plural } from "../format.js";
import { jsonView, member } from "../json.js";
import { attempt, button, card, code, heading, input, muted, notice, remember, withQuery } from "../parts.js";
import { problemTable } from "../report.js";
import { table } from "../table.js";

/**
 * @typedef {object} Letter
 * @property {string} uuid
 * @property {number} timestamp in seconds
 * @property {Record<string, Problem[]>} errors
 * @property {{stream: string, ingestor?: string}} metadata
 * @property {string} line
 */
/** @typedef {{matched: number, replayed: number, dropped: number, failed: number, errors?: Problem[]}} Result */

const SHOWN = 100;
const CHANGES = {
  Replay: { method: "POST", path: "v1/dead-letters/replay", effect: "Each goes again to the ingestor that failed it. Those that fail again are kept." },
  Drop: { method: "DELETE", path: "v1/dead-letters", effect: "They are deleted for good." },
};

/** @param {Letter} letter */
function causeAndData(letter) {
  const problem = Object.values(letter.errors).flat().at(0);
  return h("div", {},
    problem && h("div", {}, problem.path && code(`${problem.path}: `), clip(problem.message, 300)),
    h("div", { class: "muted" }, code(clip(member(letter.line, "data"), 300))));
}

/** @param {Result} result */
function summary({ replayed, dropped, failed, errors }) {
  const done = dropped > 0 ? `Dropped ${plural(dropped, "dead letter")}.` : `Replayed ${plural(replayed, "dead letter")}.`;
  return [notice(failed > 0 ? "warn" : "good", done, failed > 0 && ` Kept ${failed} that failed again.`), errors && card("", problemTable(errors))];
}

/** @param {Visit} visit */
export function deadLetters({ root, params, signal }) {
  const fault = h("div");
  const result = h("div", { role: "status", class: "stack" });
  const filters = [["stream", "Stream"], ["code", "Code"], ["id", "Request or event id"]].map(([name, label]) =>
    input(name, { value: params.get(name) ?? "", placeholder: label, "aria-label": label, change: () => refresh() }));
  const filter = () => Object.fromEntries(filters.map((control) => [control.name, control.value.trim()]));

  /** Counts what a change would touch, and asks first. @param {keyof typeof CHANGES} verb @param {Query} which */
  const change = (verb, which) => attempt(result, async () => {
    const { method, path, effect } = CHANGES[verb];
    /** @type {Result} */
    const { matched } = await json(withQuery(path, { ...which, dry_run: "true" }), { method });
    if (matched === 0) return notice("good", "No dead letter fits.");
    async function act() {
      fill(result, ...summary(await json(withQuery(path, { ...which, all: "true" }), { method })));
      refresh();
    }
    ask({ title: `${verb} ${plural(matched, "dead letter")}?`, verb, danger: verb === "Drop", act }, h("p", {}, effect, !which.id && " This includes any that fit the filters and arrive before you answer."));
    return undefined;
  });

  /** @param {Letter} letter */
  function tools({ uuid, metadata: { stream, ingestor }, line }) {
    const which = { id: uuid, stream, ingestor };
    return h("div", { class: "tools" },
      button("Open", () => show("Dead letter", jsonView(line))),
      button("Replay", () => change("Replay", which)),
      button("Drop", () => change("Drop", which)));
  }

  /** @type {Column<Letter>[]} */
  const columns = [
    { title: "Time", cell: (l) => muted(dateTime(l.timestamp * 1000)) },
    { title: "Stream", cell: (l) => l.metadata.stream },
    { title: "Failed in", cell: (l) => Object.keys(l.errors).join(", ") },
    { title: "Code", cell: (l) => code(Object.values(l.errors).flat().at(0)?.code) },
    { title: "Cause and record", kind: "grow", cell: causeAndData },
    { title: "", cell: tools },
  ];
  const list = table(columns, (l) => l.line, "No dead letters.");
  const more = h("p", { class: "muted" });
  root.append(
    heading("Dead letters", "Records that were not stored, oldest first.", ...filters,
      button("Replay all", () => change("Replay", filter()), { class: "primary" }),
      button("Drop all", () => change("Drop", filter()))),
    fault, result, card("", list.element), more,
  );

  const refresh = load(signal, fault, async (signal) => {
    remember(filter());
    const found = await lines(withQuery("v1/dead-letters", { ...filter(), limit: SHOWN + 1 }), signal);
    list.update(found.slice(0, SHOWN).map((line) => ({ ...JSON.parse(line), line })));
    fill(more, found.length > SHOWN && `These are the oldest ${SHOWN}. "Replay all" and "Drop all" act on every one that fits the filters.`);
  });
}
