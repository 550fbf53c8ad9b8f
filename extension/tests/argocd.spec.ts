// The extension in a real Argo CD, which tests/interop/extension.rs has set up.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { expect, type Page, test } from "@playwright/test";
import { record } from "./recording";

const { UI_URL = "", UI_ADMIN_TOKEN = "", UI_READER_TOKEN = "", DRIFTLOCK_BIN = "" } = process.env;
const REPOSITORY = `${import.meta.dirname}/../..`;
const isRegenerating = Boolean(process.env.DRIFTLOCK_REGENERATE);

const status = (page: Page) => page.locator(".driftlock-status");
const syncStatus = (page: Page) =>
  page.locator(".application-status-panel__item", { hasText: "SYNC STATUS" });

async function open(page: Page, token: string, path: string): Promise<void> {
  await page.context().addCookies([{ name: "argocd.token", value: token, url: `${UI_URL}/` }]);
  const response = await page.goto(`${UI_URL}/${path}`);
  expect(response?.status(), "ARGOCD_BIN must be built with its UI").toBe(200);
}

test("a reader sees drift beside Synced on a laptop, who made it, and each view", async ({ page }) => {
  await open(page, UI_READER_TOKEN, "applications/argocd/shop");
  await expect(status(page)).toContainText("5 hidden edits, 1 high");
  await expect(status(page)).toContainText("1 unmanaged object");
  await expect(syncStatus(page)).toContainText("Synced");
  await expect(status(page)).toBeInViewport({ ratio: 1 });

  await status(page).getByRole("button").press("Enter");
  await expect(page.getByRole("article").first()).toContainText(
    "Changed by alice@example.com with kubectl-patch",
  );
  await page.keyboard.press("Tab");
  await expect(page.getByRole("button", { name: "Check again" })).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(status(page).getByRole("button")).toBeFocused();
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "ConfigMap shop/settings" }).click();
  await page.locator(".tabs__nav").getByText("HIDDEN DRIFT").click();
  await expect(page.locator(".driftlock-tab").getByRole("article")).toHaveAccessibleName("data.banner");

  await page.goto(`${UI_URL}/applications`);
  await page.locator(".sidebar").getByText("Hidden Drift").click();
  await expect(page.locator(".driftlock tbody th")).toHaveText([
    "shop",
    "search",
    "broken",
    "platform",
    "team/billing",
  ]);
  await page.getByRole("link", { name: "search" }).click();
  await expect(page.getByRole("article")).toHaveAccessibleName("metadata.labels.owner");
});

// Here, since the next test changes what there is to record.
if (isRegenerating) {
  test("record Argo CD's answers", async ({ request }) => {
    await record(async (route, params) => {
      const headers = { Authorization: `Bearer ${UI_ADMIN_TOKEN}` };
      return (
        await request.get(`${UI_URL}/api/v1/${route}`, { params, headers, failOnStatusCode: true })
      ).json();
    });
  });

  test("take the screenshots of the docs", async ({ page }) => {
    await page.setViewportSize({ width: 1600, height: 660 });
    await open(page, UI_ADMIN_TOKEN, "applications/argocd/shop");
    await expect(status(page)).toContainText("5 hidden edits");
    test.skip(await page.evaluate<boolean>("React.version.startsWith('16.')"), "The docs show Argo CD 3.");
    await page.screenshot({ path: `${REPOSITORY}/docs/extension.png`, animations: "disabled" });
    await page.setViewportSize({ width: 1440, height: 900 });
    await status(page).getByRole("button").click();
    await page.getByText("Keep or remove").first().click();
    await expect(page.getByLabel("Service shop/debug")).toContainText("alice@example.com");
    const path = `${REPOSITORY}/docs/extension-findings.png`;
    await page
      .locator(".sliding-panel--opened .sliding-panel__wrapper")
      .screenshot({ path, animations: "disabled" });
  });

  for (const theme of ["light", "dark"]) {
    for (const width of [1100, 1440]) {
      test(`take screenshots in the ${theme} theme, ${width} pixels wide`, async ({ page }) => {
        await page.setViewportSize({ width, height: 900 });
        await page.addInitScript(`localStorage.view_preferences ??= '{"version":5,"theme":"${theme}"}'`);
        const take = async (name: string, path: string, text: string) => {
          if (path) await open(page, UI_ADMIN_TOKEN, path);
          await expect(page.locator(".driftlock").getByText(text).first()).toBeVisible();
          const file = `${REPOSITORY}/target/extension/screenshots/${name}-${theme}-${width}.png`;
          await page.screenshot({ path: file, animations: "disabled" });
        };
        const shop = "applications/argocd/shop";
        await take("status", shop, "5 hidden edits");
        await take("findings", `${shop}?extension=driftlock`, "alice@example.com");
        for (const title of ["Written by programs", "Not known through"]) await page.getByText(title).click();
        await page.getByText("Keep or remove").last().click();
        await page.locator(".driftlock-footer").scrollIntoViewIfNeeded();
        await take("folds", "", "driftlock fix");
        await take("clean", "applications/team/billing", "No hidden drift");
        await take("not-checked", "applications/argocd/broken", "Not checked");
        await take("tab", `${shop}?node=apps/Deployment/shop/web/0&tab=extension-0`, "alice@example.com");
        await take("overview", "hidden-drift", "Checked 5 Applications");
      });
    }
  }
}

test("a key from the live manifest editor appears, and goes with the command that is offered", async ({
  page,
}) => {
  await open(page, UI_ADMIN_TOKEN, "applications/team/billing?node=/ConfigMap/billing/settings/0");
  await expect(status(page)).toContainText("No hidden drift");
  await page.getByRole("button", { name: "Edit", exact: true }).click();
  await page.locator(".view-line", { hasText: /^\s+a:/ }).click();
  await page.keyboard.press("End");
  // The editor keeps the indentation.
  await page.keyboard.press("Enter");
  await page.keyboard.type("debug: verbose");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(status(page)).toContainText("1 hidden edit");
  await expect(syncStatus(page)).toContainText("Synced");

  await page.locator(".tabs__nav").getByText("HIDDEN DRIFT").click();
  const finding = page.getByRole("article", { name: "data.debug" });
  await expect(finding.locator("ins")).toHaveText("+   debug: verbose");
  await finding.getByText("Keep or remove").click();
  await finding.getByRole("button", { name: "Copy: the fix command" }).click();
  const command = await page.evaluate(() => navigator.clipboard.readText());
  const folder = mkdtempSync(`${tmpdir()}/driftlock-test-`);
  const env = { ...process.env, PATH: `${dirname(DRIFTLOCK_BIN)}:${process.env.PATH}` };
  execFileSync("sh", ["-c", `${command} --yes --backup backup.json`], { env, cwd: folder });
  rmSync(folder, { recursive: true });
  await expect(status(page)).toContainText("No hidden drift");
  await expect(finding).toHaveCount(0);
});
