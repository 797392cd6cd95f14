"""The serving certificates that the replicas share through a Secret.

Any replica may take the next step of a rotation: every write names the version that it read.
"""

import base64
import contextlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self, assert_never

from helmhold.adapters.certificates import Certificate, issue_certificate
from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.adapters.registration import owned_webhooks, set_trust, trusts
from helmhold.adapters.rotation import Rotation, RotationFacts, next_rotation
from helmhold.model.base import Json
from helmhold.model.keys import ObjectKey

_TRIES = 8


@dataclass(frozen=True)
class Keyring:
    current: Certificate
    next: Certificate | None = None
    previous: Certificate | None = None
    since: datetime | None = None

    @classmethod
    def of(cls, secret: Json) -> Self | None:
        data = {name: base64.b64decode(value) for name, value in (secret.get("data") or {}).items()}
        current, upcoming, previous = (
            Certificate.parse(data.get(name, b"")) for name in ("current", "next", "previous")
        )
        since = None
        with contextlib.suppress(ValueError):
            since = datetime.fromisoformat(data.get("since", b"").decode()).astimezone()
        return cls(current, upcoming, previous, since) if current else None

    def to_data(self) -> dict[str, str]:
        data = {name: certificate.pem for name, certificate in self._certificates().items()}
        data |= {"since": self.since.isoformat().encode()} if self.since else {}
        return {name: base64.b64encode(value).decode() for name, value in data.items()}

    @property
    def bundle(self) -> bytes:
        """The certificates are sorted, so that switching to the next one does not change the bundle."""
        return b"".join(sorted(certificate.certificate_pem for certificate in self._certificates().values()))

    def _certificates(self) -> dict[str, Certificate]:
        named = {"current": self.current, "next": self.next, "previous": self.previous}
        return {name: certificate for name, certificate in named.items() if certificate}


class SharedKeyring:
    def __init__(
        self, kube: Kube, key: ObjectKey, owner: Json, hosts: Collection[str], lifetime: timedelta, check: timedelta
    ) -> None:
        self._kube = kube
        self._key = key
        self._owner = owner
        self._hosts = frozenset(hosts)
        self._lifetime = lifetime
        self._check = check

    def sync(self, last: Keyring | None = None) -> Keyring:
        """Take one step if one is due. On return the webhooks trust the certificate that is to be served."""
        for _ in range(_TRIES):
            with contextlib.suppress(Conflict):
                return self._sync(last)
        raise Conflict(409, f"{self._key} keeps changing")

    def _sync(self, last: Keyring | None) -> Keyring:
        # We read the webhooks before the Secret, so that a bundle from an older Secret cannot overwrite a newer one.
        webhooks = owned_webhooks(self._kube, self._owner)
        secret = self._kube.get(self._key)
        stored = Keyring.of(secret) if secret else None
        if stored:
            keyring = self._advanced(stored, all(trusts(each, stored.bundle) for each in webhooks))
        elif last:
            # Rotating from the last known certificate makes deleting the Secret a safe way to ask for a new one.
            keyring = replace(last, next=self._issue(last), since=None)
        else:
            keyring = Keyring(self._issue(None))
        if keyring != stored:
            self._write(keyring, secret)
        for configuration in webhooks:
            if not trusts(configuration, keyring.bundle):
                set_trust(self._kube, configuration, keyring.bundle)
        return keyring

    def _advanced(self, stored: Keyring, trusted: bool) -> Keyring:
        now = self._kube.now()
        facts = RotationFacts(
            expires=stored.current.expires,
            names_our_hosts=self._hosts <= stored.current.hosts,
            has_next=stored.next is not None,
            has_previous=stored.previous is not None,
            trusted=trusted,
            since=stored.since,
        )
        match step := next_rotation(facts, now, self._lifetime, self._check):
            case Rotation.NOTHING:
                return stored
            case Rotation.REPLACE:
                return Keyring(self._issue(stored), previous=stored.current, since=now)
            case Rotation.STAGE:
                return replace(stored, next=self._issue(stored), since=None)
            case Rotation.NOTE_TRUST:
                return replace(stored, since=now)
            case Rotation.FORGET_TRUST:
                return replace(stored, since=None)
            case Rotation.SWITCH:
                return Keyring(stored.next or stored.current, previous=stored.current, since=now)
            case Rotation.DISTRUST_PREVIOUS:
                return Keyring(stored.current)
            case _:
                assert_never(step)

    def _issue(self, known: Keyring | None) -> Certificate:
        # The old host names are kept, or replicas with old and new settings would replace each other's certificate.
        hosts = sorted(self._hosts.union(known.current.hosts if known else ()))
        return issue_certificate(hosts, self._lifetime, self._kube.now())

    def _write(self, keyring: Keyring, secret: Json | None) -> None:
        metadata = {"name": self._key.name, "namespace": self._key.namespace, "ownerReferences": [self._owner]}
        obj = {"apiVersion": "v1", "kind": "Secret", "data": keyring.to_data()}
        if secret:
            self._kube.replace(obj | {"metadata": secret["metadata"] | metadata})
        else:
            self._kube.create(obj | {"metadata": metadata})
