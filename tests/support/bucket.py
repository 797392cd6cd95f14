"""A real S3-compatible server."""

import os

from helmhold.sandbox.binaries import conda_prefix
from helmhold.sandbox.processes import Process, free_port

USER, PASSWORD = "tester", "tester-password"


class Bucket:
    def __init__(self, folder):
        self._folder, self._address = folder, f"127.0.0.1:{free_port()}"
        self.process = None
        self.env = {
            "HELMHOLD_STORE": "s3://helmhold/fleet",
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
        }

    def __enter__(self):
        (self._folder / "data" / "helmhold").mkdir(parents=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()

    def start(self):
        """Start it, or restart it with the same address and content."""
        if self.process:
            self.process.kill()
        (log := self._folder / "minio.log").unlink(missing_ok=True)
        program = conda_prefix("minio", ["minio-server"]) / "bin" / "minio"
        account = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(self._folder)}
        command = [program, "server", self._folder / "data", "--address", self._address]
        self.process = Process(command, log, os.environ | account | quiet)
        self.process.wait_until(lambda: "API:" in self.process.output(), "MinIO")
