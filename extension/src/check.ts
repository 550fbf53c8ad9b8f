// Checks one Application: fetches what the judge needs, and has it judged.
import { now } from "./api";
import {
  isAway,
  type Orphan,
  planFor,
  readComparison,
  readCrds,
  readHub,
  readOrphans,
  readTree,
} from "./argocd";
import type { Application } from "./host";
import { judge, NotScanned, type Report } from "./judge";

export interface Checked {
  state: "checked";
  report: Report;
  /** The Application's resourceVersion and the uids of its orphans. */
  version: string;
  /** Argo CD had seen a write that its comparison did not have yet. */
  isBehind: boolean;
  /** The check that should have confirmed it has not ended yet. */
  isOverdue?: boolean;
}

export type Outcome =
  | Checked
  | { state: "loading" }
  | { state: "notChecked"; reason: string; code: string }
  | { state: "error"; reason: string };

interface TreeNode {
  uid?: string;
  resourceVersion?: string;
}

interface Tree {
  nodes?: TreeNode[];
  orphanedNodes?: (TreeNode & { group?: string; kind: string; namespace?: string; name: string })[];
}

/** It never fails. It returns `previous` if nothing has changed since, which takes one small call. */
export async function check(
  application: Application,
  signal: AbortSignal,
  previous?: Checked,
): Promise<Outcome> {
  try {
    return await fetchAndJudge(application, signal, previous);
  } catch (error) {
    return failure(error);
  }
}

export function failure(error: unknown): Outcome {
  if (error instanceof NotScanned) return { state: "notChecked", reason: error.message, code: error.code };
  return { state: "error", reason: error instanceof Error ? error.message : String(error) };
}

async function fetchAndJudge(
  application: Application,
  signal: AbortSignal,
  previous?: Checked,
): Promise<Checked> {
  const plan = await planFor(application, signal);
  const [treeText, away] = await Promise.all([
    readTree(application, signal),
    isAway(application, plan, signal),
  ]);
  if (away) {
    throw new NotScanned("clusterAway", "Argo CD cannot reach its cluster, and has only an old copy of it");
  }
  const listed = await judge("orphans", { tree: treeText });
  const tree: Tree = JSON.parse(treeText);
  const nodes = new Map(
    tree.orphanedNodes?.map((it) => [[it.group, it.kind, it.namespace, it.name].join("/"), it]),
  );
  const orphans = listed?.map((it): Orphan => {
    const { uid = "", resourceVersion = "" } = nodes.get(it.key) ?? {};
    return { ...it, uid, resourceVersion };
  });

  // A hidden edit changes nothing in the Application. Only the tree shows that there was a write.
  const version = [application.metadata.resourceVersion, orphans?.map((it) => it.uid).sort()].join();
  if (previous?.version === version && !isBehind(previous.report, tree)) return previous;

  const [hub, answer, crds, read] = await Promise.all([
    readHub(signal),
    readComparison(application, signal),
    readCrds(application, plan, signal),
    orphans ? readOrphans(application, plan, orphans, signal) : null,
  ]);
  const report = await judge("report", {
    hub,
    application: JSON.stringify(application),
    answer,
    crds,
    orphans: read?.manifests ?? null,
    now: now().toISOString(),
  });
  report.notScanned.push(...(read?.unread ?? []));
  return { state: "checked", report, version, isBehind: isBehind(report, tree) };
}

/** An object that the tree lacks counts too: after `kubectl replace --force`, it has another uid. */
function isBehind({ versions }: Report, { nodes }: Tree): boolean {
  const current = new Map(nodes?.map((it) => [it.uid, it.resourceVersion]));
  return Object.entries(versions).some(([uid, version]) => current.get(uid) !== version);
}
