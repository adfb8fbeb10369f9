// @ts-check
// Speaks to the query server. Paths are relative, so the page works under a proxy's prefix.

/** The server's refusal, or its silence. */
export class Failure extends Error {
  /**
   * @param {string} kind The "error" of the server's reply, or "unreachable".
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** @type {(error: unknown) => Failure} */
export const failureOf = (error) => (error instanceof Failure ? error : new Failure("unreachable", "the process does not answer"));

// Topologies behind one proxy share an origin, and must not get each other's tokens.
const tokenKey = `tine token ${location.pathname}`;

export const token = {
  /** @type {() => string | null} */
  get: () => sessionStorage.getItem(tokenKey),
  /** @type {(secret: string) => void} */
  set: (secret) => sessionStorage.setItem(tokenKey, secret),
  /** @type {() => void} */
  forget: () => sessionStorage.removeItem(tokenKey),
};

let readOnly = false;

/**
 * Whether the server's last answer said that the token may only read.
 * @type {() => boolean}
 */
export const isReadOnly = () => readOnly;

/** @type {(body: string) => Failure} */
function refusal(body) {
  const { error, message } = JSON.parse(body);
  return new Failure(String(error), String(message));
}

/** @type {(path: string, init: RequestInit) => Promise<Response>} */
async function request(path, init) {
  const secret = token.get();
  const response = await fetch(path, { ...init, cache: "no-store", headers: secret ? { Authorization: `Bearer ${secret}` } : {} });
  if (response.ok) {
    readOnly = response.headers.get("Tine-Access") === "read";
    return response;
  }
  const body = await response.text();
  if (body.startsWith('{"error":')) throw refusal(body);
  throw new Failure("unreachable", `a proxy answers with HTTP status ${response.status}`);
}

/**
 * Returns a reply's JSON unparsed, since parsing rounds large integers.
 * @type {(path: string, init: RequestInit) => Promise<string>}
 */
export const ask = async (path, init) => (await request(path, init)).text();

/**
 * Yields the JSON of each server-sent event, and ends only by throwing. EventSource could not send the token.
 * @param {string} path
 * @param {RequestInit} init
 * @returns {AsyncGenerator<string, never>}
 */
export async function* watch(path, init) {
  const reader = (await request(path, init)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let failed = false;
  for (;;) {
    const chunk = (await reader?.read())?.value;
    if (chunk === undefined) throw new Failure("unreachable", "the connection has closed");
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      failed ||= line === "event: error";
      if (!line.startsWith("data: ")) continue;
      if (failed) throw refusal(line.slice(6));
      yield line.slice(6);
    }
  }
}

/** @type {(milliseconds: number) => Promise<void>} */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
