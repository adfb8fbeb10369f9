// @ts-check
// The view of kept dead letters: pages of them, and buttons that re-drive one or all.

import { ask, failureOf, isReadOnly } from "./api.js";
import { byId, enable, html, onClick, show } from "./dom.js";
import { entry, letterBody, list } from "./faults.js";
import { clip, clock, counted } from "./format.js";
/** @import { Letter } from "./faults.js" */

/** @typedef {{key: string, value: Letter & {time: string}}} Row */

const TABLE = "dead_letters";
const PAGE = 50;
const TIMEOUT = 10_000;

/** Where each page starts, up to the one that is shown. */
let trail = [""];
let next = "";
/** @type {Row[] | undefined} */
let rows;
let isRedriving = false;
let reading = new AbortController();

/** @type {() => Promise<boolean>} */
export async function keepsLetters() {
  const { result } = JSON.parse(await ask("drpc", { signal: AbortSignal.timeout(TIMEOUT) }));
  return result.tables?.includes(TABLE) ?? false;
}

/** @type {(signal: AbortSignal) => void} */
export function openLetters(signal) {
  signal.addEventListener("abort", () => reading.abort());
  void turnTo(trail);
}

/** @type {(row: Row) => HTMLElement} */
function letter({ key: id, value }) {
  const attributes = { "data-id": id, "aria-label": `Re-drive letter ${id}`, "aria-disabled": String(isRedriving) };
  return entry(id, value.time, [!isReadOnly() && html("div", {}, html("button", attributes, "Re-drive"))], ...letterBody(value, id));
}

function showPage() {
  show(byId("kept-letters"), rows && list(rows.map(letter), "No dead letter is kept."));
  enable(byId("kept-previous"), trail.length > 1);
  enable(byId("kept-next"), next !== "");
  byId("redrive-all").hidden = isReadOnly();
  enable(byId("redrive-all"), !isRedriving && Boolean(rows?.length));
}

/**
 * Shows a page, unless another has been asked for meanwhile.
 * @type {(starts: string[]) => Promise<void>}
 */
async function turnTo(starts) {
  reading.abort();
  const { signal } = (reading = new AbortController());
  [trail, next] = [starts, ""];
  showPage();
  show(byId("kept-state"), "reading…");
  show(byId("kept-problem"));
  try {
    /** @type {{result: Row[], next?: string}} */
    let page = { result: [], next: starts.at(-1) };
    // A page may be empty without being the last.
    do page = JSON.parse(await ask(`tables/${TABLE}?${new URLSearchParams({ from: page.next ?? "", limit: String(PAGE) })}`, { signal }));
    while (page.result.length === 0 && page.next);
    if (page.result.length === 0 && starts.length > 1) return turnTo(starts.slice(0, -1));
    [rows, next] = [page.result, page.next ?? ""];
    show(byId("kept-state"), `page ${starts.length}, ${counted(rows.length, "letter")}, the oldest first, read at ${clock(Date.now())}`);
  } catch (error) {
    if (signal.aborted) return;
    rows = undefined;
    show(byId("kept-state"));
    show(byId("kept-problem"), failureOf(error).message);
  }
  showPage();
}

/** @type {(request: {ids?: string[]}) => Promise<void>} */
async function redrive(request) {
  isRedriving = true;
  showPage();
  show(byId("redriven"), "Re-driving…");
  show(byId("redrive-problem"));
  try {
    const { letters, left, why } = JSON.parse(await ask("redrive", { method: "POST", body: JSON.stringify(request) }));
    show(byId("redriven"), `Re-drove ${counted(letters, "letter")}.`, letters > 0 && " One that fails again is a new letter, at the end.");
    show(byId("redrive-problem"), left > 0 && `${counted(left, "letter")} cannot be re-driven: ${clip(why, 1000)}`);
  } catch (error) {
    show(byId("redriven"));
    show(byId("redrive-problem"), `The request to re-drive has failed: ${failureOf(error).message}`);
  }
  isRedriving = false;
  await turnTo(request.ids ? trail : [""]);
}

// The next letter moves up into the place of one that is re-driven, where a double click must not press its button.
onClick("kept-letters", ({ target, detail }) => {
  const id = target instanceof HTMLElement && target.dataset.id;
  if (id && !isRedriving && detail < 2) void redrive({ ids: [id] });
});
onClick("redrive-all", ({ detail }) => detail < 2 && redrive({}));
onClick("kept-previous", () => turnTo(trail.slice(0, -1)));
onClick("kept-next", () => turnTo([...trail, next]));
onClick("kept-refresh", () => turnTo(trail));
