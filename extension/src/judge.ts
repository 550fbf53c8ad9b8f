// The calls of extension/judge, which makes every decision. Strings named `answer` and the like are JSON.
import type { Answer, Call } from "./worker";

export type Severity = "high" | "medium" | "low";

export interface Cluster {
  name: string;
  server: string;
  lacksGuard: boolean;
}

export interface Hub {
  settings: string;
  clusters: Cluster[];
  maxAge?: string;
}

export interface Named {
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
  key: string;
  label: string;
}

export interface Listing {
  name: string;
  namespace: string;
  label: string;
  project: string;
  cluster: string;
  crdGroups: string[];
  objects: string[];
}

export interface Plan {
  cluster: string;
  isRemote: boolean;
  probe: Named | null;
  customGroups: string[];
}

export interface Commands {
  adopt: string | null;
  fix: string | null;
  notes: string[];
}

export interface Line {
  side: "both" | "git" | "live";
  text: string;
}

export interface Finding {
  path: string;
  change: string;
  severity: Severity;
  origin: "edit" | "leftover" | "unknown";
  manager: string | null;
  time: string | null;
  excerpt: Line[];
  commands: Commands;
}

export type FindingList = "findings" | "programs" | "controllers" | "exposed";

export interface ObjectReport extends Record<FindingList, Finding[]> {
  object: Named;
  uid: string;
}

export interface Unmanaged {
  object: Named;
  uid: string;
  cause: string;
  severity: Severity;
  manager: string | null;
  time: string | null;
  neededBy: string[];
  commands: Commands;
}

export interface Report {
  baseline: string;
  scanned: number;
  judged: string[];
  versions: Record<string, string>;
  objects: ObjectReport[];
  unmanaged: Unmanaged[];
  unknownMakers: Unmanaged[];
  notScanned: { object: Named; reason: string }[];
  unknown: { code: string; message: string }[];
}

export interface Edit {
  path: string;
  time: string | null;
}

interface Calls {
  clusters(request: { answer: string }): Cluster[];
  index(request: { hub: Hub; applications: string }): Listing[];
  plan(request: { hub: Hub; application: string; now: string }): Plan;
  isOutage(request: { status: number; message: string; isRemote: boolean }): boolean;
  orphans(request: { tree: string }): Named[] | null;
  report(request: {
    hub: Hub;
    application: string;
    answer: string;
    crds: string[];
    orphans: string[] | null;
    now: string;
  }): Report;
  people(request: { events: string; edits: Edit[] }): (string | null)[];
}

/** Argo CD has nothing that can be relied on. */
export class NotScanned extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** WebAssembly never gives memory back, so an idle worker is ended. */
const IDLE_MS = 120_000;

let workerUrl: string | undefined;
let worker: Worker | undefined;
let idleTimer: number | undefined;
let lastId = 0;
const waiting = new Map<number, (answer: Answer) => void>();

function start(): Worker {
  workerUrl ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
  const started = new Worker(workerUrl, { name: "driftlock" });
  started.onmessage = ({ data }: MessageEvent<Answer>) => waiting.get(data.id)?.(data);
  started.onerror = (event) => {
    event.preventDefault();
    stop();
    const fault = "its worker did not start. A Content-Security-Policy must allow `worker-src blob:`";
    for (const [id, settle] of waiting) settle({ id, fault });
  };
  started.postMessage(PACKED_WASM);
  return started;
}

function stop(): void {
  worker?.terminate();
  worker = undefined;
}

export async function judge<Name extends keyof Calls>(
  name: Name,
  request: Parameters<Calls[Name]>[0],
): Promise<ReturnType<Calls[Name]>> {
  clearTimeout(idleTimer);
  worker ??= start();
  const id = ++lastId;
  worker.postMessage({ id, request: { [name]: request } } satisfies Call);
  const answer = await new Promise<Answer>((settle) => waiting.set(id, settle));
  waiting.delete(id);
  if (waiting.size === 0) idleTimer = window.setTimeout(stop, IDLE_MS);

  if ("fault" in answer) throw new Error(`The check failed: ${answer.fault}`);
  const { ok, notScanned } = answer.reply as {
    ok: ReturnType<Calls[Name]>;
    notScanned?: { code: string; message: string };
  };
  if (notScanned?.code === "unreadable") throw new Error(notScanned.message);
  if (notScanned) throw new NotScanned(notScanned.code, notScanned.message);
  return ok;
}
