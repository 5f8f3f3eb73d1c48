// Numbers and times, for people.

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" }); // as in ISO 8601

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const rate = (n) => (n >= 100 ? whole : threeDigits).format(Math.round(n * 100) / 100);

/** @param {number} n */
export const short = (n) => compact.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n @param {[number, string][]} units Smallest first. */
function inUnits(n, units) {
  const [size, name] = units.findLast(([size]) => n >= size) ?? units[0];
  return `${threeDigits.format(n / size)} ${name}`;
}

/** @param {number | undefined} ms */
export function duration(ms) {
  if (ms === undefined) return "–";
  return ms === 0 ? "0" : inUnits(ms, [[0.001, "µs"], [1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);
}

/** @param {number} n */
export const bytes = (n) => inUnits(n, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);

/** @param {string | number} at */
export const time = (at) => clock.format(new Date(at));

/** @param {string | number} at A record may have any time, even one that a Date cannot hold. */
export const dateTime = (at) => (Number.isNaN(new Date(at).getTime()) ? String(at) : calendar.format(new Date(at)));

/** @param {string} text @param {number} most */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
