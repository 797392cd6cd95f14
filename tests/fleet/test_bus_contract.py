"""What every stage may expect of a bus, whichever it is on."""

import itertools
import threading
from collections import Counter
from dataclasses import dataclass

import pytest

from helmhold.adapters.bus.local import LocalBus
from helmhold.adapters.bus.publisher import Publisher
from helmhold.adapters.bus.pubsub import PubSubBus
from helmhold.adapters.nats.bus import NatsBus
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import AnswerDeclined, Answered, Event, Topic
from helmhold.sandbox.processes import wait_for
from tests.support.nats import NatsServer
from tests.support.pubsub import NAMES, Emulator

_clusters = (f"cluster-{number}" for number in itertools.count())


@dataclass
class Ends:
    """The bus as one cluster has it, and as the central stages do."""

    name: str
    cluster: object
    centre: object

    def way_of(self, topic):
        return (self.centre, self.cluster) if topic == Topic.DECISIONS else (self.cluster, self.centre)

    def event(self, topic, hold):
        answered = Answered(hold=hold, question="q", answer="approve", by="déjà vu", at=utc_now())
        return Event(self.name, answered if topic == Topic.DECISIONS else AnswerDeclined(answered=answered, reason=""))


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("pubsub")) as emulator:
        yield emulator


@pytest.fixture(params=["in process", "Pub/Sub", "NATS"])
def ends(request, tmp_path, monkeypatch):
    if request.param == "in process":
        yield Ends("prod", bus := LocalBus(), bus)
    elif request.param == "Pub/Sub":
        emulator = request.getfixturevalue("emulator")
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", emulator.env["PUBSUB_EMULATOR_HOST"])
        emulator.add_cluster(name := next(_clusters))
        yield Ends(name, *(PubSubBus(NAMES, Publisher(NAMES, 30), name) for _ in range(2)))
    else:
        with NatsServer(tmp_path) as server:
            yield Ends("prod", NatsBus(server.connect("prod"), "prod"), NatsBus(server.connect_with_streams()))


@pytest.fixture
def stop(ends):
    yield (stop := threading.Event())
    stop.set()


def test_events_wait_for_their_reader_and_arrive_whole_on_their_own_topic(ends, stop):
    topics = (Topic.DECISIONS, Topic.NOTICES)
    sent = {topic: [ends.event(topic, f"hold-{number}") for number in range(6)] for topic in topics}
    arrived = {topic: {} for topic in topics}
    for topic in topics:
        sender, reader = ends.way_of(topic)
        sender.send([])
        sender.send(sent[topic][:3])
        reader.read(topic, lambda event, seen=arrived[topic]: seen.update({event.id: event}), stop)
        sender.send(sent[topic][3:])
    wait_for(lambda: all(len(each) >= 6 for each in arrived.values()), "every event")
    assert arrived == {topic: {event.id: event for event in sent[topic]} for topic in topics}


@pytest.mark.parametrize("topic", [Topic.DECISIONS, Topic.NOTICES])
def test_a_failure_is_tried_again_and_bad_input_is_not_and_neither_holds_up_the_others(ends, stop, topic):
    tries, done = Counter(), []

    def deliver(event):
        tries[hold := event.payload.subject] += 1
        if hold == "bad":
            raise BadInput("no")
        if hold == "failing" and (tries[hold] < 3 or "later" not in done):
            raise HelmholdError("not yet")
        done.append(hold)

    sender, reader = ends.way_of(topic)
    for hold in ("bad", "failing", "later"):
        sender.send([ends.event(topic, hold)])
    reader.read(topic, deliver, stop)
    wait_for(lambda: "failing" in done and tries["bad"], "the failing event to get through", 120)
    # Any event may come twice, but only a failing one keeps coming.
    assert tries["bad"] < tries["failing"]
