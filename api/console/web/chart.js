// A chart of the last few minutes. Its legend has the values under the pointer, or the newest.

/** @import {Span} from "./types.js" */
import { fill, h, svg } from "./dom.js";
import { time } from "./format.js";

/** @typedef {{name: string, value: (point: Span) => number | undefined}} Series The name picks its colour. */

const HEIGHT = 170;
const [LEFT, RIGHT, TOP, BOTTOM] = [52, 4, 8, 22];
const GRID_LINES = 4;

/** Returns the least round number that is at least n. @param {number} n */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 1.5, 2, 2.5, 3, 4, 5].find((factor) => factor * power >= n) ?? 10);
}

/**
 * @param {object} options
 * @param {string} options.title
 * @param {Series[]} options.series
 * @param {(n: number | undefined) => string} options.format
 * @param {(n: number) => string} options.tick
 * @param {boolean} options.stacked Areas that add up, rather than lines.
 */
export function chart({ title, series, format, tick, stacked }) {
  const plot = svg("svg", { height: HEIGHT, role: "img", "aria-label": `${title}, over the last minutes` });
  const cursor = svg("line", { class: "cursor", y1: TOP, y2: HEIGHT - BOTTOM });
  const legend = h("div", { class: "legend" });
  const element = h("section", { class: "card chart" }, h("div", {}, h("h2", {}, title), legend), plot);
  /** @type {Span[]} */
  let points = [];
  let shown = series.slice(0, 1);
  /** @type {number | undefined} */
  let pointer;
  let width = 0;

  const seconds = () => Math.max(60, points.length - 1);
  /** @param {number} i */
  const x = (i) => width - RIGHT - ((points.length - 1 - i) / seconds()) * (width - LEFT - RIGHT);

  function draw() {
    width = plot.clientWidth;
    let below = points.map(() => 0);
    const layers = shown.map(({ name, value }) => {
      const base = below;
      const tops = points.map((point, i) => (stacked ? base[i] + (value(point) ?? 0) : value(point)));
      if (stacked) below = tops.map(Number);
      return { name, base, tops };
    });
    const step = roundUp((Math.max(0, ...layers.flatMap((layer) => layer.tops.map((top) => top ?? 0))) || 1) / GRID_LINES);
    /** @param {number} value */
    const y = (value) => HEIGHT - BOTTOM - (value / step / GRID_LINES) * (HEIGHT - TOP - BOTTOM);
    /** @param {number} value @param {number} i */
    const at = (value, i) => `${x(i).toFixed(1)},${y(value).toFixed(1)}`;

    const marks = [];
    for (let line = 0; line <= GRID_LINES; line++) {
      const level = y(line * step);
      marks.push(svg("line", { x1: LEFT, x2: width - RIGHT, y1: level, y2: level }));
      marks.push(svg("text", { x: LEFT - 8, y: level + 4, "text-anchor": "end" }, tick(line * step)));
    }
    const every = [15, 30, 60, 120].find((n) => (n / seconds()) * width > 90) ?? 300;
    for (let ago = 0; ago <= seconds(); ago += every) {
      const label = ago === 0 ? "now" : `−${Math.floor(ago / 60)}:${String(ago % 60).padStart(2, "0")}`;
      marks.push(svg("text", { x: x(points.length - 1 - ago), y: HEIGHT - 4, "text-anchor": ago ? "middle" : "end" }, label));
    }
    for (const { name, base, tops } of points.length > 0 ? layers.toReversed() : []) {
      if (stacked) {
        const outline = [...tops.map((top, i) => at(top ?? 0, i)), ...base.map(at).reverse()];
        marks.push(svg("path", { class: "area", "data-series": name, d: `M${outline.join("L")}Z` }));
      }
      // The line breaks where a series has nothing. A point with no neighbour is a dot.
      /** @param {number} i */
      const has = (i) => tops[i] !== undefined && (!stacked || [i - 1, i, i + 1].some((j) => Number(tops[j]) > base[j]));
      const d = tops.map((top, i) => (has(i) ? `${has(i - 1) ? "L" : "M"}${at(top ?? 0, i)}` : "")).join("");
      marks.push(svg("path", { class: "line", "data-series": name, d }));
      tops.forEach((top, i) => {
        if (has(i) && !has(i - 1) && !has(i + 1)) marks.push(svg("circle", { "data-series": name, cx: x(i), cy: y(top ?? 0), r: 2.5 }));
      });
    }
    plot.replaceChildren(...marks, cursor);
    describe();
  }

  function describe() {
    const i = points.findIndex((_, i) => pointer !== undefined && x(i + 0.5) >= pointer);
    const point = points.at(i);
    cursor.setAttribute("visibility", i < 0 ? "hidden" : "visible");
    cursor.setAttribute("transform", `translate(${x(i)})`);
    fill(
      legend,
      i >= 0 && h("span", {}, time(points[i].end)),
      ...shown.map(({ name, value }) => h("span", { "data-series": name }, name, h("b", {}, format(point && value(point))))),
    );
  }

  plot.addEventListener("pointermove", (event) => {
    pointer = event.clientX - plot.getBoundingClientRect().left;
    describe();
  });
  plot.addEventListener("pointerleave", () => {
    pointer = undefined;
    describe();
  });
  new ResizeObserver(draw).observe(plot);

  /** @param {Span[]} newer */
  function update(newer) {
    points = newer;
    shown = series.filter(({ value }, i) => i === 0 || points.some(value));
    draw();
  }
  return { element, update };
}
