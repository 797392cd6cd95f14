"""What replicas behind one Service share: an owner, a certificate and a Lease."""

import secrets
import socket
from collections.abc import Collection
from datetime import timedelta

from helmhold.adapters.keyring import SharedKeyring
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.lease import LEASE, Lease
from helmhold.model.base import Json
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.settings import Settings
from helmhold.settings.incluster import InCluster


def keyring(kube: Kube, replicas: InCluster, owner: Json, hosts: Collection[str]) -> SharedKeyring:
    service = replicas.address()
    key = ObjectKey.at(SECRET, f"{service.name}-tls", service.namespace)
    lifetime, check = timedelta(days=replicas.certificate_days), timedelta(seconds=replicas.certificate_check_seconds)
    return SharedKeyring(kube, key, owner, hosts, lifetime, check)


def lease(settings: Settings, replicas: InCluster, owner: Json) -> Lease:
    service = replicas.address()
    kube = Kube(connect(settings.context), timeout=replicas.lease_seconds / 3, connections=1)
    # The host name is the Pod's. The suffix tells a restarted process from the one before it.
    identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
    return Lease(kube, ObjectKey.at(LEASE, service.name, service.namespace), owner, identity, replicas.lease_seconds)
