// @ts-check
// The view of recent errors and dead letters.

import { byId, html, show } from "./dom.js";
import { count, counted, moment } from "./format.js";
import { text } from "./values.js";
import { card, empty, line } from "./widgets.js";
/** @import { Child } from "./dom.js" */
/** @import { Status } from "./status.js" */

/** @type {(status: Status) => void} */
export function showFaultCount({ errors = [], dead_letters: letters = [] }) {
  const n = errors.length + letters.length;
  show(byId("fault-count"), n > 0 && String(n));
  byId("fault-count").classList.toggle("bad", errors.length > 0);
}

/** @type {(key: string, at: string, facts: Child[], ...body: Child[]) => HTMLElement} */
const entry = (key, at, facts, ...body) =>
  html(
    "li",
    { "data-key": key },
    html("div", { class: "when note" }, html("time", { datetime: at }, moment(at)), ...facts),
    html("div", {}, ...body),
  );

/** @type {(entries: HTMLElement[], none: string) => HTMLElement} */
const list = (entries, none) => (entries.length > 0 ? html("ol", { class: "faults" }, ...entries) : empty(none));

/** @type {(name: string, content: string) => Child[]} */
const field = (name, content) => (content ? [html("dt", { class: "note" }, name), html("dd", {}, text(content))] : []);

/** @type {(status: Status) => void} */
export function showFaults({ errors = [], dead_letters: letters = [], storm }) {
  const retried = errors.map((e) => entry(e.text, e.at, [e.times > 1 && line(`${counted(e.times, "time")} in a row`)], text(e.text)));
  const setAside = letters.map((l) => {
    const fields = [...field("step", l.step), ...field("place", l.place), ...field("key", l.key), ...field("record", l.record)];
    return entry(
      `${l.at} ${l.place}`,
      l.at,
      [line(`txid ${count(l.txid)}`)],
      html("div", { class: "bad" }, text(l.error)),
      html("dl", {}, ...fields),
    );
  });
  show(
    byId("errors-view"),
    card(
      "incidents",
      "Recent errors",
      storm ? "failed tuples and retries, the newest first" : "failures that were retried, the newest first",
      list(retried, "The leader has seen no error."),
    ),
    !storm &&
      card(
        "letters",
        "Dead letters",
        "records that were set aside, the newest first",
        list(setAside, "The leader has seen no dead letter."),
      ),
  );
}
