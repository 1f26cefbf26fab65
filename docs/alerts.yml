# Example Prometheus rules for `deedlog serve`. Scrape /metrics with an auditor's token, one for each tenant.
groups:
  - name: deedlog
    rules:
      - alert: DeedlogDown
        expr: up{job="deedlog"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The service, or its store, does not answer."}
      - alert: DeedlogFailing
        expr: sum by (tenant) (rate(deedlog_requests_total{status=~"5.."}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Requests of {{ $labels.tenant }} fail. See the server's log."}
      - alert: DeedlogFinding
        expr: deedlog_open_findings{severity="problem"} > 0
        labels: {severity: page}
        annotations: {summary: "The log of {{ $labels.tenant }} and the outside disagree, or work is unfinished. See Findings."}
      - alert: DeedlogNotReconciled
        expr: time() - deedlog_reconciled_timestamp_seconds > 1800 or deedlog_open_findings{severity="unknown"} > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.tenant }} could not be checked, which is not a pass."}
      - alert: DeedlogCoverageOld
        expr: time() - deedlog_covered_timestamp_seconds > 7 * 86400
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Parts of {{ $labels.tenant }} were not checked this week. Run `deedlog reconcile --full`."}
      - alert: DeedlogUnknownOutcome
        expr: deedlog_unknown_effects + deedlog_held_effects > 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "An effect of {{ $labels.tenant }} may or may not have happened. See the Inbox."}
      - alert: DeedlogNotNotifying
        expr: deedlog_failing_destinations > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Notifications of {{ $labels.tenant }} are not accepted. See the server's log."}
      - alert: DeedlogApprovalWaiting
        expr: deedlog_oldest_approval_seconds > 4 * 3600
        labels: {severity: ticket}
        annotations: {summary: "An approval of {{ $labels.tenant }} has waited for over four hours."}
      - alert: DeedlogWiderUseRefused
        expr: increase(deedlog_guards_fired_total{guard="wider_use_refused"}[15m]) > 0
        labels: {severity: ticket}
        annotations: {summary: "An agent of {{ $labels.tenant }} tried a used key with other arguments."}
      - alert: DeedlogRolledBack
        expr: changes(deedlog_log_epoch[1h]) > 0
        labels: {severity: page}
        annotations: {summary: "{{ $labels.tenant }} was restored or rolled back."}
      - alert: DeedlogViewBehind
        expr: deedlog_view_lag_events > 100000
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The view {{ $labels.view }} does not catch up."}
      - alert: DeedlogRelayBehind
        expr: deedlog_relay_delay_seconds > 300 unless deedlog_relay_stopped == 1
        labels: {severity: ticket}
        annotations: {summary: "Events of {{ $labels.tenant }} do not reach the topic {{ $labels.topic }}."}
      - alert: DeedlogRelayStopped
        expr: deedlog_relay_stopped == 1
        labels: {severity: page}
        annotations: {summary: "The topic {{ $labels.topic }} holds another history of {{ $labels.tenant }}."}
      - alert: DeedlogErasureUnfinished
        expr: deedlog_unfinished_erasures > 0
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Content that was to be forgotten may remain. Run `deedlog forget --finish`."}
      - alert: DeedlogWitnessGone
        expr: deedlog_witness_ok == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A rollback of {{ $labels.tenant }} might go unnoticed. See the Store page."}
      - alert: DeedlogBackupOld
        expr: deedlog_backup_ok == 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.tenant }} has no sound and recent backup."}
