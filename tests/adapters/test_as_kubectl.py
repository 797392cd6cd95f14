"""helmhold and the real kubectl, given the same files, reach the same server as the same user."""

import base64
import contextlib
import json
import os
import socket
import ssl
import subprocess
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.model.base import utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import SECRET
from helmhold.sandbox.cluster import Sandbox
from tests.support.relays import direct, http_proxy, relay, socks_proxy
from tests.support.rig import invoke
from tests.support.table import situations

PEM, V1 = serialization.Encoding.PEM, "client.authentication.k8s.io/v1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
USERS = ("ana", "bo")


def client_certificate(user):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={user}")
    valid = (utc_now() - timedelta(days=1), utc_now() + timedelta(days=1))
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid).sign(key, hashes.SHA256())
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"clientCertificateData": certificate.public_bytes(PEM).decode(), "clientKeyData": secret.decode()}


CERTIFICATES = {user: client_certificate(user) for user in ("cy", "di")}
CY_FILES = {"client-certificate": "cy.crt", "client-key": "cy.key"}


class WithUsers(Sandbox):
    """ana and bo are admins, and each one's token is her name. cy and di have certificates."""

    def _spawn_with_flags(self, program, **flags):
        if program == "kube-apiserver":
            with flags["token_auth_file"].open("a") as tokens:
                tokens.writelines(f"{user},{user},{user},system:masters\n" for user in USERS)
            flags["client_ca_file"] = self.folder / "clients.crt"
            flags["client_ca_file"].write_text("".join(each["clientCertificateData"] for each in CERTIFICATES.values()))
        return super()._spawn_with_flags(program, **flags)

    def _start_controller_manager(self):
        """Logging in needs none."""


@pytest.fixture(scope="module")
def world(binaries, tmp_path_factory):
    with contextlib.ExitStack() as running:
        sandbox = running.enter_context(WithUsers(tmp_path_factory.mktemp("logins"), binaries))
        tls, visits = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), set()
        tls.load_cert_chain(sandbox.folder / "apiserver.crt", sandbox.folder / "apiserver.key")
        ways = {"a": (direct,), "b": (direct,), "http": (http_proxy,), "https": (http_proxy, tls)}
        ports = {
            name: running.enter_context(relay(name, int(sandbox.url.rpartition(":")[2]), visits, *way))
            for name, way in (ways | {"socks5": (socks_proxy,)}).items()
        }
        closed = running.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        yield SimpleNamespace(sandbox=sandbox, ports=ports, visits=visits, closed=closed.getsockname()[1])


@pytest.fixture
def home(world, tmp_path, monkeypatch):
    """Kubeconfigs go in `one/` and `two/`, and neither is the working folder."""
    for name in [name for name in os.environ if name.upper().endswith("_PROXY") or name.startswith("KUBERNETES_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "one/config")
    # With no cluster, kubectl goes here instead of localhost:8080.
    monkeypatch.setenv("KUBERNETES_MASTER", f"http://127.0.0.1:{world.closed}")
    for folder, user in (("one", "ana"), ("two", "bo"), (".kube", "ana")):
        (path := Path(folder)).mkdir()
        (path / "ca.crt").write_bytes((world.sandbox.folder / "apiserver.crt").read_bytes())
        (path / "token").write_text(f"{user}\n")
        (path / "cy.crt").write_text(CERTIFICATES["cy"]["clientCertificateData"])
        (path / "cy.key").write_text(CERTIFICATES["cy"]["clientKeyData"])
        (path / "login").write_text('#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> asked\neval "$1"\n')
        (path / "login").chmod(0o700)
    return Home(world)


class Home:
    def __init__(self, world):
        self.world = world

    def write(self, path, content):
        text = content if isinstance(content, str) else json.dumps(content)
        for name, port in self.world.ports.items():
            text = text.replace(f"<{name}>", str(port))
        Path(path).write_text(text)

    def kubectl(self, *args, stdin=""):
        command = [self.world.sandbox.binaries.program("kubectl"), *args]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)

    def agreed(self, context=None):
        """The user that both are, and the way that both took."""
        visits = self.world.visits
        visits.clear()
        flags = ["--context", context] if context else []
        done = self.kubectl(*flags, "create", "--raw", REVIEWS, "-f", "-", stdin=json.dumps(REVIEW))
        assert done.returncode == 0, done.stderr
        theirs = json.loads(done.stdout)["status"]["userInfo"], set(visits)
        visits.clear()
        assert (Kube(connect(context)).request("POST", REVIEWS, body=REVIEW)["status"]["userInfo"], visits) == theirs
        return theirs[0], *theirs[1]


def config(user=None, cluster=None, name="it", to="a", current=True, **context):
    cluster = {"server": f"https://127.0.0.1:<{to}>", "certificate-authority": "ca.crt"} | (cluster or {})
    entries = {"cluster": cluster, "user": user or {"tokenFile": "token"}}
    entries["context"] = {"cluster": name, "user": name} | context
    named = {f"{kind}s": [{"name": name, kind: fields}] for kind, fields in entries.items()}
    return named | {"current-context": name if current else ""}


def without(content, *sections):
    return content | dict.fromkeys(sections)


def answer(**status):
    return json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status})


