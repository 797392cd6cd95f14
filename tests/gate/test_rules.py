"""The gate names the rule that decided, and a cheap rule costs no read."""

import logging

import pytest
from prometheus_client import REGISTRY

from helmhold.adapters.records import Records
from helmhold.gate import rules
from helmhold.gate.admission import AdmissionRequest
from helmhold.gate.gate import Gate
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.policy import Policy
from helmhold.releases.contents import ListedContents, ObjectList
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.stakes import uninstall_stakes
from tests.support import builders, objects
from tests.support.table import situations


def record_write(operation, status, old=None, **more):
    new = builders.record(2, status)
    old = builders.record(2, old) if old else None
    return AdmissionRequest(uid="1", operation=operation, new=new, old=old, **more)


def gate_with_no_cluster():
    return Gate(GuardedCluster("prod", None, None, Policy()), lambda event: None)


@situations(
    ("request_", "rule"),
    {
        "our own write": (
            record_write("UPDATE", "uninstalling", "deployed", options={"fieldManager": "helmhold"}),
            "own-write",
        ),
        "a restored record": (record_write("CREATE", "deployed"), "not-an-upgrade"),
        "the end of an upgrade": (record_write("UPDATE", "deployed", "pending-upgrade"), "destroys-nothing"),
        "a purge after --keep-history": (record_write("UPDATE", "uninstalling", "uninstalled"), "already-uninstalled"),
    },
)
def test_a_cheap_rule_reads_nothing_and_is_logged_and_counted(request_, rule, caplog):
    def counted():
        return REGISTRY.get_sample_value("helmhold_gate_decisions_total", {"rule": rule, "result": "admitted"}) or 0

    before = counted()
    with caplog.at_level(logging.DEBUG, "helmhold"):
        assert gate_with_no_cluster().answer(request_).rule == rule
    assert f"rule {rule} admitted" in caplog.text
    assert counted() == before + 1


@pytest.mark.parametrize("error", [KeyError, ZeroDivisionError])
def test_an_unexpected_error_is_logged_with_a_traceback_that_quotes_nothing(error, monkeypatch, caplog):
    def faulty_rule(facts):
        raise error(facts.request.obj["data"]["release"])

    monkeypatch.setattr(rules, "decide", faulty_rule)
    request = record_write("CREATE", "pending-install")
    with pytest.raises(HelmholdError) as raised:
        gate_with_no_cluster().answer(request)

    assert "Traceback" in caplog.text
    assert "in faulty_rule" in caplog.text
    assert error.__name__ in caplog.text
    assert request.obj["data"]["release"][:20] not in caplog.text + str(raised.value)


def test_a_release_with_no_helm_record_has_stakes_too(rig):
    app = rig.app()
    (claim,) = rig.apply(objects.within(app.namespace, objects.claim()))
    listed = [ManifestObject(ObjectKey.of(each), False, None) for each in (claim, objects.service())]
    reader = ClusterReader(GuardedCluster("prod", rig.kube, Records(rig.kube), Policy()))
    stakes = uninstall_stakes(reader, ListedContents(app.namespace, ObjectList(listed)))
    assert ([item.key.name for item in stakes.data], stakes.other_objects) == (["data"], 1)
