// One object with its findings, or one that Git lacks as a whole.
import * as React from "react";
import { readPeople } from "../argocd";
import { type Application, type ApplicationProps, applicationUrl, follow } from "../host";
import type { Edit, Finding, FindingList, Line, Named, ObjectReport, Unmanaged } from "../judge";
import { CommandList } from "./CommandList";
import { Badge, Time, usePage } from "./parts";

const FINDINGS_PER_PAGE = 10;

/** The Events are fetched only for an object that is shown. A finding stands without them. */
function usePeople(application: Application, found: { object: Named; uid: string }, edits: Edit[]) {
  const wanted = JSON.stringify([found.uid, edits.map((it) => [it.path, it.time])]);
  const [known, setKnown] = React.useState({ wanted, people: [] as (string | null)[] });
  // biome-ignore lint/correctness/useExhaustiveDependencies: `wanted` stands for the object and its edits.
  React.useEffect(() => {
    const abort = new AbortController();
    const asked = edits.map(({ path, time }) => ({ path, time }));
    readPeople(application, found, asked, abort.signal).then(
      (people) => abort.signal.aborted || setKnown({ wanted, people }),
      () => {},
    );
    return () => abort.abort();
  }, [wanted]);
  return known.wanted === wanted ? known.people : [];
}

function Card(props: { application: Application; object: Named; children: React.ReactNode }) {
  const { name, namespace } = props.application.metadata;
  const { key, label } = props.object;
  return (
    <section className="white-box driftlock-card" aria-label={label}>
      <h4>
        <a href={applicationUrl(name, namespace, { node: `${key}/0` })} onClick={follow}>
          {label}
        </a>
      </h4>
      {props.children}
    </section>
  );
}

function Byline(props: {
  verb: string;
  person?: string | null;
  manager: string | null;
  time: string | null;
}) {
  const { verb, person, manager, time } = props;
  return (
    <p className="driftlock-byline">
      {verb}
      {!person && !manager && " by an unknown writer"}
      {person && (
        <>
          {" by "}
          <strong>{person}</strong>
        </>
      )}
      {manager && (
        <>
          {" with "}
          <strong>{manager}</strong>
        </>
      )}
      {time && (
        <>
          {", "}
          <Time time={time} />
        </>
      )}
    </p>
  );
}

const VERBS: Record<string, string> = {
  added: "Added",
  changed: "Changed",
  removed: "Removed",
  reordered: "Reordered",
  tampered: "Argo CD's bookkeeping was altered",
  created: "Made",
  recreated: "Made anew, without Argo CD's mark,",
  leftBehind: "Left behind by a deleted Application, and last written",
  edited: "Edited",
};

function verbOf({ origin, change }: Finding): string {
  if (origin === "leftover") return "Left over after Git dropped it. Last written";
  return VERBS[change] ?? "Written";
}

export function ObjectCard(props: ApplicationProps & { found: ObjectReport; list: FindingList }) {
  const { application, found, list } = props;
  const [findings, more] = usePage(found[list], FINDINGS_PER_PAGE);
  const people = usePeople(application, found, found[list]);
  return (
    <Card application={application} object={found.object}>
      {findings.map((finding, position) => (
        <article
          key={`${finding.change} ${finding.path}`}
          className="driftlock-finding"
          aria-label={finding.path}
        >
          <h5>
            <Badge severity={finding.severity} /> <code>{finding.path}</code>
          </h5>
          <Byline
            verb={verbOf(finding)}
            person={people[position]}
            manager={finding.manager}
            time={finding.time}
          />
          {finding.excerpt.length > 0 && <Excerpt lines={finding.excerpt} />}
          <CommandList commands={finding.commands} />
        </article>
      ))}
      {more}
    </Card>
  );
}

const SIDES = { both: ["span", " "], git: ["del", "-"], live: ["ins", "+"] } as const;

function Excerpt({ lines }: { lines: Line[] }) {
  return (
    <pre className="driftlock-excerpt">
      {lines.map(({ side, text }, position) => {
        const [Tag, sign] = SIDES[side];
        // biome-ignore lint/suspicious/noArrayIndexKey: a line has no other identity, and no state.
        return <Tag key={position}>{`${sign} ${text}`}</Tag>;
      })}
    </pre>
  );
}

export function UnmanagedCard({ application, found }: ApplicationProps & { found: Unmanaged }) {
  const [person] = usePeople(application, found, [{ path: ".", time: found.time }]);
  return (
    <Card application={application} object={found.object}>
      <article className="driftlock-finding" aria-label="Not in Git">
        <h5>
          <Badge severity={found.severity} /> Not in Git
        </h5>
        <Byline
          verb={VERBS[found.cause] ?? "Made"}
          person={person}
          manager={found.manager}
          time={found.time}
        />
        {found.neededBy.length > 0 && (
          <p className="driftlock-byline">Needed by {found.neededBy.join(", ")}</p>
        )}
        <CommandList commands={found.commands} />
      </article>
    </Card>
  );
}
