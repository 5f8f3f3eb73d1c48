// The frame around the views: navigation, the theme, and the state of the server.

/** @import {Status, Visit} from "./types.js" */
import { ApiError, forgetToken, hasToken, isOutage, json, poll } from "./api.js";
import { fill, find, h, svg } from "./dom.js";
import { button, link, muted, notice } from "./parts.js";
import { showNodes } from "./table.js";
import { deadLetters } from "./views/deadletters.js";
import { destinations } from "./views/destinations.js";
import { gateways } from "./views/gateways.js";
import { ingestors } from "./views/ingestors.js";
import { overview } from "./views/overview.js";
import { records } from "./views/records.js";
import { requests } from "./views/requests.js";
import { schemas } from "./views/schemas.js";
import { send } from "./views/send.js";

/** @type {[name: string, title: string, show: (visit: Visit) => void, icon: string][]} */
const VIEWS = [
  ["overview", "Overview", overview, "M2 10h3l3-7 4 14 3-7h3"],
  ["requests", "Requests", requests, "M3 6h13l-3-3M17 14H4l3 3"],
  ["destinations", "Destinations", destinations, "M8 3h9v14H8M2 10h10M9 7l3 3-3 3"],
  ["gateways", "Gateways", gateways, "M11 3H3v14h8M8 10h10M15 7l3 3-3 3"],
  ["ingestors", "Ingestors", ingestors, "M3 4h14l-5 6v7l-4-2v-5z"],
  ["schemas", "Schemas", schemas, "M7 3H5v5l-2 2 2 2v5h2M13 3h2v5l2 2-2 2v5h-2"],
  ["records", "Records", records, "M3 4h14v12H3zM3 8h14M3 12h14M8 8v8"],
  ["dead-letters", "Dead letters", deadLetters, "M3 5h14v11H3zM3 6l7 5 7-5"],
  ["send", "Send", send, "M17 3L3 9l6 2 2 6zM17 3l-8 8"],
];

let visit = new AbortController();

function route() {
  const address = new URL(location.hash.slice(1).replace(/^\/*/, "./"), location.origin);
  const [current, title, show] = VIEWS.find(([name]) => address.pathname === `/${name}`) ?? VIEWS[0];
  visit.abort();
  visit = new AbortController();
  document.title = `${title} · Headgate`;
  fill(find("nav"), ...VIEWS.map(([name, label, , icon]) => {
    const item = link(name, {}, svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: icon })), label);
    item.ariaCurrent = name === current ? "page" : null;
    return item;
  }));
  const root = h("div", { class: "stack", id: current });
  find("main").replaceChildren(root);
  show({ root, params: address.searchParams, signal: visit.signal });
}

/** @param {AbortSignal} signal */
async function showServer(signal) {
  const alerts = find("#alerts");
  try {
    /** @type {Status} */
    const status = await json("v1/status", { signal });
    const silent = status.unanswered ?? [];
    const answering = (status.nodes ?? [status]).filter(({ node }) => !silent.includes(node));
    const paused = status.destinations.filter((d) => d.state === "paused").length;
    showNodes(status.nodes !== undefined);
    fill(find("#server"), h("strong", {}, status.node), muted(status.version),
      status.nodes && muted(`${answering.length} of ${status.nodes.length} nodes answer`));
    fill(
      alerts,
      ...answering.map(({ node, cause }) => cause && notice("bad", `${node} takes no requests: ${cause.message}`)),
      silent.length > 0 && notice("warn", `No answer from ${silent.join(", ")}. Requests, destinations, gateways and dead letters there are not shown.`),
      paused > 0 && notice("warn", link("destinations", {}, paused === 1 ? "A destination is paused" : `${paused} destinations are paused`), " and being retried."),
    );
  } catch (error) {
    if (signal.aborted) return;
    fill(
      alerts,
      isOutage(error) && notice("bad", "The server does not answer. What is shown may be out of date."),
      error instanceof ApiError && error.status === 401 && notice("warn", "This server needs a token. ", button("Enter one", () => location.reload())),
    );
  }
  find("#token").hidden = !hasToken();
}

const THEME = "headgate.theme";

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

/** Leaves the system's theme, or returns to following it. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

find("#theme").addEventListener("click", switchTheme);
find("#token").addEventListener("click", () => {
  forgetToken();
  location.reload();
});
addEventListener("hashchange", () => {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  route();
  scrollTo(0, 0);
  find("main").focus({ preventScroll: true });
});
applyTheme();
route();
poll(new AbortController().signal, h("div"), showServer, { pause: 2000 });
