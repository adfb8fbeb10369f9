// @ts-check
// The view of recent errors and dead letters.

import { byId, html, show } from "./dom.js";
import { compact, count, counted, moment } from "./format.js";
import { text } from "./values.js";
import { card, empty, line } from "./widgets.js";
/** @import { Child } from "./dom.js" */
/** @import { Status } from "./status.js" */

/** @type {(status: Status) => void} */
export function showFaultCount({ error_count: errors = 0, dead_letter_count: letters = 0 }) {
  show(byId("fault-count"), errors + letters > 0 && compact(errors + letters));
  byId("fault-count").classList.toggle("bad", errors > 0);
}

/** @type {(key: string, at: string, facts: Child[], ...body: Child[]) => HTMLElement} */
export const entry = (key, at, facts, ...body) =>
  html(
    "li",
    { "data-key": key },
    html("div", { class: "when note" }, html("time", { datetime: at }, moment(at)), ...facts),
    html("div", {}, ...body),
  );

/** @type {(entries: HTMLElement[], none: string) => HTMLElement} */
export const list = (entries, none) => (entries.length > 0 ? html("ol", { class: "faults" }, ...entries) : empty(none));

/** @type {(what: string, shown: number, total: number) => string} */
const note = (what, shown, total) =>
  `${what}: ${shown < total ? `the last ${count(shown)} of ${count(total)}, ` : ""}the newest first`;

/** @type {(name: string, content: string) => Child[]} */
const field = (name, content) => (content ? [html("dt", { class: "note" }, name), html("dd", {}, text(content))] : []);

/** @typedef {{step: string, place: string, key: string, record: string, error: string}} Letter */

/** @type {(letter: Letter, id?: string) => Child[]} */
export function letterBody({ step, place, key, record, error }, id = "") {
  const fields = Object.entries({ id, step, place, key, record }).flatMap(([name, content]) => field(name, content));
  return [html("div", { class: "bad" }, text(error)), html("dl", {}, ...fields)];
}

/** @type {(status: Status) => void} */
export function showFaults({ errors = [], dead_letters: letters = [], storm, error_count = 0, dead_letter_count = 0 }) {
  const errorsShown = errors.reduce((sum, e) => sum + e.times, 0);
  const retried = errors.map((e) => entry(e.text, e.at, [e.times > 1 && line(`${counted(e.times, "time")} in a row`)], text(e.text)));
  const setAside = letters.map((l) => entry(`${l.at} ${l.place}`, l.at, [line(`txid ${count(l.txid)}`)], ...letterBody(l)));
  show(
    byId("errors-view"),
    card(
      "incidents",
      "Recent errors",
      note(storm ? "failed tuples and retries" : "failures that were retried", errorsShown, error_count),
      list(retried, "The leader has seen no error."),
    ),
    !storm &&
      card(
        "letters",
        "Dead letters",
        note("records that were set aside", letters.length, dead_letter_count),
        list(setAside, "The leader has seen no dead letter."),
      ),
  );
}
