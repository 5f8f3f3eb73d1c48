// Builds elements. A string always becomes a text node: nothing in the console parses HTML.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

/** @param {Child[]} children */
const present = (children) => children.flatMap((c) => (c instanceof Node ? [c] : c || c === 0 ? [new Text(String(c))] : []));

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function is a listener for the event of that name.
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...present(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Sets an element's children, but keeps those that look the same, with their listeners and any
 * selection. If the child with the focus is replaced, the focus goes into its successor.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const fresh = present(children);
  const old = [...parent.childNodes];
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  fresh.forEach((node, i) => {
    if (i >= old.length) parent.append(node);
    else if (!old[i].isEqualNode(node)) old[i].replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
  if (focused >= 0 && !parent.contains(document.activeElement)) {
    /** @type {HTMLElement | null | undefined} */
    const successor = parent.children[focused]?.querySelector("a, button");
    successor?.focus({ preventScroll: true });
  }
}

/** @param {string} selector One that index.html is known to match. */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
