// An outcome in a few words and numbers. Not knowing never reads as clean.
import type { Outcome } from "./check";
import type { Report, Severity } from "./judge";

export const SEVERITIES: Severity[] = ["high", "medium", "low"];

/** The worst first. */
export const TONES = ["high", "medium", "low", "error", "unknown", "loading", "clean"] as const;
export type Tone = (typeof TONES)[number];

export interface Summary {
  tone: Tone;
  headline: string;
  details: string[];
  /** Only where the Application was checked. */
  counts?: Record<Severity, number>;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function summarize(outcome: Outcome): Summary {
  switch (outcome.state) {
    case "loading":
      return { tone: "loading", headline: "Checking…", details: [] };
    case "error":
      return { tone: "error", headline: "Check failed", details: [outcome.reason] };
    case "notChecked":
      return { tone: "unknown", headline: "Not checked", details: [outcome.reason] };
    case "checked": {
      const summary = summarizeReport(outcome.report);
      return summary.tone === "clean" && outcome.isOverdue ? summarize({ state: "loading" }) : summary;
    }
  }
}

function summarizeReport(report: Report): Summary {
  const fields = report.objects.flatMap((it) => it.findings);
  const groups: [string, { severity: Severity }[]][] = [
    ["hidden edit", fields.filter((it) => it.origin !== "leftover")],
    ["leftover", fields.filter((it) => it.origin === "leftover")],
    ["unmanaged object", report.unmanaged],
  ];
  const counts = { high: 0, medium: 0, low: 0 };
  const phrases = [];
  for (const [noun, found] of groups) {
    for (const { severity } of found) counts[severity]++;
    const high = found.filter((it) => it.severity === "high").length;
    if (found.length > 0) phrases.push(counted(found.length, noun) + (high > 0 ? `, ${high} high` : ""));
  }

  const gaps = [];
  const undecided = report.objects.flatMap((it) => it.programs).length;
  if (report.notScanned.length > 0) gaps.push(`${counted(report.notScanned.length, "object")} not checked`);
  if (undecided > 0) gaps.push(`${counted(undecided, "undecided field")}, written by a program`);

  const [headline, ...details] = phrases;
  const worst = SEVERITIES.find((it) => counts[it] > 0);
  if (headline && worst) return { tone: worst, headline, details: [...details, ...gaps], counts };
  if (gaps.length > 0) {
    const headline = report.notScanned.length > 0 ? "Not fully checked" : "Undecided";
    return { tone: "unknown", headline, details: gaps, counts };
  }
  return {
    tone: "clean",
    headline: "No hidden drift",
    details: [`${counted(report.scanned, "object")} checked`],
    counts,
  };
}
