// @ts-check
// The parts that several views share.

import { html, svg } from "./dom.js";
import { clip } from "./format.js";
/** @import { Child } from "./dom.js" */

/** @type {(share: number) => SVGElement} */
export const bar = (share) =>
  svg("svg", { class: "bar", "aria-hidden": true }, svg("rect", { width: `${(100 * Math.min(1, share)).toFixed(1)}%`, height: "100%" }));

/**
 * One line, cut off where there is no more room, with the text as its tooltip.
 * @type {(text: string) => HTMLElement}
 */
export const line = (text) => html("span", { class: "line", title: clip(text, 1000) }, clip(text, 200));

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => html("p", { class: "empty" }, text);

/** @type {(id: string, title: string, note: Child, ...body: Child[]) => HTMLElement} */
export const card = (id, title, note, ...body) =>
  html(
    "section",
    { id, class: "card", "data-key": id },
    html("div", { class: "heading" }, html("h2", {}, title), html("p", { class: "note" }, note)),
    ...body,
  );

/**
 * @param {{title: string, number?: boolean}[]} columns
 * @param {Child[][]} rows
 * @returns {HTMLElement}
 */
export function table(columns, rows) {
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell, i) => html(tag, { class: columns[i].number && "number" }, cell)));
  const titles = columns.map((column) => clip(column.title, 60));
  const body = html("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return html("div", { class: "scrolls" }, html("table", {}, html("thead", {}, row("th", titles)), body));
}
