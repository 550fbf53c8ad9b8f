// Reads Argo CD's API with the viewer's session, a few calls at a time. Nothing here writes.
import { urlOf } from "./host";

const AT_ONCE = 4;
const TIMEOUT_MS = 90_000;
const RETRIED = [429, 502, 503, 504];
const RETRY_WAITS_MS = [1000, 3000];

export class Refused extends Error {
  constructor(
    readonly status: number,
    /** Never shown, since Argo CD may quote Helm's command line, and with that any value. */
    readonly body: string,
  ) {
    super(describe(status));
  }
}

export class TimedOut extends Error {}

function describe(status: number): string {
  if (status === 401) return "Your session with Argo CD has ended";
  if (status === 403) return "Argo CD does not let you read this";
  return `Argo CD answered with status ${status}`;
}

let running = 0;
const queue: (() => void)[] = [];

async function inTurn<T>(work: () => Promise<T>): Promise<T> {
  if (running < AT_ONCE) running++;
  else await new Promise<void>((proceed) => queue.push(proceed));
  try {
    return await work();
  } finally {
    const next = queue.shift();
    if (next) next();
    else running--;
  }
}

let clockOffset = 0;

/** By Argo CD's clock, since a wrong one here would make every comparison stale, or none. */
export function now(): Date {
  return new Date(Date.now() + clockOffset);
}

async function fetchText(url: string, signal: AbortSignal, timeoutMs: number): Promise<string> {
  signal.throwIfAborted();
  let response: Response;
  let body: string;
  const timeout = AbortSignal.timeout(timeoutMs);
  try {
    response = await fetch(url, { signal: AbortSignal.any([signal, timeout]), cache: "no-store" });
    const date = Date.parse(response.headers.get("Date") ?? "");
    if (date) clockOffset = date - Date.now();
    body = await response.text();
  } catch {
    signal.throwIfAborted();
    throw timeout.aborted
      ? new TimedOut("Argo CD did not answer in time")
      : new Error("Argo CD cannot be reached");
  }
  if (!response.ok) throw new Refused(response.status, body);
  return body;
}

export async function get(
  path: string[],
  query: Record<string, string>,
  signal: AbortSignal,
  timeoutMs = TIMEOUT_MS,
): Promise<string> {
  const attempt = () => inTurn(() => fetchText(urlOf(["api", "v1", ...path], query), signal, timeoutMs));
  for (const wait of RETRY_WAITS_MS) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Refused && RETRIED.includes(error.status))) throw error;
    }
    await new Promise((proceed) => setTimeout(proceed, wait));
  }
  return attempt();
}
