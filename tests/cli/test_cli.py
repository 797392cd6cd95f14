"""With no cluster: help, and one line for each thing that can be wrong."""

import json
import os
import socket

import pytest
from typer.main import get_command

from helmhold.adapters.kubeconfig import connect
from helmhold.cli import build_app
from helmhold.model.errors import BadInput
from tests.support.objects import SECRET_VALUE
from tests.support.rig import invoke
from tests.support.table import situations

RUN = ("run", "--gate-url", "https://127.0.0.1:8443")


def kubeconfig(cluster, user=None):
    return json.dumps(
        {
            "clusters": [{"name": "prod", "cluster": cluster}],
            "users": [{"name": "prod", "user": user or {"token": SECRET_VALUE}}],
            "contexts": [{"name": "prod", "context": {"cluster": "prod", "user": "prod"}}],
            "current-context": "prod",
        }
    )


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """The address of a cluster that is down. Its port is bound, so nothing else can answer there."""
    for name in [name for name in os.environ if name.startswith(("HELMHOLD_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("HELMHOLD_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # It would leave the root logger writing to a stream that the runner closes.
    monkeypatch.setattr("helmhold.cli.install.configure_logging", lambda settings: None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "kubeconfig").write_text(kubeconfig({"server": url}))
        yield url


def complaint(*args, env=None):
    result = invoke(*args, env=env)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Cluster: ")]
    assert line.startswith("helmhold: ")
    assert SECRET_VALUE not in line
    return line


@pytest.mark.parametrize("name", get_command(build_app()).commands)
def test_every_command_explains_itself_and_its_options(name):
    result, command = invoke(name, "--help"), get_command(build_app()).commands[name]
    assert result.exit_code == 0
    assert " ".join(command.help.split()[:2]) in result.stdout
    assert [parameter.name for parameter in command.params if not parameter.help] == []


@pytest.mark.parametrize(
    "args",
    [RUN, ("doctor",), ("holds",), ("teardown", "-y"), *((verb, "db-1") for verb in ("show", "approve", "reject"))],
    ids=lambda args: args[0],
)
def test_an_unreachable_cluster(server, tmp_path, args):
    line = complaint(*args)
    assert f"cannot reach cluster prod at {server}" in line
    assert "refused" in line
    assert not (tmp_path / "state").exists()


# `demo` makes a cluster of its own, and `retire` and `hub` change only the store.
CHANGE_NO_CLUSTER = {
    "runbook",
    "scan",
    "check",
    "holds",
    "show",
    "fleet",
    "volumes",
    "snapshots",
    "audit",
    "demo",
    "retire",
    "hub",
}
ARGUMENTS = {
    "run": RUN[1:],
    "agent": (*RUN[1:], "--cluster", "edge", "--pubsub-project", "none"),
    "doctor": (),
    "teardown": (),
    "allow": ("db", "--reason", "planned"),
}


@pytest.mark.parametrize("name", sorted(set(get_command(build_app()).commands) - CHANGE_NO_CLUSTER))
def test_a_command_that_changes_something_names_its_cluster_before_it_even_logs_in(server, tmp_path, name):
    (tmp_path / "kubeconfig").write_text(kubeconfig({"server": server}, {"tokenFile": "gone", "as": "ana"}))
    result = invoke(name, *ARGUMENTS.get(name, ("db",)), env={"PUBSUB_EMULATOR_HOST": server.removeprefix("https://")})
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.splitlines()[0] == f"Cluster: prod ({server}, as ana)"
    assert "cannot log in to cluster prod" in result.stderr


def test_retire_names_its_cluster_and_the_store(tmp_path):
    assert invoke("retire", "edge", "--store", tmp_path).stderr.startswith(f"Cluster: edge (in the store {tmp_path})\n")


def test_the_namespace_is_the_contexts_unless_one_is_given(tmp_path):
    config = json.loads((tmp_path / "kubeconfig").read_text())
    config["contexts"][0]["context"]["namespace"] = "shop"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    assert "no snapshot of shop/db" in invoke("restore", "db", "--store", ".").stderr
    assert "no snapshot of other/db" in invoke("restore", "db", "--store", ".", "-n", "other").stderr
    for command in (("purge", "db"), ("allow", "db", "--reason", "planned")):
        assert invoke(*command).stderr.splitlines()[1] == "Namespace: shop"
        assert "--namespace is empty" in complaint(*command, "-n", "")


@situations(
    ("content", "reason"),
    {
        "empty": (b"", "cannot use kubeconfig"),
        "not YAML": (f"token: [{SECRET_VALUE}".encode(), "is not YAML"),
        "not text": (b"\x80\x81", "kubeconfig"),
        "a bare token": (SECRET_VALUE.encode(), "cannot use kubeconfig"),
        "another file": (b"mode: observe", "current-context"),
    },
)
def test_a_bad_kubeconfig(tmp_path, content, reason):
    (tmp_path / "kubeconfig").write_bytes(content)
    assert reason in complaint("holds")


@situations(
    ("cluster", "user", "reason"),
    {
        "a certificate file is gone": ({"certificate-authority": "gone.crt"}, None, "gone.crt"),
        "a certificate is cut short": ({"certificate-authority-data": "abcd"}, None, "cluster prod"),
        "the login plugin is not installed": (
            {},
            {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./absent-plugin"}},
            "absent-plugin",
        ),
    },
)
def test_bad_credentials(server, tmp_path, cluster, user, reason):
    (tmp_path / "kubeconfig").write_text(kubeconfig({"server": server} | cluster, user))
    assert reason in complaint("holds")


def test_a_cluster_with_no_server_is_not_taken_for_localhost(tmp_path):
    (tmp_path / "kubeconfig").write_text(kubeconfig({"insecure-skip-tls-verify": False}))
    with pytest.raises(BadInput, match="no server"):
        connect()


@situations(
    ("args", "env", "reason"),
    {
        "no kubeconfig": (("holds",), {"KUBECONFIG": "absent"}, "no kubeconfig at absent"),
        "an unknown context": (("--context", "typo", "holds"), {}, "typo"),
        "no policy file": ((*RUN, "--policy", "absent.yaml"), {}, "cannot read policy file absent.yaml"),
        "another file for a policy": ((*RUN, "--policy", "kubeconfig"), {}, "policy file kubeconfig: clusters"),
        "a bad mode": (RUN, {"HELMHOLD_MODE": "audit"}, "HELMHOLD_MODE: Input should be 'enforce' or 'observe'"),
        "a bad number": (RUN, {"HELMHOLD_TICK_SECONDS": "0"}, "HELMHOLD_TICK_SECONDS"),
        "no gate address": (("run",), {}, "give --gate-url"),
        "a gate without TLS": (("run", "--gate-url", "http://127.0.0.1"), {}, "--gate-url must look like https://"),
        "no store": (("snapshots",), {}, "there is no store at"),
        "an unknown kind of store": (("snapshots", "--store", "nfs://share"), {}, "cannot open the store"),
        "no snapshot": (("restore", "db", "-n", "shop", "--store", "."), {}, "there is no snapshot of shop/db"),
    },
)
def test_a_bad_setting(args, env, reason):
    assert reason in complaint(*args, env=env)
