// The built file in Chromium, against recorded answers.
import { execFile } from "node:child_process";
import { expect, type Page } from "@playwright/test";
import type { Json } from "./recording";
import { type StandIn, test } from "./stand-in";

const SHOP = "applications/argocd/shop";
const BILLING = "applications/team/billing";
const FLYOUT = "?extension=driftlock";

const status = (page: Page) => page.locator(".driftlock-status");
const panel = (page: Page) => page.locator(".driftlock-panel");
const rows = (page: Page) => page.locator("tbody th");
const draw = (page: Page) => page.evaluate("draw()");

function scanViaArgocd(standIn: StandIn): Promise<Json> {
  const program = process.env.DRIFTLOCK_BIN ?? `${import.meta.dirname}/../../target/debug/driftlock`;
  const env = { ARGOCD_SERVER: standIn.url, ARGOCD_AUTH_TOKEN: "token", ARGOCD_CONFIG_DIR: "/nonexistent" };
  const flags = ["scan", "--via=argocd", "--max-age=36500d", "--output=json"];
  return new Promise((resolve, reject) => {
    execFile(program, flags, { env }, (error, stdout) =>
      stdout ? resolve(JSON.parse(stdout)) : reject(error),
    );
  });
}

/** Each finding that a reader can reach, under the title of its fold. */
async function findingsOnPage(page: Page): Promise<string[]> {
  await expect(page.locator(".driftlock-footer")).toBeVisible();
  for (const fold of await page.locator(".driftlock-fold").all()) {
    await fold.locator("> summary").click();
    await expect(fold.locator("> :not(summary)").first()).toBeVisible();
  }
  return page
    .locator("article")
    .evaluateAll((articles) =>
      articles.map((it) =>
        [
          it.closest(".driftlock-fold")?.querySelector("summary")?.textContent?.replace(/ \(.*/, "") ?? "",
          it.closest("section")?.ariaLabel,
          it.ariaLabel,
          it.querySelector(".driftlock-badge")?.textContent,
          it.querySelector(".driftlock-byline strong:last-of-type")?.textContent,
          it.querySelector("time")?.dateTime,
        ].join(" | "),
      ),
    );
}

function findingsOfScan(scan: Json): string[] {
  const line = (fold: string, { kind, namespace, name }: Json, path: string, it: Json) =>
    [fold, `${kind} ${namespace}/${name}`, path, it.severity, it.manager, it.time].join(" | ");
  const folds = { objects: "", undecided: "Written by programs", controllers: "Written by controllers" };
  const fields = Object.entries(folds).flatMap(([list, fold]) =>
    scan[list].flatMap((entry: Json) =>
      entry.findings.map((it: Json) => line(fold, entry.object, it.path, it)),
    ),
  );
  return [...fields, ...scan.unmanaged.map((it: Json) => line("", it.object, "Not in Git", it))];
}

/** Adds a key to the one object of an Application, as Argo CD would then report it. */
function addKey(standIn: StandIn, name: string, key = "debug"): void {
  const { managed, tree } = standIn.answers(name);
  const live = JSON.parse(managed.items[0].liveState);
  live.data[key] = "1";
  const fieldsV1 = { "f:data": { [`f:${key}`]: {} } };
  live.metadata.managedFields.push({ manager: "kubectl-edit", operation: "Update", fieldsV1 });
  live.metadata.resourceVersion += "1";
  managed.items[0].liveState = JSON.stringify(live);
  tree.nodes[0].resourceVersion = live.metadata.resourceVersion;
}

test("the findings are those of scan --via argocd", async ({ page, standIn }) => {
  const scan = await scanViaArgocd(standIn);
  const found = [];
  for (const path of [SHOP, BILLING, "applications/argocd/search", "applications/argocd/platform"]) {
    await page.goto(standIn.url + path + FLYOUT);
    found.push(...(await findingsOnPage(page)));
  }
  expect(found.sort()).toEqual(findingsOfScan(scan).sort());
  expect(found).toHaveLength(9);
  // This path needs the schema of a CRD that another Application holds.
  expect(found.join()).toContain("spec.parts[name=disk].note");
  expect(scan.notScanned).toHaveLength(1);
  await page.goto(`${standIn.url}applications/argocd/broken`);
  await expect(status(page)).toContainText(`Not checked${scan.notScanned[0].reason}`);
  // Asking for its comparison would have started a refresh.
  expect(standIn.calls.filter((it) => it.includes("/broken/"))).toEqual([]);
});

test("the keyboard leads from the status item to a finding, its author and its command", async ({
  page,
  standIn,
}) => {
  await page.goto(standIn.url + SHOP);
  await expect(status(page)).toContainText("5 hidden edits, 1 high");
  await expect(status(page)).toContainText("1 unmanaged object, 1 high");
  expect(standIn.calls.join()).not.toContain("events");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");

  const worst = page.getByRole("article").first();
  await expect(worst.getByRole("heading")).toHaveText("high spec.template.spec.hostNetwork");
  await expect(worst).toContainText("Changed by alice@example.com with kubectl-patch");
  await expect(worst.locator("ins")).toHaveText(["+       hostNetwork: true"]);
  await expect(page.getByLabel("Service shop/debug")).toContainText(
    "Made by alice@example.com with kubectl-expose",
  );
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await expect(worst).toContainText("driftlock adopt deployment.apps/web -n shop --via argocd --app shop");
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await expect(worst.getByRole("button", { name: "Copied: the fix command" })).toBeFocused();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(
    "driftlock fix deployment.apps/web -n shop --via argocd --app shop --path spec.template.spec.hostNetwork",
  );
});

test("users' text stays text, and a Secret's value is not shown even if Argo CD sends it", async ({
  page,
  standIn,
}) => {
  for (const item of standIn.answers("shop").managed.items) {
    item.liveState = item.liveState.replaceAll(/\+{8,}/g, "aHVudGVyMg==");
  }
  await page.goto(standIn.url + SHOP + FLYOUT);
  await expect(page.getByLabel("data.banner").locator("ins")).toContainText("<img/src=x/onerror=alert(1)>");
  await expect(page.getByLabel("data.token").locator("ins")).toHaveText("+   token: ++++++++");
  await expect(page.locator("img")).toHaveCount(0);
  expect(await page.locator("#app").innerHTML()).not.toMatch(/aHVudGVy|hunter/);
});

test("an object's tab has its own findings, and calls nothing clean that was not judged", async ({
  page,
  standIn,
}) => {
  await page.goto(standIn.url + SHOP + FLYOUT);
  await page.getByRole("link", { name: "ConfigMap shop/settings" }).click();
  await expect(panel(page).getByRole("heading", { level: 2 })).toHaveText("1 hidden edit");
  await expect(page.getByRole("article")).toHaveAccessibleName("data.banner");

  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "web-1", namespace: "shop", uid: "1" } };
  standIn.answers("shop").objects["Pod/web-1"] = { manifest: JSON.stringify(pod) };
  for (const [path, headline] of [
    [`${SHOP}?node=/Pod/shop/web-1/0`, "Not checked"],
    [`${SHOP}?node=/Service/shop/web/0`, "Undecided"],
    [`${SHOP}?node=/Service/shop/debug/0`, "1 unmanaged object, 1 high"],
    [`${BILLING}?node=/ConfigMap/billing/settings/0`, "No hidden drift"],
  ] as const) {
    await page.goto(standIn.url + path);
    await expect(panel(page).getByRole("heading", { level: 2 })).toHaveText(headline);
  }
});

