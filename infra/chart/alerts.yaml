# The rules of the chart's PrometheusRule. templates/monitoring.yaml puts a selector for helmhold's Pods in place of
# the word in capitals.
#
# A counter with labels first appears with the value 1, in which `increase` sees no rise. The rules that must catch a
# single event therefore also look for a series that is new.

- alert: HelmholdGateDown
  expr: absent(up{OURS} == 1)
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: No replica of helmhold answers.
    description: >-
      In enforce mode, deletes of Helm's objects, claims and namespaces now fail. In observe mode, nothing is reported.
      Look at helmhold's Pods. If a delete cannot wait, use the emergency bypass in docs/on-call.md.

- alert: HelmholdGateFailing
  expr: sum(rate(helmhold_gate_requests_total{OURS, result="failed"}[5m])) > 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: helmhold's webhook cannot decide some requests.
    description: It cannot read the cluster, or not in time. Its log has the cause.

- alert: HelmholdGateSlow
  expr: histogram_quantile(0.99, sum by (le) (rate(helmhold_gate_seconds_bucket{OURS}[5m]))) > 2.5
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: helmhold's webhook is slow.
    description: The API server gives up after 10 s. Check the Pods' CPU and the API server's own latency.

- alert: HelmholdNoLeader
  expr: absent(helmhold_open_holds{OURS}) and on () (count(up{OURS} == 1) > 0)
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: No replica of helmhold leads.
    description: Deletes are still refused, but there are no snapshots and no alerts. Look at the Lease named helmhold.

- alert: HelmholdHoldNotSecured
  expr: max(helmhold_open_holds{OURS, state="securing"}) > 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: A Hold has waited 5 minutes for its snapshot.
    description: Remediate is down or cannot reach this cluster. `helmhold holds` lists the Holds.

- alert: HelmholdHoldUnanswered
  expr: max(helmhold_open_holds{OURS, state="waiting"}) > 0
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: Holds have been waiting for an answer for an hour.
    description: Their alerts may not have reached anybody. `helmhold holds` lists them.

- alert: HelmholdSnapshotsFailing
  expr: >-
    count(increase(helmhold_snapshots_total{OURS, result="failed"}[15m]) > 0
    or (helmhold_snapshots_total{OURS, result="failed"} > 0
    unless helmhold_snapshots_total{OURS, result="failed"} offset 15m))
  labels: {severity: warning}
  annotations:
    summary: helmhold could not write a snapshot.
    description: A Hold with no snapshot needs an override to be approved. Check the bucket and its credentials.

- alert: HelmholdEventsDropped
  expr: >-
    count by (stage) (increase(helmhold_events_total{OURS, result="dropped"}[15m]) > 0
    or (helmhold_events_total{OURS, result="dropped"} > 0
    unless helmhold_events_total{OURS, result="dropped"} offset 15m))
  labels: {severity: warning}
  annotations:
    summary: helmhold's stage {{ $labels.stage }} has dropped events.
    description: Holds and snapshots catch up by themselves, but a notice or an audit entry may be lost.

- alert: HelmholdPagerFailing
  expr: sum by (pager) (rate(helmhold_pager_requests_total{OURS, result="failed"}[5m])) > 0
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: helmhold cannot page through {{ $labels.pager }}.
    description: A page is waiting to be sent or resolved. The log has the cause, and `helmhold holds` lists the Holds.
