// @ts-check
// Draws the links between the boxes of a plan, once the browser has placed those.

import { svg } from "./dom.js";
import { clip } from "./format.js";
import { lanes } from "./layout.js";
/** @import { Link } from "./layout.js" */

const LANE = 9;
const ARROW = 6;

/** @type {(link: Link, path: string, x: number, y: number) => SVGElement} */
const edge = (link, path, x, y) =>
  svg(
    "g",
    { class: link.route ? "edge shuffle" : "edge" },
    svg("path", { d: path }),
    svg("polygon", { points: `${x},${y} ${x - ARROW},${y - 3.5} ${x - ARROW},${y + 3.5}` }),
  );

/** @type {(box: DOMRect) => number} */
const middle = (box) => box.top + box.height / 2;

/**
 * Spreads a box's links over its side, in the order of where they lead.
 * @type {(box: DOMRect, link: Link, all: Link[], apart: number, towards: (link: Link) => DOMRect) => number}
 */
function port(box, link, all, apart, towards) {
  const rank = all.toSorted((a, b) => middle(towards(a)) - middle(towards(b))).indexOf(link);
  return middle(box) + (rank - (all.length - 1) / 2) * Math.min(apart, box.height / (all.length + 1));
}

/** @type {(links: Link[], boxes: DOMRect[]) => SVGElement[]} */
export function acrossColumns(links, boxes) {
  /** @type {SVGElement[]} */
  const labels = [];
  const edges = links.map((link) => {
    const [from, to] = [boxes[link.from], boxes[link.to]];
    const leaving = links.filter((l) => l.from === link.from);
    const arriving = links.filter((l) => l.to === link.to);
    const endY = port(to, link, arriving, 24, (l) => boxes[l.path[l.path.length - 2]]);
    let [x, y] = [from.right, port(from, link, leaving, 4, (l) => boxes[l.path[1]])];
    let path = `M${x},${y}`;
    /** @type {(toX: number, toY: number) => string} */
    const curve = (toX, toY) => `C${(x + toX) / 2},${y} ${(x + toX) / 2},${toY} ${toX},${toY}`;
    for (const passage of link.path.slice(1, -1).map((slot) => boxes[slot])) {
      path += `${curve(passage.left, middle(passage))}H${passage.right}`;
      [x, y] = [passage.right, middle(passage)];
    }
    // A lone link's label goes on the side that its curve leaves free. Those of several must not meet.
    const below = arriving.length === 1 && endY > y + 12;
    const at = { class: "route", x: to.left - ARROW, y: endY + (below ? 14 : -6) };
    if (link.route) labels.push(svg("text", at, clip(link.route, Math.round((to.left - x) / 6)), svg("title", {}, link.route)));
    return edge(link, `${path}${curve(to.left - 0.35 * (to.left - x), endY)}H${to.left - ARROW}`, to.left, endY);
  });
  return [...edges, ...labels];
}

/**
 * The room that the links need beside a list.
 * @type {(links: Link[]) => number}
 */
export const gutter = (links) => Math.min(120, 2 * ARROW + LANE * (1 + Math.max(0, ...lanes(links).values())));

/** @type {(links: Link[], boxes: DOMRect[]) => SVGElement[]} */
export function besideList(links, boxes) {
  const laneOf = lanes(links);
  const width = (gutter(links) - 2 * ARROW) / (1 + Math.max(0, ...laneOf.values()));
  const shufflesOnTop = links.toSorted((a, b) => a.route.length - b.route.length);
  return shufflesOnTop.map((link) => {
    const [from, to] = [boxes[link.from], boxes[link.to]];
    const x = from.left - 2 * ARROW - width * ((laneOf.get(link.from) ?? 0) + 0.5);
    const y = to.top + 16 + 9 * Math.min(3, links.filter((l) => l.to === link.to).indexOf(link));
    return edge(link, `M${from.left},${from.bottom - 10}H${x + 6}q-6,0 -6,6V${y - 6}q0,6 6,6H${to.left - ARROW}`, to.left, y);
  });
}