test("it follows an edit that only the tree shows, and fetches no comparison in between", async ({
  page,
  standIn,
}) => {
  const count = (route: string) => standIn.calls.filter((it) => it.endsWith(route)).length;
  await page.goto(standIn.url + BILLING);
  await expect(status(page)).toContainText("No hidden drift");
  for (const trees of [2, 3]) {
    await draw(page);
    await expect.poll(() => count("resource-tree")).toBeGreaterThanOrEqual(trees);
  }
  expect(count("managed-resources")).toBe(1);
  addKey(standIn, "billing");
  await draw(page);
  await expect(status(page)).toContainText("1 hidden edit");
});

test("it follows an object that was deleted and made anew with an edit", async ({ page, standIn }) => {
  await page.goto(standIn.url + BILLING);
  await expect(status(page)).toContainText("No hidden drift");
  addKey(standIn, "billing");
  const { managed, tree } = standIn.answers("billing");
  managed.items[0].liveState = managed.items[0].liveState.replace(tree.nodes[0].uid, "another");
  tree.nodes[0].uid = "another";
  await draw(page);
  await expect(status(page)).toContainText("1 hidden edit");
});

/** Holds the calls of one route back, until the result's `release`. */
function hold(standIn: StandIn, route: string) {
  const held: (() => void)[] = [];
  standIn.intercept = (it) =>
    it.endsWith(route) ? new Promise((resolve) => held.push(() => resolve(undefined))) : undefined;
  const release = () => {
    standIn.intercept = () => undefined;
    for (const proceed of held) proceed();
  };
  return { reached: () => expect.poll(() => held.length).toBeGreaterThan(0), release };
}

