"""Kubeconfigs as people save them, with no cluster."""

import base64
import json
import subprocess
import sys

import pytest

from helmhold.adapters.cluster_routes import proxy_for
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubeconfig_files import ClusterEntry
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.other_clusters import inline_connection
from helmhold.model.errors import BadInput, HelmholdError
from tests.support.table import situations

SECRET = "hunter2"
PLUGIN = "exec: {apiVersion: client.authentication.k8s.io/v1, command: echo, args: [%s]}"


def text(user=f"token: {SECRET}", cluster="", server="https://127.0.0.1:1"):
    return f"""\
current-context: prod
contexts:
- name: prod
  context: {{cluster: prod, user: me}}
clusters:
- name: prod
  cluster:
    server: {server}
    {cluster}
users:
- name: me
  user:
    {user}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "config").write_bytes(content if isinstance(content, bytes) else content.encode())
        return connect(kubeconfig=str(tmp_path / "config"))

    return load


@situations(
    "content",
    {
        "Windows line ends": text().replace("\n", "\r\n"),
        "a byte-order mark": text().encode("utf-8-sig"),
        "PowerShell's redirection": text().encode("utf-16"),
        "a token in a block": text(f"token: |\n      {SECRET}"),
        "empty fields": text(f"token: {SECRET}\n    exec: null\n    as-groups:", "proxy-url: ''"),
    },
)
def test_as_people_save_it(load, content):
    connection = load(content)
    assert connection.cluster.server == "https://127.0.0.1:1"
    assert connection.login.credential().authorization == f"Bearer {SECRET}"
    assert SECRET not in repr(connection) + repr(connection.login.credential())


@situations(
    ("content", "reason"),
    {
        "a token over two lines": (text(f'token: "{SECRET}\\nmore"'), "line break"),
        "a token in curly quotes": (text(f"token: “{SECRET}”"), "character that no token has"),
        "a token in a list": (text(f"token: [{SECRET}]"), "users.me.token"),
        "a token like an alias": (text(f"token: *{SECRET}"), "line 13"),
        "a token with a tag": (text(f"token: !!int {SECRET}"), "does not fit its tag"),
        "a token for a user": (text(SECRET), "users.me: it must be a mapping"),
        "a token for its file": (text(f"tokenFile: {SECRET}"), "No such file"),
        "a key that is not base64": (text(f"client-key-data: {SECRET}!"), "client-key-data: it is not base64"),
        "a key that is no key": (text(f"client-certificate-data: abcd\n    client-key-data: {SECRET}="), "damaged"),
        "a password in the server": (text(server=f"https://me:{SECRET}@127.0.0.1:1"), "no user or password"),
        "a password in a bad proxy": (text(cluster=f"proxy-url: http://me:{SECRET}/@127.0.0.1:1"), "proxy-url must"),
        "a plugin that prints a bare token": (text(PLUGIN % SECRET), "did not print an ExecCredential"),
        "a provider with no token": (text(f"auth-provider: {{name: oidc, config: {{a: {SECRET}}}}}"), "oidc gave no"),
    },
)
def test_an_error_names_its_cause_and_quotes_no_credential(load, content, reason):
    with pytest.raises(HelmholdError, match=reason) as error:
        Kube(load(content))
    assert SECRET not in str(error.value)


def test_a_file_that_cannot_be_read_does_not_leave_the_choice_to_the_next(load, tmp_path):
    load(text())
    with pytest.raises(BadInput, match="Is a directory"):
        connect(kubeconfig=f"{tmp_path}:{tmp_path / 'config'}")


@pytest.mark.parametrize("server", ["http://127.0.0.1:1", "127.0.0.1:1"])
def test_no_credential_is_sent_without_tls(load, server):
    connection = load(text(server=server))
    assert (connection.cluster.server, connection.login.credential().authorization) == ("http://127.0.0.1:1", "")


def test_the_token_of_an_oidc_provider(load):
    token = "e30.{}.e30".format(base64.urlsafe_b64encode(json.dumps({"exp": 4 * 10**9}).encode()).decode().strip("="))
    connection = load(text(f"auth-provider: {{name: oidc, config: {{id-token: {token}}}}}"))
    assert connection.login.credential().authorization == f"Bearer {token}"


def test_a_managers_kubeconfig_impersonates_too():
    assert inline_connection("Secret shop/edge", text("token: a\n    as: eve").encode()).acts_as == "eve"


@situations(
    ("host", "no_proxy", "is_direct"),
    {
        "nothing is exempt": ("api.invalid", "", False),
        "everything": ("api.invalid", "*", True),
        "localhost": ("localhost", "", True),
        "IPv6 loopback": ("[::1]", "", True),
        "the name": ("api.invalid", "other, API.invalid", True),
        "its domain": ("api.invalid", "invalid", True),
        "names under a domain": ("api.invalid", "*.invalid", True),
        "a dot leaves out the domain itself": ("api.invalid", ".api.invalid", False),
        "half a label": ("api.invalid", "pi.invalid", False),
        "its port": ("api.invalid:6443", "api.invalid:6443", True),
        "another port": ("api.invalid:6443", "api.invalid:443", False),
        "its network": ("192.0.2.1", "192.0.2.0/24", True),
        "the end of an address": ("192.0.2.1", "2.1", False),
    },
)
def test_no_proxy(host, no_proxy, is_direct):
    environment = {"https_proxy": "proxy.invalid:3128", "NO_PROXY": no_proxy}
    assert (proxy_for(ClusterEntry(server=f"https://{host}"), environment) is None) == is_direct


def test_logging_in_does_not_import_the_generated_client(load, tmp_path):
    load(text())
    code = (
        "import sys; from helmhold.adapters import kubeconfig, kubernetes, other_clusters;"
        "kubernetes.Kube(kubeconfig.connect(kubeconfig=sys.argv[1])); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "config"], text=True).split()
    assert not {"kubernetes", "requests", "socks", "cryptography"} & set(loaded)
