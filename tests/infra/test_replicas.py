"""The decisions of a replica, with no cluster."""

import queue
import threading
from datetime import UTC, datetime, timedelta

import pytest

from helmhold.adapters.certificates import Certificate, issue_certificate
from helmhold.adapters.keyring import Keyring
from helmhold.adapters.kubernetes import Unreachable
from helmhold.adapters.lease import campaign
from helmhold.adapters.rotation import Rotation, RotationFacts, next_rotation
from helmhold.model.errors import BadInput
from helmhold.settings.incluster import InCluster

NOW = datetime(2030, 1, 1, tzinfo=UTC)
DAY, SECOND = timedelta(days=1), timedelta(seconds=1)

ROTATIONS = {
    "fresh": ({}, Rotation.NOTHING),
    "in its last third": ({"expires": NOW + 29 * DAY}, Rotation.STAGE),
    "expired while no replica ran": ({"expires": NOW, "has_next": True}, Rotation.REPLACE),
    "the address changed": ({"names_our_hosts": False}, Rotation.REPLACE),
    "the bundle cannot be written": ({"has_next": True, "trusted": False}, Rotation.NOTHING),
    "the bundle is written": ({"has_next": True}, Rotation.NOTE_TRUST),
    "API servers are still loading it": ({"has_next": True, "since": NOW - SECOND}, Rotation.NOTHING),
    "a starting replica wrote the old bundle": (
        {"has_next": True, "trusted": False, "since": NOW - DAY},
        Rotation.FORGET_TRUST,
    ),
    "trusted for long enough": ({"has_next": True, "since": NOW - DAY}, Rotation.SWITCH),
    "a replica may still serve the old one": ({"has_previous": True, "since": NOW - SECOND}, Rotation.NOTHING),
    "every replica has switched": ({"has_previous": True, "since": NOW - DAY}, Rotation.DISTRUST_PREVIOUS),
}


@pytest.mark.parametrize(("facts", "step"), ROTATIONS.values(), ids=ROTATIONS)
def test_rotation(facts, step):
    assert next_rotation(RotationFacts(**{"expires": NOW + 90 * DAY} | facts), NOW, 90 * DAY, 20 * SECOND) == step


def test_a_keyring_survives_its_secret_and_a_damaged_one_reads_as_missing():
    first, second = issue_certificate(["a.b.svc", "127.0.0.1"]), issue_certificate(["a.b.svc"])
    keyring = Keyring(first, next=second, since=NOW)
    assert Keyring.of({"data": keyring.to_data()}) == keyring
    assert first.hosts == {"a.b.svc", "127.0.0.1"}
    assert keyring.bundle == Keyring(second, previous=first).bundle
    assert Keyring.of({"data": Keyring(Certificate(first.certificate_pem, second.key_pem)).to_data()}) is None
    assert Keyring.of({}) is None


@pytest.mark.parametrize("service", ["helmhold", "a/b/c", "a/b:0", "a/b:70000", "A/b", "kube-system/helmhold"])
def test_a_service_that_cannot_be_used(service):
    with pytest.raises(BadInput, match=r"NAMESPACE/NAME|namespace of its own"):
        InCluster(service=service).address()


class ScriptedLease:
    identity, seconds, released = "replica", 0.1, False

    def __init__(self):
        self.answers = queue.Queue()

    def hold(self, _now):
        answer = self.answers.get(timeout=30)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def release(self):
        self.released = True


def test_a_leader_that_cannot_renew_stops_and_leads_again_once_it_can():
    lease, terms, stopping = ScriptedLease(), queue.Queue(), threading.Event()
    thread = threading.Thread(target=campaign, args=(lease, terms.put, stopping), daemon=True)
    thread.start()
    lease.answers.put(True)
    # The next request hangs.
    assert terms.get(timeout=30).wait(30)
    for answer in (Unreachable("down"), False, True):
        lease.answers.put(answer)
    second = terms.get(timeout=30)
    stopping.set()
    lease.answers.put(False)
    thread.join(30)
    assert second.is_set()
    assert lease.released
    assert terms.empty()
