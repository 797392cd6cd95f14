"""How soon an alert arrives, and what a storm of them becomes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from benchmarks.harness import DEFAULT_TICK, Figure, cluster, percentile, scratch
from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.model.base import utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Event, HoldReport, Topic
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.text import counted
from helmhold.sandbox.binaries import find_binaries
from helmhold.sandbox.processes import wait_for
from tests.alerts.slack.desk import retargeted
from tests.support.fleet import Fleet
from tests.support.functions import Function
from tests.support.pubsub import Emulator
from tests.support.slack import Slack

_ATTEMPTS = 50
# Slack takes one message a second in a channel.
SLACK_PAUSE = 1.0


def latency_figures():
    with cluster() as rig:
        rig.start(env=DEFAULT_TICK)
        yield latency("embedded, to the console", rig, lambda app: app.alerts("(waiting)"), 1, pause=0)
    with scratch() as folder, contextlib.ExitStack() as running:
        fleet = Fleet(running, find_binaries(), folder)
        fleet.edge.sandbox.__exit__()
        fleet.start_agent(fleet.central, HELMHOLD_TICK_SECONDS="60")

        def in_slack(app):
            return [message.text for message in fleet.slack.find(f"{app.namespace}/{app.name}")]

        yield latency("through the emulator, to Slack's stand-in", fleet.central, in_slack, 2, SLACK_PAUSE)


def latency(way, rig, alerts_of, most, pause):
    """From the gate's receipt of the mark, which the Hold records, to the alert."""
    times = []
    for number in range(_ATTEMPTS):
        app = rig.app(name=f"db-{number}")
        app.install()
        with ThreadPoolExecutor(1) as pool:
            uninstall = pool.submit(app.uninstall_is_refused)
            while not (alerts := alerts_of(app)):
                time.sleep(0.01)
            alerted = utc_now()
            uninstall.result()
        assert "verified" in alerts[0]
        hold = rig.kube.get(ObjectKey.at(HOLD, app.hold()["id"]))
        times.append((alerted - datetime.fromisoformat(hold["spec"]["lastRefusal"]["at"])).total_seconds())
        rig.tidy()
        time.sleep(pause)
    p99 = percentile(times, 0.99)
    result = f"p99 {p99:.2f} s, p50 {percentile(times, 0.5):.2f} s"
    return Figure(f"Attempt to alert with a verified snapshot, {way}", result, f"under {most} s", p99 < most)


def storm_figures():
    for size in (100, 1000):
        with scratch() as folder, Emulator(folder) as pubsub, Slack() as slack:
            notify = Function("notify", folder, pubsub.env | slack.env | {"HELMHOLD_STORE": str(folder / "store")})
            try:
                notify.get("healthz")
                yield _storm(size, pubsub, slack, notify)
            finally:
                notify.process.kill()


def _storm(size, pubsub, slack, notify):
    holds = [retargeted(f"edge-{number:04}") for number in range(size)]
    for hold in holds:
        pubsub.add_topic(Topic.NOTICES, hold.spec.cluster, notify.url)

    def report(hold):
        pubsub.publish(Topic.NOTICES, hold.spec.cluster, encode_event(Event("", HoldReport(hold=hold))))

    def accounted_for():
        notify.post(b"", path="sweep")
        shown = "\n".join(message.text for message in slack.messages)
        return sum(hold.spec.cluster in shown for hold in holds)

    start = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(report, holds))
    with contextlib.suppress(HelmholdError):
        wait_for(lambda: accounted_for() == size, "every Hold", 300)
    count, messages = accounted_for(), len(slack.messages)
    result = f"{count:,} Holds in {counted(messages, 'message')}, after {time.perf_counter() - start:.0f} s"
    met = count == size and messages <= 5 and not slack.violations
    return Figure(f"Storm of {size:,} clusters through the emulator", result, "all, in at most 5 messages", met)
