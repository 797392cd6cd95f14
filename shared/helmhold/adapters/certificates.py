"""Self-signed serving certificates. Each is its own trust root, so no CA key has to be kept."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Certificate:
    certificate_pem: bytes
    key_pem: bytes

    @classmethod
    def parse(cls, pem: bytes) -> Self | None:
        """From a key and its certificate, in either order. None if they are damaged or no pair."""
        try:
            certificate = x509.load_pem_x509_certificate(pem)
            key = serialization.load_pem_private_key(pem, None)
            certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except (ValueError, TypeError, x509.ExtensionNotFound):
            return None
        return cls(*_as_pem(certificate, key)) if key.public_key() == certificate.public_key() else None

    @property
    def pem(self) -> bytes:
        return self.key_pem + self.certificate_pem

    @property
    def expires(self) -> datetime:
        return x509.load_pem_x509_certificate(self.certificate_pem).not_valid_after_utc

    @property
    def hosts(self) -> frozenset[str]:
        extensions = x509.load_pem_x509_certificate(self.certificate_pem).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return frozenset(str(name.value) for name in names)


def issue_certificate(
    hosts: Sequence[str], lifetime: timedelta = timedelta(days=3650), now: datetime | None = None
) -> Certificate:
    """`now` is the time of the API server that will check the certificate, if there is one yet."""
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # A subject of its own lets an old and a new certificate share one trust bundle.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"helmhold-{serial:x}")])
    now = now or datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - _CLOCK_SKEW, now + lifetime)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(host) for host in hosts]), False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .sign(key, hashes.SHA256())
    )
    return Certificate(*_as_pem(certificate, key))


def _as_pem(certificate: x509.Certificate, key: PrivateKeyTypes) -> tuple[bytes, bytes]:
    return (
        certificate.public_bytes(serialization.Encoding.PEM),
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ),
    )


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
