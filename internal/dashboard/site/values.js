// @ts-check
// Shows users' keys, values and texts exactly, and only as much of them as a page can bear.

import { html } from "./dom.js";
import { clip, count } from "./format.js";
import { members, parts, tokens } from "./json.js";
import { empty, table } from "./widgets.js";
/** @import { Child } from "./dom.js" */

/** The characters that are shown at once, and those that are shown on request. */
const BRIEF = 240;
const FULL = 20_000;
const MOST_ROWS = 200;
const MOST_COLUMNS = 8;
const MOST_INDENT = 20;

/** @type {(length: number) => Child} */
const cutNote = (length) =>
  length > FULL && html("p", { class: "note" }, `These are the first ${count(FULL)} of ${count(length)} characters.`);

/** @type {(length: number, brief: Child[], full: () => string) => HTMLElement} */
function folded(length, brief, full) {
  if (length <= BRIEF) return html("div", { class: "text" }, ...brief);
  return html("details", { class: "text" }, html("summary", {}, html("span", {}, ...brief)), html("pre", {}, full()), cutNote(length));
}

/** @type {(content: string) => HTMLElement} */
export const text = (content) => folded(content.length, [clip(content, BRIEF)], () => clip(content, FULL));

/** @type {(json: string, indents: boolean) => string[]} */
function spaced(json, indents) {
  let depth = 0;
  /** @type {(otherwise: string) => string} */
  const gap = (otherwise) => (indents ? `\n${"  ".repeat(Math.min(depth, MOST_INDENT))}` : otherwise);
  return tokens(json).map((token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + gap("");
    }
    if (token === "}" || token === "]") {
      depth--;
      return gap("") + token;
    }
    return token === "," ? token + gap(" ") : token === ":" ? ": " : token;
  });
}

/** @type {(all: string[]) => Child[]} */
const coloured = (all) =>
  all.map((token, i) => {
    const kind = all[i + 1] === ": " ? "name" : token[0] === '"' ? "string" : /^[-\w]/.test(token) && "literal";
    return kind ? html("span", { class: `json-${kind}` }, token) : token;
  });

/** @type {(json: string) => HTMLElement} */
export const value = (json) =>
  folded(json.length, coloured(spaced(clip(json, BRIEF), false)), () => spaced(clip(json, FULL), true).join(""));

/**
 * A string stands with no quotes, as it is typed, unless that would hide some of it.
 * @type {(json: string) => HTMLElement}
 */
export function key(json) {
  const bare = json[0] === '"' ? JSON.parse(json) : "";
  return bare === "" || /^\s|\s$|\p{Cc}/u.test(bare) ? value(json) : text(bare);
}

/**
 * A list of small objects of one shape is a table, and any other result is indented.
 * @type {(json: string) => Child[]}
 */
export function result(json) {
  if (json === "[]") return [empty("The result has no rows.")];
  const block = () => [html("pre", { class: "text block" }, ...coloured(spaced(clip(json, FULL), true))), cutNote(json.length)];
  if (!json.startsWith('[{"')) return block();

  /** @type {Map<string, string>[]} */
  const rows = [];
  let length = 1;
  for (const row of parts(json)) {
    if (row[0] !== "{" || row.length > FULL) return block();
    rows.push(members(row, MOST_COLUMNS + 1));
    length += row.length + 1;
    if (rows.length === MOST_ROWS || length > 5 * FULL) break;
  }
  const names = [...rows[0].keys()];
  if (names.length > MOST_COLUMNS || rows.some((row) => row.size !== names.length || names.some((name) => !row.has(name)))) return block();
  const cells = rows.map((row) => names.map((name) => value(row.get(name) ?? "")));
  const columns = names.map((title) => ({ title, number: /^[-\d]/.test(rows[0].get(title) ?? "") }));
  return [table(columns, cells), length < json.length && html("p", { class: "note" }, `These are the first ${rows.length} rows.`)];
}
