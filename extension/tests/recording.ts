// What a real Argo CD answered about the scene of tests/interop/extension.rs.
import { readFileSync, writeFileSync } from "node:fs";

// biome-ignore lint/suspicious/noExplicitAny: Argo CD's JSON, which tests reach into.
export type Json = any;

export interface Answers {
  application: Json;
  managed?: Json;
  tree?: Json;
  /** By `KIND/NAME`. */
  objects: Record<string, Json>;
  /** By the object's uid. */
  events: Record<string, Json>;
}

export interface Recording {
  time: string;
  /** By their routes. */
  general: Record<string, Json>;
  applications: Record<string, Answers>;
}

const fileOf = (major: string) => new URL(`recorded/argocd-${major}.json`, import.meta.url);

export function readRecording(major: string): Recording {
  return JSON.parse(readFileSync(fileOf(major), "utf8"));
}

export async function record(get: (route: string, query?: Record<string, string>) => Promise<Json>) {
  const recording: Recording = { time: "", general: {}, applications: {} };
  for (const route of ["settings", "session/userinfo", "clusters", "projects"]) {
    recording.general[route] = await get(route);
  }
  for (const application of (await get("applications")).items) {
    const { name, namespace: appNamespace } = application.metadata;
    const answers: Answers = { application, objects: {}, events: {} };
    recording.applications[name] = answers;
    if (application.status.sync.status === "Unknown") continue;
    const about = (route: string, query = {}) =>
      get(`applications/${name}/${route}`, { appNamespace, ...query });
    answers.managed = await about("managed-resources", { fields: "items.liveState,items.targetState" });
    answers.tree = await about("resource-tree");
    for (const node of [...answers.tree.nodes, ...(answers.tree.orphanedNodes ?? [])]) {
      const { group = "", version, kind, namespace = "", name: resourceName, uid } = node;
      answers.objects[`${kind}/${resourceName}`] = await about("resource", {
        group,
        version,
        kind,
        namespace,
        resourceName,
      });
      answers.events[uid] = await about("events", {
        resourceName,
        resourceNamespace: namespace,
        resourceUID: uid,
      });
    }
  }
  recording.time = new Date().toISOString();
  const text = JSON.stringify(recording, null, 1)
    .replaceAll(/file:\/\/[^"\\]+/g, "https://git.example.com/apps.git")
    .replaceAll(/https:\/\/localhost:\d+/g, "https://remote.example.com")
    .replaceAll(/"(caData|reportingInstance)": "[^"]*"/g, '"$1": ""');
  const major = recording.general.settings.trackingMethod ? "3" : "2";
  writeFileSync(fileOf(major), `${text}\n`);
}
