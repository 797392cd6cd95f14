"""helmhold on the node: its bucket, its Helm release, and its command."""

import json
import secrets
import sys
from pathlib import Path

from pyrage import x25519

from tests.node.commands import wait_for
from tests.node.machine import layout
from tests.node.versions import IMAGE
from tests.support import other_cluster

NAMESPACE = "helmhold"

_COMMAND = Path(sys.executable).with_name("helmhold")
_BUCKET = "snapshots"


class Helmhold:
    def __init__(self, node):
        self.node = node
        self._key = x25519.Identity.generate()
        self._key_file = node.disk / "home/key.txt"
        self._store_access = {
            "AWS_ENDPOINT_URL": f"http://{layout.ADDRESS}:9000",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "helmhold",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(),
        }

    def install(self, version):
        self._start_store()
        self._key_file.write_text(f"{self._key}\n")
        self.load(version)
        self.deploy(version)
        self.node.kubectl("create", "clusterrolebinding", "oncall", "--clusterrole=helmhold-approver", "--group=oncall")
        self.await_guarding()

    def load(self, version):
        self.node.load_image(version.image, f"{IMAGE}:{version.tag}")

    def deploy(self, version):
        """Install or upgrade, with only the values that have no default and the way to the store."""
        values = {
            "cluster": "node",
            "image": {"repository": IMAGE, "tag": version.tag},
            "store": f"s3://{_BUCKET}",
            "recipients": [str(self._key.to_public())],
            "env": self._store_access | {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"},
        }
        flags = ("--namespace", NAMESPACE, "--create-namespace", "--values=-", "--wait", "--timeout=200s")
        self.node.helm("upgrade", "--install", "helmhold", version.chart, *flags, stdin=json.dumps(values))

    def remove(self):
        pods = self.pods()
        self.node.helm("uninstall", "helmhold", "--namespace", NAMESPACE)
        self.await_gone(pods)
        self.as_admin("teardown", "--yes")
        wait_for(lambda: not self.node.get("customresourcedefinition", "holds.helmhold.dev"), "the Holds to go")

    def await_guarding(self):
        self.as_admin("doctor", "--wait=180")

    def as_oncall(self, *arguments, **options):
        """Run the command with nothing but the role helmhold-approver."""
        return self.node.run(_COMMAND, *arguments, user="oncall", **options)

    def as_admin(self, *arguments, **options):
        """Run the command as a cluster admin who has the store and the secret key."""
        env = {"HELMHOLD_STORE": f"s3://{_BUCKET}", "HELMHOLD_KEY_FILE": str(self._key_file), **self._store_access}
        return self.node.run(_COMMAND, *arguments, env=env, **options)

    def store_of_a_lost_cluster(self, database):
        """A folder that has the release's snapshot, as a cluster named `lost` would have taken it."""
        folder = self.node.disk / "home" / f"store-{database.namespace}"
        arguments = (f"s3://{_BUCKET}", folder, self._key_file, "node", database.namespace, database.release)
        copy = (sys.executable, other_cluster.__file__, *arguments)
        env = self._store_access | {"PYTHONSAFEPATH": "1"}
        wait_for(lambda: self.node.run(*copy, env=env, exit_code=None).returncode == 0, "a snapshot with the volume")
        return folder

    def open_holds(self, namespace):
        holds = json.loads(self.as_oncall("holds", "--output=json").stdout)["holds"]
        return [hold for hold in holds if hold["namespace"] == namespace]

    def await_hold(self, namespace, offering="approve"):
        """The namespace's one open Hold, once it has its snapshot and offers this answer."""

        def answerable():
            holds = self.open_holds(namespace)
            return holds if any(hold["snapshot"] and offering in hold["answers"] for hold in holds) else None

        (hold,) = wait_for(answerable, f"a Hold in {namespace} that offers {offering}")
        return hold

    def await_no_hold(self, namespace):
        wait_for(lambda: not self.open_holds(namespace), f"the Holds in {namespace} to end")

    def uninstall_with_approval(self, database):
        """Take the release through its Hold, until its claim has gone and its volume is kept."""
        database.uninstall(exit_code=1)
        self.as_oncall("approve", self.await_hold(database.namespace)["id"], "--yes")
        database.uninstall()
        database.await_gone()
        assert self.kept_claims(database.namespace) == [database.claim]

    def kept_claims(self, namespace):
        listed = self.as_admin("volumes", "--namespace", namespace, "--output=json").stdout
        return [volume["claim"] for volume in json.loads(listed)["volumes"]]

    def pods(self):
        return set(self.node.kubectl("get", "pods", "--namespace", NAMESPACE, "--output=name").stdout.split())

    def await_gone(self, pods):
        wait_for(lambda: pods.isdisjoint(self.pods()), "helmhold's old Pods to go")

    def log(self):
        """What its Pods have written, with what the kubelet still has of earlier ones."""
        files = sorted(self.node.disk.glob(f"var/log/pods/{NAMESPACE}_*/*/*.log"))
        return "".join(file.read_text(errors="replace") for file in files)

    def _start_store(self):
        # To MinIO, a folder in its data folder is a bucket.
        (self.node.disk / "minio" / _BUCKET).mkdir(parents=True)
        env = {
            "MINIO_ROOT_USER": self._store_access["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self._store_access["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        minio = layout.KUBERNETES / "bin/minio"
        self.node.add_service("minio", minio, "server", f"--address={layout.ADDRESS}:9000", "minio", env=env)
