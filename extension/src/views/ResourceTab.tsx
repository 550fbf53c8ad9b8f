// The tab on one object.
import * as React from "react";
import type { Outcome } from "../check";
import { keyOf, type ResourceProps } from "../host";
import type { Named, Report } from "../judge";
import { type Summary, summarize } from "../summary";
import { useOutcome } from "../watch";
import { ApplicationFindings } from "./ApplicationFindings";
import { Header } from "./parts";
import { Sections } from "./Sections";

export function ResourceTab(props: ResourceProps) {
  // Argo CD also shows the tab in the details of the Application itself, and of an ApplicationSet.
  if ("generators" in props.application.spec) {
    return (
      <div className="driftlock driftlock-panel driftlock-tab">
        <p>Each of its Applications shows its own hidden drift, and the page in the sidebar has them all.</p>
      </div>
    );
  }
  const isApplication = props.resource.metadata.uid === props.application.metadata.uid;
  return isApplication ? <ApplicationFindings {...props} /> : <ObjectFindings {...props} />;
}

function ObjectFindings(props: ResourceProps) {
  const { outcome: whole, checkAgain } = useOutcome(props);
  const key = keyOf(props.resource);
  const outcome = whole.state === "checked" ? { ...whole, report: only(key, whole.report) } : whole;
  return (
    <div className="driftlock driftlock-panel driftlock-tab">
      <Header summary={summarizeObject(key, outcome)} onCheckAgain={checkAgain} />
      {outcome.state === "checked" && <Sections application={props.application} report={outcome.report} />}
    </div>
  );
}

function only(key: string, report: Report): Report {
  const isIt = (it: { object: Named }) => it.object.key === key;
  return {
    ...report,
    scanned: 1,
    objects: report.objects.filter(isIt),
    unmanaged: report.unmanaged.filter(isIt),
    unknownMakers: report.unknownMakers.filter(isIt),
    notScanned: report.notScanned.filter(isIt),
  };
}

function summarizeObject(key: string, outcome: Outcome): Summary {
  const summary = summarize(outcome);
  if (outcome.state !== "checked" || summary.tone !== "clean" || outcome.report.judged.includes(key)) {
    return summary;
  }
  const reason = "No sync of this Application has applied it, so there is nothing to compare it with";
  return { tone: "unknown", headline: "Not checked", details: [reason] };
}
