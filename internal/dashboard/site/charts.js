// @ts-check
// Charts of the last minutes. The pointer or the arrow keys pick a second to read.

import { byId, html, show, svg } from "./dom.js";
import { GAP } from "./feed.js";
import { bytes, clock, compact, day, duration, lag, moment, rate } from "./format.js";
/** @import { Sample, Status } from "./status.js" */

/**
 * @typedef {object} Series
 * @property {string} id
 * @property {string} title
 * @property {(sample: Sample) => number | undefined} of
 * @property {(sample: Sample) => string} read
 * @property {(value: number, range: number) => string} tick
 * @property {number} [least] Its axis goes at least this high.
 * @property {boolean} [isTime] Its axis does not start at zero.
 */

const [HEIGHT, TOP, BOTTOM, LEFT] = [112, 8, 92, 54];
const SPANS = [60e3, 120e3, 300e3, 600e3];

const root = byId("charts");
/** @type {Series[]} */
let series = [];
/** @type {(Sample & {time: number})[]} */
let samples = [];
let [start, end, right] = [0, 0, 0];
/** @type {number | undefined} */
let picked;

/** @type {(status: Status, all: Sample[]) => void} */
export function showCharts(status, all) {
  const timed = all.map((sample) => ({ ...sample, time: Date.parse(sample.at) }));
  end = timed.at(-1)?.time ?? Date.now();
  start = end - (SPANS.find((span) => end - span <= (timed[0]?.time ?? end)) ?? Math.max(...SPANS));
  samples = timed.filter((sample) => sample.time >= start);

  const inRecords = samples.some((s) => s.records_behind > 0);
  series = [
    { id: "rate", title: "Throughput", of: (s) => s.rate, read: (s) => `${rate(s.rate)}/s`, tick: compact, least: 2 },
    {
      id: "latency",
      title: status.storm ? "Ack latency" : "Commit latency",
      of: (s) => s.latency || undefined,
      read: (s) => duration(s.latency),
      tick: duration,
    },
  ];
  if (status.sources.length > 0 || !status.storm) {
    series.push({
      id: "lag",
      title: "Lag",
      of: (s) => (inRecords ? s.records_behind : s.bytes_behind),
      read: lag,
      tick: inRecords ? compact : bytes,
      least: 2,
    });
  }
  if (status.clocks || samples.some((s) => s.watermark)) {
    series.push({
      id: "watermark",
      title: "Watermark",
      of: (s) => (s.watermark ? Date.parse(s.watermark) : undefined),
      read: (s) => moment(s.watermark ?? 0),
      tick: (time, range) => (range < 86400e3 ? clock(time) : day(time).slice(2)),
      isTime: true,
    });
  }
  draw();
}

function draw() {
  const before = right;
  show(root, ...series.map(chart));
  right = (root.querySelector("svg")?.clientWidth || 300) - 4;
  if (right !== before) show(root, ...series.map(chart));
}

/**
 * The least round number that is not below n, and whose half is round too.
 * @type {(n: number) => number}
 */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 3, 4, 6, 8].find((m) => m * power >= n) ?? 10);
}

/** @type {(s: Series) => HTMLElement} */
function chart(s) {
  const values = samples.flatMap((sample) => s.of(sample) ?? []);
  const most = Math.max(...values);
  const low = s.isTime ? Math.min(...values) : 0;
  const high = s.isTime ? most : most > 0 ? ceiling(Math.max(most, s.least ?? 0)) : 0;
  /** @type {(time: number) => number} */
  const x = (time) => Math.round(10 * (LEFT + ((right - LEFT) * (time - start)) / (end - start))) / 10;
  /** @type {(value: number) => number} */
  const y = (value) => Math.round(10 * (BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low || 1))) / 10;

  /** @type {number[][][]} */
  const runs = [];
  let previous = -Infinity;
  for (const sample of samples) {
    const value = s.of(sample);
    if (value === undefined) continue;
    if (sample.time - previous > GAP) runs.push([]);
    runs.at(-1)?.push([x(sample.time), y(value)]);
    previous = sample.time;
  }
  const stroke = runs.map((run) => `M${run.join("L")}`).join("");
  const dots = runs.map((run) => (run.length === 1 ? `M${run[0]}h0` : "")).join("");
  const area = runs.map((run) => `M${run[0][0]},${BOTTOM}L${run.join("L")}V${BOTTOM}z`).join("");
  const ticks = values.length === 0 ? [] : high > low ? [low, (low + high) / 2, high] : [low];
  const shown = samples.findLast((sample) => sample.time <= (picked ?? end));
  const value = shown && s.of(shown);

  return html(
    "figure",
    { id: `${s.id}-chart`, class: "card chart", tabindex: 0 },
    html(
      "figcaption",
      { class: "heading" },
      html("h2", {}, s.title),
      html("span", { class: "reading" }, shown && value !== undefined ? s.read(shown) : "–"),
    ),
    svg(
      "svg",
      { height: HEIGHT, "aria-hidden": true },
      svg("path", { class: "grid", d: [TOP, (TOP + BOTTOM) / 2, BOTTOM].map((at) => `M${LEFT},${at + 0.5}H${right}`).join("") }),
      svg(
        "g",
        {},
        ...ticks.map((tick) =>
          svg("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, tick || s.isTime ? s.tick(tick, high - low) : "0"),
        ),
      ),
      svg("text", { x: LEFT, y: HEIGHT - 3 }, picked === undefined ? `${(end - start) / 60e3} min earlier` : ""),
      svg("text", { x: right, y: HEIGHT - 3, "text-anchor": "end" }, clock(shown?.time ?? end)),
      svg("path", { class: "area", d: s.isTime ? "" : area }),
      svg("path", { class: "stroke", d: stroke }),
      svg("path", { class: "stroke dots", d: dots }),
      shown && value !== undefined && svg("circle", { cx: x(shown.time), cy: y(value), r: 3 }),
      shown && picked !== undefined && svg("path", { class: "cursor", d: `M${x(shown.time)},${TOP}V${BOTTOM}` }),
    ),
  );
}

/** @type {(time: number | undefined) => void} */
function pick(time) {
  picked = time === undefined ? time : Math.max(time, samples[0]?.time ?? start);
  draw();
}

root.addEventListener("pointermove", (event) => {
  const box = event.target instanceof Element && event.target.closest("svg")?.getBoundingClientRect();
  pick(box ? start + ((end - start) * (event.clientX - box.left - LEFT)) / (right - LEFT) : undefined);
});
root.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) pick(Math.min(end, (picked ?? end) + step * (event.shiftKey ? 10e3 : 1e3)));
  if (event.key === "Escape") pick(undefined);
});
root.addEventListener("pointerleave", () => pick(undefined));
root.addEventListener("focusout", () => pick(undefined));
addEventListener("resize", draw);
