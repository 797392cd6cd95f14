"""Argo CD from conda-forge, on a sandbox. Its one binary runs as each of its components."""

import json
import os
import shutil
import subprocess
import sys

from helmhold.sandbox.binaries import conda_prefix
from tests.argocd import isolated
from tests.controllers.cluster import admin_account
from tests.support import objects

NAMESPACE = "argocd"
API = "argoproj.io/v1alpha1"
HERE = "https://kubernetes.default.svc"
# The sandbox again, under a name and an address that helmhold takes for another cluster's.
ELSEWHERE = "edge"

# Argo CD watches every kind in a cluster, and these are only noise.
_EXCLUDED = [
    {"apiGroups": [f"{group}.k8s.io" for group in ("coordination", "discovery", "events", "flowcontrol")]},
    {"apiGroups": ["", "helmhold.dev"], "kinds": ["Event", "Endpoints", "Hold"]},
]


def why_it_cannot_run():
    if missing := [name for name in ("git", "unshare") if not shutil.which(name)]:
        return f"Argo CD's tests need {' and '.join(missing)}"
    tried = subprocess.run([*isolated.UNSHARE, "true"], capture_output=True, text=True, check=False)
    return f"Argo CD needs a network namespace of its own: {tried.stderr.strip()}" if tried.returncode else None


def definitions():
    """With no schema. As upstream, only an ApplicationSet has a status subresource."""
    made = {kind: objects.crd("argoproj.io", kind, ("v1alpha1",)) for kind in ("Application", "AppProject")}
    for each in made.values():
        del each["spec"]["versions"][0]["subresources"]
    return [*made.values(), objects.crd("argoproj.io", "ApplicationSet", ("v1alpha1",))]


def start(rig):
    sandbox, programs = rig.sandbox, conda_prefix("argocd-3.4", ("argocd-cli=3.4", "redis-server")) / "bin"
    rig.install_crds(*definitions())
    kubeconfig, of_sets = (_account(sandbox, f"argocd-{name}-controller") for name in ("application", "applicationset"))
    rig.apply(*(objects.within(NAMESPACE, each) for each in _settings(json.loads(kubeconfig.read_text()))))

    home = sandbox.folder / "argocd"
    home.mkdir()
    argocd, redis = str(programs / "argocd"), "--redis=127.0.0.1:6379"
    commands = {
        "redis": [str(programs / "redis-server"), "--bind", "127.0.0.1", "--save", "", "--dir", str(home)],
        "argocd-repo-server": [argocd, redis, "--address=127.0.0.1", "--port=8081", "--disable-tls"],
        "argocd-application-controller": [argocd, redis, "--repo-server=127.0.0.1:8081", "--repo-server-plaintext"],
        "argocd-applicationset-controller": [
            *("env", f"KUBECONFIG={of_sets}"),
            *(argocd, "--argocd-repo-server=127.0.0.1:8081", "--repo-server-plaintext", "--probe-addr=127.0.0.1:8091"),
        ],
    }
    env = {
        "KUBECONFIG": str(kubeconfig),
        "HOME": str(home),
        "TMPDIR": str(home),
        "PATH": f"{sandbox.binaries.helm().parent}{os.pathsep}{os.environ['PATH']}",
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_ASK_PASS_SOCK": str(home / "ask-pass"),
        "GOGC": "400",
        "ARGOCD_SYNC_WAVE_DELAY": "0",
    }
    port = sandbox.url.rpartition(":")[2]
    return sandbox.spawn(
        "argocd", [sys.executable, "-I", isolated.__file__, port, json.dumps([*commands.items()])], env
    )


def _account(sandbox, name):
    """Argo CD takes its own namespace from the kubeconfig."""
    kubeconfig = admin_account(sandbox, NAMESPACE, name)
    config = json.loads(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = NAMESPACE
    kubeconfig.write_text(json.dumps(config))
    return kubeconfig


def _settings(kubeconfig):
    def labelled(obj, name="app.kubernetes.io/part-of", value="argocd"):
        return obj | {"metadata": obj["metadata"] | {"labels": {name: value}}}

    cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
    access = {"bearerToken": user["token"], "tlsClientConfig": {"caData": cluster["certificate-authority-data"]}}
    edge = {"name": ELSEWHERE, "server": cluster["server"], "config": json.dumps(access)}
    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    return [
        labelled(objects.config("argocd-cm", **{"resource.exclusions": json.dumps(_EXCLUDED)})),
        labelled(objects.obj("v1", "Secret", "argocd-secret", stringData={"server.secretkey": "for-tests"})),
        labelled(objects.obj("v1", "Secret", ELSEWHERE, stringData=edge), "argocd.argoproj.io/secret-type", "cluster"),
        objects.obj(API, "AppProject", "default", spec=anything),
    ]
