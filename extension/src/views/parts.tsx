// The small pieces that the views share.
import * as React from "react";
import { now } from "../api";
import type { Severity } from "../judge";
import type { Summary, Tone } from "../summary";

/** Argo CD's own Font Awesome. Colour alone tells nothing: the words beside an icon do. */
const ICONS: Record<Tone, string> = {
  high: "fa-exclamation-circle",
  medium: "fa-exclamation-triangle",
  low: "fa-info-circle",
  error: "fa-times-circle",
  unknown: "fa-question-circle",
  loading: "fa-circle-notch fa-spin",
  clean: "fa-check",
};

export function Icon({ tone }: { tone: Tone }) {
  return <i className={`fa ${ICONS[tone]} driftlock-icon driftlock-${tone}`} aria-hidden="true" />;
}

export function Badge({ severity }: { severity: Severity }) {
  return <span className={`driftlock-badge driftlock-${severity}`}>{severity}</span>;
}

const UNITS: [Intl.RelativeTimeFormatUnit, number][] = [
  ["year", 365 * 86_400],
  ["month", 30 * 86_400],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

export function dateAndTime(date: Date): string {
  return date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function Time({ time }: { time: string }) {
  const date = new Date(time);
  const age = (now().getTime() - date.getTime()) / 1000;
  const [unit, seconds] = UNITS.find(([, seconds]) => age >= seconds) ?? [];
  const ago =
    unit && seconds ? new Intl.RelativeTimeFormat("en").format(-Math.floor(age / seconds), unit) : "just now";
  return (
    <time dateTime={time}>
      {ago} ({dateAndTime(date)})
    </time>
  );
}

export function Header({ summary, onCheckAgain }: { summary: Summary; onCheckAgain: () => void }) {
  return (
    <header className="driftlock-header">
      <div role="status">
        <h2>
          <Icon tone={summary.tone} /> {summary.headline}
        </h2>
        {summary.details.length > 0 && <p>{summary.details.join(" · ")}</p>}
      </div>
      <button type="button" className="argo-button argo-button--base" onClick={onCheckAgain}>
        <i className="fa fa-redo" aria-hidden="true" /> Check again
      </button>
    </header>
  );
}

/** Its content is drawn, and fetches, only while it is open. */
export function Fold(props: { title: React.ReactNode; className: string; children: React.ReactNode }) {
  const [isOpen, setOpen] = React.useState(false);
  return (
    <details
      className={props.className}
      onToggle={(event) => setOpen(event.currentTarget.hasAttribute("open"))}
    >
      <summary>{props.title}</summary>
      {isOpen && props.children}
    </details>
  );
}

/** The first `size` items, and a button for more, so that a long list does not freeze the page. */
export function usePage<T>(items: T[], size: number): [T[], React.ReactNode] {
  const [limit, setLimit] = React.useState(size);
  const rest = items.length - limit;
  const more = rest > 0 && (
    <button type="button" className="driftlock-link driftlock-more" onClick={() => setLimit(limit + size)}>
      {rest > size ? `Show ${size} more of ${rest}` : `Show ${rest} more`}
    </button>
  );
  return [items.slice(0, limit), more];
}
