"""Verifies an API server's certificate, and presents ours, on every Python as kubectl does."""

import ssl
import tempfile
from pathlib import Path

from urllib3.util import create_urllib3_context

from helmhold.adapters.kubeconfig_files import ClusterEntry
from helmhold.adapters.logins import LoginFailed


def tls_context(cluster: ClusterEntry, client_certificate: bytes) -> ssl.SSLContext:
    context = create_urllib3_context(cert_reqs=ssl.CERT_NONE if cluster.insecure_skip_tls_verify else ssl.CERT_REQUIRED)
    if cluster.certificate_authority or cluster.certificate_authority_data:
        _trust_only_its_authority(context, cluster)
    elif not cluster.insecure_skip_tls_verify:
        context.load_default_certs()
    if client_certificate:
        _present(context, client_certificate)
    return context


def _trust_only_its_authority(context: ssl.SSLContext, cluster: ClusterEntry) -> None:
    # From Python 3.13 on, a chain must follow RFC 5280 to the letter. Some authorities do not, such as those of EKS
    # clusters from Kubernetes 1.16 or earlier. The signatures, dates and host name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go trusts the certificate that it is given, even one that is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    name = cluster.certificate_authority or "certificate-authority-data"
    try:
        pem = cluster.certificate_authority_data or Path(cluster.certificate_authority).read_bytes()
        context.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise LoginFailed(f"{name} has no PEM certificate in it") from None
    except OSError as error:
        raise LoginFailed(f"cannot read {name}: {error.strerror}") from None


def _present(context: ssl.SSLContext, pem: bytes) -> None:
    try:
        # Python takes a key only from a file. Only we can read this one, and it is gone at once.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pem)
            # Without a password, OpenSSL would ask for that of an encrypted key.
            context.load_cert_chain(file.name, password="")
    except ssl.SSLError:
        raise LoginFailed("the client certificate and key are damaged, encrypted or not a pair") from None
    except OSError as error:
        raise LoginFailed(f"the client certificate needs a temporary file: {error.strerror}") from None
