import http.server
import shutil
import threading

import pytest

from helmhold.sandbox.binaries import conda_prefix
from tests.check.support import release, text

GIT = shutil.which("git")


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_kubeconfig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="session")
def programs(binaries):
    kustomize = conda_prefix("kustomize", ["kustomize=5"]) / "bin" / "kustomize"
    return {"kustomize": kustomize, "kubectl": binaries.program("kubectl"), "helm": binaries.helm()}


@pytest.fixture(autouse=True)
def install(request, tmp_path_factory, monkeypatch):
    """Only Git is on the PATH, until a test asks for more."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "git").symlink_to(GIT)
    if "rig" not in request.fixturenames:
        monkeypatch.setenv("PATH", str(folder))

    def link(*names, **others):
        for name, program in ({name: request.getfixturevalue("programs")[name] for name in names} | others).items():
            (folder / name).symlink_to(program)

    return link


@pytest.fixture
def server():
    """Serves a HelmRelease at every path, and lists the paths that were asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            listener.asked.append(self.path)
            self.send_response(200), self.end_headers()
            self.wfile.write(text(release("remote", releaseName=self.path.strip("/"))).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.asked, listener.url = [], f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield listener
        listener.shutdown()
