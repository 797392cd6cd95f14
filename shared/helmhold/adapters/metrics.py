"""Prometheus metrics. No label carries a release's or a namespace's name, so their number stays small."""

from prometheus_client import Counter, Gauge, Histogram, generate_latest

GATE_REQUESTS = Counter("helmhold_gate_requests", "Admission requests, by result.", ["result"])
GATE_DECISIONS = Counter("helmhold_gate_decisions", "Admission requests, by the deciding rule.", ["rule", "result"])
GATE_SECONDS = Histogram("helmhold_gate_seconds", "Time taken to answer an admission request.")
EVENTS = Counter("helmhold_events", "Events taken by a stage, by result.", ["stage", "result"])
QUEUED = Gauge("helmhold_queued_events", "Events waiting for a stage in this process.", ["stage"])
OPEN_HOLDS = Gauge("helmhold_open_holds", "Open Holds, by state. Only the leader reports them.", ["state"])
KEPT_BYTES = Gauge("helmhold_kept_volume_bytes", "The size of the kept volumes. Only the leader reports it.")
SNAPSHOTS = Counter("helmhold_snapshots", "Attempts to write a snapshot, by result.", ["result"])
PAGES = Counter("helmhold_pager_requests", "Requests to PagerDuty or Alertmanager, by result.", ["pager", "result"])


def exposition() -> bytes:
    return generate_latest()
