// What became of a request, for the views that show one.

/** @import {Problem, Report, Share} from "./types.js" */
/** @import {Column} from "./table.js" */
import { h } from "./dom.js";
import { plural } from "./format.js";
import { badge, card, code, link, notice } from "./parts.js";
import { table } from "./table.js";

/** @type {Record<string, string>} */
export const MEANINGS = {
  produced: "The ack's promise was kept.",
  accepted: "Taken, with no promise yet.",
  valid: "No fault was found. Nothing was written.",
  partial: "Some records were left out.",
  ignored: "Nothing takes this stream.",
  invalid: "Nothing was written.",
  refused: "It was never published.",
  not_produced: "Nothing was written, nor will be.",
  unknown: "It may have been written.",
};

/** @type {Column<Problem>[]} */
const PROBLEM_COLUMNS = [
  { title: "Record", cell: (p) => p.record, when: (all) => all.some((p) => p.record !== undefined) },
  { title: "Path", cell: (p) => p.path && h("code", { class: "path" }, p.path), when: (all) => all.some((p) => p.path) },
  { title: "Code", cell: (p) => code(p.code) },
  { title: "Message", kind: "wrap", cell: (p) => p.message },
];

/** @param {Problem[]} problems */
export const problemTable = (problems) => table(PROBLEM_COLUMNS, (_, i) => i).update(problems);

/** @param {Report} report */
function shareTable(report) {
  /** @type {Column<[string, Share]>[]} */
  const columns = [
    { title: "Ingestor", cell: ([name]) => name },
    { title: "Outcome", cell: ([, s]) => badge(s.outcome) },
    { title: "Delivery", cell: ([, s]) => s.delivery && badge(s.delivery) },
    {
      title: "Schema",
      cell: ([, s]) => h("div", { class: "list" }, ...(s.schemas ?? []).map(({ subject, version, id }) =>
        subject ? link("schemas", { subject, version }, `${subject} v${version}`) : `id ${id}`)),
    },
    {
      title: "Stored at",
      kind: "wrap",
      // The name of a share that went to another stream ends in that stream.
      cell: ([name, s]) => h("div", { class: "list" }, ...(s.offsets ?? []).map(({ partition, first, count }) =>
        link("records", { stream: name.split("/")[1] ?? report.stream, partition, from: first },
          `partition ${partition}, ${count > 1 ? `offsets ${first}–${first + count - 1}` : `offset ${first}`}`))),
    },
  ];
  return table(columns, ([name]) => name).update(Object.entries(report.ingestors ?? {}));
}

/** @param {Report} report */
export const reportDetails = (report) => [
  !!report.skipped && notice("warn", link("dead-letters", { id: report.id }, plural(report.skipped, "record")), " went to the dead letters."),
  !!report.filtered && notice("good", `${plural(report.filtered, "record")} left out on purpose.`),
  report.dropped_fields && notice("warn", "Dropped fields: ", code(report.dropped_fields.join(", "))),
  report.errors && card("Errors", problemTable(report.errors)),
  report.ingestors && card("Ingestors", shareTable(report)),
];
