/** @import {Ingestor, Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
import { call, json, poll } from "../api.js";
import { ask, show } from "../dialog.js";
import { fill, h } from "../dom.js";
import { jsonView } from "../json.js";
import { attempt, button, card, code, field, heading, input, muted, notice, select } from "../parts.js";
import { table } from "../table.js";

/** @param {string} name */
const pathOf = (name) => `v1/ingestors/${encodeURIComponent(name)}`;

/** @param {Ingestor} ingestor */
function matchOf({ match, source }) {
  if (source === "built-in") return muted("what no other takes");
  return code([match?.stream ?? "*", ...Object.entries(match?.meta ?? {}).map((pair) => pair.join("="))].join(" "));
}

/** Returns a spec's JSON. The steps stay as typed, so that no number is rounded. @param {FormData} form */
function specOf(form) {
  /** @param {string} name */
  const text = (name) => String(form.get(name)).trim() || undefined;
  const spec = JSON.stringify({
    match: { stream: text("stream") },
    required: text("role") === "required",
    format: text("format"),
    schema: text("schema"),
    key: text("key")?.split(/\s*,\s*/),
    transport: text("transport"),
    destination: text("destination"),
  });
  const steps = text("steps");
  if (!steps) return spec;
  try {
    JSON.parse(steps);
  } catch (error) {
    throw new Error(`The steps are not JSON: ${error}`);
  }
  return `${spec.slice(0, -1)},"steps":${steps}}`;
}

const specFields = () =>
  h("div", { class: "fields" },
    field("Name", input("name", { required: true, placeholder: "eu-orders" })),
    field("Streams", input("stream", { required: true, placeholder: "orders*" })),
    field("Format", select("format", ["json", "text"], "avro")),
    field("Role", select("role", ["required", "tap"])),
    field("Transport", input("transport", { placeholder: "the default one" })),
    field("Destination", input("destination", { placeholder: "the stream's name" })),
    field("Schema subject", input("schema", { placeholder: "STREAM-value" })),
    field("Key paths", input("key", { placeholder: "id, geo.country" })),
    field("Steps, as JSON", h("textarea", { name: "steps", rows: 3, spellcheck: "false", placeholder: '[{"filter": "data.total > 0"}]' })));

/** @param {Visit} visit */
export function ingestors({ root, signal }) {
  const fault = h("div");
  const result = h("div", { role: "status" });
  /** @type {Ingestor[]} */
  let all = [];

  /** @param {FormData} form */
  async function put(form) {
    const name = String(form.get("name")).trim();
    if (all.some((other) => other.name === name)) throw new Error(`There is an ingestor called ${name} already.`);
    /** @type {{taken_over: string[]}} */
    const { taken_over: taken } = await json(pathOf(name), { method: "PUT", body: specOf(form) });
    fill(result, notice("good", `${name} is running.`, taken.length > 0 && ` It takes these streams from the default ingestor: ${taken.join(", ")}.`));
    refresh();
  }

  /** @param {string} name */
  function remove(name) {
    async function act() {
      await call(pathOf(name), { method: "DELETE" });
      fill(result, notice("good", `${name} is removed.`));
      refresh();
    }
    ask({ title: `Remove ${name}?`, verb: "Remove", danger: true, act }, h("p", {}, "It joins no more requests. What it has journaled is still delivered."));
  }

  /** @param {string} name */
  const inspect = (name) => attempt(result, async () => show(name, jsonView(await (await call(pathOf(name))).text())));

  /** @type {Column<Ingestor>[]} */
  const columns = [
    { title: "Ingestor", cell: ({ name }) => button(name, () => inspect(name), { class: "link" }) },
    { title: "Joins", cell: matchOf },
    { title: "Role", cell: (i) => (i.required === false ? "tap" : "required") },
    { title: "Format", cell: (i) => i.format ?? "avro" },
    { title: "Transport", cell: (i) => i.transport ?? muted("default") },
    { title: "Destination", cell: (i) => i.destination ?? muted("the stream's name") },
    { title: "Steps", kind: "grow", cell: (i) => i.steps?.flatMap(Object.keys).join(" → ") },
    { title: "Source", cell: (i) => muted(i.source) },
    { title: "", cell: ({ name, source }) => source === "catalog" && button("Remove", () => remove(name), { "aria-label": `Remove ${name}` }) },
  ];
  const list = table(columns, (i) => i.name, "No ingestors, so every request is ignored.");
  const add = button("Add an ingestor", () => ask({ title: "Add an ingestor", verb: "Add", act: put }, specFields()), { class: "primary" });
  root.append(heading("Ingestors", "Each request is published to all of them, and each joins or ignores it.", add), fault, result, card("", list.element));
  const refresh = poll(signal, fault, async (signal) => list.update((all = await json("v1/ingestors", { signal }))), { pause: 3000 });
}
