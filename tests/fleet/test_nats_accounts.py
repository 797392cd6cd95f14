"""With the configuration in infra/nats, what the credentials of `shop` can and cannot do to `prod`."""

import json
import threading
from dataclasses import replace

import pytest
from cryptography import x509

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.adapters.nats import streams
from helmhold.adapters.nats.address import NatsAddress
from helmhold.adapters.nats.bus import NatsBus
from helmhold.adapters.nats.connection import Nats, NatsError
from helmhold.adapters.nats.store import NatsStore
from helmhold.model.base import utc_now
from helmhold.model.events import Answered, Event, HoldReport, Topic
from helmhold.sandbox.processes import wait_for
from tests.alerts.slack.desk import waiting
from tests.support.nats import NatsServer, stored_in


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path) as server:
        yield server


def answer(cluster, by):
    return Event(cluster, Answered(hold="hold", question="q", answer="approve", by=by, at=utc_now()))


def report(cluster):
    return Event(cluster, HoldReport(hold=waiting(cluster)))


def read_until(bus, topic, is_last):
    arrived, stop = [], threading.Event()
    bus.read(topic, arrived.append, stop)
    try:
        wait_for(lambda: any(map(is_last, arrived)), "the last event")
    finally:
        stop.set()
    return arrived


def test_a_cluster_can_neither_answer_nor_read_nor_pose_as_another(server):
    hub, prod, shop = server.connect_with_streams(), server.connect("prod"), server.connect("shop")
    with pytest.raises(NatsError, match="another cluster's"):
        NatsBus(shop, "prod").send([report("prod")])
    overheard = []

    async def overhear(message):
        overheard.append(message.data)

    for subject in (">", "helmhold.>", "$JS.>"):
        shop.call("subscribe", lambda client, subject=subject: client.subscribe(subject, cb=overhear))
    shop.call("flush", lambda client: client.flush(30))
    NatsBus(hub).send([answer("prod", "private to prod"), answer("shop", "somebody")])
    NatsBus(prod, "prod").send([secret := report("prod")])
    NatsStore(hub).put("audit/entry", b"private to the hub")

    forged, pull = encode_event(answer("prod", "shop")), b'{"batch": 1, "no_wait": true}'
    thief = {"stream_name": "helmhold-decisions", "config": {"durable_name": "thief", "ack_policy": "explicit"}}
    attempts = [
        ("helmhold.to.prod.decisions", forged, "mine"),
        ("helmhold.to.shop.decisions", forged, "mine"),
        *((f"helmhold.from.prod.{kind}", encode_event(report("prod")), "mine") for kind in ("notices", "set-aside")),
        ("helmhold.files.audit.entry", b"forged", "mine"),
        ("$JS.API.CONSUMER.MSG.NEXT.helmhold-decisions.prod", pull, "mine"),
        ("$JS.API.CONSUMER.MSG.NEXT.helmhold-notices.hub", pull, "mine"),
        ("$JS.API.STREAM.MSG.GET.helmhold-decisions", b'{"seq": 1}', "mine"),
        ("$JS.API.STREAM.PURGE.helmhold-decisions", b"", "mine"),
        ("$JS.API.CONSUMER.DURABLE.CREATE.helmhold-decisions.thief", json.dumps(thief).encode(), "mine"),
        ("$JS.API.CONSUMER.DELETE.helmhold-decisions.prod", b"", "mine"),
        ("$JS.ACK.helmhold-decisions.prod.1.1.1.1.0", b"+TERM", "mine"),
        # These two are allowed, and ask the server to send its reply to one of prod's subjects.
        ("$JS.API.CONSUMER.MSG.NEXT.helmhold-decisions.shop", pull, "helmhold.to.prod.decisions"),
        ("helmhold.from.shop.ticks", b"", "helmhold.from.prod.notices"),
    ]
    for attempt in attempts:
        shop.call("try", lambda client, attempt=attempt: client.publish(*attempt))
    wait_for(lambda: any(b"somebody" in each for each in overheard), "its own answer, which proves that it can listen")
    # On its own subject, a report that names prod is shop's. Once that is stored, the server has seen every attempt.
    posing = replace(report("prod"), id="posing")
    shop.call("pose", lambda client: client.jetstream().publish("helmhold.from.shop.notices", encode_event(posing)))

    assert [stored_in(hub, each) for each in (streams.DECISIONS, streams.NOTICES, streams.SET_ASIDE)] == [2, 2, 0]
    assert NatsStore(hub).get("audit/entry") == b"private to the hub"
    assert not [each for each in overheard if b"private" in each or secret.id.encode() in each]
    NatsBus(hub).send([answer("prod", "last")])
    answers = read_until(NatsBus(prod, "prod"), Topic.DECISIONS, lambda event: event.payload.by == "last")
    assert {event.payload.by for event in answers} == {"private to prod", "last"}
    posed = [e for e in read_until(NatsBus(hub), Topic.NOTICES, lambda e: e.id == "posing") if e.id == "posing"]
    assert {(event.cluster, event.payload.hold.spec.cluster) for event in posed} == {("shop", "shop")}


def test_only_a_certificate_that_the_configuration_names_gets_in(server, tmp_path):
    (anonymous := tmp_path / "anonymous").mkdir()
    (anonymous / "ca.crt").write_bytes((tmp_path / "hub" / "ca.crt").read_bytes())
    # This one is named "hub" too, by another authority.
    stranger = NatsServer(tmp_path / "other").folder / "hub"
    (stranger / "ca.crt").write_bytes((anonymous / "ca.crt").read_bytes())
    refused = [Nats(NatsAddress.parse(server.url, folder), "test") for folder in (anonymous, stranger)]
    try:
        wait_for(lambda: all(each.problem for each in refused), "the refusals")
        assert [each.connections for each in refused] == [0, 0]
    finally:
        for each in refused:
            each.close()
    certificate = x509.load_pem_x509_certificate((tmp_path / "shop" / "tls.crt").read_bytes())
    assert not certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
