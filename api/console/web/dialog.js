// Modal dialogs. The browser traps the focus in one, and closes it on Escape.

/** @import {Child} from "./dom.js" */
import { h } from "./dom.js";
import { attempt, button } from "./parts.js";

/** @param {string} title @param {Child[]} children */
function open(title, ...children) {
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, h("h2", {}, title), ...children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string} title @param {Child[]} children */
export function show(title, ...children) {
  const dialog = open(title, ...children, h("div", { class: "actions" }, button("Close", () => dialog.close())));
  dialog.classList.add("wide");
}

/**
 * Shows a form until act succeeds or the user gives up. A failure is shown in the form.
 * @param {{title: string, verb: string, danger?: boolean, act: (form: FormData) => unknown}} options
 * @param {Child[]} children
 * @returns {Promise<boolean>} whether act succeeded
 */
export function ask({ title, verb, danger, act }, ...children) {
  const fault = h("div", { role: "alert" });
  const confirm = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  const form = h("form", {}, ...children, fault, h("div", { class: "actions" }, button("Cancel", () => dialog.close()), confirm));
  const dialog = open(title, form);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(fault, async () => {
      await act(new FormData(form));
      dialog.close("done");
    });
  });
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "done")));
}
