// Keeps the outcome of the open Application up to date, once for all the views that show it.
import * as React from "react";
import { Cache } from "./cache";
import { check, type Outcome } from "./check";
import type { Application, ApplicationProps } from "./host";

/** The least pause between two checks. A slow check gets a longer one. */
const PAUSE_MS = 1500;
/** With no sign of a change, this notices that a comparison has gone stale or a cluster away. */
const IDLE_MS = 30_000;

class Watch {
  outcome: Outcome = { state: "loading" };
  readonly listeners = new Set<() => void>();
  private abort = new AbortController();
  private timer: number | undefined;
  private isRunning = false;
  private isDue = false;
  private notBefore = 0;

  constructor(private application: Application) {
    const { signal } = this.abort;
    document.addEventListener("visibilitychange", () => this.nudge(this.application), { signal });
  }

  nudge(application: Application): void {
    this.application = application;
    this.isDue = true;
    if (!this.isRunning) this.schedule(this.notBefore - performance.now());
  }

  checkAgain(): void {
    Cache.clearAll();
    this.show({ state: "loading" });
    this.notBefore = 0;
    this.nudge(this.application);
  }

  stop(): void {
    this.abort.abort();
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
    this.isRunning = true;
    this.isDue = false;
    const outcome = await check(this.application, this.abort.signal, previous);
    this.isRunning = false;
    if (this.abort.signal.aborted) return;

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
