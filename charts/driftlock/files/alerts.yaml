# Prometheus rules. The chart wraps them in a PrometheusRule; they also load as a plain rule file.
groups:
  - name: driftlock
    rules:
      - alert: DriftlockFailingOpen
        # Only the API server can count the calls that never arrive. The series starts at its first.
        expr: >-
          sum(increase(apiserver_admission_webhook_fail_open_count{name="validate.driftlock.dev"}[10m])) > 0
          or count(apiserver_admission_webhook_fail_open_count{name="validate.driftlock.dev"}
          unless apiserver_admission_webhook_fail_open_count{name="validate.driftlock.dev"} offset 10m) > 0
        labels: {severity: warning}
        annotations:
          summary: Writes passed without reaching driftlock.
          description: Run `driftlock status` for the cause, then `driftlock scan -A` for what got through.
      - alert: DriftlockNotReady
        expr: sum(driftlock_ready) == 0 or absent(driftlock_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of driftlock is ready.
          description: A replica's /readyz and its log say why.
      - alert: DriftlockWatchDown
        expr: min by (resource) (driftlock_watch_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: driftlock cannot follow {{ $labels.resource }}.
          description: It judges by what it last saw. Check its service account's rights.
      - alert: DriftlockNotJudging
        expr: sum(increase(driftlock_unjudged_requests_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: driftlock could not judge some requests.
          description: Its log names the object and the look-up that failed.
      - alert: DriftlockUnknownCallers
        expr: sum(increase(driftlock_unknown_caller_requests_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: driftlock got reviews without its token, and did not record them.
          description: A Pod has posted them, or a replica's watch was behind. Run driftlock status and driftlock scan -A.
      - alert: DriftlockBaselinesStale
        expr: max(driftlock_baseline_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An Application has been without a current baseline for a quarter of an hour.
          description: driftlock judges it by an older revision, or as last applied. `driftlock status` says why.
      - alert: DriftlockCertificateExpiring
        expr: min(driftlock_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: driftlock's certificate expires within a week.
          description: Its renewal is overdue. The guard's log, or cert-manager's, says why.
      - alert: DriftlockDroppingRecords
        expr: sum(increase(driftlock_dropped_records_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: driftlock's audit trail has gaps.
          description: Its stdout is not read fast enough. The API server's audit log has the same facts.
      - alert: DriftlockUnknownArgoCDUser
        expr: sum(increase(driftlock_unknown_argocd_user_requests_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An unknown user writes as argocd-controller.
          description: If Argo CD syncs as this user, add it to argocd.users. `driftlock status` names it.
      - alert: DriftlockHistoryIncomplete
        expr: sum(increase(driftlock_history_dropped_edits_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: driftlock's history is missing edits.
          description: "`driftlock log -A` names whose found no room. If it names none, the guard's log has the cause."
  - name: driftlock-drift
    rules:
      - alert: DriftlockHighSeverityDrift
        # Every replica reports the same edits.
        expr: max by (application) (driftlock_live_hidden_edits{severity="high"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A hidden edit has changed the privileges or exposure of {{ $labels.application }}, or stopped its work.
          description: "`driftlock log --app {{ $labels.application }}` says who made it."
      - alert: DriftlockDenialBurst
        expr: sum(increase(driftlock_requests_total{webhook="validate",outcome="denied"}[5m])) > 20
        labels: {severity: warning}
        annotations:
          summary: driftlock is denying many edits.
          description: A controller or a pipeline may be stuck. `driftlock log -A --since 10m` names it.
      - alert: DriftlockExceptionTaken
        expr: sum(increase(driftlock_exceptions_created_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: Somebody has taken an exception from driftlock.
          description: "`driftlock log -A --since 1h` says who, why, and what they have edited."
      - alert: DriftlockEditOutlivedException
        expr: sum by (application) (max by (application, severity) (driftlock_live_edits_past_exception)) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An exception for {{ $labels.application }} has ended, and its edits are still live.
          description: Put them in Git, or undo them with `driftlock fix --app {{ $labels.application }}`.
