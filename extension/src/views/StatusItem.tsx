// The item in an Application's status bar. style.css moves it next to the sync status.
import * as React from "react";
import type { StatusProps } from "../host";
import { summarize } from "../summary";
import { useOutcome } from "../watch";
import { Icon } from "./parts";

const HELP = "What the cluster has and Git does not, where Argo CD's diff does not look. Found by driftlock.";

export function StatusItem(props: StatusProps) {
  const { tone, headline, details } = summarize(useOutcome(props).outcome);
  return (
    <div className="application-status-panel__item driftlock driftlock-status" data-tone={tone}>
      <div className="driftlock-status-title" data-react={React.version}>
        HIDDEN DRIFT{" "}
        <i className="fa fa-question-circle help-tip" role="img" aria-label={HELP} title={HELP} />
      </div>
      <div className="application-status-panel__item-value" role="status">
        <button type="button" aria-haspopup="dialog" onClick={() => props.openFlyout()}>
          <Icon tone={tone} /> {headline}
        </button>
      </div>
      {details.map((detail) => (
        <div key={detail} className="driftlock-status-detail">
          {detail}
        </div>
      ))}
    </div>
  );
}
