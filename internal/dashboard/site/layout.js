// @ts-check
// Arranges a plan's graph, in columns or as a list. It knows nothing of pixels.

/** @import { Component } from "./status.js" */

/**
 * All that one component sends to another. Its path has the slots that it passes, with both ends.
 * @typedef {{from: number, to: number, route: string, path: number[]}} Link
 */

/**
 * Puts each component in the column after its inputs. A slot is a component's index, or
 * above those, room for a link to pass through a column.
 * @param {Component[]} components Each comes after those that feed it.
 * @returns {{columns: number[][], links: Link[]}}
 */
export function arrange(components) {
  /** @type {number[]} */
  const depths = [];
  for (const c of components) depths.push(Math.max(0, ...(c.inputs ?? []).map((input) => depths[input.from] + 1)));

  const links = components.flatMap(({ inputs = [] }, to) =>
    [...new Set(inputs.map((input) => input.from))].map((from) => {
      const path = [from];
      for (let depth = depths[from] + 1; depth < depths[to]; depth++) path.push(depths.push(depth) - 1);
      const route = inputs.flatMap((input) => (input.from === from && input.route) || []).join(", ");
      return { from, to, route, path: [...path, to] };
    }),
  );

  /** @type {number[][]} */
  const columns = [];
  depths.forEach((depth, slot) => (columns[depth] ??= []).push(slot));
  const hops = links.flatMap(({ path }) => path.slice(1).map((slot, i) => [path[i], slot]));
  const backwards = hops.map((hop) => hop.toReversed());
  untangle(columns, hops);
  untangle(columns.toReversed(), backwards);
  untangle(columns, hops);
  return { columns, links };
}

/**
 * Sorts each column by the mean height of what leads to its slots, so that few links cross.
 * @type {(columns: number[][], hops: number[][]) => void}
 */
function untangle(columns, hops) {
  /** @type {(column: number[], slot: number) => number} */
  const height = (column, slot) => (column.indexOf(slot) + 0.5) / column.length;
  columns.slice(1).forEach((column, i) => {
    /** @type {number[]} */
    const wanted = [];
    for (const slot of column) {
      const heights = hops.filter(([, to]) => to === slot).map(([from]) => height(columns[i], from));
      wanted[slot] = heights.length > 0 ? heights.reduce((a, b) => a + b) / heights.length : height(column, slot);
    }
    column.sort((a, b) => wanted[a] - wanted[b]);
  });
}

/**
 * Beside a list, all links from one component share a lane, which is free again after the last of them.
 * @param {Link[]} links
 * @returns {Map<number, number>} The lane of each component that sends.
 */
export function lanes(links) {
  const laneOf = new Map();
  /** @type {number[]} */
  const takenUntil = [];
  for (const from of new Set(links.map((link) => link.from).sort((a, b) => a - b))) {
    const free = takenUntil.findIndex((until) => until <= from);
    const lane = free < 0 ? takenUntil.length : free;
    takenUntil[lane] = Math.max(...links.filter((link) => link.from === from).map((link) => link.to));
    laneOf.set(from, lane);
  }
  return laneOf;
}
