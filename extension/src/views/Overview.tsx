// The page in the sidebar: every Application that the viewer may see, the worst first.
import * as React from "react";
import { readIndex } from "../argocd";
import { Cache } from "../cache";
import { failure, type Outcome } from "../check";
import { checkAll, forgetSummaries, knownSince, summaryOf } from "../fleet";
import { applicationUrl, FLYOUT_ID, follow } from "../host";
import type { Listing } from "../judge";
import { counted, SEVERITIES, type Summary, summarize, TONES } from "../summary";
import { dateAndTime, Header, Icon, usePage } from "./parts";

const ROWS_PER_PAGE = 100;
/** Thousands of rows are sorted for each drawing. */
const DRAW_EVERY_MS = 200;
const WAITING: Summary = { tone: "loading", headline: "Waiting…", details: [] };

type FilterName = "project" | "cluster" | "severity";

interface Row {
  listing: Listing;
  summary: Summary;
}

export function Overview() {
  const [round, setRound] = React.useState(0);
  const checkAgain = () => {
    Cache.clearAll();
    forgetSummaries(0);
    setRound(round + 1);
  };
  return (
    <div className="driftlock driftlock-overview">
      <Listed key={round} onCheckAgain={checkAgain} />
    </div>
  );
}

function Listed({ onCheckAgain }: { onCheckAgain: () => void }) {
  const [listed, setListed] = React.useState<Listing[] | Outcome>({ state: "loading" });
  React.useEffect(() => {
    const abort = new AbortController();
    forgetSummaries();
    readIndex(abort.signal, { isFresh: true })
      .catch(failure)
      .then((result) => abort.signal.aborted || setListed(result));
    return () => abort.abort();
  }, []);
  if (!Array.isArray(listed)) return <Header summary={summarize(listed)} onCheckAgain={onCheckAgain} />;
  return <Applications all={listed} onCheckAgain={onCheckAgain} />;
}

/** It is kept in the URL, so that a link and the back button lead to the same rows. */
function useFilter(name: FilterName): [string, (value: string) => void] {
  const [value, setValue] = React.useState(() => new URLSearchParams(location.search).get(name) ?? "");
  const set = (chosen: string) => {
    const url = new URL(location.href);
    if (chosen) url.searchParams.set(name, chosen);
    else url.searchParams.delete(name);
    history.replaceState(history.state, "", url);
    setValue(chosen);
  };
  return [value, set];
}

function useRows(listings: Listing[]): Row[] {
  const [, render] = React.useReducer((count: number) => count + 1, 0);
  React.useEffect(() => {
    const abort = new AbortController();
    let timer: number | undefined;
    checkAll(listings, abort.signal, () => {
      timer ??= window.setTimeout(() => {
        timer = undefined;
        render();
      }, DRAW_EVERY_MS);
    });
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [listings]);
  return listings.map((listing) => ({ listing, summary: summaryOf(listing) ?? WAITING })).sort(worstFirst);
}

function worstFirst(a: Row, b: Row): number {
  const counts = SEVERITIES.map((it) => (b.summary.counts?.[it] ?? 0) - (a.summary.counts?.[it] ?? 0));
  const differences = [TONES.indexOf(a.summary.tone) - TONES.indexOf(b.summary.tone), ...counts];
  return differences.find((it) => it !== 0) ?? (a.listing.label < b.listing.label ? -1 : 1);
}

function Applications({ all, onCheckAgain }: { all: Listing[]; onCheckAgain: () => void }) {
  const [project, setProject] = useFilter("project");
  const [cluster, setCluster] = useFilter("cluster");
  const [severity, setSeverity] = useFilter("severity");
  const selected = React.useMemo(
    () => all.filter((it) => (!project || it.project === project) && (!cluster || it.cluster === cluster)),
    [all, project, cluster],
  );
  const rows = useRows(selected);
  const done = rows.filter((it) => it.summary !== WAITING).length;
  const wanted: string[] = SEVERITIES.slice(0, (SEVERITIES as string[]).indexOf(severity) + 1);
  const matching = wanted.length > 0 ? rows.filter((it) => wanted.includes(it.summary.tone)) : rows;
  const [shown, more] = usePage(matching, ROWS_PER_PAGE);
  const choices = (name: "project" | "cluster", chosen: string) =>
    [...new Set([...all.map((it) => it[name]), chosen])].filter(Boolean).sort();

  return (
    <>
      <Header summary={summarizeRows(rows, done)} onCheckAgain={onCheckAgain} />
      <div className="driftlock-filters">
        <Filter label="Project" choices={choices("project", project)} value={project} onChange={setProject} />
        <Filter label="Cluster" choices={choices("cluster", cluster)} value={cluster} onChange={setCluster} />
        <Filter label="Severity, at least" choices={SEVERITIES} value={severity} onChange={setSeverity} />
        {done < rows.length && <progress aria-label="Applications checked" value={done} max={rows.length} />}
      </div>
      {shown.length > 0 && <Table rows={shown} />}
      {shown.length === 0 && rows.length > 0 && (
        <p>No Application is known to have drift of that severity.</p>
      )}
      {more}
    </>
  );
}

function summarizeRows(rows: Row[], done: number): Summary {
  const withTone = (tones: string[]) => rows.filter((it) => tones.includes(it.summary.tone)).length;
  const [drifted, unsure] = [withTone(SEVERITIES), withTone(["error", "unknown"])];
  const all = counted(rows.length, "Application");
  const details = [done < rows.length ? `Checked ${done} of ${all}` : `Checked ${all}`];
  if (unsure > 0) details.push(`${unsure} not known to be clean`);
  // The page may stay open for days, and does not check again by itself.
  if (done > 0) details.push(`As of ${dateAndTime(knownSince(rows.map((it) => it.listing)))}`);
  const tone = rows[0]?.summary.tone;
  if (!tone) return { tone: "unknown", headline: "No Applications to check", details: [] };
  if (drifted > 0) return { tone, headline: `Hidden drift in ${counted(drifted, "Application")}`, details };
  if (done < rows.length) return { tone: "loading", headline: "Checking…", details };
  return { tone, headline: unsure > 0 ? "Not fully checked" : "No hidden drift", details };
}

function Filter(props: {
  label: string;
  choices: string[];
  value: string;
  onChange: (value: string) => void;
}) {
  return (
    <label>
      {props.label}
      <select value={props.value} onChange={(event) => props.onChange(event.target.value)}>
        <option value="">All</option>
        {props.choices.map((choice) => (
          <option key={choice} value={choice}>
            {choice}
          </option>
        ))}
      </select>
    </label>
  );
}

function Table({ rows }: { rows: Row[] }) {
  return (
    <table>
      <thead>
        <tr>
          {["Application", "Project", "Cluster", "Hidden drift"].map((title) => (
            <th key={title}>{title}</th>
          ))}
          {SEVERITIES.map((it) => (
            <th key={it} className="driftlock-count">
              {it}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ listing, summary }) => (
          <tr key={listing.label} data-tone={summary.tone}>
            <th scope="row">
              <a
                href={applicationUrl(listing.name, listing.namespace, { extension: FLYOUT_ID })}
                onClick={follow}
              >
                {listing.label}
              </a>
            </th>
            <td>{listing.project}</td>
            <td>{listing.cluster}</td>
            <td>
              <Icon tone={summary.tone} /> {summary.headline}
              {summary.tone !== "clean" && <small>{summary.details.join(" · ")}</small>}
            </td>
            {SEVERITIES.map((it) => (
              <td key={it} className="driftlock-count" data-is-zero={!summary.counts?.[it]}>
                {summary.counts?.[it] ?? "–"}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
