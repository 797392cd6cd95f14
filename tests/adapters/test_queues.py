"""The queue in front of each stage in embedded mode."""

import queue
import threading

import pytest

from helmhold.adapters.bus import queues
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.events import Event, Finding
from helmhold.model.keys import ReleaseRef
from tests.support.table import situations

PATIENCE = 20


class Stage:
    """A queue whose handler calls `act` with each message, and then passes the event on."""

    def __init__(self, act=lambda message: None, workers=1, **options):
        self._published = queue.Queue()
        self.queue = queues.WorkQueue(
            "test", lambda e: act(e.payload.message) or [e], self._published.put, workers, **options
        )

    def put(self, *messages):
        """A message's first letter is its subject."""
        for message in messages:
            self.queue.put(Event("prod", Finding(hold=message[0], message=message)))

    def published(self, count):
        return [self._published.get(timeout=PATIENCE).payload.message for _ in range(count)]


def test_each_subject_stays_in_order():
    stage, messages = Stage(workers=4), [f"{subject}{number}" for number in range(50) for subject in "abc"]
    stage.queue.start()
    stage.put(*messages)
    assert sorted(stage.published(150), key=lambda message: message[0]) == sorted(messages, key=lambda m: m[0])


def test_a_slow_subject_holds_up_only_itself():
    go_on = threading.Event()

    def act(message):
        if message == "a1":
            go_on.wait(PATIENCE)

    stage = Stage(act, workers=2)
    stage.queue.start()
    stage.put("a1", "a2", "b1")
    assert stage.published(1) == ["b1"]
    go_on.set()
    assert stage.published(2) == ["a1", "a2"]


def test_repeats_collapse_but_never_into_the_event_under_way():
    stage = Stage()
    stage.put("a1", "a1", "a1", "a1", "a2")
    stage.queue.start()
    assert stage.published(3) == ["a1", "a1", "a2"]


@situations(
    ("error", "tries"),
    {"an outage": (HelmholdError("down"), 3), "a bug": (KeyError("x"), 3), "bad input": (BadInput("no"), 1)},
)
def test_a_failing_event_is_given_up_and_the_next_one_runs(monkeypatch, error, tries):
    monkeypatch.setattr(queues, "_RETRY_DELAYS", (0, 0))
    seen = []

    def act(message):
        seen.append(message)
        if message == "a1":
            raise error

    stage = Stage(act)
    stage.queue.start()
    stage.put("a1", "a2")
    assert stage.published(1) == ["a2"]
    assert seen == ["a1"] * tries + ["a2"]


def test_in_a_queue_with_no_order_a_failing_event_does_not_hold_up_its_subject():
    recovered = threading.Event()

    def act(message):
        if message == "a1" and not recovered.is_set():
            raise HelmholdError("down")

    stage = Stage(act, patient=True, ordered=False)
    stage.queue.start()
    stage.put("a1", "a2")
    assert stage.published(1) == ["a2"]
    recovered.set()
    assert stage.published(1) == ["a1"]


@pytest.mark.parametrize("overflow", ["a3", "b1"])
def test_a_full_queue_drops_with_a_warning_and_recovers(caplog, overflow):
    stage = Stage(capacity=2)
    stage.put("a1", "a2", overflow)
    assert "too far behind" in caplog.text
    stage.queue.start()
    assert stage.published(2) == ["a1", "a2"]
    stage.put("a4")
    assert stage.published(1) == ["a4"]


def test_a_hold_does_not_wait_behind_routine_work():
    stage, releases = Stage(), [ReleaseRef(storage_namespace="shop", name=name) for name in "abc"]
    for release in releases:
        stage.queue.put(Event("prod", Finding(release=release, message=f"snapshot {release.name}")))
    stage.queue.put(Event("prod", Finding(release=releases[2], hold="c", message="hold c")))
    stage.put("x")
    stage.queue.start()
    assert stage.published(5)[-2:] == ["snapshot a", "snapshot b"]
