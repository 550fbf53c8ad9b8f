// Goes through many Applications, a few at a time, and keeps only a summary of each.
import { readApplication } from "./argocd";
import { check, failure, type Outcome } from "./check";
import type { Listing } from "./judge";
import { type Summary, summarize } from "./summary";

const AT_ONCE = 4;
/** After so many failures in a row Argo CD is down, and further calls would only add to its load. */
const MAX_FAILURES = 12;
/** Whoever follows a link and comes back does not wait for all of them again. */
const LIFETIME_MS = 5 * 60_000;

const known = new Map<string, { summary: Summary; at: number }>();

interface Name {
  name: string;
  namespace?: string;
}

const keyOf = ({ namespace, name }: Name) => `${namespace}/${name}`;

export function summaryOf(listing: Listing): Summary | undefined {
  return known.get(keyOf(listing))?.summary;
}

/** An open Application calls this too, so that its row never says less than its own page did. */
export function remember(application: Name, outcome: Outcome): void {
  known.set(keyOf(application), { summary: summarize(outcome), at: Date.now() });
}

/** When the oldest of their summaries was made. */
export function knownSince(listings: Listing[]): Date {
  return new Date(
    listings.reduce((oldest, it) => Math.min(oldest, known.get(keyOf(it))?.at ?? oldest), Date.now()),
  );
}

export function forgetSummaries(olderThanMs = LIFETIME_MS): void {
  for (const [key, { summary, at }] of known) {
    // A failure is tried again on the next visit.
    if (summary.tone === "error" || Date.now() - at >= olderThanMs) known.delete(key);
  }
}

/** Checks those that have no summary yet, until `signal` says that the page has been left. */
export async function checkAll(
  listings: Listing[],
  signal: AbortSignal,
  onProgress: () => void,
): Promise<void> {
  const remaining = listings.filter((it) => !known.has(keyOf(it))).values();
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
      remember(listing, outcome);
      onProgress();
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}
