// @ts-check
// The store's groups of shards, under their owners. There may be 256, so each is a small tile and not a row.

import { byId, html, show } from "./dom.js";
import { bytes, compact, counted } from "./format.js";
import { card, line } from "./widgets.js";
/** @import { Group, Status } from "./status.js" */

/** @type {(status: Status) => void} */
export function showGroups({ groups = [], workers }) {
  const owned = Map.groupBy(groups, (g) => g.owner);
  const owners = [...owned].map(([id, own]) => owner(id, workers.find((w) => w.id === id)?.address, own));
  const note = "the lag counts commits that wait for a fold";
  show(byId("store"), groups.length > 0 && card("groups", "Groups of shards", note, html("div", { class: "owners" }, ...owners)));
}

/** @type {(id: string, address: string | undefined, groups: Group[]) => HTMLElement} */
function owner(id, address, groups) {
  const size = groups.reduce((sum, g) => sum + g.bytes, 0);
  const facts = [address, counted(groups.length, "group"), size > 0 && bytes(size)].filter(Boolean).join(" · ");
  return html(
    "section",
    { "data-key": id },
    html("h3", {}, line(id), html("span", { class: "note" }, line(facts))),
    html("ol", {}, ...groups.map(tile)),
  );
}

/**
 * A size of zero is one that the store has not told.
 * @type {(group: Group) => HTMLElement}
 */
function tile({ number, bytes: size, behind }) {
  const title = `Group ${number}: ${size > 0 ? bytes(size) : "size unknown"}, ${counted(behind, "commit")} to fold`;
  return html(
    "li",
    { title },
    html("strong", {}, String(number)),
    html("span", {}, size > 0 && bytes(size)),
    html("span", { class: behind > 0 ? "waiting" : "note" }, `lag ${compact(behind)}`),
  );
}
