/** @import {Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
/** @import {Field} from "../avro.js" */
import { json, load } from "../api.js";
import { typeName } from "../avro.js";
import { fill, h } from "../dom.js";
import { jsonView, member, parts } from "../json.js";
import { card, code, heading, input, link, muted } from "../parts.js";
import { table } from "../table.js";

const MOST_SUBJECTS = 300;

/** @type {Column<Field & {text: string}>[]} */
const COLUMNS = [
  { title: "Field", cell: (f) => h("strong", {}, f.name) },
  { title: "Type", cell: (f) => code(typeName(f.type)) },
  { title: "Default", cell: (f) => code(member(f.text, "default")) },
  { title: "Doc", kind: "wrap", cell: (f) => muted(f.doc) },
];

/** @param {HTMLAnchorElement} item @param {boolean} current */
function marked(item, current) {
  item.ariaCurrent = current ? "true" : null;
  return item;
}

/** @param {string} subject @param {string} wanted A version, or "latest". @param {AbortSignal} signal */
async function describe(subject, wanted, signal) {
  const path = `registry/subjects/${encodeURIComponent(subject)}/versions`;
  /** @type {[number[], {version: number, id: number, schema: string}]} */
  const [versions, shown] = await Promise.all([json(path, { signal }), json(`${path}/${encodeURIComponent(wanted)}`, { signal })]);
  const fields = shown.schema.trimStart().startsWith("{") ? parts(member(shown.schema, "fields")) : [];
  return [
    card(subject,
      h("div", { class: "versions" },
        ...versions.map((version) => marked(link("schemas", { subject, version }, `v${version}`), version === shown.version)),
        muted(`schema id ${shown.id}`)),
      fields.length > 0 && table(COLUMNS, (f) => f.name).update(fields.map((text) => ({ ...JSON.parse(text), text })))),
    card("Text", jsonView(shown.schema)),
  ];
}

/** @param {Visit} visit */
export function schemas({ root, params, signal }) {
  const fault = h("div");
  const search = input("subject", { placeholder: "Find a subject", "aria-label": "Find a subject" });
  const menu = h("div", { class: "card menu" });
  const detail = h("div", { class: "stack" });
  root.append(heading("Schemas", "A stream's records are checked against the subject STREAM-value.", search), fault, h("div", { class: "split" }, menu, detail));

  load(signal, fault, async (signal) => {
    /** @type {string[]} */
    const subjects = await json("registry/subjects", { signal });
    const chosen = params.get("subject") ?? subjects.at(0);
    function list() {
      const found = subjects.filter((subject) => subject.toLowerCase().includes(search.value.toLowerCase()));
      fill(menu,
        ...found.slice(0, MOST_SUBJECTS).map((subject) => marked(link("schemas", { subject }, subject), subject === chosen)),
        found.length === 0 && muted("No subjects"),
        found.length > MOST_SUBJECTS && muted(`and ${found.length - MOST_SUBJECTS} more`));
    }
    search.oninput = list;
    list();
    if (chosen) fill(detail, ...(await describe(chosen, params.get("version") ?? "latest", signal)));
    else fill(detail, card("", h("p", { class: "empty" }, "Add one with ", code("headgate schema add STREAM FILE"))));
  });
}
