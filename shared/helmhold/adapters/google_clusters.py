"""Reaches a cluster through GKE's DNS endpoint or the Connect Gateway, with Google credentials."""

import google.auth
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

from helmhold.adapters.kubeconfig import Connection
from helmhold.adapters.kubeconfig_files import ClusterEntry
from helmhold.adapters.kubernetes import Unreachable
from helmhold.adapters.logins import Credential, Login

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]


def default_credentials() -> Credentials:
    try:
        credentials: Credentials = google.auth.default(_SCOPES)[0]
    except GoogleAuthError as error:
        raise Unreachable(f"no Google credentials: {error}") from None
    return credentials


def google_connection(cluster: str, url: str, credentials: Credentials) -> Connection:
    """Both hosts have certificates from a public CA, so the cluster's own is not needed."""

    def obtain() -> Credential:
        try:
            if not credentials.valid:
                credentials.refresh(Request())  # type: ignore[no-untyped-call]
        except GoogleAuthError as error:
            raise Unreachable(f"cannot get a Google token for cluster {cluster}: {error}") from None
        # Google's library knows when its token goes stale, so it is asked every time.
        return Credential(f"Bearer {credentials.token}", expires=0)

    return Connection(cluster, ClusterEntry(server=url), Login(obtain))
