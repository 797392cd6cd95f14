"""Reads the live objects that a snapshot needs beside Helm's records, so that `undo` can bring them back."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from helmhold.adapters.kubernetes import ApiError
from helmhold.managers import MANAGERS
from helmhold.model.base import Json, annotations_of, dig, digest
from helmhold.model.keys import (
    CLAIM,
    CRD,
    JOB,
    NAMESPACE,
    SECRET,
    STATEFUL_SET,
    VOLUME,
    VOLUME_SNAPSHOT,
    VOLUME_SNAPSHOT_CONTENT,
    Kind,
    ObjectKey,
    ReleaseRef,
)
from helmhold.model.names import HELM_RELEASE_NAME, REWIND_POINT
from helmhold.model.record import RecordHead
from helmhold.model.stakes import EVERY, DataObject, Fate, Tie
from helmhold.releases.contents import Contents
from helmhold.releases.data import defined_kind, owner_chain, release_data
from helmhold.releases.fates import Removal
from helmhold.releases.reader import ClusterReader

# Kubernetes and controllers make these again by themselves, or they only describe what is running.
# An Intent that `undo` wrote again would be a new yes, in the name of whoever ran it.
_TRANSIENT = {"Pod", "Job", "Event", "Endpoints", "EndpointSlice", "Lease", "PodMetrics", "Intent"}
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


class Capture:
    def __init__(
        self, reader: ClusterReader, ref: ReleaseRef, contents: Contents, at_stake: Sequence[DataObject]
    ) -> None:
        """`at_stake` is what a Hold lists. It brings in what is too much for the snapshot of every revision."""
        self._reader = reader
        self._objects: dict[ObjectKey, Json] = {}
        self._observed: dict[ObjectKey, Json] = {}
        self._unsaved: set[str] = set()
        self._save(ObjectKey.at(NAMESPACE, name) for name in {contents.namespace, ref.home})
        self._save(each.key for each in contents.manifest.of_kinds({SECRET}))
        # A Secret that was made by hand, as for `existingSecret`, opens the data too.
        workloads = (*contents.manifest.of_kinds({STATEFUL_SET}), *contents.manifest.mounting_claims())
        self._save(ObjectKey.at(SECRET, name, each.key.namespace) for each in workloads for name in each.secrets)
        with self._noting_unreadable(CLAIM):
            pieces = release_data(reader, contents, Removal(lambda _: False))
            self._add(piece.obj for piece in pieces if piece.tie != Tie.SERVED and piece.key.group_kind != CRD)
        if ref.listed_in:
            self._save_listed(contents)
        for item in at_stake:
            if item.release in (None, ref) and item.fate == Fate.DESTROYED:
                self._save_lost(item.key)
        self._save(item.key for item in at_stake if item.lost and item.key.group_kind == SECRET)
        self._save_operators_secrets(contents)
        claims = [obj for key, obj in self._objects.items() if key.group_kind == CLAIM]
        self._save(ObjectKey.at(VOLUME, dig(claim, "spec", "volumeName") or "") for claim in claims)
        listed = (*contents.manifest.of_kinds({JOB, VOLUME_SNAPSHOT}), *contents.manifest.custom_resources())
        self._observe(each.key for each in listed if _status_matters(each.key.group_kind))

    @property
    def observed(self) -> list[Json]:
        return list(self._observed.values())

    @property
    def objects(self) -> list[Json]:
        return [obj for key, obj in self._objects.items() if key.group_kind != VOLUME]

    @property
    def volumes(self) -> list[Json]:
        return [obj for key, obj in self._objects.items() if key.group_kind == VOLUME]

    @property
    def unsaved(self) -> tuple[str, ...]:
        return tuple(sorted(self._unsaved))

    @property
    def state(self) -> str:
        """The same for two captures of unchanged objects. It ends up in a file's name, so no content goes into it."""
        return digest(sorted(map(_state_of, (self._observed | self._objects).values())), self.unsaved)

    def save_namespace(self, name: str) -> None:
        """Whatever else is in a namespace that is to be deleted, unless a controller or another release makes it."""
        self._save([ObjectKey.at(NAMESPACE, name)])
        kinds, undiscovered = self._reader.once("kinds", self._reader.kube.namespaced_kinds)
        self._unsaved.update(undiscovered)
        for kind in kinds:
            if kind.kind not in _TRANSIENT and kind not in (CLAIM, *MANAGERS):
                with self._noting_unreadable(kind):
                    self._add(filter(self._stands_alone, self._reader.all_of(kind, name)))
        self._observe(())

    def _observe(self, keys: Iterable[ObjectKey]) -> None:
        """One that may not be read is no gap: `undo` makes it from the manifest, or says that it has left it out."""
        self._note(key for key in keys if key not in self._objects)
        snapshots = (obj for key, obj in (self._observed | self._objects).items() if key.group_kind == VOLUME_SNAPSHOT)
        names = [dig(obj, "status", "boundVolumeSnapshotContentName") for obj in snapshots]
        self._note(ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, name) for name in names if name)

    def _note(self, keys: Iterable[ObjectKey]) -> None:
        for key in keys:
            with contextlib.suppress(ApiError):
                if (obj := self._reader.get(key)) and obj.get("status"):
                    self._observed[ObjectKey.of(obj)] = obj

    def _save_listed(self, contents: Contents) -> None:
        """There is no manifest to make them from. One that may not be read is no gap, because a sync makes it again."""
        for key in (each.key for each in contents.manifest.objects()):
            if key.kind not in _TRANSIENT and key.group_kind not in (CRD, *MANAGERS):
                with contextlib.suppress(ApiError):
                    self._add(filter(None, [self._reader.get(key)]))

    def _stands_alone(self, obj: Json) -> bool:
        key, has_owner = ObjectKey.of(obj), dig(obj, "metadata", "ownerReferences")
        is_made_for_us = (key.kind, key.name) in _IN_EVERY_NAMESPACE or obj.get(
            "type"
        ) == "kubernetes.io/service-account-token"
        is_made_for_us |= REWIND_POINT in annotations_of(obj)
        return not (has_owner or is_made_for_us or RecordHead.of(obj) or HELM_RELEASE_NAME in annotations_of(obj))

    def _save_lost(self, key: ObjectKey) -> None:
        if key.name != EVERY:
            self._save([key])
        if key.group_kind == CRD and (crd := self._objects.get(key)) and (kind := defined_kind(crd)) not in MANAGERS:
            with self._noting_unreadable(kind):
                self._add(self._reader.all_of(kind))
        elif key.name == EVERY:
            with self._noting_unreadable(key.group_kind):
                self._add(self._reader.all_of(key.group_kind, key.namespace))
        elif key.group_kind == NAMESPACE:
            self.save_namespace(key.name)

    def _save_operators_secrets(self, contents: Contents) -> None:
        """An operator generates its database's passwords. It makes the resource their owner, or names them after it."""
        claims = (obj for key, obj in self._objects.items() if key.group_kind == CLAIM)
        owners = {key for claim in claims for key in owner_chain(self._reader, claim).keys}
        resources = [key for key in {*self._objects, *owners} if key.group_kind.is_custom and key.namespace]
        self._save(key for key in resources if contents.manifest.find(key))
        for namespace in {key.namespace for key in resources}:
            names = {key.name for key in resources if key.namespace == namespace}
            listed = self._reader.kube.list(SECRET, namespace, "owner!=helm", metadata_only=True)
            self._save(ObjectKey.of(secret) for secret in listed if names & _names_in(secret))

    def _save(self, keys: Iterable[ObjectKey]) -> None:
        for key in list(keys):
            with self._noting_unreadable(key.group_kind):
                self._add(filter(None, [self._reader.get(key)]))

    def _add(self, objects: Iterable[Json]) -> None:
        self._objects |= {ObjectKey.of(obj): obj for obj in objects if obj}

    @contextlib.contextmanager
    def _noting_unreadable(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except ApiError:
            self._unsaved.add(kind.kind)


def _status_matters(kind: Kind) -> bool:
    return kind in (JOB, VOLUME_SNAPSHOT) or (kind.is_custom and kind not in MANAGERS)


def _state_of(obj: Json) -> tuple[str, str, list[str]]:
    """A busy operator rewrites its status all the time. What `undo` needs, such as an id, comes as a new field."""
    metadata, status = obj["metadata"], obj.get("status")
    fields = sorted(status) if isinstance(status, dict) and _status_matters(Kind.of(obj)) else []
    return metadata["uid"], str(metadata.get("generation") or metadata["resourceVersion"]), fields


def _names_in(secret: Json) -> set[str]:
    """Its owners' names, and every run of the words in its own."""
    words = re.split(r"([-.])", ObjectKey.of(secret).name)
    runs = {
        "".join(words[start:end]) for start in range(0, len(words), 2) for end in range(start + 1, len(words) + 1, 2)
    }
    return runs | {owner.get("name") for owner in dig(secret, "metadata", "ownerReferences") or ()}
