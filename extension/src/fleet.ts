// Goes through many Applications, a few at a time, and keeps only a summary of each.
import { readApplication } from "./argocd";
import { check, failure } from "./check";
import type { Listing } from "./judge";
import { type Summary, summarize } from "./summary";

const AT_ONCE = 4;
/** After so many failures in a row Argo CD is down, and further calls would only add to its load. */
const MAX_FAILURES = 12;
/** Whoever follows a link and comes back does not wait for all of them again. */
const LIFETIME_MS = 5 * 60_000;

const known = new Map<string, { summary: Summary; at: number }>();

export function summaryOf(listing: Listing): Summary | undefined {
  return known.get(listing.label)?.summary;
}

export function forgetSummaries(olderThanMs = LIFETIME_MS): void {
  for (const [label, { at }] of known) {
    if (Date.now() - at >= olderThanMs) known.delete(label);
  }
}

/** Checks those that have no summary yet, until `signal` says that the page has been left. */
export async function checkAll(
  listings: Listing[],
  signal: AbortSignal,
  onProgress: () => void,
): Promise<void> {
  const remaining = listings.filter((it) => !known.has(it.label)).values();
  let failures = 0;
  const checkOne = async (listing: Listing) => {
    if (failures >= MAX_FAILURES) {
      return failure(new Error(`Argo CD was not asked, since ${MAX_FAILURES} checks in a row had failed`));
    }
    const outcome = await readApplication(listing, signal).then((it) => check(it, signal), failure);
    failures = outcome.state === "error" ? failures + 1 : 0;
    return outcome;
  };
  const work = async () => {
    for (const listing of remaining) {
      const outcome = await checkOne(listing);
      if (signal.aborted) return;
      // A failure is tried again on the next visit.
      known.set(listing.label, {
        summary: summarize(outcome),
        at: outcome.state === "error" ? 0 : Date.now(),
      });
      onProgress();
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}
