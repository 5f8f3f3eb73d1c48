/** @import {Report, Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
import { json, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { clip, count, duration, time } from "../format.js";
import { OUTCOMES, badge, button, card, code, heading, input, link, muted, remember, select, withQuery } from "../parts.js";
import { nodeColumn, table } from "../table.js";
import { request } from "./request.js";

const SHOWN = 100;

/**
 * The list as it was last drawn. A busy server soon forgets a request that is still on screen.
 * @type {Report[]}
 */
let listed = [];

/** Returns the state of the least finished delivery. @param {Report} report */
function delivery(report) {
  const states = Object.values(report.ingestors ?? {}).map((share) => share.delivery);
  const worst = ["failed", "pending", "dead_lettered", "delivered"].find((state) => states.includes(state));
  return worst === "delivered" ? muted(worst) : worst && badge(worst);
}

/** @type {Column<Report>[]} */
const COLUMNS = [
  { title: "Time", cell: (r) => r.at && muted(time(r.at)) },
  { title: "Request", cell: (r) => link("requests", { id: r.id }, code(r.id?.slice(-8))) },
  nodeColumn,
  { title: "Stream", cell: (r) => r.stream },
  { title: "Outcome", cell: (r) => badge(r.outcome) },
  { title: "Ack", cell: (r) => r.ack },
  { title: "Delivery", cell: delivery },
  { title: "Records", kind: "number", cell: (r) => count(r.records ?? 0) },
  { title: "Took", kind: "number", cell: (r) => duration(r.duration_ms) },
  { title: "First error", kind: "grow", cell: ({ errors }) => errors && muted(errors[0].path && `${errors[0].path}: `, clip(errors[0].message, 200)) },
];

/**
 * The newest requests. It polls for a screenful and does not follow /v1/watch, which would send
 * every request of a busy server.
 * @param {Visit} visit
 */
export function requests(visit) {
  const { root, params, signal } = visit;
  const id = params.get("id");
  if (id) return request(visit, id, listed.find((r) => r.id === id));

  listed = [];
  let paused = false;
  const stream = input("stream", { value: params.get("stream") ?? "", placeholder: "Stream, or web.*", "aria-label": "Stream" });
  const wanted = params.get("outcome") ?? "";
  const outcome = select("outcome", OUTCOMES, "Any outcome");
  if (wanted && !OUTCOMES.includes(wanted)) outcome.append(h("option", { value: wanted }, "several outcomes"));
  outcome.value = wanted;
  outcome.ariaLabel = "Outcome";
  const state = muted();
  const pause = button("Pause", () => {
    paused = !paused;
    fill(pause, paused ? "Resume" : "Pause");
    refresh();
  });
  const fault = h("div");
  const list = table(COLUMNS, (r) => r.id ?? "", "No recent request fits. New ones appear here.");
  root.append(heading("Requests", `The newest ${SHOWN}. The list holds still while you point at it.`, state, stream, outcome, pause), fault, card("", list.element));

  const filter = () => ({ stream: stream.value.trim(), outcome: outcome.value });
  const held = () => listed.length > 0 && (paused || list.element.matches(":hover, :focus-within"));
  const refresh = poll(signal, fault, async (signal) => {
    fill(state, held() ? "held" : "live");
    if (held()) return;
    /** @type {Report[]} */
    const newest = await json(withQuery("v1/requests", { ...filter(), limit: SHOWN }), { signal });
    if (held()) return;
    // Rare outcomes stay listed after the server has forgotten them.
    const ids = new Set(newest.map((r) => r.id));
    listed = [...newest, ...listed.filter((r) => !ids.has(r.id))].slice(0, SHOWN);
    list.update(listed);
  });
  for (const control of [stream, outcome]) {
    control.addEventListener("input", () => {
      listed = [];
      remember(filter());
      refresh();
    });
  }
}