def plugin(script, **fields):
    return {"exec": {"apiVersion": V1, "command": "./login", "args": [script], "interactiveMode": "Never"} | fields}


def printing(**status):
    return plugin(f"printf %s '{answer(**status)}'")


def encoded(text):
    return base64.b64encode(text.encode()).decode()


BOTH, FIRST, SECOND = "one/config:two/config", config(name="first"), config(name="second", to="b")


@situations(
    ("paths", "one", "two", "context", "expected"),
    {
        "the first current context wins": (BOTH, FIRST, SECOND, None, "ana a"),
        "in the other order": ("two/config:one/config", FIRST, SECOND, None, "bo b"),
        "--context wins": (BOTH, FIRST, SECOND, "second", "bo b"),
        "the first has no current context": (BOTH, config(current=False), SECOND, None, "bo b"),
        "none has a current context": ("one/config", config(current=False), "", "it", "ana a"),
        "the same names in both": (BOTH, config(), config(to="b"), None, "ana a"),
        "entries do not mix": (BOTH, config(), config({"token": "bo", "as": "eve"}, to="b"), None, "ana a"),
        "a user from another file": (BOTH, without(config(), "users"), config(to="b"), None, "bo a"),
        "a cluster from another file": (BOTH, without(config(), "clusters"), config(to="b"), None, "ana b"),
        "a file that only selects": (BOTH, {"current-context": "second"}, SECOND, None, "bo b"),
        "missing and empty entries": (":gone::two/config:one/config:two/config:", FIRST, SECOND, None, "bo b"),
        "an empty file": (BOTH, "", SECOND, None, "bo b"),
        "only a comment": (BOTH, "# nothing\n", SECOND, None, "bo b"),
        "a tilde is not expanded": ("~/one/config:two/config", FIRST, SECOND, None, "bo b"),
        "two documents": ("one/config", f"---\n{json.dumps(FIRST)}\n---\n{json.dumps(SECOND)}", "", None, "ana a"),
        "an empty KUBECONFIG": ("", FIRST, SECOND, None, "ana b"),
    },
)
def test_lists_of_files(home, monkeypatch, paths, one, two, context, expected):
    monkeypatch.setenv("KUBECONFIG", paths)
    for folder, content in {"one": one, "two": two, ".kube": config(to="b")}.items():
        home.write(f"{folder}/config", content)
    user, way = home.agreed(context)
    assert f"{user['username']} {way}" == expected


CY_DATA = dict(
    zip(("client-certificate-data", "client-key-data"), map(encoded, CERTIFICATES["cy"].values()), strict=True)
)
ANSWER_FROM_ENV = {"env": [{"name": "ANSWER", "value": answer(token="bo")}]}


@situations(
    ("user", "expected"),
    {
        "a token": ({"token": "bo"}, "bo"),
        "a token file in another folder": ({"tokenFile": "../two/token"}, "bo"),
        "a token file wins over a token": ({"token": "bo", "tokenFile": "token"}, "ana"),
        "a token serves while its file is missing": ({"token": "bo", "tokenFile": "gone"}, "bo"),
        "certificate files": (CY_FILES, "cy"),
        "certificate data": (CY_DATA, "cy"),
        "a certificate and a token": (CY_FILES | {"token": "bo"}, "cy"),
        "a plugin beside the file": (printing(token="bo"), "bo"),
        "a plugin's environment": (plugin('echo "$ANSWER"', **ANSWER_FROM_ENV), "bo"),
        "a plugin in PATH": (plugin("", command="printenv", args=["ANSWER"], **ANSWER_FROM_ENV), "bo"),
        "a plugin's certificate": (printing(**CERTIFICATES["di"]), "di"),
        "a token wins over a plugin": (printing(token="bo") | {"token": "ana"}, "ana"),
        "a certificate wins over a plugin": (printing(**CERTIFICATES["di"]) | CY_FILES, "cy"),
        "as": ({"token": "ana", "as": "zoë 李"}, "zoë 李"),
        "as, with a plugin": (printing(token="bo") | {"as": "eve"}, "eve"),
    },
)
def test_users(home, user, expected):
    home.write("one/config", config(user))
    assert home.agreed()[0]["username"] == expected


