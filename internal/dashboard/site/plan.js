// @ts-check
// The physical plan: a box for each component, from left to right, or in a list where that does not fit.

import { byId, find, html, show } from "./dom.js";
import { acrossColumns, besideList, gutter } from "./edges.js";
import { compact, counted, percent } from "./format.js";
import { arrange } from "./layout.js";
import { bar, line } from "./widgets.js";
/** @import { Link } from "./layout.js" */
/** @import { Component, Status } from "./status.js" */

/** The least width of a column, with the gap after it. */
const COLUMN = 215;
/** A box folds away the steps beyond these. */
const MOST_STEPS = 14;
/** From this share on, the busiest component is likely to be what limits the rate. */
const SATURATED = 0.7;

const plan = byId("plan");
const nodes = byId("nodes");
/** @type {Status | undefined} */
let status;
let drawEdges = () => {};

/** @type {(latest: Status) => void} */
export function showPlan(latest) {
  status = latest;
  const components = status.components ?? [];
  const { columns, links } = arrange(components);
  const listed = columns.length * COLUMN > plan.clientWidth;
  /** @type {(slot: number) => HTMLElement} */
  const box = (slot) => (slot < components.length ? node(latest, slot, links) : html("div", { class: "passage", "data-slot": slot }));

  plan.className = listed ? "listed" : "layered";
  plan.style.paddingLeft = listed ? `${gutter(links)}px` : "";
  show(nodes, ...(listed ? [[...components.keys()]] : columns).map((slots) => html("div", { class: "column" }, ...slots.map(box))));
  show(
    byId("legend"),
    html("span", { class: "swatch" }),
    status.storm ? "grouping · rates are tuples a second" : "shuffle · rates are records a second into each step",
  );

  drawEdges = () => {
    const origin = plan.getBoundingClientRect();
    /** @type {DOMRect[]} */
    const boxes = [];
    for (const element of nodes.querySelectorAll("[data-slot]")) {
      const { x, y, width, height } = element.getBoundingClientRect();
      boxes[Number(element.getAttribute("data-slot"))] = new DOMRect(x - origin.x, y - origin.y, width, height);
    }
    show(find("edges", SVGSVGElement), ...(listed ? besideList : acrossColumns)(links, boxes));
  };
  drawEdges();
}

addEventListener("resize", () => status && showPlan(status));
nodes.addEventListener("toggle", () => drawEdges(), true);

/** @type {(c: Component) => string} */
const title = (c) => `${c.kind} ${c.name}`;

/** @type {(name: string, value: string, kind?: string | false) => HTMLElement} */
const item = (name, value, kind) => html("li", { class: kind }, line(name), html("span", {}, value));

/** @type {(status: Status, index: number, links: Link[]) => HTMLElement} */
function node({ components = [], sinks = [] }, index, links) {
  const c = components[index];
  const inputs = links
    .filter((link) => link.to === index)
    .map((link) => `${title(components[link.from])}${link.route && ` (${link.route})`}`);
  const failing = (c.kind === "sink" && sinks.some((sink) => sink.name === c.name && sink.trouble)) || Boolean(c.failed?.rate);
  const items = c.kind === "spout" || c.kind === "bolt" ? acks(c) : steps(c);
  const marks = [c.kind, c.busiest && "busiest", c.busy >= SATURATED && "saturated", failing && "failing"];
  return html(
    "article",
    { class: `node ${marks.filter(Boolean).join(" ")}`, "data-slot": index },
    html("div", { class: "row" }, html("h3", { title: title(c) }, title(c)), html("strong", {}, `${compact(c.records.rate)}/s`)),
    html("div", { class: "row note" }, counted(c.tasks, "task"), bar(c.busy), html("span", { class: "busy" }, `${percent(c.busy)} busy`)),
    html("p", { class: "inputs note" }, inputs.length > 0 && `from ${inputs.join(", ")}`),
    html("ol", {}, ...items.slice(0, MOST_STEPS)),
    items.length > MOST_STEPS &&
      html(
        "details",
        {},
        html("summary", { class: "note" }, counted(items.length - MOST_STEPS, "more step")),
        html("ol", {}, ...items.slice(MOST_STEPS)),
      ),
    (failing || c.busiest) && html("span", { class: "mark" }, failing ? "failing" : "busiest"),
  );
}

/** @type {(c: Component) => HTMLElement[]} */
const steps = (c) =>
  (c.steps ?? []).map((step) => item(step.name, compact(step.records.rate), /^(table|sink) /.test(step.name) && "keeps"));

/** @type {(c: Component) => HTMLElement[]} */
const acks = (c) => [
  item("acked", compact(c.acked?.total ?? 0)),
  item("failed", compact(c.failed?.total ?? 0), Boolean(c.failed?.total) && "bad"),
  ...(c.kind === "spout" ? [item("pending", compact(c.pending ?? 0))] : []),
];
