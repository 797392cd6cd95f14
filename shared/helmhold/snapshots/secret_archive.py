"""Where old Secrets are: encrypted in the store or, until remediate has taken them there, in parcels."""

import contextlib
import json
import logging
import time
from collections.abc import Sequence

from pydantic import ValidationError
from pyrage.x25519 import Identity

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.registration import registered_parcel_namespace
from helmhold.model.base import Json, annotations_of, digest
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.names import PARCEL
from helmhold.snapshots.archive import Snapshots, checksum_of
from helmhold.snapshots.old_secret import OldSecret, OldSecretName, is_expired, origin_of, secrets_folder, surplus
from helmhold.snapshots.parcels import Parcels
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.snapshot import DamagedSnapshot
from helmhold.volumes.kept import KeptVolumes

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SWEEPS = 3600
# It repeats the values, and can fill all the room that annotations have.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class SecretArchive:
    def __init__(self, cluster: str, snapshots: Snapshots, retention: Retention) -> None:
        self._cluster = cluster
        self._snapshots = snapshots
        self._retention = retention
        self._next_sweep = 0.0

    def names(self, *namespace_and_name: str) -> list[OldSecretName]:
        """Oldest first."""
        paths = self._snapshots.store.paths(secrets_folder(self._cluster, *namespace_and_name))
        return sorted(filter(None, map(OldSecretName.parse, paths)))

    def write(self, old: OldSecret) -> OldSecretName:
        content, key = self._snapshots.encrypt(old.pack()), old.key
        digests = old.pattern, old.version, checksum_of(content), origin_of(old.cluster_uid)
        name = OldSecretName(old.taken_at, self._cluster, key.namespace, key.name, *digests)
        self._snapshots.put_verified(name, content)
        return name

    def read(self, name: OldSecretName, identities: Sequence[Identity]) -> OldSecret:
        old = OldSecret.unpack(self._snapshots.decrypt(name, identities), name.id)
        if old.key != name.key:
            raise DamagedSnapshot(f"snapshot {name.id} is filed under {name.key} but is of {old.key}")
        return old

    def prune(self, written: OldSecretName, kube: Kube) -> None:
        """That Secret's surplus and, now and then, whatever has expired. A failure only leaves more than is needed."""

        def own(*place: str) -> list[OldSecretName]:
            # Another cluster of this name has rotations and kept volumes of its own.
            return [name for name in self.names(*place) if name.origin in ("", written.origin)]

        try:
            going = list(surplus(own(written.namespace, written.name), self._retention))
            if time.monotonic() >= self._next_sweep:
                self._next_sweep = time.monotonic() + _SECONDS_BETWEEN_SWEEPS
                kept = [volume for volume, _ in KeptVolumes(kube).all()]
                going += (name for name in own() if is_expired(name, kept, self._retention, written.taken_at))
            for name in going:
                self._snapshots.store.delete(name.path)
        except HelmholdError as error:
            log.warning("old snapshots of Secrets were not pruned: %s", error)

    def collect(self, parcel: Json, kube: Kube) -> None:
        """Moves a parcel into the store. A second copy, after a kill between the two steps, is pruned."""
        if old := _contents_of(parcel):
            written = self.write(old)
            kube.delete(ObjectKey.of(parcel), parcel["metadata"]["uid"])
            self.prune(written, kube)


def send_in_parcel(old: OldSecret, parcels: Parcels) -> None:
    noted = {name: text for name, text in annotations_of(old.secret).items() if name != _LAST_APPLIED}
    shell: Json = old.secret | {"data": {}, "metadata": old.secret["metadata"] | {"annotations": noted}}
    note = json.dumps(old.model_copy(update={"secret": shell}).to_json())
    parcels.send(digest(str(old.key), old.pattern), old.version, old.secret["data"], note)


def waiting_in_parcels(kube: Kube) -> list[OldSecret]:
    """Only from the gate's namespace, because anybody can put the label on a Secret of their own."""
    with contextlib.suppress(Forbidden):
        if home := registered_parcel_namespace(kube):
            return [old for parcel in kube.list(SECRET, home, PARCEL) if (old := _contents_of(parcel))]
    return []


def _contents_of(parcel: Json) -> OldSecret | None:
    try:
        old = OldSecret.model_validate_json(annotations_of(parcel).get(PARCEL, ""))
    except ValidationError:
        return None
    return old.model_copy(update={"secret": old.secret | {"data": parcel.get("data") or {}}})