def test_an_impersonated_user_has_only_her_own_rights(home):
    extra = {"example.org/scopes": ["read", "a, b"], "100%": ["x"]}
    user = {"token": "ana", "as": "eve", "as-uid": "7", "as-groups": ["dev", "a, b"], "as-user-extra": extra}
    home.write("one/config", config(user))
    groups = ["dev", "a, b", "system:authenticated"]
    assert home.agreed()[0] == {"username": "eve", "uid": "7", "groups": groups, "extra": extra}
    assert "Forbidden" in home.kubectl("get", "secrets").stderr
    with pytest.raises(Forbidden, match="eve"):
        Kube(connect()).list(SECRET, "default")


HIDDEN = {"server": "https://cluster.invalid:6443", "tls-server-name": "127.0.0.1"}
ELSEWHERE = {"HTTPS_PROXY": "socks5://127.0.0.1:<socks5>", "NO_PROXY": "*"}


@situations(
    ("cluster", "env", "expected"),
    {
        "tls-server-name": ({"server": "https://localhost:<b>/", "tls-server-name": "127.0.0.1"}, {}, "b"),
        "an http proxy": (HIDDEN | {"proxy-url": "http://127.0.0.1:<http>"}, {}, "http cluster.invalid:6443"),
        "an https proxy": (HIDDEN | {"proxy-url": "https://127.0.0.1:<https>"}, {}, "https cluster.invalid:6443"),
        "a SOCKS proxy": (HIDDEN | {"proxy-url": "socks5://127.0.0.1:<socks5>"}, {}, "socks5 cluster.invalid:6443"),
        "a proxy's password": (
            HIDDEN | {"proxy-url": "http://me:p%40ss@127.0.0.1:<http>"},
            {},
            f"http cluster.invalid:6443 {encoded('me:p@ss')}",
        ),
        "proxy-url wins": (HIDDEN | {"proxy-url": "http://127.0.0.1:<http>"}, ELSEWHERE, "http cluster.invalid:6443"),
        "HTTPS_PROXY": (HIDDEN, {"HTTPS_PROXY": "127.0.0.1:<http>"}, "http cluster.invalid:6443"),
        "HTTPS_PROXY is not for loopback": ({}, {"HTTPS_PROXY": "http://127.0.0.1:<http>"}, "a"),
    },
)
def test_ways_to_the_server(home, monkeypatch, cluster, env, expected):
    home.write("one/config", config(cluster=cluster))
    home.write("env", env)
    for name, value in json.loads(Path("env").read_text()).items():
        monkeypatch.setenv(name, value)
    assert home.agreed()[1] == expected


@situations(
    ("content", "reason"),
    {
        "no current context": (config(current=False), "no current-context"),
        "a current context that is gone": (config() | {"current-context": "old"}, "no context old"),
        "a cluster that is gone": (without(config(), "clusters"), "cluster 'it', which is not defined"),
        "a user that is gone": (without(config(), "users"), "user 'it', which is not defined"),
        "a name used twice": (config() | {"users": config()["users"] * 2}, "the name it is used twice"),
        "groups with no user": (config({"token": "ana", "as-groups": ["dev"]}), "need a user in `as`"),
        "a certificate with no key": (config({"client-certificate": "cy.crt"}), "no client-key"),
        "two authorities": (config(cluster={"certificate-authority-data": "abcd"}), "both"),
        "verified and not": (config(cluster={"insecure-skip-tls-verify": True}), "both"),
        "the wrong server name": (config(cluster={"tls-server-name": "other.invalid"}), "certificate verify failed"),
        "another kind of proxy": (config(cluster={"proxy-url": "ftp://127.0.0.1:<http>"}), "proxy-url must be"),
        "no token file": (config({"tokenFile": "gone"}), "tokenFile in .*/one: No such file"),
        "a plugin that fails": (config(plugin("exit 3")), "exit status 3"),
        "a plugin that is not installed": (config(plugin("", command="./gone", installHint="Get it.")), "Get it."),
        "a plugin that needs a terminal": (config(plugin("", interactiveMode="Always")), "needs a terminal"),
        "a plugin that gives nothing": (config(printing()), "must print a token"),
    },
)
def test_what_kubectl_refuses(home, content, reason):
    home.write("one/config", content)
    assert home.kubectl("get", "--raw", "/api").returncode
    with pytest.raises(HelmholdError, match=reason):
        Kube(connect()).whoami()


