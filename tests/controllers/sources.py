"""Loopback servers from which the controllers fetch charts and manifests. Each is a context manager."""

import hashlib
import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.controllers.charts import chart_files, package


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answer(self)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


class _Server:
    def __init__(self):
        self._pages = {}

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        self.address = f"127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def _answer(self, request):
        page = self._pages.get(request.path)
        return (200, *page) if page else (404, {}, b"")


class HelmRepository(_Server):
    """An HTTP chart repository."""

    def __init__(self):
        super().__init__()
        self._entries = {}
        self._write_index()

    @property
    def url(self):
        return f"http://{self.address}"

    def publish(self, folder, **metadata):
        """Add or replace a chart version. `name=` and `version=` override Chart.yaml."""
        chart, archive = package(folder, **metadata)
        path = f"/{chart['name']}-{chart['version']}.tgz"
        self._pages[path] = ({}, archive)
        entry = chart | {"urls": [self.url + path], "digest": hashlib.sha256(archive).hexdigest()}
        self._entries.setdefault(chart["name"], {})[chart["version"]] = entry
        self._write_index()

    def _write_index(self):
        entries = {name: list(versions.values()) for name, versions in self._entries.items()}
        self._pages["/index.yaml"] = ({}, json.dumps({"apiVersion": "v1", "entries": entries}).encode())


class OciRepository(_Server):
    """One repository of a read-only OCI registry. Its address says nothing about the chart's name."""

    _ROOT = "/v2/charts/chart"

    def __init__(self):
        super().__init__()
        self._pages["/v2/"] = ({}, b"{}")

    @property
    def url(self):
        return f"oci://{self.address}{self._ROOT.removeprefix('/v2')}"

    def publish(self, folder, **metadata):
        """Store what `helm push` would, tagged with the chart's version and `latest`."""
        chart, archive = package(folder, **metadata)
        manifest = {
            "schemaVersion": 2,
            "config": self._blob("application/vnd.cncf.helm.config.v1+json", json.dumps(chart).encode()),
            "layers": [self._blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)],
            "annotations": {
                "org.opencontainers.image.title": chart["name"],
                "org.opencontainers.image.version": chart["version"],
            },
        }
        body = json.dumps(manifest).encode()
        digest = _digest(body)
        headers = {
            "Content-Type": "application/vnd.oci.image.manifest.v1+json",
            "Docker-Content-Digest": digest,
        }
        for reference in (digest, chart["version"], "latest"):
            self._pages[f"{self._ROOT}/manifests/{reference}"] = (headers, body)

    def _blob(self, media_type, content):
        self._pages[f"{self._ROOT}/blobs/{_digest(content)}"] = ({}, content)
        return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}


class GitRepository(_Server):
    """A work tree whose branch `main` is served by `git http-backend`. Each change is a commit."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._git("init", "--initial-branch=main")
        # source-controller rejects a repository with no files.
        self.write("README", "")

    @property
    def url(self):
        return f"http://{self.address}/.git"

    def write(self, path, *documents):
        """Replace a file with text, or with objects as YAML."""
        target = self.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text("---\n".join(d if isinstance(d, str) else yaml.safe_dump(d) for d in documents))
        return self.commit()

    def publish(self, path, folder, **metadata):
        """Replace a folder with a chart. `name=` and `version=` override Chart.yaml."""
        shutil.rmtree(self.folder / path, ignore_errors=True)
        for name, content in chart_files(folder, **metadata).items():
            target = self.folder / path / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        return self.commit()

    def remove(self, path):
        self._git("rm", "-r", path)
        return self.commit()

    def commit(self):
        """Commit the work tree as it stands, and return the commit's id."""
        self._git("add", "--all")
        self._git("-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "--allow-empty", "-m", "Change")
        return self._git("rev-parse", "HEAD").decode().strip()

    def _git(self, *args, stdin=b"", **env):
        # The user's own settings could sign commits or run hooks.
        env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-C", self.folder, *args]
        return subprocess.run(command, input=stdin, env=env, capture_output=True, check=True).stdout

    def _answer(self, request):
        path, _, query = request.path.partition("?")
        output = self._git(
            "http-backend",
            stdin=request.rfile.read(int(request.headers.get("Content-Length", 0))),
            GIT_PROJECT_ROOT=str(self.folder.resolve()),
            GIT_HTTP_EXPORT_ALL="1",
            REQUEST_METHOD=request.command,
            PATH_INFO=path,
            QUERY_STRING=query,
            CONTENT_TYPE=request.headers.get("Content-Type", ""),
        )
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200").split()[0]), headers, body


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
