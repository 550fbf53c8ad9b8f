// The panel that opens from the status item.
import * as React from "react";
import type { ApplicationProps } from "../host";
import { counted, summarize } from "../summary";
import { useOutcome } from "../watch";
import { Fold, Header } from "./parts";
import { Sections } from "./Sections";

/** Argo CD's panel hears Escape only on its close button, and drops the focus when it closes. */
export function Flyout(props: ApplicationProps) {
  React.useEffect(() => {
    const closeOnEscape = ({ key, target }: KeyboardEvent) => {
      if (key !== "Escape" || !(target instanceof Element)) return;
      const panel = target.closest(".driftlock-panel")?.closest(".sliding-panel");
      panel?.querySelector<HTMLElement>(".sliding-panel__close")?.click();
    };
    document.addEventListener("keydown", closeOnEscape);
    return () => {
      document.removeEventListener("keydown", closeOnEscape);
      setTimeout(() => {
        if (document.activeElement !== document.body) return;
        document.querySelector<HTMLElement>(".driftlock-status button")?.focus();
      });
    };
  }, []);
  return <ApplicationFindings {...props} />;
}

export function ApplicationFindings(props: ApplicationProps) {
  const { outcome, checkAgain } = useOutcome(props);
  return (
    <div className="driftlock driftlock-panel">
      <Header summary={summarize(outcome)} onCheckAgain={checkAgain} />
      {outcome.state === "notChecked" && outcome.code === "stale" && (
        <p>Refresh the Application to have Argo CD compare it again.</p>
      )}
      {outcome.state === "checked" && (
        <>
          <Sections application={props.application} report={outcome.report} />
          <Fold title="Not known through Argo CD" className="driftlock-fold">
            <ul>
              {outcome.report.unknown.map(({ message }) => (
                <li key={message}>{message}</li>
              ))}
            </ul>
          </Fold>
          <p className="driftlock-footer">
            driftlock compared {counted(outcome.report.scanned, "object")} with {outcome.report.baseline}. A
            line with + is only in the cluster, and one with - only in Git.
          </p>
        </>
      )}
    </div>
  );
}
