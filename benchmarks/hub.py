"""A fleet on NATS, with the manual's TLS and accounts: how soon an alert arrives, and what a storm becomes."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.alerts import SLACK_PAUSE, latency
from benchmarks.harness import DEFAULT_TICK, Figure, scratch
from helmhold.adapters.nats.bus import NatsBus
from helmhold.model.base import utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Event, HoldReport, Tick
from helmhold.model.hold import Refusal
from helmhold.model.text import counted
from helmhold.sandbox.binaries import find_binaries
from helmhold.sandbox.processes import wait_for
from tests.alerts.slack.desk import FLUX, retargeted, rewritten
from tests.support.nats import NatsFleet, NatsServer, await_streams
from tests.support.slack import Slack

_CLUSTERS = 1000
_TICK_SECONDS = 10


def figures():
    yield from storm_figures()
    with scratch() as folder, contextlib.ExitStack() as running:
        fleet = NatsFleet(running, find_binaries(), folder, ["prod"])
        await_streams(fleet.nats.spawn_hub(fleet.slack.env))
        fleet.start_agent(rig := fleet.rigs[0], **DEFAULT_TICK)

        def in_slack(app):
            return [message.text for message in fleet.slack.find(f"{app.namespace}/{app.name}")]

        yield latency("through NATS and the hub, to Slack's stand-in", rig, in_slack, 1, SLACK_PAUSE)


def storm_figures():
    for hubs in (1, 2):
        with scratch() as folder, NatsServer(folder) as nats, Slack() as slack:
            for _ in range(hubs):
                await_streams(nats.spawn_hub(slack.env))
            yield _storm(NatsBus(nats.connect("hub")), slack, hubs)


def _storm(bus, slack, hubs):
    """The simulated clusters share one connection. Each reports its Hold, then ticks and repeats it as agents do."""
    refusal = Refusal(at=utc_now(), by=FLUX)
    holds = [rewritten(retargeted(f"edge-{number:04}"), last_refusal=refusal) for number in range(_CLUSTERS)]
    reports = [Event(hold.spec.cluster, HoldReport(hold=hold)) for hold in holds]
    finished = False

    def report_and_tick():
        for first in range(0, _CLUSTERS, 50):
            bus.send(reports[first : first + 50])
        while not finished:
            # In each tenth of a second, the clusters whose turn it is.
            turn, turns = int(time.monotonic() * 10) % (10 * _TICK_SECONDS), 10 * _TICK_SECONDS
            due = reports[turn::turns]
            bus.send([*due, *(Event(each.cluster, Tick(at=utc_now())) for each in due)])
            time.sleep(0.1 - time.monotonic() % 0.1)

    def accounted_for():
        shown = "\n".join(message.text for message in slack.messages)
        return sum(hold.spec.cluster in shown for hold in holds)

    start = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(report_and_tick)
        with contextlib.suppress(HelmholdError):
            wait_for(lambda: accounted_for() == _CLUSTERS, "every Hold", 120)
        seconds, finished = time.perf_counter() - start, True
        sending.result()
    count, messages = accounted_for(), len(slack.messages)
    result = f"{count:,} Holds in {counted(messages, 'message')}, after {seconds:.1f} s, load {os.getloadavg()[0]:.1f}"
    met = count == _CLUSTERS and messages <= 5 and seconds <= 10 and not slack.violations
    measure = f"Storm of {_CLUSTERS:,} clusters through NATS and {counted(hubs, 'hub')}"
    return Figure(measure, result, "all, in at most 5 messages, within 10 s", met)
