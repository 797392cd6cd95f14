"""The database chart's data, followed through a migration."""

from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

from helmhold.model.keys import CLAIM, SECRET, STATEFUL_SET, Kind, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.controllers.release import PATIENCE, SERVICE
from tests.support.disks import Disk

DATABASE = Path(__file__).with_name("database")


class Database:
    """`name` is the name that the chart gives its objects."""

    def __init__(self, rig, namespace, name):
        self.rig, self.namespace, self.name = rig, namespace, name
        home = SimpleNamespace(rig=rig, namespace=namespace)
        self.disks = [Disk(home, claim) for claim in self._claims()]
        self.password = self.live(SECRET)["data"]["password"]
        self.set_uid = self.live(STATEFUL_SET)["metadata"]["uid"]

    def _claims(self):
        return f"data-{self.name}-0", f"{self.name}-uploads"

    def live(self, kind):
        return self.rig.kube.get(ObjectKey.at(kind, self.name, self.namespace))

    def assert_at(self, namespace, name):
        """The same bytes and the same password under these names, and nothing under the old ones."""
        before = [(disk.claim, ObjectKey.at(STATEFUL_SET, self.name, self.namespace)) for disk in self.disks]
        has_moved = (namespace, name) != (self.namespace, self.name)
        assert not has_moved or not any(self.rig.kube.get(key) for keys in before for key in keys)
        assert not self.rig.kube.get(ObjectKey.at(Kind("", "ConfigMap"), "delete-hook-ran", self.namespace))
        self.namespace, self.name = namespace, name
        for disk, claim in zip(self.disks, self._claims(), strict=True):
            disk.claim = ObjectKey.at(CLAIM, claim, namespace)
            disk.assert_back()
        values = self.live(SECRET)["data"]
        assert values["password"] == self.password
        assert b64decode(values["url"]).decode() == f"{b64decode(self.password).decode()}@{name}.{namespace}"

    def assert_untouched(self):
        for disk in self.disks:
            disk.assert_in_use()
        assert self.live(STATEFUL_SET)["metadata"]["uid"] == self.set_uid

    def await_port(self, port):
        wait_for(lambda: self.live(SERVICE)["spec"]["ports"][0]["targetPort"] == port, "the upgrade", PATIENCE)
        self.assert_at(self.namespace, self.name)
