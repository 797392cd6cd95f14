"""Which cluster and which install a snapshot is from, and what follows from that for its volumes and its keys."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

from helmhold.model.base import Json, created_at, dig, labels_of
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, SECRET, Kind, ObjectKey
from helmhold.model.names import KEPT, KEPT_CLAIM
from helmhold.model.patches import apply_merge_patch
from helmhold.model.record import UnreadableRecord, decode_record
from helmhold.snapshots.old_secret import values_of
from helmhold.snapshots.snapshot import Snapshot, SnapshotName


def is_from_another_cluster(snapshot: Snapshot, kube_system: Json | None) -> bool:
    """A name proves nothing, since clusters are renamed and rebuilt. In doubt, a volume that is missing was wiped."""
    if not kube_system:
        return False
    if snapshot.cluster_uid:
        return bool(snapshot.cluster_uid != kube_system["metadata"]["uid"])
    return snapshot.taken_at < created_at(kube_system)


def for_this_cluster(snapshot: Snapshot, own: Sequence[Snapshot]) -> Snapshot:
    """`own` has the release's snapshots that were taken here, oldest first.

    A lost cluster wiped nothing, so its volumes count as retained. One that has been here since goes by what it was
    here, where it can have been wiped.
    """
    seen_here = {ObjectKey.of(volume): volume for each in own for volume in each.volumes}
    volumes = [seen_here.get(ObjectKey.of(volume)) or _retained(volume) for volume in snapshot.volumes]
    return snapshot.model_copy(update={"volumes": volumes})


def _retained(volume: Json) -> Json:
    spec: Json = {"persistentVolumeReclaimPolicy": "Retain"}
    # On a node that does not have the data, the kubelet would make an empty folder and the database would start on it.
    # With no type, which is the default, the kubelet checks nothing and the container runtime makes the folder.
    if (folder := dig(volume, "spec", "hostPath")) and folder.get("type") in (None, "", "DirectoryOrCreate"):
        spec["hostPath"] = {"type": "Directory"}
    metadata = {"labels": {KEPT: None}, "annotations": {KEPT: None, KEPT_CLAIM: None}}
    return apply_merge_patch(volume, {"metadata": metadata, "spec": spec})


def bindings(snapshot: Snapshot) -> dict[ObjectKey, str]:
    """The volume of each claim that had one."""
    claims = (obj for obj in snapshot.objects if Kind.of(obj) == CLAIM)
    return {ObjectKey.of(claim): name for claim in claims if (name := dig(claim, "spec", "volumeName"))}


def secrets_of(snapshot: Snapshot) -> dict[ObjectKey, Json]:
    return {ObjectKey.of(obj): obj for obj in snapshot.objects if Kind.of(obj) == SECRET}


def differing_secrets(one: Snapshot, other: Snapshot) -> list[ObjectKey]:
    """Those of `other` with a value that `one` has in another form."""
    ours = {key: values_of(secret) for key, secret in secrets_of(one).items()}
    return [
        key
        for key, secret in secrets_of(other).items()
        if any(ours.get(key, {}).get(name, value) != value for name, value in values_of(secret).items())
    ]


def _installed_at(snapshot: Snapshot) -> object:
    if snapshot.records:
        newest = max(snapshot.records, key=lambda record: int(labels_of(record)["version"]))
        with contextlib.suppress(UnreadableRecord):
            return decode_record(newest).first_deployed
    return None


def is_same_install(one: Snapshot, other: Snapshot) -> bool:
    """`undo` gives the records new UIDs, and Sveltos starts the date afresh, so either one is enough."""

    def uids(snapshot: Snapshot) -> set[str]:
        return {dig(obj, "metadata", "uid") for obj in snapshot.records or snapshot.managers}

    installed_at = _installed_at(one)
    return bool(uids(one) & uids(other)) or (installed_at is not None and installed_at == _installed_at(other))


def last_use(volumes: Collection[str], snapshots: Mapping[SnapshotName, Snapshot]) -> SnapshotName | None:
    """The last snapshot of the install whose keys open these volumes.

    A reinstall finds the claims that a StatefulSet left, and draws a password that their data does not know. So it
    has used them only if a Pod was seen Ready on them. Otherwise the keys are those of the install that had them first.
    """
    named = [name for name in sorted(snapshots) if set(volumes) & set(bindings(snapshots[name]).values())]
    if not named:
        return None
    proven = [name for name in named if set(volumes) & set(snapshots[name].in_use)]
    user = snapshots[proven[-1] if proven else named[0]]
    return [name for name in named if snapshots[name] is user or is_same_install(snapshots[name], user)][-1]


def stand_ins(damaged: SnapshotName, names: Sequence[SnapshotName]) -> list[SnapshotName]:
    """The best first: one of the very same objects, and then the older ones."""
    others = [name for name in sorted(names, reverse=True) if name != damaged and not name.is_set_aside]
    same = [name for name in others if name.state == damaged.state]
    return [*same, *(name for name in others if name.taken_at < damaged.taken_at and name not in same)]


def may_stand_in(snapshot: Snapshot, hold: Hold | None, lost: Sequence[KeptVolume]) -> bool:
    """One of an earlier install would put that install's keys beside these volumes."""
    releases = hold.spec.releases if hold else ()
    expected = next((each.installed_at for each in releases if each.ref == snapshot.release), None)
    if expected and (found := _installed_at(snapshot)):
        return found == expected
    bound = bindings(snapshot)
    return all(bound.get(each.claim.key) in (None, each.volume, each.copy_of) for each in lost)
