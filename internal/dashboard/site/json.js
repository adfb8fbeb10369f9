// @ts-check
// Takes apart JSON that the server wrote, which is valid and has no spaces between its tokens.
// JSON.parse would round integers above 2^53, reorder members, and build all of a huge value.

/**
 * Yields the text of each element of an array, or of each name and value of an object.
 * @param {string} json
 * @returns {Generator<string>}
 */
export function* parts(json) {
  let depth = 0;
  let start = 1;
  for (let i = 1; i < json.length; i++) {
    const c = json[i];
    if (c === '"') {
      i = endOfString(json, i);
    } else if (c === "{" || c === "[") {
      depth++;
    } else if (c === "}" || c === "]") {
      if (depth-- > 0) continue;
      if (i > start) yield json.slice(start, i);
      return;
    } else if (depth === 0 && (c === "," || c === ":")) {
      yield json.slice(start, i);
      start = i + 1;
    }
  }
}

/** @type {(json: string, quote: number) => number} */
function endOfString(json, quote) {
  let i = quote + 1;
  while (i < json.length && json[i] !== '"') i += json[i] === "\\" ? 2 : 1;
  return i;
}

/**
 * Returns the text of an object's members by name, up to so many.
 * @type {(json: string, most?: number) => Map<string, string>}
 */
export function members(json, most = Infinity) {
  const found = new Map();
  const each = parts(json);
  for (const name of each) {
    if (found.set(JSON.parse(name), each.next().value).size >= most) break;
  }
  return found;
}

/** @type {(json: string) => {txid: string, result: string, next: string}} */
export function answer(json) {
  const found = members(json);
  return { txid: found.get("txid") ?? "", result: found.get("result") ?? "null", next: JSON.parse(found.get("next") ?? '""') };
}

/**
 * Splits JSON, which may be cut off, into tokens. An empty object or array is one.
 * @type {(json: string) => string[]}
 */
export const tokens = (json) => json.match(/"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}[\],:]|[^"{}[\],:]+/g) ?? [];
