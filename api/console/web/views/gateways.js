/** @import {Gateway, Visit} from "../types.js" */
/** @import {Column} from "../table.js" */
import { call, json, poll } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { attempt, badge, button, card, code, heading, link, muted } from "../parts.js";
import { nodeColumn, table } from "../table.js";

/** @param {Visit} visit */
export function gateways({ root, signal }) {
  const fault = h("div");
  const result = h("div", { role: "status" });

  /** @param {Gateway} gateway @param {string} label */
  const control = ({ name }, label) =>
    button(label, () => attempt(result, async () => {
      await call(`v1/gateways/${encodeURIComponent(name)}/${label.toLowerCase()}`, { method: "POST" });
      refresh();
    }), { "aria-label": `${label} ${name}` });

  /** @type {Column<Gateway>[]} */
  const columns = [
    { title: "Gateway", cell: (g) => h("strong", {}, g.name) },
    { title: "Kind", cell: (g) => g.kind },
    nodeColumn,
    { title: "Stream", cell: (g) => link("requests", { stream: g.stream }, g.stream) },
    { title: "State", cell: (g) => badge(g.state) },
    { title: "Lag", kind: "number", cell: (g) => (g.lag < 0 ? muted("unknown") : count(g.lag)) },
    { title: "Events", kind: "number", cell: (g) => count(g.events) },
    { title: "Dead letters", kind: "number", cell: (g) => (g.dead_letters ? link("dead-letters", { stream: g.stream }, count(g.dead_letters)) : 0) },
    { title: "Version", kind: "wrap", cell: (g) => h("div", {}, code(g.version), g.last_error && h("div", { class: "muted" }, g.last_error)) },
    {
      title: "",
      // One that a fault has paused goes on by itself, unless it is paused on purpose too.
      cell: (g) => h("div", { class: "tools" },
        (g.state === "running" || (g.state === "paused" && !!g.last_error)) && control(g, "Pause"),
        g.state === "paused" && control(g, "Resume")),
    },
  ];
  const list = table(columns, (g) => JSON.stringify([g.node, g.name]), "No gateways. Declare them under gateways in the config file.");
  root.append(heading("Gateways", "Sources that the server pulls from. Lag is in each source's own unit."), fault, result, card("", list.element));
  const refresh = poll(signal, fault, async (signal) => list.update(await json("v1/gateways", { signal })));
}