@pytest.mark.parametrize("provided", [True, False])
def test_a_plugin_is_told_what_kubectl_tells_it(home, provided):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}}
    cluster = HIDDEN | {"proxy-url": "http://127.0.0.1:<http>", "extensions": [extension]}
    home.write("one/config", config(plugin('echo "$ANSWER"', provideClusterInfo=provided, **ANSWER_FROM_ENV), cluster))
    home.agreed()
    theirs, ours = (json.loads(line) for line in Path("asked").read_text().splitlines() if line)
    assert ours == theirs
    assert ("cluster" in ours["spec"]) == provided


@situations(
    ("first", "then", "expected"),
    {
        "a token that lasts": ({"token": "ana"}, {"token": "bo"}, ["ana", "ana"]),
        "a token that expires": ({"token": "ana", "expires": 2001}, {"token": "bo"}, ["ana", "bo"]),
        "a token that has not expired": ({"token": "ana", "expires": 2999}, {"token": "bo"}, ["ana", "ana"]),
        "a certificate that expires": (CERTIFICATES["cy"] | {"expires": 2001}, CERTIFICATES["di"], ["cy", "di"]),
    },
)
def test_a_plugin_runs_again_only_when_its_answer_expires(home, first, then, expected):
    expiry = {"expirationTimestamp": f"{first['expires']}-01-01T00:00:00Z"} if "expires" in first else {}
    home.write("one/config", config(plugin("cat answer")))
    home.write("answer", answer(**first, **expiry))
    kube = Kube(connect())
    before = kube.whoami()
    home.write("answer", answer(**then))
    assert [before, kube.whoami()] == expected


def test_a_token_file_is_read_again_when_it_is_refused_or_old(home, monkeypatch):
    home.write("one/config", config())
    home.write("one/token", "revoked")
    kube = Kube(connect())
    with pytest.raises(Forbidden, match="does not accept our credentials"):
        kube.whoami()
    home.write("one/token", "bo")
    monkeypatch.setattr("helmhold.adapters.logins._REREAD_SECONDS", 0)
    assert kube.whoami() == "bo"
    home.write("one/token", "ana")
    assert kube.whoami() == "ana"
    Path("one/token").unlink()
    assert kube.whoami() == "ana"


@pytest.mark.parametrize("context", [{}, {"namespace": "shop"}])
def test_the_namespace(home, context):
    home.write("one/config", config(**context))
    assert connect().namespace == context.get("namespace", "default")
    assert f"No resources found in {connect().namespace} namespace" in home.kubectl("get", "secrets").stderr


def test_a_pod_is_its_service_account_until_a_kubeconfig_selects_a_context(home, monkeypatch, tmp_path):
    monkeypatch.setattr("helmhold.adapters.kubeconfig._SERVICE_ACCOUNT", tmp_path / "two")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(home.world.ports["b"]))
    home.write("two/namespace", "tools")
    assert (Kube(connect()).whoami(), connect().context, connect().namespace) == ("bo", "in-cluster", "tools")
    home.write("one/config", config(current=False))
    assert Kube(connect()).whoami() == "bo"
    home.write("one/config", config())
    assert Kube(connect()).whoami() == "ana"


def test_teardown_goes_to_the_cluster_that_the_user_is_in_and_names_it(home):
    home.write("one/config", FIRST)
    home.write("two/config", SECOND)
    home.world.visits.clear()
    result = invoke("teardown", "--yes", "-o", "json", env={"KUBECONFIG": BOTH})
    assert result.stderr == f"Cluster: first (https://127.0.0.1:{home.world.ports['a']})\n"
    assert (json.loads(result.stdout)["removed"], home.world.visits) == ([], {"a"})