test("clean is withdrawn while Argo CD does not answer, and when the session has ended", async ({
  page,
  standIn,
}) => {
  await page.clock.install();
  await page.goto(standIn.url + BILLING);
  await expect(status(page)).toContainText("No hidden drift");
  const tree = hold(standIn, "resource-tree");
  await draw(page);
  await tree.reached();
  await page.clock.fastForward(11_000);
  await expect(status(page)).toContainText("Checking…");
  tree.release();
  await expect(status(page)).toContainText("No hidden drift");

  standIn.intercept = () => 401;
  await page.clock.fastForward(31_000);
  await expect(status(page)).toContainText("Check failedYour session with Argo CD has ended");
});

test("Check again is not answered by a check that was already under way", async ({ page, standIn }) => {
  await page.goto(standIn.url + BILLING + FLYOUT);
  await expect(status(page)).toContainText("No hidden drift");
  const tree = hold(standIn, "resource-tree");
  await draw(page);
  await tree.reached();
  // The tree does not show this edit, so only a new comparison can.
  const answers = standIn.answers("billing");
  const unchanged = structuredClone(answers.tree);
  addKey(standIn, "billing");
  answers.tree = unchanged;
  await page.getByRole("button", { name: "Check again" }).click();
  tree.release();
  await expect(status(page)).toContainText("1 hidden edit");
});

test("an orphan is read again after a refusal, an answer that is no object, or a change", async ({
  page,
  standIn,
}) => {
  const { application, objects, tree } = standIn.answers("shop");
  const orphan = objects["Service/debug"];
  const compareAgain = () => {
    application.metadata.resourceVersion += "1";
    return draw(page);
  };
  delete objects["Service/debug"];
  await page.goto(standIn.url + SHOP);
  await expect(status(page)).toContainText("5 hidden edits");
  await expect(status(page)).not.toContainText("unmanaged");

  objects["Service/debug"] = { html: "a proxy's page" };
  await compareAgain();
  await expect(status(page)).toContainText("5 hidden edits, 1 high1 object not checked");

  objects["Service/debug"] = { manifest: orphan.manifest.replace("kubectl-expose", "some-operator") };
  await compareAgain();
  await expect(status(page)).not.toContainText("not checked");
  await expect(status(page)).not.toContainText("unmanaged");

  objects["Service/debug"] = orphan;
  tree.orphanedNodes[0].resourceVersion += "1";
  await compareAgain();
  await expect(status(page)).toContainText("1 unmanaged object");
});

test("a command is copied as it is without the clipboard's API, whatever its path holds", async ({
  page,
  standIn,
}) => {
  addKey(standIn, "billing", "a --b --b --b  '$(id)");
  await page.goto(standIn.url + BILLING + FLYOUT);
  await page.getByText("Keep or remove").click();
  await page.evaluate("navigator.clipboard.writeText = undefined");
  await page.getByRole("button", { name: "Copy: the fix command" }).click();
  await expect(page.getByRole("button", { name: "Copied: the fix command" })).toBeVisible();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(
    String.raw`driftlock fix configmap/settings -n billing --via argocd --app team/billing --path 'data["a --b --b --b  '\''$(id)"]'`,
  );
});

