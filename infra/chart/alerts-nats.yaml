# The rules that a fleet on NATS adds to those of alerts.yaml. A hub cannot report either fault itself.

- alert: HelmholdHubDown
  expr: absent(up{OURS} == 1)
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: No replica of helmhold's hub answers.
    description: Clusters still hold and snapshot, but nobody is alerted. `helmhold holds --all-contexts` lists the Holds.

- alert: HelmholdNatsUnreachable
  expr: min(helmhold_nats_connected{OURS}) == 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: helmhold has no connection to NATS.
    description: Alerts and answers from Slack wait until it is back. The log has the cause.
