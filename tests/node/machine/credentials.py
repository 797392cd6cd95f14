"""The cluster's certificate authority, and a certificate and a kubeconfig file for each of its users."""

import base64
import datetime
import ipaddress
import json

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.node.machine import layout

_AUTHORITY = "CN=node-ca"
# An organisation is a group to Kubernetes.
_SUBJECTS = {
    "admin": "CN=admin,O=system:masters",
    "oncall": "CN=oncall,O=oncall",
    "kube-apiserver": "CN=kube-apiserver",
    "kube-controller-manager": "CN=system:kube-controller-manager",
    "kube-scheduler": "CN=system:kube-scheduler",
    "kube-proxy": "CN=system:kube-proxy",
    "kubelet": f"CN=system:node:{layout.NAME},O=system:nodes",
}


def write_all(folder):
    folder.mkdir()
    authority = _new_key(folder / "ca.key")
    _new_key(folder / "service-accounts.key")
    signs = x509.KeyUsage(*(False,) * 5, key_cert_sign=True, crl_sign=False, encipher_only=False, decipher_only=False)
    limits = x509.BasicConstraints(ca=True, path_length=None)
    _certify(folder / "ca.crt", _AUTHORITY, authority, authority, [limits, signs])

    addresses = [x509.IPAddress(ipaddress.ip_address(each)) for each in (layout.ADDRESS, layout.KUBERNETES_SERVICE)]
    for name, subject in _SUBJECTS.items():
        key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
        extensions = [x509.SubjectAlternativeName(addresses)] if name == "kube-apiserver" else []
        _certify(certificate, subject, _new_key(key), authority, extensions)
        user = {"client-certificate-data": _encoded(certificate), "client-key-data": _encoded(key)}
        write_kubeconfig(folder, name, user)


def write_kubeconfig(folder, name, user):
    cluster = {"server": f"https://{layout.ADDRESS}:6443", "certificate-authority-data": _encoded(folder / "ca.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "node", "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": "node", "context": {"cluster": "node", "user": name}}],
        "current-context": "node",
    }
    path = folder / f"{name}.kubeconfig"
    path.touch(mode=0o600)
    path.write_text(json.dumps(config))


def _new_key(path):
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    return key


def _certify(path, subject, key, authority, extensions):
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(_AUTHORITY),
        subject_name=x509.Name.from_rfc4514_string(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(hours=1),
        not_valid_after=now + datetime.timedelta(days=30),
    )
    # Python 3.13 and later verify strictly, and then need both identifiers.
    identifiers = [
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
    ]
    for extension in (*extensions, *identifiers):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    path.write_bytes(builder.sign(authority, hashes.SHA256()).public_bytes(Encoding.PEM))


def _encoded(path):
    return base64.b64encode(path.read_bytes()).decode()