test("loading, an error and each kind of not knowing differ from clean", async ({ page, standIn }) => {
  const expectStatus = async (tone: string, text: string) => {
    await expect(status(page)).toContainText(text);
    await expect(status(page)).toHaveAttribute("data-tone", tone);
  };
  const checkAgain = () => page.getByRole("button", { name: "Check again" }).click();
  let refuse = (_: number) => {};
  const refusal = new Promise<number>((resolve) => {
    refuse = resolve;
  });
  standIn.intercept = (route) => (route.endsWith("managed-resources") ? refusal : undefined);
  await page.goto(standIn.url + BILLING + FLYOUT);
  await expectStatus("loading", "Checking…");
  refuse(500);
  await expectStatus("error", "Argo CD answered with status 500");
  await expect(page.locator("#app")).not.toContainText("hunter2");

  standIn.intercept = (route) => (route.endsWith("/resource") ? 500 : undefined);
  await checkAgain();
  await expectStatus("unknown", "Argo CD cannot reach its cluster");

  const busy = [429];
  standIn.intercept = (route) => (route.endsWith("managed-resources") ? busy.pop() : undefined);
  await checkAgain();
  await expectStatus("clean", "No hidden drift");

  const answers = standIn.answers("billing");
  answers.managed.items[0].liveState = "null";
  await checkAgain();
  await expectStatus("unknown", "1 object not checked");

  answers.managed = { html: "a proxy's page" };
  await checkAgain();
  await expectStatus("error", "Argo CD's answer is not a list of managed resources");

  standIn.recording.time = new Date(Date.parse(standIn.recording.time) + 3_600_000).toISOString();
  await checkAgain();
  await expectStatus("unknown", "Argo CD's last comparison is stale");
  await page.evaluate("DRIFTLOCK_VARS = { MAX_AGE: 'long' }");
  await checkAgain();
  await expectStatus("error", "MAX_AGE: expected a duration");
  await page.evaluate("DRIFTLOCK_VARS = { MAX_AGE: '2h' }");
  await checkAgain();
  await expectStatus("error", "not a list of managed resources");
});

test("an orphan that cannot be read is named, and hides no finding", async ({ page, standIn }) => {
  standIn.intercept = (_, query) => (query.get("resourceName") === "debug" ? 403 : undefined);
  await page.goto(standIn.url + SHOP + FLYOUT);
  await expect(status(page)).toContainText("5 hidden edits, 1 high1 object not checked");
  await expect(panel(page)).toContainText("Service shop/debug: Argo CD does not let you read this");
});

test("a fault in a view, or a policy against workers, leaves Argo CD's page standing", async ({
  page,
  standIn,
}) => {
  await page.goto(standIn.url + SHOP);
  await expect(status(page)).toContainText("hidden edits");
  await page.evaluate("Date.prototype.toLocaleString = () => { throw new Error('on purpose') }; null");
  await status(page).getByRole("button").click();
  await expect(page.getByRole("alert")).toContainText("Hidden drift cannot be shown");
  await expect(status(page)).toContainText("hidden edits");

  standIn.contentSecurityPolicy = "script-src 'self'";
  await page.reload();
  await expect(status(page)).toContainText("worker-src blob:");
  standIn.contentSecurityPolicy = "script-src 'self' 'wasm-unsafe-eval'; worker-src blob:";
  await page.reload();
  await expect(status(page)).toContainText("hidden edits");
});

test("another page fetches nothing, and starts no WebAssembly", async ({ page, standIn }) => {
  await page.goto(`${standIn.url}settings`, { waitUntil: "networkidle" });
  expect([standIn.calls, page.workers()]).toEqual([[], []]);
});

test("an Application of 500 objects is judged in a worker, and drawn a page at a time", async ({
  page,
  standIn,
}) => {
  const { managed, application } = standIn.answers("shop");
  const web = managed.items.find((it: Json) => JSON.parse(it.liveState).kind === "Deployment");
  const listed = application.status.resources.find((it: Json) => it.kind === "Deployment");
  for (let number = 5; number < 500; number++) {
    const name = `web-${number}`;
    const renamed = (state: string) => {
      const object = JSON.parse(state.replaceAll("shop/web", `shop/${name}`));
      return JSON.stringify({ ...object, metadata: { ...object.metadata, name } });
    };
    managed.items.push({ liveState: renamed(web.liveState), targetState: renamed(web.targetState) });
    application.status.resources.push({ ...listed, name });
  }
  await page.goto(standIn.url + SHOP + FLYOUT);
  await expect(status(page)).toContainText("995 hidden edits, 496 high");
  expect(page.workers()).toHaveLength(1);
  await expect(page.locator("section")).toHaveCount(10);
  await page.getByRole("button", { name: "Show 10 more of 490" }).click();
  await expect(page.locator("section")).toHaveCount(20);
});

