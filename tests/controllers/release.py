"""A release of the test chart, watched from outside while a controller drives it."""

import uuid

from helmhold.model.base import dig, is_terminating
from helmhold.model.keys import CLAIM, SECRET, Kind, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers.charts import CHART
from tests.support import objects

PATIENCE = 120
SERVICE = Kind("", "Service")


def new_namespace(*rigs):
    name = f"t-{uuid.uuid4().hex[:8]}"
    for rig in rigs:
        rig.apply(objects.obj("v1", "Namespace", name))
    return name


def await_hold(rig, namespace, rule=None, state="waiting", timeout=PATIENCE):
    return rig.await_hold(namespace, rule, state, timeout)


def await_state(rig, hold, state):
    def reached():
        return rig.json("show", hold["id"])["state"] == state

    wait_for(reached, f"Hold {hold['id']} to be {state}", PATIENCE)


def questions(rig, namespace):
    """Every time that someone was asked. A Hold that is reopened keeps its id and starts a new round."""
    listed = rig.kube.list(Kind("helmhold.dev", "Hold"))
    ids = {hold["id"] for hold in rig.holds(namespace)}
    return {(h["metadata"]["name"], h["spec"].get("round", 1)) for h in listed if h["metadata"]["name"] in ids}


class Release:
    def __init__(self, rig, namespace, name="db"):
        self.rig = rig
        self.namespace = namespace
        self.name = name
        self._uids = {}
        self._first_record = None

    def live(self, kind):
        return self.rig.kube.get(ObjectKey.at(kind, self.name, self.namespace))

    def records(self):
        found = self.rig.kube.list(SECRET, self.namespace, f"owner=helm,name={self.name}", metadata_only=True)
        return sorted((each["metadata"] for each in found), key=lambda record: int(record["labels"]["version"]))

    def statuses(self):
        return [record["labels"]["status"] for record in self.records()]

    def helm(self, *args):
        return self.rig.sandbox.run(self.rig.sandbox.binaries.helm(4), *args, "-n", self.namespace)

    def await_deployed(self, port=5432):
        def deployed():
            ports = dig(self.live(SERVICE), "spec", "ports") or [{}]
            return ports[0].get("targetPort") == port and self.statuses()[-1:] == ["deployed"]

        wait_for(deployed, f"{self.name} to be deployed with port {port}", PATIENCE)

    def remember(self, *kinds):
        """Note which objects these are, so that a reinstall cannot pass for survival."""
        self._uids = {kind: self._uid(kind) for kind in kinds or (CLAIM, SECRET, SERVICE)}
        self._first_record = next((record["uid"] for record in self.records()), None)
        assert all(self._uids.values())

    def assert_objects_intact(self):
        assert {kind: self._uid(kind) for kind in self._uids} == self._uids

    def assert_intact(self):
        self.assert_objects_intact()
        assert self._first_record is None or self._has_first_record()
        assert not {"uninstalling", "uninstalled"} & set(self.statuses())

    def assert_upgraded(self, port):
        self.await_deployed(port)
        self.assert_intact()

    def assert_plain_helm_upgrades(self, port=7000):
        self.helm("upgrade", self.name, CHART, "--set", f"port={port}", "--force-conflicts")
        self.assert_upgraded(port)

    def claim_is_lost(self):
        return self._uid(CLAIM) != self._uids[CLAIM]

    def await_claim_lost(self, timeout=PATIENCE):
        wait_for(self.claim_is_lost, f"the claim of {self.name} to go", timeout)

    def await_history_lost(self):
        wait_for(lambda: not self._has_first_record(), f"the history of {self.name} to go", PATIENCE)

    def await_lost(self, timeout=PATIENCE):
        self.await_claim_lost(timeout)
        self.await_history_lost()

    def hold(self, rule=None, state="waiting", timeout=PATIENCE):
        return await_hold(self.rig, self.namespace, rule, state, timeout)

    def questions(self):
        return questions(self.rig, self.namespace)

    def approve(self, hold, completion=None):
        """Approve, see the loss through, and check that nobody was asked again."""
        asked = self.questions()
        self.rig.answer("approve", hold)
        (completion or self.await_lost)()
        await_state(self.rig, hold, "done")
        self.rig.settle()
        assert self.questions() == asked

    def _has_first_record(self):
        return self._first_record in [record["uid"] for record in self.records()]

    def _uid(self, kind):
        obj = self.live(kind)
        return obj["metadata"]["uid"] if obj and not is_terminating(obj) else None
