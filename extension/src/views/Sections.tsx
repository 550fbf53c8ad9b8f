// A report from top to bottom: what counts, and then what is folded apart.
import * as React from "react";
import type { ApplicationProps } from "../host";
import type { FindingList, ObjectReport, Report, Unmanaged } from "../judge";
import { SEVERITIES } from "../summary";
import { ObjectCard, UnmanagedCard } from "./cards";
import { Fold, usePage } from "./parts";

const OBJECTS_PER_PAGE = 10;

const FOLDED: [FindingList, string, string][] = [
  [
    "programs",
    "Written by programs",
    "These may be controllers. Only their rights would tell, which Argo CD does not show and a scan with a kubeconfig does.",
  ],
  ["controllers", "Written by controllers", "These are expected, and do not count as drift."],
  ["exposed", "Handed to Argo CD", "The guard has made Argo CD show these, and the next sync removes them."],
];

export function Sections({ application, report }: ApplicationProps & { report: Report }) {
  const { objects, unmanaged, unknownMakers, notScanned } = report;
  return (
    <>
      <Cards application={application} objects={[...objects, ...unmanaged]} list="findings" />
      {notScanned.length > 0 && <NotChecked report={report} />}
      {FOLDED.map(([list, title, explanation]) => (
        <Apart
          key={list}
          title={title}
          count={objects.flatMap((it) => it[list]).length}
          explanation={explanation}
        >
          <Cards application={application} objects={objects} list={list} />
        </Apart>
      ))}
      <Apart
        title="Not in Git, and of unknown origin"
        count={unknownMakers.length}
        explanation="Nothing says whether a person or a program made these."
      >
        <Cards application={application} objects={unknownMakers} list="findings" />
      </Apart>
    </>
  );
}

function Apart(props: { title: string; count: number; explanation: string; children: React.ReactNode }) {
  if (props.count === 0) return null;
  return (
    <Fold title={`${props.title} (${props.count})`} className="driftlock-fold">
      <p>{props.explanation}</p>
      {props.children}
    </Fold>
  );
}

/** Those of `objects` that are unmanaged or have something in `list`, the worst first. */
function Cards(props: ApplicationProps & { objects: (ObjectReport | Unmanaged)[]; list: FindingList }) {
  const { application, objects, list } = props;
  const worst = (it: ObjectReport | Unmanaged) => ("cause" in it ? it.severity : it[list][0]?.severity);
  const sorted = SEVERITIES.flatMap((severity) => objects.filter((it) => worst(it) === severity));
  const [shown, more] = usePage(sorted, OBJECTS_PER_PAGE);
  return (
    <>
      {shown.map((found) =>
        "cause" in found ? (
          <UnmanagedCard key={found.object.key} application={application} found={found} />
        ) : (
          <ObjectCard key={found.object.key} application={application} found={found} list={list} />
        ),
      )}
      {more}
    </>
  );
}

function NotChecked({ report }: { report: Report }) {
  const [skipped, more] = usePage(report.notScanned, OBJECTS_PER_PAGE);
  return (
    <>
      <h3>Not checked</h3>
      <ul>
        {skipped.map(({ object, reason }) => (
          <li key={object.key}>
            <strong>{object.label}</strong>: {reason}
          </li>
        ))}
      </ul>
      {more}
    </>
  );
}
