"""A release of the PostgreSQL chart that takes writes, and the check that none of them was lost."""

import base64
import json
from pathlib import Path

from tests.node.commands import wait_for
from tests.node.images import debian
from tests.node.machine.node import PoweredOff
from tests.node.writer import Writer

CHART = Path(__file__).with_name("chart")


class Database:
    """After a move, set `namespace` and `release` to the new ones."""

    def __init__(self, node, namespace, release="orders"):
        self.node = node
        self.namespace = namespace
        self.release = release
        self.writer = Writer(self._commit)
        self._image = debian.postgres()
        self._password = None
        self._address = None

    @property
    def name(self):
        """The name of its StatefulSet, its Service and its Secret."""
        return f"{self.release}-postgres"

    @property
    def claim(self):
        return f"data-{self.name}-0"

    def kubectl(self, *arguments, **options):
        return self.node.kubectl("--namespace", self.namespace, *arguments, **options)

    def get(self, *arguments):
        return self.node.get("--namespace", self.namespace, *arguments)

    def install(self, **values):
        self.install_without_writing(**values)
        self.start_writing()

    def install_without_writing(self, **values):
        """A writer that is already running keeps its first password."""
        settings = [f"--set={name}={value}" for name, value in values.items()]
        self.node.helm("install", self.release, CHART, "--namespace", self.namespace, *settings)
        self._await_ready()

    def upgrade(self):
        self.node.helm("upgrade", self.release, CHART, "--namespace", self.namespace, "--reuse-values")

    def uninstall(self, **options):
        return self.node.helm("uninstall", self.release, "--namespace", self.namespace, **options)

    def delete_claim(self):
        return self.kubectl("delete", "persistentvolumeclaim", self.claim, "--wait=false", exit_code=None)

    def start_writing(self):
        """Once the release is installed, by whatever means."""
        self._await_ready()
        self._password = self._stored_password()
        self._address = self._service_address()
        create = "CREATE TABLE IF NOT EXISTS commits (number integer PRIMARY KEY)"
        wait_for(lambda: self._query_from_outside(create).returncode == 0, "the Service to answer")
        self.writer.start()
        self.await_commits()

    def rotate_password(self, password):
        """In the database, in its Secret and for the writer. The Pods that run keep the one that they have read."""
        self.query(f"ALTER ROLE postgres PASSWORD '{password}'")
        self._password = password
        self.kubectl("patch", "secret", self.name, "--patch", json.dumps({"stringData": {"password": password}}))

    def await_commits(self, count=3):
        goal = len(self.writer.acknowledged) + count
        wait_for(lambda: len(self.writer.acknowledged) >= goal, "the database to acknowledge commits")

    def await_gone(self):
        """Wait until its claim has gone, and Kubernetes has seen that."""

        def gone():
            volumes = self.node.get("persistentvolumes") or {"items": []}
            ours = [each for each in volumes["items"] if each["spec"]["claimRef"]["namespace"] == self.namespace]
            return all(volume["status"]["phase"] == "Released" for volume in ours)

        wait_for(gone, f"the volume of {self.claim} to be released")

    def started_at(self):
        """It changes with any restart of the server."""
        return self.query("SELECT pg_postmaster_start_time()")

    def query(self, statement):
        """Ask from the client's Pod, with the password that the Pod was started with."""
        client = ("exec", f"deployment/{self.release}-client", "--")
        # After a power loss, a Pod's status says Ready before its container is back.
        wait_for(lambda: self.kubectl(*client, "true", exit_code=None).returncode == 0, "the client to run")
        psql = ("psql", f"--host={self._service_address()}", "--no-align", "--tuples-only", f"--command={statement}")
        return self.kubectl(*client, *psql).stdout.split()

    def assert_intact(self):
        """It is Ready, takes writes with its first password, and has every commit that it ever acknowledged."""
        assert self._stored_password() == self._password, "the Secret has another password than the database"
        self.await_commits()
        self._await_ready()
        # A deleted claim stays for as long as a Pod uses it, so the rows alone would not show that it is doomed.
        assert "deletionTimestamp" not in self.get("persistentvolumeclaim", self.claim)["metadata"]
        acknowledged = set(self.writer.acknowledged)
        lost = acknowledged - {int(row) for row in self.query("SELECT number FROM commits")}
        assert not lost, f"{len(lost)} of {len(acknowledged)} acknowledged commits are lost"

    def _await_ready(self):
        for workload in (f"statefulset/{self.name}", f"deployment/{self.release}-client"):
            self.kubectl("rollout", "status", workload, "--timeout=180s")

    def _stored_password(self):
        return base64.b64decode(self.get("secret", self.name)["data"]["password"]).decode()

    def _service_address(self):
        """No DNS runs, so clients look the Service up. This is empty while it or the API server is away."""
        return self.kubectl("get", "service", self.name, "--output=jsonpath={.spec.clusterIP}", exit_code=None).stdout

    def _commit(self, number):
        try:
            if self._query_from_outside(f"INSERT INTO commits VALUES ({number})").returncode == 0:
                return True
            self._address = self._service_address() or self._address
        except PoweredOff:
            pass
        return False

    def _query_from_outside(self, statement):
        psql = ("/usr/lib/postgresql/15/bin/psql", f"--host={self._address}", "--username=postgres", "-c", statement)
        env = {"PGPASSWORD": self._password, "PGCONNECT_TIMEOUT": "3"}
        root = self._image.layers[0].files
        return self.node.run("unshare", f"--root={root}", *psql, env=env, exit_code=None, timeout=15)
