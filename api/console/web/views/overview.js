/** @import {Destination, Span, Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
import { json, poll } from "../api.js";
import { chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { count, duration, rate, short } from "../format.js";
import { OUTCOMES, card, heading, link, muted, remember, select, tile, withQuery } from "../parts.js";
import { table } from "../table.js";

const FAILURES = OUTCOMES.filter((outcome) => !["produced", "accepted", "valid"].includes(outcome));
/** The server's name for the streams that have no count of their own. */
const OTHER = "_other";

/** @param {Span} span @param {string[]} [outcomes] */
const total = (span, outcomes = OUTCOMES) => outcomes.reduce((sum, outcome) => sum + (span.requests[outcome] ?? 0), 0);

/** @param {number} n @param {Span} span */
const perSecond = (n, span) => n / (span.seconds || 1);

/** @param {Span} span */
function failedShare(span) {
  const percent = (100 * total(span, FAILURES)) / (total(span) || 1);
  return percent > 0 && percent < 0.01 ? "<0.01%" : `${rate(percent)}%`;
}

/** @param {Span} span */
function outcomeBar(span) {
  return h("div", { class: "mix" }, ...OUTCOMES.filter((outcome) => span.requests[outcome]).map((outcome) => {
    const part = h("span", { "data-series": outcome, title: `${outcome}: ${count(span.requests[outcome])}` });
    part.style.flexGrow = String(span.requests[outcome]);
    return part;
  }));
}

/** @type {Column<Span>[]} */
const COLUMNS = [
  { title: "Stream", cell: ({ stream }) => (stream === OTHER ? muted("other names") : link("requests", { stream }, stream)) },
  { title: "Outcomes", kind: "grow", cell: outcomeBar },
  { title: "Requests/s", kind: "number", cell: (s) => rate(perSecond(total(s), s)) },
  { title: "Records/s", kind: "number", cell: (s) => rate(perSecond(s.records, s)) },
  { title: "Failed", kind: "number", cell: failedShare },
  { title: "p50", kind: "number", cell: (s) => duration(s.p50_ms) },
  { title: "p99", kind: "number", cell: (s) => duration(s.p99_ms) },
];

function makeCharts() {
  const rates = { stacked: true, tick: short, format: (/** @type {number | undefined} */ n) => rate(n ?? 0) };
  return [
    chart({
      ...rates,
      title: "Requests a second",
      series: OUTCOMES.map((name) => ({ name, value: (p) => perSecond(total(p, [name]), p) })),
    }),
    chart({ ...rates, title: "Records a second", series: [{ name: "records", value: (p) => perSecond(p.records, p) }] }),
    chart({
      title: "Time to reply",
      stacked: false,
      tick: duration,
      format: duration,
      series: [{ name: "p50", value: (p) => p.p50_ms }, { name: "p99", value: (p) => p.p99_ms }],
    }),
  ];
}

/** @param {Destination[]} destinations */
function backlogTile(destinations) {
  const backlog = destinations.reduce((sum, d) => sum + d.backlog, 0);
  const oldest = destinations.reduce((most, d) => Math.max(most, d.backlog_age_seconds), 0);
  return tile("Total backlog", count(backlog), link("destinations", {}, backlog > 0 ? `oldest ${duration(oldest * 1000)}` : "all delivered"));
}

/** @param {Span} minute */
function minuteTiles(minute) {
  return [
    tile("Requests/s", rate(perSecond(total(minute), minute)), `${short(total(minute))} in the last minute`),
    tile("Records/s", rate(perSecond(minute.records, minute)), `${short(minute.records)} in the last minute`),
    tile("Failed", failedShare(minute), link("requests", { stream: minute.stream, outcome: FAILURES.join() }, `${short(total(minute, FAILURES))} in the last minute`)),
    tile("Reply, p99", duration(minute.p99_ms), `p50 ${duration(minute.p50_ms)}`),
  ];
}

/** Charts of this node's counters, which cost the same at any load. @param {Visit} visit */
export function overview({ root, params, signal }) {
  let stream = params.get("stream") ?? "";
  const chooser = select("stream", [], "All streams");
  chooser.ariaLabel = "Stream";
  const fault = h("div");
  const tiles = h("div", { class: "tiles" });
  const charts = makeCharts();
  const streams = table(COLUMNS, (s) => s.stream ?? "", "No requests in the last five minutes. Try one from Send.");
  root.append(
    heading("Overview", "What this node has answered in the last five minutes.", chooser),
    fault,
    tiles,
    h("div", { class: "charts" }, ...charts.map((c) => c.element)),
    card("Streams, over the last minute", streams.element),
  );

  // Apart from the charts, which a slow peer must not hold up.
  /** @type {Destination[] | undefined} */
  let destinations;
  poll(signal, h("div"), async (signal) => (destinations = await json("v1/transports", { signal })));
  const refresh = poll(signal, fault, async (signal) => {
    /** @type {{points: Span[], minute: Span, streams: Span[]}} */
    const recent = await json(withQuery("metrics/recent", { stream }), { signal });
    const names = new Set(["", ...recent.streams.map((s) => s.stream ?? ""), stream]);
    names.delete(OTHER);
    fill(chooser, ...[...names].map((value) => h("option", { value }, value || "All streams")));
    chooser.value = stream;
    fill(tiles, ...minuteTiles(recent.minute), destinations ? backlogTile(destinations) : tile("Total backlog", "–"));
    for (const c of charts) c.update(recent.points);
    streams.update(recent.streams);
  });
  chooser.addEventListener("change", () => {
    stream = chooser.value;
    remember({ stream });
    refresh();
  });
}
