/** @import {Moment, Report, Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
import { ApiError, json, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { count, dateTime, duration } from "../format.js";
import { badge, card, code, heading, link, muted, notice, tile } from "../parts.js";
import { MEANINGS, reportDetails } from "../report.js";
import { table } from "../table.js";

/** @typedef {{message: string, ingestor?: string, from: number, to: number}} Step Times are milliseconds after arrival. */

/** Each message's sender and receiver, with "*" for its ingestor. @type {Record<string, string[]>} */
const ROUTES = {
  Publish: ["supervisor", "all ingestors"],
  Validate: ["supervisor", "*"],
  Ingest: ["*", "transport"],
  RecordAccepted: ["transport", "*"],
  RecordProduced: ["destination", "*"],
  RecordNotProduced: ["destination", "*"],
  Reply: ["supervisor", "sender"],
};

/** Returns b minus a, with the fractions of a millisecond that a Date drops. @param {string} a @param {string} b */
function between(a, b) {
  /** @param {string} at */
  const finer = (at) => Number(`0.${/\.\d{3}(\d+)/.exec(at)?.[1] ?? 0}`);
  return Date.parse(b) - Date.parse(a) + finer(b) - finer(a);
}

/**
 * Gives each message the time since the one before it that concerned the same ingestor, or all.
 * @param {Report} report
 * @param {Moment[]} moments
 */
function stepsOf(report, moments) {
  /** @type {Step[]} */
  const steps = [];
  for (const { message, ingestor, at } of moments) {
    const last = steps.at(-1);
    if (message === "Ignore" && last?.message === message) {
      last.ingestor += `, ${ingestor}`; // a server may have hundreds
      continue;
    }
    const before = steps.findLast((step) => !step.ingestor || !ingestor || step.ingestor === ingestor);
    steps.push({ message, ingestor, from: before?.to ?? 0, to: between(report.at ?? at, at) });
  }
  // The reply's time is cut to a microsecond, and it follows what came within that.
  const reply = report.duration_ms;
  if (reply) steps.splice(steps.findLastIndex((step) => step.to <= reply + 0.001) + 1, 0, { message: "Reply", from: reply, to: reply });
  return steps;
}

/** @param {Step[]} steps */
function timeline(steps) {
  const whole = Math.max(...steps.map((step) => step.to)) || 1;
  /** @param {Step} step */
  function bar({ message, from, to }) {
    const span = h("span", { "data-series": message });
    span.style.left = `${(100 * from) / whole}%`;
    span.style.width = `${(100 * Math.max(0, to - from)) / whole}%`;
    return h("div", { class: "track" }, span);
  }
  /** @type {Column<Step>[]} */
  const columns = [
    { title: "Message", cell: (step) => h("strong", {}, step.message) },
    {
      title: "Between",
      cell: (step) => muted((ROUTES[step.message] ?? ["*", "supervisor"]).map((end) => (end === "*" ? (step.ingestor ?? "ingestors") : end)).join(" → ")),
    },
    { title: "At", kind: "number", cell: (step) => duration(step.to) },
    { title: "", kind: "grow", cell: bar },
  ];
  return table(columns, (_, i) => i).update(steps);
}

/** @param {Report} report */
const describe = (report) => [
  h("div", { class: "tiles" },
    tile("Outcome", badge(report.outcome), MEANINGS[report.outcome]),
    tile("Stream", report.stream ? link("requests", { stream: report.stream }, report.stream) : "–", `ack ${report.ack}`),
    tile("Records", count(report.records ?? 0), report.node && `on ${report.node}`),
    tile("Reply after", duration(report.duration_ms), report.at && dateTime(report.at))),
  report.timeline && card("Timeline", timeline(stepsOf(report, report.timeline))),
  ...reportDetails(report),
];

/**
 * One request, followed until its deliveries end.
 * @param {Visit} visit
 * @param {string} id
 * @param {Report} [known] What the list knew of it.
 */
export function request({ root, signal }, id, known) {
  const fault = h("div");
  const body = h("div", { class: "stack" });
  root.append(heading("Request", code(id), link("requests", {}, "All requests")), fault, body);
  let settled = false;
  poll(signal, fault, async (signal) => {
    if (settled) return;
    try {
      /** @type {Report} */
      const report = await json(`v1/requests/${encodeURIComponent(id)}`, { signal });
      settled = report.outcome !== "unknown" && Object.values(report.ingestors ?? {}).every((share) => share.delivery !== "pending");
      fill(body, ...describe((known = report)));
    } catch (error) {
      if (!(known && error instanceof ApiError && error.status === 404)) throw error;
      settled = true;
      fill(body, notice("warn", "Newer requests have pushed this one out of the server's log (outcomes.keep). This is how it last stood."), ...describe(known));
    }
  });
}