test("the overview has the worst first, filters, and links to the findings", async ({ page, standIn }) => {
  await page.goto(`${standIn.url}hidden-drift`);
  await expect(page.getByRole("status")).toContainText(
    "Hidden drift in 2 ApplicationsChecked 5 Applications · 1 not known to be clean",
  );
  await expect(rows(page)).toHaveText(["shop", "search", "broken", "platform", "team/billing"]);
  await page.getByLabel("Cluster").selectOption("remote");
  await expect(rows(page)).toHaveText(["shop", "platform"]);
  await page.getByLabel("Project").selectOption("default");
  await expect(rows(page)).toHaveText(["platform"]);
  await page.goto(`${standIn.url}hidden-drift`);
  await page.getByLabel("Severity").selectOption("high");
  await expect(rows(page)).toHaveText(["shop"]);
  await page.getByRole("link", { name: "shop" }).click();
  await expect(panel(page)).toContainText("5 hidden edits");
  await page.goBack();
  await expect(rows(page)).toHaveText(["shop"]);
});

test("the overview says how old it is, and learns what an Application's own page has found", async ({
  page,
  standIn,
}) => {
  await page.clock.setFixedTime("2030-05-06T07:08:00Z");
  await page.goto(`${standIn.url}hidden-drift`);
  await expect(page.getByRole("status")).toContainText("Checked 5 Applications");
  const billing = page.getByRole("row", { name: "team/billing" });
  await expect(billing).toContainText("No hidden drift");
  await page.clock.setFixedTime("2030-05-06T07:10:00Z");
  addKey(standIn, "billing");
  await billing.getByRole("link").click();
  await expect(status(page)).toContainText("1 hidden edit");
  await page.goBack();
  await expect(billing).toContainText("1 hidden edit");
  await expect(page.getByRole("status")).toContainText("As of 6 May 2030, 07:08");
});

test("the overview does not quote a proxy's sign-in page", async ({ page, standIn }) => {
  await page.route(/api\/v1\/applications\?name=/, (route) => route.fulfill({ body: "<html>Sign in" }));
  await page.goto(`${standIn.url}hidden-drift`);
  await expect(page.getByRole("row", { name: "team/billing" })).toContainText(
    "Check failedArgo CD's answer is not a list of Applications",
  );
});

function addApplications(standIn: StandIn, count: number): void {
  for (let number = 0; number < count; number++) {
    const copy = JSON.stringify(standIn.answers("search")).replaceAll("search", `search-${number}`);
    standIn.recording.applications[`search-${number}`] = JSON.parse(copy);
  }
}

test("the overview asks a few at a time, shows its progress, and stops when it is left", async ({
  page,
  standIn,
}) => {
  addApplications(standIn, 60);
  const held: (() => void)[] = [];
  let passing = 10;
  standIn.intercept = (route) => {
    if (!route.endsWith("managed-resources") || passing-- > 0) return undefined;
    return new Promise((resolve) => held.push(() => resolve(undefined)));
  };
  await page.goto(`${standIn.url}hidden-drift`);
  await expect.poll(() => held.length).toBe(4);
  await expect(page.getByRole("status")).toContainText(/Checked (\d|1\d) of 65 Applications/);
  await expect(page.getByRole("progressbar")).toHaveAttribute("max", "65");
  expect(standIn.mostAtOnce).toBe(4);

  await page.evaluate("history.pushState(null, '', 'settings'), draw()");
  await expect(page.getByRole("progressbar")).toHaveCount(0);
  standIn.calls = [];
  for (const release of held) release();
  await page.waitForTimeout(1000);
  expect(standIn.calls).toEqual([]);
});

test("the overview stops asking an Argo CD that keeps failing", async ({ page, standIn }) => {
  addApplications(standIn, 60);
  standIn.intercept = (route) => (route.endsWith("resource-tree") ? 500 : undefined);
  await page.goto(`${standIn.url}hidden-drift`);
  await expect(page.getByRole("status")).toContainText(
    "Not fully checkedChecked 65 Applications · 65 not known to be clean",
  );
  expect(standIn.calls.filter((it) => it.endsWith("resource-tree")).length).toBeLessThan(20);
});
