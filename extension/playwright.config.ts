import { execFileSync } from "node:child_process";
import { defineConfig } from "@playwright/test";
import type { Options } from "./tests/stand-in";

const chromium = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();

export default defineConfig<Options>({
  testDir: "tests",
  outputDir: "../target/extension/test-results",
  reporter: "list",
  workers: 1,
  timeout: 240_000,
  expect: { timeout: 60_000 },
  use: {
    actionTimeout: 60_000,
    ignoreHTTPSErrors: true,
    locale: "en-GB",
    timezoneId: "UTC",
    screenshot: "only-on-failure",
    permissions: ["clipboard-read", "clipboard-write"],
    launchOptions: {
      executablePath: chromium,
      args: [
        "--disable-gpu",
        "--disable-quic",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
      ],
    },
  },
  projects: [
    { name: "react-16", testMatch: "recorded.spec.ts", use: { react: 16, argocd: "2" } },
    { name: "react-19", testMatch: "recorded.spec.ts", use: { react: 19, argocd: "3" } },
    // tests/interop/extension.rs starts this one.
    { name: "argocd", testMatch: "argocd.spec.ts" },
  ],
});
