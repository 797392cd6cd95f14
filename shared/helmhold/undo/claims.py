"""Puts one claim back on its old volume, and moves a newer claim of that name out of the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME, ObjectKey
from helmhold.releases.reclaiming import own_reclaim_policy, reclaim_policy
from helmhold.undo.gaps import UndoFacts
from helmhold.undo.objects import Wanted
from helmhold.undo.running import holders_of
from helmhold.volumes.disks import is_bound
from helmhold.volumes.places import is_same_place, wipe_would_reach
from helmhold.writing.bodies import as_new
from helmhold.writing.goals import BoundTo, Goal
from helmhold.writing.restarts import awaiting_stop
from helmhold.writing.steps import Await, Create, GiveBack, Step, keeping, removing, removing_claim, reserving


@dataclass
class Rebinding:
    """The steps for one claim, by the stage of the plan that they belong to."""

    reserve: list[Step] = field(default_factory=list)
    displace: list[Step] = field(default_factory=list)
    confirm: list[Step] = field(default_factory=list)
    goal: Goal | None = None
    # Why its data cannot come back. The claim is then not created, so that nothing starts on an empty volume.
    lost: str | None = None
    note: str | None = None
    # Its volume, if that comes from another cluster, which may have wiped the disk.
    unchecked_volume: str | None = None


def rebinding(claim: Wanted, facts: UndoFacts) -> Rebinding:
    live, name = facts.live.get(claim.key), dig(claim.saved, "spec", "volumeName")
    if not name and facts.loss.lost_cluster and not live:
        return Rebinding(lost="it had no volume yet when the snapshot was taken; if it got one, make that by hand")
    if not name:
        is_unknown = not claim.saved and not live
        return Rebinding(lost="no volume was kept, and the snapshot does not name one" if is_unknown else None)
    volume, found = facts.live.get(ObjectKey.at(VOLUME, name)), Rebinding(goal=BoundTo(claim.key, name))
    has_it = live is not None and dig(volume, "spec", "claimRef", "uid") == live["metadata"]["uid"]
    if not has_it:
        if why := _why_lost(claim.key, name, volume, facts):
            return Rebinding(lost=why)
        if volume:
            found.reserve = list(reserving(volume, claim.key, facts.now))
        else:
            # A reserved copy does not expire, so it cannot free the disk under the volume that is made next.
            copy = facts.copies.get(name)
            stopping_its_time = reserving(copy, claim.key, facts.now) if copy else ()
            found.reserve = [*stopping_its_time, _making_volume(facts.saved_volumes[name], claim.key)]
            found.note = _about_making(name, facts.loss.lost_cluster)
    # A run that was interrupted has made the volume already, and has checked its disk no more than this one.
    # Here, Retain has kept Kubernetes from wiping the disk. Nothing shows that of another cluster.
    if facts.loss.lost_cluster:
        found.unchecked_volume = name
    if live and dig(live, "spec", "volumeName") not in (None, "", name):
        found.displace = _displacing(live, facts)
    if claim.key not in facts.refused:
        if not (live and volume and is_bound(live, volume)):
            found.confirm.append(Await(f"{claim.key} to be bound to volume {name}"))
        # One whose claim has survived a delete is not ours to give back: under approvers, only helmhold may.
        if (kept := KeptVolume.of(volume or {})) and (kept.undoing_since or not has_it):
            found.confirm.append(GiveBack(f"give volume {name} its own reclaim policy back", name))
        if (copy := facts.copies.get(name)) and (not volume or _stands_in_for(volume, copy)):
            found.confirm += removing([copy])
    return found


def why_disk_is_taken(made: Sequence[Json], others: Sequence[Json]) -> str | None:
    """Kubernetes tells volumes apart by name alone, so it would let two of them write to one disk, or wipe it."""
    for volume in made:
        for other in others:
            name, theirs = ObjectKey.of(volume).name, ObjectKey.of(other).name
            if name != theirs and is_same_place(volume, other) and not _may_share(volume, other):
                return (
                    f"volume {name} is not made again, because PersistentVolume {theirs} already names its disk, and "
                    f"two writers corrupt the data. See `kubectl describe pv {theirs}`. If it is not needed, set it to "
                    f"Retain, which spares the disk, delete it and run this again. If the two are meant to share the "
                    f"disk, create {name} yourself"
                )
    return None


def _may_share(volume: Json, other: Json) -> bool:
    if reclaim_policy(other) != "Retain":
        return False
    # A kept volume whose claim has gone has no writer, and is not wiped while another volume names its disk.
    kept, phase = KeptVolume.of(other), dig(other, "status", "phase")
    is_its_reserved_copy = kept is not None and kept.copy_of == ObjectKey.of(volume).name and phase == "Available"
    is_idle = is_its_reserved_copy or (kept is not None and phase == "Released")
    return is_idle or all(_is_for_many(each) for each in (volume, other))


def _is_for_many(volume: Json) -> bool:
    return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(dig(volume, "spec", "accessModes") or ())


def _stands_in_for(volume: Json, copy: Json) -> bool:
    return not is_terminating(volume) and wipe_would_reach(copy, volume)


def _why_lost(claim: ObjectKey, name: str, volume: Json | None, facts: UndoFacts) -> str | None:
    if not volume:
        return None if _disk_outlives_its_object(name, facts) else f"its volume {name} has been wiped"
    reference = dig(volume, "spec", "claimRef") or {"namespace": claim.namespace, "name": claim.name}
    if (reference.get("namespace"), reference.get("name")) != (claim.namespace, claim.name):
        return f"its volume {name} now belongs to claim {reference.get('namespace')}/{reference.get('name')}"
    if reference.get("uid") and reclaim_policy(volume) != "Retain":
        return f"Kubernetes is wiping its volume {name}"
    return None


def _disk_outlives_its_object(name: str, facts: UndoFacts) -> bool:
    """Deleting a PersistentVolume under Retain, whether its owner's or ours, leaves the disk."""
    if name not in facts.saved_volumes:
        return False
    return name in (*facts.copies, *facts.left_for_good) or own_reclaim_policy(facts.saved_volumes[name]) == "Retain"


def _about_making(name: str, lost_cluster: str | None) -> str:
    if not lost_cluster:
        return f"Volume {name} is made again from its saved spec, for the disk that it left behind under Retain."
    return (
        f"Volume {name} is from another cluster, named {lost_cluster}, and is made again here as Retain. That cluster "
        "must no longer use its disk: two writers corrupt the data, and a claim that is deleted there wipes it. "
        "helmhold can see neither that cluster nor the disk."
    )


def _making_volume(saved: Json, claim: ObjectKey) -> Step:
    body = as_new(saved)
    body["spec"] = body["spec"] | {"claimRef": {"namespace": claim.namespace, "name": claim.name}}
    return Create(f"create volume {ObjectKey.of(saved).name} for {claim}", body)


def _displacing(newer: Json, facts: UndoFacts) -> list[Step]:
    key, volume = ObjectKey.of(newer), facts.live.get(ObjectKey.at(VOLUME, newer["spec"]["volumeName"]))
    steps = keeping(volume, newer, facts.keepers[key], facts.now)
    if not is_terminating(newer):
        steps.append(removing_claim(newer))
    elif reclaim_policy(volume) == "Retain":
        # Otherwise somebody has deleted it with the bypass, and it is our delete of its Pods that would wipe it.
        steps = []
    if holders := holders_of(key, facts.pods):
        steps += [*removing(holders), awaiting_stop(holders)]
    return [*steps, Await(f"the newer {key} to go, after the Pods that use it", displaces=newer)]
