"""Binds a VolumeSnapshot again to what it had taken. From its old spec, it would take a new one under the old name."""

from dataclasses import dataclass, field

from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.keys import VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, ObjectKey
from helmhold.model.patches import merged
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.objects import Wanted


@dataclass(frozen=True)
class Rebound:
    # The objects to create, in this order. With none, it cannot come back.
    bodies: list[Json] = field(default_factory=list, repr=False)
    lost: str | None = None
    note: str | None = None


def content_keys(wanted: Wanted) -> list[ObjectKey]:
    """The content that it was bound to, and the one that `undo` makes for it."""
    if wanted.key.group_kind != VOLUME_SNAPSHOT or not wanted.last_seen:
        return []
    former = dig(wanted.last_seen, "status", "boundVolumeSnapshotContentName") or ""
    names = former, f"restored-{wanted.last_seen['metadata']['uid']}"
    return [ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, name) for name in names]


def rebound(wanted: Wanted, facts: UndoFacts) -> Rebound:
    """For one that is missing."""
    imported = dig(wanted.body, "spec", "source", "volumeSnapshotContentName")
    if imported and _comes_back_unbound(ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, imported), facts):
        return Rebound([wanted.body])
    if not (keys := content_keys(wanted)):
        return _lost(wanted, "nothing records what it had taken")
    former, new = keys
    content = facts.live.get(former) or facts.observed.get(former)
    if not content or not (handle := dig(content, "status", "snapshotHandle")):
        return _lost(wanted, "nothing records what it had taken")
    if content["spec"]["deletionPolicy"] != "Retain" or is_terminating(facts.live.get(new, {})):
        return _lost(wanted, f"its content {former.name} was deleted with it")
    snapshot = wanted.body | {"spec": wanted.body["spec"] | {"source": {"volumeSnapshotContentName": new.name}}}
    bodies = [snapshot] if new in facts.live else [content_for(wanted.key, new, content, handle), snapshot]
    # A VolumeSnapshot's source is immutable.
    note = f"Take {wanted.key} out of the chart, because an upgrade that sets its old source again is refused."
    return Rebound(bodies, note=note if wanted.is_listed else None)


def taken_anew(wanted: Wanted, live: Json) -> str | None:
    """A reinstall takes a new snapshot under the old name, and nobody must take it for the old one."""
    if not (keys := content_keys(wanted)) or not dig(live, "spec", "source", "persistentVolumeClaimName"):
        return None
    is_the_same = live["metadata"]["uid"] == dig(wanted.last_seen, "metadata", "uid")
    return None if is_the_same else f"{wanted.key} is a newer one, and stays. The old one's content was {keys[0].name}."


def _comes_back_unbound(content: ObjectKey, facts: UndoFacts) -> bool:
    """A content that names an existing snapshot takes none, but it binds only if it names no VolumeSnapshot's UID."""
    wanted = (each.body for each in facts.wanted if each.key.model_copy(update={"namespace": ""}) == content)
    found = facts.live.get(content) or next(wanted, None)
    return bool(dig(found, "spec", "source", "snapshotHandle")) and not dig(found, "spec", "volumeSnapshotRef", "uid")


def _lost(wanted: Wanted, why: str) -> Rebound:
    advice = " The next upgrade takes a new one under that name, unless it is out of the chart." * wanted.is_listed
    return Rebound(lost=f"{wanted.key}: {why}.{advice}")


def content_for(snapshot: ObjectKey, key: ObjectKey, former: Json, handle: str) -> Json:
    same = ("driver", "deletionPolicy", "sourceVolumeMode", "volumeSnapshotClassName")
    spec = {
        "source": {"snapshotHandle": handle},
        "volumeSnapshotRef": {"namespace": snapshot.namespace, "name": snapshot.name},
    }
    return {
        "apiVersion": former["apiVersion"],
        "kind": key.kind,
        "metadata": {"name": key.name},
        "spec": merged({name: former["spec"][name] for name in same if name in former["spec"]}, spec),
    }
