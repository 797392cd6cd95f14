"""What the gate adds to a delete in a large cluster, and how many deletes one replica can take."""

import sys
from pathlib import Path

from benchmarks.harness import Figure, add_config_maps, add_releases, cluster, start_standby
from benchmarks.load import deletes_at, deletes_in_turn

RELEASES, RATE, SECONDS = 5000, 100, 15
_MOST_ADDED = 0.025
# A rate counts as sustained while no delete fails and the p99 stays below this. Beyond it the queue only grows.
_KEEPS_UP = 0.25
_RATE_STEP, _STEP_SECONDS = 50, 4


def figures():
    with cluster() as rig:
        add_releases(rig, range(RELEASES))
        paths = add_config_maps(rig, range(0, RELEASES, 10))
        bare = deletes_at(rig, paths, RATE, SECONDS)
        yield Figure(f"A delete at {RATE}/s with no guard, {RELEASES:,} releases", _latency(bare.p99, bare.p50, bare))
        start_standby(rig)
        reads = rig.metric("helmhold_gate_reads_total")
        guarded = deletes_at(rig, paths, RATE, SECONDS)
        reads = (rig.metric("helmhold_gate_reads_total") - reads) / (RATE * (SECONDS + 1))
        assert reads, "the gate was not asked"
        met = not guarded.failed and guarded.p99 - bare.p99 < _MOST_ADDED
        yield Figure("What the gate adds", f"{_added(guarded, bare)}, {reads:.1f} reads each", "p99 under 25 ms", met)
        yield Figure("The highest rate that one replica sustains", _highest_rate(rig, paths))
        _admit_everything(rig, paths)
        yield Figure("What a webhook that admits everything adds", _added(deletes_at(rig, paths, RATE, SECONDS), bare))


def _added(run, bare):
    return _latency(run.p99 - bare.p99, run.p50 - bare.p50, run)


def _latency(p99, p50, run):
    return f"p99 {p99 * 1000:.1f} ms, p50 {p50 * 1000:.1f} ms, {run.failed} failed"


def _highest_rate(rig, paths):
    sustained = 0
    while True:
        run = deletes_at(rig, paths, sustained + _RATE_STEP, _STEP_SECONDS)
        if run.failed or run.p99 > _KEEPS_UP:
            return f"{sustained} deletes/s, in steps of {_RATE_STEP}, with a p99 under {_KEEPS_UP * 1000:.0f} ms"
        sustained += _RATE_STEP


def _admit_everything(rig, paths):
    """It takes the gate's place behind the same webhooks, so the API server does all that it did before."""
    rig.kill()
    program, port = Path(__file__).with_name("admit_all.py"), rig.gate_url.rpartition(":")[2]
    webhook = rig.sandbox.spawn("admit-all", [sys.executable, program, port, rig.gate_certificate])
    webhook.wait_until(lambda: not deletes_in_turn(rig, paths[:1]).failed, "the webhook to answer")
