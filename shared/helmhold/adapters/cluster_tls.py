"""Verifies an API server's certificate on every Python as kubectl does.

From Python 3.13 on, a chain must follow RFC 5280 to the letter. The authorities of some clusters do not, such as those
of EKS clusters that were created with Kubernetes 1.16 or earlier, which have no key identifiers.
"""

import ssl

import urllib3
from urllib3.connection import HTTPSConnection
from urllib3.util import create_urllib3_context, resolve_cert_reqs


class _Connection(HTTPSConnection):
    def connect(self) -> None:
        # Only an authority that the kubeconfig names is excused. The signatures, dates and host name are still checked.
        if self.ca_certs or self.ca_cert_data:
            self.ssl_context = create_urllib3_context(cert_reqs=resolve_cert_reqs(self.cert_reqs))
            self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        super().connect()


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Connection


def verify_as_kubectl(pools: urllib3.PoolManager) -> None:
    # A SOCKS proxy has a connection class of its own, which has to stay.
    if pools.pool_classes_by_scheme["https"] is urllib3.HTTPSConnectionPool:
        pools.pool_classes_by_scheme = pools.pool_classes_by_scheme | {"https": _Pool}
