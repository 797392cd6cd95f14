"""Real controllers from the folder that HELMHOLD_CONTROLLERS names, run as plain processes of the node."""

import os
from pathlib import Path

import pytest

from tests.node.machine import credentials, layout

_VARIABLE = "HELMHOLD_CONTROLLERS"


def folder():
    named = os.environ.get(_VARIABLE)
    return Path(named).resolve() if named and Path(named).is_dir() else None


def needs(*names):
    """A mark that skips a test, before any node starts, unless the folder has these files."""
    missing = [name for name in names if not (folder() and (folder() / name).exists())]
    return pytest.mark.skipif(bool(missing), reason=f"{_VARIABLE} does not name a folder with {', '.join(missing)}")


def start(node, program, *flags, namespace, account, env=None):
    """Run a program as a new ServiceAccount with every right. helmhold goes by such accounts' names."""
    node.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": namespace}},
    )
    subject = f"--serviceaccount={namespace}:{account}"
    node.kubectl("create", "clusterrolebinding", account, "--clusterrole=cluster-admin", subject)
    token = node.kubectl("create", "token", account, "--namespace", namespace, "--duration=24h").stdout.strip()
    credentials.write_kubeconfig(node.disk / "pki", account, {"token": token})
    variables = {"KUBECONFIG": layout.DISK / "pki" / f"{account}.kubeconfig", **(env or {})}
    node.add_service(account, layout.CONTROLLERS / program, *flags, env=variables)
