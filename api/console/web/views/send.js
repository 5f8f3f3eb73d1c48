/** @import {Report, Stream, Visit} from "../types.js" */
import { exchange, json, load } from "../api.js";
import { example } from "../avro.js";
import { fill, h } from "../dom.js";
import { jsonView, member } from "../json.js";
import { attempt, badge, button, card, field, heading, input, link, muted, select, withQuery } from "../parts.js";
import { MEANINGS, reportDetails } from "../report.js";

/** @param {Response} response */
async function describe(response) {
  const text = await response.text();
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new Error(`The reply was HTTP ${response.status}, and not from Headgate. The records may have been written.`);
  }
  /** @type {Report} */
  const report = JSON.parse(text);
  const preview = member(text, "preview");
  return h("div", { class: "stack" },
    h("div", { class: "card verdict" },
      report.outcome && badge(report.outcome), muted(`HTTP ${response.status}`), MEANINGS[report.outcome],
      report.id && link("requests", { id: report.id }, "See its timeline")),
    ...reportDetails(report),
    preview && card("What would be stored", jsonView(preview)));
}

/** A form for a test record. Its text goes to the server as typed. @param {Visit} visit */
export function send({ root, params, signal }) {
  const stream = input("stream", { required: true, list: "streams", value: params.get("stream") ?? "" });
  const known = h("datalist", { id: "streams" });
  const body = h("textarea", { name: "body", rows: 10, required: true, spellcheck: "false", placeholder: '{"id": 1}' });
  const options = {
    Ack: select("ack", ["replicated", "persisted", "noack"], "default"),
    Validation: select("validation", ["strict", "relaxed"], "default"),
    "If invalid": select("on_invalid", ["reject", "skip"], "default"),
    Key: input("key", { placeholder: "from the schema" }),
  };
  const result = h("div", { role: "status" });
  const fault = h("div");

  /** @param {"ingest" | "validate"} route */
  function post(route) {
    if (!form.reportValidity()) return;
    const query = Object.fromEntries(Object.values(options).map((control) => [control.name, control.value]));
    const path = withQuery(`v1/${route}`, { stream: stream.value.trim(), ...query, preview: route === "validate" ? "true" : "" });
    attempt(result, async () => describe(await exchange(path, { method: "POST", body: body.value })));
  }

  const form = h("form", { class: "card form" },
    h("div", { class: "row" }, field("Stream", stream), ...Object.entries(options).map(([label, control]) => field(label, control))),
    known,
    field("One JSON record, or an array of them", body),
    h("div", { class: "actions" }, button("Validate only", () => post("validate")), h("button", { class: "primary" }, "Send")));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    post("ingest");
  });
  root.append(heading("Send", "Try a record. Send stores it like any other."), fault, form, result);

  let suggested = "";
  const suggest = load(signal, fault, async (signal) => {
    /** @type {Stream[]} */
    const streams = await json("v1/streams", { signal });
    fill(known, ...streams.map(({ name }) => h("option", { value: name })));
    if (document.activeElement !== stream) stream.value ||= streams.at(0)?.name ?? "";
    const ref = streams.find(({ name }) => name === stream.value)?.schema;
    if (!ref) return;
    const { schema } = await json(`registry/schemas/ids/${ref.id}`, { signal });
    // What the user has typed is never replaced.
    if (body.value === suggested) body.value = suggested = JSON.stringify(example(JSON.parse(schema)), null, 2);
  });
  stream.addEventListener("change", suggest);
}
