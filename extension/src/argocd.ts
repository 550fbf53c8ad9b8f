// The questions that the page asks of Argo CD. They are those of `scan --via argocd`.
import { get, now, Refused, TimedOut } from "./api";
import { Cache } from "./cache";
import { type Application, groupAndVersion } from "./host";
import { type Edit, type Hub, judge, type Listing, type Named, type Plan, type Report } from "./judge";

const MINUTE_MS = 60_000;
/** Argo CD waits 30 seconds for a cluster that drops its packets. */
const PROBE_TIMEOUT_MS = 20_000;

const hubs = new Cache<Hub>(5 * MINUTE_MS);
const indexes = new Cache<Listing[]>(15 * MINUTE_MS);
const crds = new Cache<string>(15 * MINUTE_MS);
const orphans = new Cache<string>(15 * MINUTE_MS);
const outages = new Cache<boolean>(MINUTE_MS);

/** The project spares Argo CD a guess. */
function about(
  { metadata, spec }: Application,
  route: string,
  query: Record<string, string>,
  signal: AbortSignal,
  timeoutMs?: number,
): Promise<string> {
  const naming = { appNamespace: metadata.namespace ?? "", project: spec.project };
  return get(["applications", metadata.name, route], { ...naming, ...query }, signal, timeoutMs);
}

/** A proxy may answer with its sign-in page, and the parser's own error would quote that. */
function parse(answer: string, expected: string) {
  try {
    return JSON.parse(answer) ?? {};
  } catch {
    throw new Error(`Argo CD's answer is not ${expected}`);
  }
}

export function readHub(signal: AbortSignal): Promise<Hub> {
  return hubs.get("", signal, async () => {
    // Without them, a cluster goes by what its Applications call it.
    const listed = get(["clusters"], {}, signal).then((answer) => judge("clusters", { answer }));
    const [settings, clusters] = await Promise.all([get(["settings"], {}, signal), listed.catch(() => [])]);
    signal.throwIfAborted();
    const hub = { settings, clusters, maxAge: window.DRIFTLOCK_VARS?.MAX_AGE };
    // Argo CD sends fewer settings to one who is logged out, and those must not be kept.
    await judge("index", { hub, applications: "{}" });
    return hub;
  });
}

/** Every Application that the viewer may see. */
export function readIndex(signal: AbortSignal, { isFresh = false } = {}): Promise<Listing[]> {
  if (isFresh) indexes.forget("");
  return indexes.get("", signal, async () => {
    const fields = "items.metadata.name,items.metadata.namespace,items.spec,items.status.resources";
    const [hub, applications] = await Promise.all([
      readHub(signal),
      get(["applications"], { fields }, signal),
    ]);
    return judge("index", { hub, applications });
  });
}

/** Argo CD answers a list from its memory, and would ask Kubernetes for a single Application. */
export async function readApplication(
  { name, namespace }: Listing,
  signal: AbortSignal,
): Promise<Application> {
  const answer = await get(["applications"], { name, appNamespace: namespace }, signal);
  const list = parse(answer, "a list of Applications");
  const found = (list.items as Application[] | null)?.find((it) => it.metadata.namespace === namespace);
  if (!found) throw new Error("Argo CD no longer lists it");
  return found;
}

/** It fails where asking for the comparison would make Argo CD start a refresh. */
export async function planFor(application: Application, signal: AbortSignal): Promise<Plan> {
  const hub = await readHub(signal);
  return judge("plan", { hub, application: JSON.stringify(application), now: now().toISOString() });
}

export function readComparison(application: Application, signal: AbortSignal): Promise<string> {
  return about(application, "managed-resources", { fields: "items.liveState,items.targetState" }, signal);
}

export function readTree(application: Application, signal: AbortSignal): Promise<string> {
  return about(
    application,
    "resource-tree",
    { fields: "nodes.uid,nodes.resourceVersion,orphanedNodes" },
    signal,
  );
}

