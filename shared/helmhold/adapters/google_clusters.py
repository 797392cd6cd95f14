"""Reaches a cluster through GKE's DNS endpoint or the Connect Gateway, with Google credentials."""

import threading

import google.auth
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request
from kubernetes.client.configuration import Configuration

from helmhold.adapters.kubeconfig import Connection
from helmhold.adapters.kubernetes import Unreachable

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]


def default_credentials() -> Credentials:
    try:
        credentials: Credentials = google.auth.default(_SCOPES)[0]
    except GoogleAuthError as error:
        raise Unreachable(f"no Google credentials: {error}") from None
    return credentials


def google_connection(cluster: str, url: str, credentials: Credentials) -> Connection:
    """Both hosts have certificates from a public CA, so the cluster's own is not needed."""
    lock = threading.Lock()

    def refresh(configuration: Configuration) -> None:
        with lock:
            try:
                if not credentials.valid:
                    credentials.refresh(Request())  # type: ignore[no-untyped-call]
            except GoogleAuthError as error:
                raise Unreachable(f"cannot get a Google token for cluster {cluster}: {error}") from None
            configuration.api_key["BearerToken"] = f"Bearer {credentials.token}"

    configuration = Configuration(host=url, api_key={"BearerToken": ""})
    configuration.refresh_api_key_hook = refresh  # type: ignore[assignment]
    return Connection(cluster, configuration)
