// A stand-in for Argo CD under a root path, which serves recorded answers and a page to host the extension.
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { test as base, expect } from "@playwright/test";
import { build } from "esbuild";
import { type Answers, type Json, type Recording, readRecording } from "./recording";

export interface Options {
  react: 16 | 19;
  /** The major version whose answers are served. */
  argocd: string;
}

const ROOT = "/argo/";
const PAGE = `<!DOCTYPE html><base href="${ROOT}"><meta charset="utf-8"><div id="app"></div>
<script defer src="host.js"></script><script defer src="extensions.js"></script>`;

const RENDER = {
  16: `import { render as to } from "react-dom"; export const render = (it) => to(it, app);`,
  19: `import { createRoot } from "react-dom/client"; const root = createRoot(app);
    export const render = (it) => root.render(it);`,
};

/** React's development build, which reports a misuse on the console. */
async function bundleHost(react: Options["react"]): Promise<string> {
  const result = await build({
    absWorkingDir: import.meta.dirname,
    entryPoints: ["host.js"],
    alias: { react: `react-${react}`, "react-dom": `react-dom-${react}` },
    bundle: true,
    write: false,
    plugins: [
      {
        name: "render",
        setup(plugin) {
          plugin.onResolve({ filter: /^render$/ }, ({ path }) => ({ path, namespace: "render" }));
          plugin.onLoad({ filter: /./, namespace: "render" }, () => ({
            contents: RENDER[react],
            resolveDir: import.meta.dirname,
          }));
        },
      },
    ],
  });
  return result.outputFiles[0]?.text ?? "";
}

export class StandIn {
  url = "";
  /** Each call of the API, as its method and its route. */
  calls: string[] = [];
  mostAtOnce = 0;
  contentSecurityPolicy = "frame-ancestors 'self';";
  /** It may hold a call back, and may return a status to refuse it with. */
  intercept: (route: string, query: URLSearchParams) => Promise<number | undefined> | number | undefined =
    () => undefined;
  private running = 0;

  constructor(
    readonly recording: Recording,
    private host: string,
  ) {}

  answers(name: string): Answers {
    const answers = this.recording.applications[name];
    if (!answers) throw new Error(`no Application ${name} is recorded`);
    return answers;
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = new URL(request.url ?? "", this.url);
    const path = url.pathname.slice(ROOT.length);
    const send = (type: string, body: string | Buffer, status = 200) => {
      response.writeHead(status, {
        "Content-Type": type,
        "Content-Security-Policy": this.contentSecurityPolicy,
        Date: new Date(this.recording.time).toUTCString(),
      });
      response.end(body);
    };
    if (!url.pathname.startsWith(ROOT)) return send("text/plain", "", 404);
    if (path === "host.js") return send("text/javascript", this.host);
    if (path === "extensions.js") {
      const file = new URL("../../target/extension/extension-driftlock.js", import.meta.url);
      return send("text/javascript", readFileSync(file));
    }
    if (path.startsWith("host/"))
      return send("application/json", JSON.stringify(this.answers(path.slice(5))));
    if (!path.startsWith("api/v1/")) return send("text/html", PAGE);

    const route = path.slice("api/v1/".length);
    this.calls.push(`${request.method} ${route}`);
    this.mostAtOnce = Math.max(this.mostAtOnce, ++this.running);
    const refusal = await this.intercept(route, url.searchParams);
    this.running--;
    const answer = refusal ? undefined : this.answer(route, url.searchParams);
    const error = { message: "helm template --set password=hunter2 failed" };
    send("application/json", JSON.stringify(answer ?? error), answer ? 200 : (refusal ?? 404));
  }

  private answer(route: string, query: URLSearchParams): Json {
    const [first, name = "", part] = route.split("/");
    if (first !== "applications") return this.recording.general[route];
    if (!name) {
      const all = Object.values(this.recording.applications).map((it) => it.application);
      return { items: all.filter((it) => !query.has("name") || it.metadata.name === query.get("name")) };
    }
    const answers = this.recording.applications[name];
    if (!answers || answers.application.metadata.namespace !== query.get("appNamespace")) return undefined;
    if (part === "managed-resources") return answers.managed;
    if (part === "resource-tree") return answers.tree;
    if (part === "events") return answers.events[query.get("resourceUID") ?? ""];
    return answers.objects[`${query.get("kind")}/${query.get("resourceName")}`];
  }
}

/** Each test fails on an uncaught error, a warning of React's, a dialog, or a call that is no read. */
export const test = base.extend<Options & { standIn: StandIn }>({
  react: [19, { option: true }],
  argocd: ["3", { option: true }],
  standIn: async ({ react, argocd, page }, use) => {
    const standIn = new StandIn(readRecording(argocd), await bundleHost(react));
    const server = createServer((request, response) => standIn.serve(request, response));
    await new Promise<void>((proceed) => server.listen(0, "127.0.0.1", proceed));
    standIn.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${ROOT}`;
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("console", (message) => {
      const isExpected = /Failed to load resource|Content Security Policy/.test(message.text());
      if (message.type() === "error" && !isExpected) faults.push(message.text());
    });
    await use(standIn);
    await expect(page.getByRole("heading", { level: 1 })).toContainText(`React ${react}.`);
    server.close().closeAllConnections();
    expect(faults.filter((it) => !/on purpose|The above error occurred/.test(it))).toEqual([]);
    expect(standIn.calls.filter((it) => !it.startsWith("GET "))).toEqual([]);
  },
});
