// @ts-check
// Writes numbers, sizes and times for people. The page is in English, and so are these.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(n: number) => string} */
export const count = (n) => whole.format(n);

/** @type {(n: number, noun: string) => string} */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(n: number) => string} */
export const compact = (n) => (n < 1e4 ? rate(n) : short.format(n));

/** @type {(n: number) => string} */
export const rate = (n) => (n < 10 ? String(Number(n.toFixed(1))) : count(n));

/** @type {(share: number) => string} */
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${count(100 * share)}%`);

/**
 * Uses the largest unit of which there are at least so many.
 * @type {(n: number, least: number, units: Record<string, number>) => string}
 */
function scaled(n, least, units) {
  const all = Object.entries(units);
  const [unit, size] = all.findLast(([, size]) => n >= least * size) ?? all[0];
  return `${rough.format(n / size)} ${unit}`;
}

/** @type {(n: number) => string} */
export const bytes = (n) => scaled(n, 1, { B: 1, kB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12 });

/**
 * For sizes whose limits are set in powers of two.
 * @type {(n: number) => string}
 */
export const binaryBytes = (n) => scaled(n, 1, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 });

/** @type {(seconds: number) => string} */
export const duration = (seconds) => scaled(seconds, 2, { ms: 1e-3, s: 1, min: 60, h: 3600, days: 86400, years: 31557600 });

/** @type {(behind: {records_behind: number, bytes_behind: number}) => string} */
export function lag({ records_behind: records, bytes_behind: size }) {
  return [records > 0 && counted(records, "record"), size > 0 && bytes(size)].filter(Boolean).join(", ") || "none";
}

/** @typedef {string | number} Time */

/** @type {(n: number) => string} */
const two = (n) => String(n).padStart(2, "0");

/** @type {(time: Time) => string} */
export function clock(time) {
  const t = new Date(time);
  return `${two(t.getHours())}:${two(t.getMinutes())}:${two(t.getSeconds())}`;
}

/** @type {(time: Time) => string} */
export function day(time) {
  const t = new Date(time);
  return `${t.getFullYear()}-${two(t.getMonth() + 1)}-${two(t.getDate())}`;
}

/**
 * A time in the browser's zone, with its date unless that is today's.
 * @type {(time: Time) => string}
 */
export const moment = (time) => (day(time) === day(Date.now()) ? clock(time) : `${day(time)} ${clock(time)}`);

/** @type {(text: string, most: number) => string} */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, "")}…` : text);
