"""A cluster whose certificate authority has no key identifiers, under the strict checks of Python 3.13."""

import ssl
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from helmhold.adapters.certificates import issue_certificate
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube, Unreachable
from helmhold.model.base import utc_now
from tests.support.kubeconfigs import write_kubeconfig
from tests.support.table import situations

PEM, HOST = serialization.Encoding.PEM, "kubernetes.invalid"


def signed(subject, key, signer, extension):
    issuer, name = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("kubernetes", subject))
    valid = (utc_now() - timedelta(days=1), utc_now() + timedelta(days=1))
    builder = x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number(), *valid)
    return builder.add_extension(extension, True).sign(signer, hashes.SHA256()).public_bytes(PEM)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


@pytest.fixture
def port(tmp_path, monkeypatch):
    # urllib3 turns the strict checks on by the version of Python, and they work the same on an older one.
    monkeypatch.setattr("urllib3.util.ssl_.sys", SimpleNamespace(version_info=(3, 13)))
    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    (tmp_path / "ours").write_bytes(signed("kubernetes", authority, authority, x509.BasicConstraints(True, None)))
    (tmp_path / "another").write_bytes(issue_certificate([HOST]).certificate_pem)
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    serving = signed("apiserver", key, authority, x509.SubjectAlternativeName([x509.DNSName(HOST)]))
    (tmp_path / "serving").write_bytes(secret + serving)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "serving")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def ask(folder, port, authority="ours", name=HOST):
    cluster = {"certificate-authority": str(folder / authority), "tls-server-name": name}
    return Kube(connect(kubeconfig=str(write_kubeconfig(folder, port, "eks", **cluster)))).request("GET", "/version")


def test_helmhold_trusts_an_authority_that_python_refuses(tmp_path, port):
    strict = urllib3.PoolManager(ca_certs=str(tmp_path / "ours"), server_hostname=HOST, retries=False)
    with pytest.raises(urllib3.exceptions.SSLError, match="Missing Authority Key Identifier"):
        strict.request("GET", f"https://127.0.0.1:{port}")
    assert ask(tmp_path, port) == {}


@situations("mistake", {"another authority": {"authority": "another"}, "another name": {"name": "other.invalid"}})
def test_the_certificate_is_still_verified(tmp_path, port, mistake):
    with pytest.raises(Unreachable, match="certificate verify failed"):
        ask(tmp_path, port, **mistake)
