"""Real hubs on a real NATS, with no cluster."""

import json
import os
import shutil
import signal
import threading
import warnings

import pytest
import urllib3

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.adapters.nats import streams
from helmhold.adapters.nats.bus import NatsBus
from helmhold.adapters.nats.store import NatsStore
from helmhold.alerts.notify.once import Once, Said
from helmhold.model.base import utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Answered, Event, HoldReport, Tick, Topic
from helmhold.model.hold import Refusal
from helmhold.sandbox.processes import free_port, wait_for
from tests.alerts.slack.desk import retargeted, rewritten, waiting
from tests.support.nats import NatsServer, await_streams, stored_in
from tests.support.rig import invoke
from tests.support.slack import Slack


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path) as server:
        yield server


@pytest.fixture
def slack():
    with Slack() as slack:
        yield slack


def report(hold):
    return Event(hold.spec.cluster, HoldReport(hold=rewritten(hold, last_refusal=Refusal(at=hold.created, by="ci"))))


@pytest.mark.timeout(600)
def test_two_hubs_announce_each_thing_once_and_commands_read_their_state_from_nats(server, slack):
    env = slack.socket_env | {"HELMHOLD_WEBHOOK_URL": slack.webhook_url}
    hubs = [await_streams(hub) for hub in [server.spawn_hub(env) for _ in range(2)]]
    connection, holds = server.connect("hub"), [retargeted(f"edge-{number:02}") for number in range(20)]
    NatsBus(connection).send([report(hold) for hold in holds for _ in range(4)] + [Event("prod", Tick(at=utc_now()))])
    message = slack.await_message(*(hold.spec.cluster for hold in holds), timeout=240)
    wait_for(lambda: stored_in(connection, streams.NOTICES) == 0, "every copy to be handled", 240)
    assert [each.ts for each in slack.messages] == [message.ts]
    assert sorted(page["data"]["cluster"] for page in slack.pages) == [hold.spec.cluster for hold in holds]

    def cli(*args):
        return json.loads(invoke(*args, "-o", "json", env=server.env("hub")).stdout)

    assert sorted(entry["cluster"] for entry in cli("audit")["entries"]) == [hold.spec.cluster for hold in holds]
    wait_for(lambda: stored_in(connection, streams.TICKS) == 0, "the heartbeat")
    assert [each["cluster"] for each in cli("fleet")["clusters"]] == ["prod"]
    assert (cli("retire", "prod")["retired"], cli("fleet")["clusters"]) == (True, [])
    assert not (server.folder / "hub-state").exists()
    assert not [hub for hub in hubs if "Traceback" in hub.output()]


def test_of_two_processes_with_the_same_news_only_one_says_it(server):
    first, second = (Once(NatsStore(server.connect_with_streams(), patient=True), contended=True) for _ in range(2))
    said = []

    def send():
        with pytest.raises(HelmholdError, match="another process"):
            second.say("key", Said(), lambda: said.append("second"))
        said.append("first")

    first.say("key", Said(), send)
    second.say("key", Said(), lambda: said.append("second"))
    assert said == ["first"]


def test_a_message_that_keeps_failing_is_set_aside_and_reported_and_blocks_nobody(server, slack):
    hub = await_streams(server.spawn_hub(slack.env))
    connection, prod, shop = (server.connect(name) for name in ("hub", "prod", "shop"))
    shop.call("publish", lambda client: client.jetstream().publish("helmhold.from.shop.notices", b"\xff" * 2**22))
    NatsBus(shop, "shop").send([report(waiting("shop"))])
    taken, tries, stop = [], [], threading.Event()

    def deliver(event):
        if event.payload.hold == "cursed":
            tries.append(event)
            raise HelmholdError("the API server says <!channel>\r\nno")
        taken.append(event)

    fields = {"question": "q", "answer": "approve", "by": "somebody", "at": utc_now()}
    answers = [Event("prod", Answered(hold=hold, **fields)) for hold in ("cursed", "fine")]
    NatsBus(connection).send(answers)
    NatsBus(prod, "prod", retry_delays=(0.05, 0.05)).read(Topic.DECISIONS, deliver, stop)
    try:
        slack.await_message("message-set-aside", "shop", "larger than 2 MiB", timeout=90)
        message = slack.await_message("message-set-aside", "prod", "answer again", "the API server says", timeout=90)
        slack.await_message("shop shop/db", "Nothing was deleted", timeout=90)
        wait_for(
            lambda: stored_in(connection, streams.DECISIONS) == stored_in(connection, streams.NOTICES) == 0, "acks"
        )
    finally:
        stop.set()
    assert (len(tries) >= 3, answers[1] in taken) == (True, True)
    assert "<!channel>" not in message.fallback
    subject = streams.SET_ASIDE.subject("prod")
    kept = connection.call("get", lambda client: client.jsm().get_last_msg(streams.SET_ASIDE.name, subject))
    assert kept.data == encode_event(answers[0])
    assert "setting aside a message of helmhold.from.shop.notices" in hub.output()


