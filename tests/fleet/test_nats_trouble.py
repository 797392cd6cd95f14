"""A real NATS that is down, full, too small for a message, or set up by somebody else."""

import os
import threading

import pytest
from nats.js.api import RetentionPolicy, StreamConfig

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.adapters.nats import streams
from helmhold.adapters.nats.address import NatsAddress
from helmhold.adapters.nats.bus import NatsBus
from helmhold.adapters.nats.connection import Nats
from helmhold.adapters.nats.outbox import NatsOutbox
from helmhold.adapters.nats.store import NatsStore
from helmhold.adapters.store import Store, StoreError
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, HoldReport, Passed, Topic
from helmhold.sandbox.processes import free_port, wait_for
from helmhold.settings import load_settings
from helmhold.snapshots.archive import Snapshots
from helmhold.wiring.notices import Notices
from tests.alerts.slack.desk import waiting
from tests.fleet.test_hub import report
from tests.support import builders
from tests.support.nats import NatsServer
from tests.support.slack import Slack

PATIENCE = 120


@pytest.fixture
def stop():
    yield (stop := threading.Event())
    stop.set()


def read_by_hub(connection, stop):
    NatsBus(connection).read(Topic.NOTICES, (received := []).append, stop)
    return received


def test_what_an_agent_let_through_outlives_it_while_nats_is_down(tmp_path, stop):
    store = Store(str(tmp_path / "store"), create=True)
    passed = Event("prod", Passed(case=builders.case(cluster="prod"), reason="observe mode", would_hold=True))
    nowhere = Nats(NatsAddress.parse(f"nats://127.0.0.1:{free_port()}"), "agent")
    first, first_ends = NatsOutbox(nowhere, "prod", store, 100), threading.Event()
    first.start(first_ends)
    for event in (Event("prod", HoldReport(hold=waiting())), passed):
        first.put(event)
    wait_for(lambda: store.paths("snapshots/prod"), "the notice to be saved", PATIENCE)
    first_ends.set()
    nowhere.close()
    store.put(damaged := "snapshots/prod/_unsent/0.json", b"{")
    assert (len(store.paths("snapshots")), Snapshots(store).names()) == (2, [])

    with NatsServer(tmp_path / "nats") as server:
        received = read_by_hub(server.connect_with_streams(), stop)
        second = NatsOutbox(server.connect("prod"), "prod", store, 100)
        threading.Thread(target=second.keep_resending, args=(stop, 0.1), daemon=True).start()
        wait_for(lambda: received and store.paths("snapshots") == [damaged], "the notice to arrive", PATIENCE)
        # The audit log takes an entry's time from its event.
        assert (received[0].payload, received[0].time) == (passed.payload, passed.time)


def test_a_notice_over_the_size_limit_and_one_from_an_impossible_cluster_are_reported(tmp_path, stop):
    with NatsServer(tmp_path, max_payload=2**16) as server:
        received = read_by_hub(hub := server.connect_with_streams(), stop)
        large = Event("prod", Passed(case=builders.case(cluster="prod"), reason="x" * 2**16))
        NatsBus(server.connect("prod"), "prod").send([large])
        small = encode_event(report(waiting()))
        hub.call("publish", lambda client: client.jetstream().publish("helmhold.from.Prod_1.notices", small))
        wait_for(lambda: {event.cluster for event in received} == {"prod", "Prod_1"}, "both reports", PATIENCE)
    reasons = {event.cluster: event.payload.reason for event in received}
    assert ("max_payload is 65536" in reasons["prod"], "cannot name a cluster" in reasons["Prod_1"]) == (True, True)


def test_a_hub_whose_nats_is_full_still_alerts_once_and_keeps_the_notice_for_the_audit_log(tmp_path, monkeypatch):
    jetstream = {"store_dir": str(tmp_path / "data"), "max_file_store": 2**20}
    with NatsServer(tmp_path, jetstream=jetstream) as server, Slack() as slack:
        store = NatsStore(server.connect_with_streams(), patient=True)
        number = 0
        for size in (2**16, 2**10, 0):
            with pytest.raises(StoreError, match="no room"):
                while number := number + 1:
                    store.put(f"audit/{number}", os.urandom(size))
        for name, value in slack.env.items():
            monkeypatch.setenv(name, value)
        notices, event = Notices(load_settings(), hub_store=store), report(waiting())
        for _ in range(2):
            with pytest.raises(StoreError, match="no room"):
                notices.handle(event)
        assert len(slack.find("prod shop/db")) == 1


def test_streams_that_exist_are_kept_unless_they_cannot_work(tmp_path):
    queue = {"retention": RetentionPolicy.WORK_QUEUE}
    situations = [
        (streams.NOTICES, queue | {"subjects": ["elsewhere.*"]}, "the subject helmhold.from"),
        (streams.NOTICES, {}, "the retention policy workqueue"),
        (streams.FILES["notify"], {}, "one message per subject"),
        (streams.FILES["audit"], queue | {"max_msgs_per_subject": 1}, "the retention policy limits"),
        (streams.DECISIONS, queue | {"max_age": 3600}, None),
    ]
    with NatsServer(tmp_path) as server:
        hub = server.connect_with_streams()

        def replace(stream, settings):
            config = StreamConfig(stream.name, **{"subjects": [stream.subjects]} | settings)
            hub.call("delete", lambda client: client.jsm().delete_stream(stream.name))
            hub.call("add", lambda client: client.jsm().add_stream(config))

        for stream, settings, complaint in situations:
            replace(stream, settings)
            if complaint:
                with pytest.raises(BadInput, match=f"{stream.name} exists, but needs .*{complaint}"):
                    hub.call("create", streams.create_streams)
                replace(stream, stream.limits)
            hub.call("create", streams.create_streams)
        assert hub.call("look", lambda client: client.jsm().stream_info(streams.DECISIONS.name)).config.max_age == 3600
