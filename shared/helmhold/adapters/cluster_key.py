"""The age key that a cluster's helmhold has to itself, so that it can open that cluster's snapshots and no others.

It is a Secret with no owner, which the replicas share, a central remediate reads, and a reinstall finds again.
"""

import base64
import contextlib
import logging
import time

import pyrage
from pyrage.x25519 import Identity, Recipient

from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.adapters.registration import registered_parcel_namespace
from helmhold.model.base import dig
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.keys import SECRET, ObjectKey

log = logging.getLogger(__name__)

SECRET_NAME = "helmhold-cluster-key"
_FIELD = "key.txt"
# After this long the Secret is read again, in case somebody has replaced it.
_TRUSTED_SECONDS = 60


class ClusterKey:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._known: Identity | None = None
        self._trusted_until = 0.0

    def identities(self) -> list[Identity]:
        """Makes the key if there is none. One that was deleted is put back, if this process has seen it."""
        if not (home := registered_parcel_namespace(self._kube)):
            raise HelmholdError(f"helmhold has not registered in cluster {self._kube.context}")
        key = ObjectKey.at(SECRET, SECRET_NAME, home)
        secret = self._kube.get(key)
        if not secret:
            data = {_FIELD: base64.b64encode(f"{self._known or Identity.generate()}\n".encode()).decode()}
            metadata = {"name": key.name, "namespace": home}
            with contextlib.suppress(Conflict):
                self._kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
            secret = self._kube.get(key)
        try:
            self._known = Identity.from_str(base64.b64decode(dig(secret, "data", _FIELD) or "").decode().strip())
        except (ValueError, pyrage.IdentityError):
            raise BadInput(f"{key} holds no age key. Delete it, and helmhold makes one") from None
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return [self._known]

    def recipients(self) -> list[Recipient]:
        """A snapshot that only the fleet's key opens is far better than none, so this never fails."""
        if time.monotonic() >= self._trusted_until:
            try:
                self.identities()
            except HelmholdError as error:
                log.info("the cluster's own key cannot be read: %s", error)
        return [self._known.to_public()] if self._known else []