def test_a_hub_starts_without_nats_fills_an_empty_one_and_stops_when_asked(server, slack, tmp_path):
    port = free_port()

    def probe(path):
        with warnings.catch_warnings(action="ignore"), urllib3.PoolManager(cert_reqs="CERT_NONE") as pool:
            return pool.request("GET", f"https://127.0.0.1:{port}{path}", retries=False, timeout=60)

    server.process.kill()
    hub = server.spawn_hub(slack.env, "--listen", f"127.0.0.1:{port}", "--store", tmp_path / "store")
    hub.wait_until(lambda: "Hub of the fleet" in hub.output(), "the hub")
    assert [probe(path).status for path in ("/healthz", "/readyz")] == [200, 503]
    assert b'helmhold_nats_connected{role="hub"} 0.0' in probe("/metrics").data
    server.start()
    await_streams(hub)
    server.process.kill()
    shutil.rmtree(server.folder / "data")
    server.start()
    await_streams(hub, times=2)
    wait_for(lambda: probe("/readyz").status == 200, "the hub to say that it is ready")
    NatsBus(server.connect("prod"), "prod").send([report(waiting("prod"))])
    slack.await_message("prod shop/db", timeout=90)
    wait_for(lambda: list((tmp_path / "store" / "audit").rglob("*.json")), "the audit entry")
    os.kill(hub.pid, signal.SIGTERM)
    wait_for(lambda: not hub.running, "the hub to stop")
    assert "Traceback" not in hub.output()


def test_a_password_signs_in_and_is_never_shown(tmp_path):
    accounts = {"HUB": {"jetstream": "enabled", "users": [{"user": "hub", "password": "s3cret/@"}]}}
    tls = {key: str(tmp_path / "server" / name) for key, name in (("cert_file", "tls.crt"), ("key_file", "tls.key"))}
    with NatsServer(tmp_path, accounts=accounts, tls=tls | {"timeout": 30}) as server:
        right, wrong = (
            server.spawn_hub(
                {"HELMHOLD_NATS_URL": server.url.replace("//", f"//hub:{password}@"), "HELMHOLD_LOG_LEVEL": "debug"}
            )
            for password in ("s3cret%2F%40", "s3cret")
        )
        await_streams(right)
        wrong.wait_until(lambda: "Authorization Violation" in wrong.output(), "the refusal")
        assert "s3cret" not in right.output() + wrong.output()


@pytest.mark.parametrize(
    ("args", "env", "error"),
    [
        (["hub"], {}, "give --nats"),
        (["hub", "--nats", "tls://hub:s3cret@127.0.0.1"], {}, "in HELMHOLD_NATS_URL"),
        (["agent", "--nats", "tls://s3cret@127.0.0.1"], {}, "in HELMHOLD_NATS_URL"),
        (["hub"], {"HELMHOLD_NATS_URL": "https://hub:s3cret@127.0.0.1"}, "must look like"),
        (["hub"], {"HELMHOLD_NATS_URL": "tls://hub:s3cret/more@127.0.0.1"}, "must look like"),
        (["hub"], {"HELMHOLD_NATS_URL": "tls://hub:s3cret"}, "must look like"),
        (["hub", "--nats", "tls://127.0.0.1:1,tls://127.0.0.2:1"], {}, "must look like"),
        (["hub", "--nats", "tls://127.0.0.1:1", "--nats-tls", "absent"], {}, "has neither ca.crt nor tls.crt"),
        (["hub", "--nats", "tls://127.0.0.1:1", "--nats-tls", "."], {}, "cannot use ca.crt"),
    ],
)
def test_bad_settings_get_one_line_without_the_login(args, env, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The command would otherwise take over the logging of every later test in this process.
    monkeypatch.setattr("helmhold.cli.install.configure_logging", lambda _: None)
    (tmp_path / "ca.crt").write_text("not a certificate")
    result = invoke(*args, env=env)
    assert (result.exit_code, error in result.output, "s3cret" in result.output) == (2, True, False), result.output
