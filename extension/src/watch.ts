// Keeps the outcome of the open Application up to date, once for all the views that show it.
import * as React from "react";
import { Cache } from "./cache";
import { check, type Outcome } from "./check";
import { remember } from "./fleet";
import type { Application, ApplicationProps } from "./host";

/** The least pause between two checks. A slow check gets a longer one. */
const PAUSE_MS = 1500;
/** With no sign of a change, this notices that a comparison has gone stale or a cluster away. */
const IDLE_MS = 30_000;
/** How long the last outcome stands while Argo CD does not answer. */
const PATIENCE_MS = 10_000;

class Watch {
  outcome: Outcome = { state: "loading" };
  readonly listeners = new Set<() => void>();
  private abort = new AbortController();
  private timer: number | undefined;
  private running: AbortController | undefined;
  private isDue = false;
  private notBefore = 0;
  private checkedAt = 0;

  constructor(private application: Application) {
    const { signal } = this.abort;
    document.addEventListener("visibilitychange", () => this.nudge(this.application), { signal });
  }

  nudge(application: Application): void {
    this.application = application;
    this.isDue = true;
    if (!this.running) this.schedule(this.notBefore - performance.now());
  }

  checkAgain(): void {
    // A check that is under way may rest on what is cleared here.
    this.cancel();
    Cache.clearAll();
    this.show({ state: "loading" });
    this.notBefore = 0;
    this.nudge(this.application);
  }

  stop(): void {
    this.abort.abort();
    this.cancel();
  }

  private cancel(): void {
    this.running?.abort();
    this.running = undefined;
    clearTimeout(this.timer);
  }

  private schedule(delay: number): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.run(), delay);
  }

  private show(outcome: Outcome): void {
    if (outcome === this.outcome) return;
    this.outcome = outcome;
    for (const listener of this.listeners) listener();
  }

  private async run(): Promise<void> {
    if (document.hidden) return;
    const started = performance.now();
    const previous = this.outcome.state === "checked" ? this.outcome : undefined;
    this.running = new AbortController();
    this.isDue = false;
    if (previous) {
      // As after the browser's tab was hidden, or the computer asleep.
      const isOld = Date.now() - this.checkedAt > 3 * IDLE_MS;
      this.timer = window.setTimeout(
        () => this.show({ ...previous, isOverdue: true }),
        isOld ? 0 : PATIENCE_MS,
      );
    }
    const { signal } = this.running;
    const outcome = await check(this.application, signal, previous);
    if (signal.aborted) return;
    // After one call has failed, the others are of no use.
    this.cancel();
    this.checkedAt = Date.now();
    remember(this.application.metadata, outcome);

    const pause = Math.min(Math.max(PAUSE_MS, 2 * (performance.now() - started)), IDLE_MS);
    this.notBefore = performance.now() + pause;
    // Only once, since Argo CD makes no new comparison for a write that it ignores.
    const isCatchingUp = outcome.state === "checked" && outcome.isBehind && !previous?.isBehind;
    this.schedule(this.isDue || isCatchingUp ? pause : IDLE_MS);
    this.show(outcome);
  }
}

const watches = new Map<string, Watch>();

/** Argo CD renders a view anew, with new `props`, whenever the Application or its tree changes. */
export function useOutcome(props: ApplicationProps): { outcome: Outcome; checkAgain: () => void } {
  const { namespace, name } = props.application.metadata;
  const key = `${namespace}/${name}`;
  const [, render] = React.useReducer((count: number) => count + 1, 0);
  const latest = React.useRef(props.application);
  latest.current = props.application;

  React.useEffect(() => {
    const watch = watches.get(key) ?? new Watch(latest.current);
    watches.set(key, watch);
    watch.listeners.add(render);
    render();
    return () => {
      watch.listeners.delete(render);
      if (watch.listeners.size > 0) return;
      watch.stop();
      watches.delete(key);
    };
  }, [key]);
  React.useEffect(() => watches.get(key)?.nudge(props.application), [key, props]);

  const watch = watches.get(key);
  return { outcome: watch?.outcome ?? { state: "loading" }, checkAgain: () => watch?.checkAgain() };
}