function readObject(application: Application, object: Named, signal: AbortSignal, timeoutMs?: number) {
  const { kind, namespace, name: resourceName } = object;
  const query = { ...groupAndVersion(object.apiVersion), kind, namespace, resourceName };
  return about(application, "resource", query, signal, timeoutMs);
}

/** When a cluster goes away, Argo CD keeps comparing with its last copy and says Synced. */
export async function isAway(application: Application, plan: Plan, signal: AbortSignal): Promise<boolean> {
  const { cluster, probe } = plan;
  if (!probe) return false;
  let hasAsked = false;
  const ask = async () => {
    hasAsked = true;
    try {
      await readObject(application, probe, signal, PROBE_TIMEOUT_MS);
      return false;
    } catch (error) {
      if (error instanceof TimedOut) return true;
      throw error;
    }
  };
  try {
    return await outages.get(cluster, signal, ask);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    // A refusal may be about that one object, so it holds for no other Application.
    if (!hasAsked) return isAway(application, plan, signal);
    return judge("isOutage", { status: error.status, message: error.body, isRemote: plan.isRemote });
  }
}

/** From the other Applications on its cluster. The report names a kind whose schema is missing. */
export async function readCrds(application: Application, plan: Plan, signal: AbortSignal): Promise<string[]> {
  if (plan.customGroups.length === 0) return [];
  const { name, namespace } = application.metadata;
  const holders = (await readIndex(signal)).filter(
    (it) =>
      it.cluster === plan.cluster &&
      it.crdGroups.some((group) => plan.customGroups.includes(group)) &&
      !(it.name === name && it.namespace === namespace),
  );
  const read = (listing: Listing) =>
    crds.get(listing.label, signal, async () => {
      const holder = await readApplication(listing, signal);
      await planFor(holder, signal);
      const query = { fields: "items.liveState", kind: "CustomResourceDefinition" };
      return about(holder, "managed-resources", query, signal);
    });
  const results = await Promise.allSettled(holders.map(read));
  return results.flatMap((it) => (it.status === "fulfilled" ? [it.value] : []));
}

export interface Orphan extends Named {
  uid: string;
  resourceVersion: string;
}

export interface ReadOrphans {
  manifests: string[];
  unread: Report["notScanned"];
}

/** Each is one call to the cluster, so they are kept until they change. */
export async function readOrphans(
  application: Application,
  plan: Plan,
  listed: Orphan[],
  signal: AbortSignal,
): Promise<ReadOrphans> {
  if (listed.length === 0) return { manifests: [], unread: [] };
  // Argo CD calls an object without a mark an orphan even if another Application lists it.
  const neighbours = (await readIndex(signal)).filter((it) => it.cluster === plan.cluster);
  const declared = new Set(neighbours.flatMap((it) => it.objects));
  const read = (orphan: Orphan) =>
    orphans.get(`${plan.cluster} ${orphan.key} ${orphan.uid} ${orphan.resourceVersion}`, signal, async () => {
      const { manifest } = parse(await readObject(application, orphan, signal), "an object");
      if (typeof manifest !== "string") throw new Error("Argo CD's answer is not an object");
      return manifest;
    });
  // One that cannot be read must not hide the findings.
  const unread: ReadOrphans["unread"] = [];
  const readOrNote = (object: Orphan) =>
    read(object).catch((error: Error) => {
      // This is not kept, since Argo CD says the same while it makes the tree anew.
      const isDeleted = error instanceof Refused && [400, 404].includes(error.status);
      if (!isDeleted) unread.push({ object, reason: error.message });
      return null;
    });
  const manifests = await Promise.all(listed.filter((it) => !declared.has(it.key)).map(readOrNote));
  return { manifests: manifests.filter((it) => it !== null), unread };
}

/** For each edit of one object, the person that the guard's Events name. */
export async function readPeople(
  application: Application,
  { object, uid }: { object: Named; uid: string },
  edits: Edit[],
  signal: AbortSignal,
): Promise<(string | null)[]> {
  const query = { resourceName: object.name, resourceNamespace: object.namespace, resourceUID: uid };
  return judge("people", { events: await about(application, "events", query, signal), edits });
}
