// Requests to `tranche dashboard`. Streams use fetch, as EventSource cannot send the token.

import { token, tokenAccepted, tokenRefused } from "./token.js";

/** The server pings every 10 s. */
const SILENCE_MS = 30_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 15_000;

/** An answer other than 200. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
async function request(path, options) {
  const headers = new Headers(options.headers);
  const sent = token();
  if (sent) headers.set("Authorization", `Bearer ${sent}`);
  const response = await fetch(`/api/${path}`, { ...options, headers, cache: "no-store" });
  if (response.ok) {
    tokenAccepted(sent);
    return response;
  }
  if (response.status === 401 && tokenRefused(sent)) return request(path, options);
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.message ?? `The server answered ${response.status}`);
}

/**
 * @param {string} object Its path.
 * @param {{ verb: Verb, reason: string | null } & Target} command
 * @returns {Promise<string>} The daemon's answer.
 */
export async function sendCommand(object, command) {
  const response = await request(`rollouts/${object}/commands`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(command),
  });
  return (await response.json()).message;
}

/** @param {Response} response */
async function* linesOf(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim());
  }
}

/**
 * Keeps a stream open while the tab is shown. A hidden tab gives its connection back, because
 * browsers allow only six to one server.
 * @param {string} path
 * @param {{ onLine(line: Line): void, onLost(why: string): void, onLocked(): void }} listener
 * @returns {() => void} Closes it.
 */
export function follow(path, { onLine, onLost, onLocked }) {
  let connection = new AbortController();
  /** Waits for a line while connected, and for the next attempt while not. */
  let timer = 0;
  let retryMs = FIRST_RETRY_MS;

  function disconnect() {
    connection.abort();
    clearTimeout(timer);
  }

  /** @param {string} why */
  function retry(why) {
    disconnect();
    timer = setTimeout(connect, retryMs);
    retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
    onLost(why);
  }

  function expectLine() {
    clearTimeout(timer);
    timer = setTimeout(retry, SILENCE_MS, "The server has gone silent");
  }

  async function connect() {
    disconnect();
    if (document.hidden) return;
    connection = new AbortController();
    const { signal } = connection;
    expectLine();
    try {
      for await (const text of linesOf(await request(path, { signal }))) {
        if (signal.aborted) return;
        expectLine();
        /** @type {Line} */
        const line = JSON.parse(text);
        // Only a stream that has lasted until a ping counts as healthy.
        if (line.type === "ping") retryMs = FIRST_RETRY_MS;
        deliver(line);
      }
      if (!signal.aborted) retry("The server closed the connection");
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) return retry("The server cannot be reached");
      if (error.status !== 401) return retry(error.message);
      close();
      onLocked();
    }
  }

  /** @param {Line} line */
  function deliver(line) {
    try {
      onLine(line);
    } catch (error) {
      reportError(error); // A fault in drawing must not pass for a lost connection.
    }
  }

  function close() {
    disconnect();
    document.removeEventListener("visibilitychange", connect);
  }

  document.addEventListener("visibilitychange", connect);
  connect();
  return close;
}
