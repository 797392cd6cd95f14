"""Checks that the store has what `undo` would need for each kept volume and open Hold, and that the key opens it."""

import time
from collections.abc import Sequence
from functools import cache

from pyrage.x25519 import Identity

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Kube
from helmhold.model.errors import BadInput
from helmhold.model.hold import Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ReleaseRef
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.snapshot import SnapshotName
from helmhold.snapshots.trial import Needs
from helmhold.undo.losses import latest_loss, missing_snapshot
from helmhold.volumes.kept import KeptVolumes

# The gate's reply has to stay short.
_MOST_SHOWN = 5


def check_needs(
    kube: Kube, cluster: str, snapshots: Snapshots, identities: Sequence[Identity], seconds: float | None = None
) -> Needs:
    holds, kept = Holds(kube).all(), [each for each, _ in KeptVolumes(kube).all()]
    return needs_of(holds, kept, cluster, snapshots, identities, seconds)


def needs_of(
    holds: Sequence[Hold],
    kept: Sequence[KeptVolume],
    cluster: str,
    snapshots: Snapshots,
    identities: Sequence[Identity],
    seconds: float | None = None,
) -> Needs:
    """With no key, only checksums are compared. What is left after `seconds` is counted as unchecked."""

    @cache
    def names_of(ref: ReleaseRef) -> list[SnapshotName]:
        return snapshots.names(cluster, ref)

    @cache
    def fault_in(name: SnapshotName) -> str | None:
        if not identities:
            return None if snapshots.is_intact(name) else f"snapshot {name.id} is damaged: its checksum does not match"
        try:
            snapshots.read(name, identities)
        except BadInput as error:
            return str(error)
        return None

    def fault_of_hold(hold: Hold) -> str | None:
        stored = {name.id: name for release in hold.spec.local_releases for name in names_of(release.ref)}
        faults = (
            fault_in(stored[each]) if each in stored else f"the store does not have snapshot {each}"
            for each in hold.status.snapshots
        )
        return next(filter(None, faults), None)

    by_id, began = {hold.id: hold for hold in holds}, time.monotonic()
    open_holds = [hold for hold in holds if not hold.closed and hold.status.snapshot]
    # A failed install has no snapshot, and what `--replace` pushed aside is used only when it is named.
    volumes = [each for each in kept if each.release and not each.leftover and not each.displaced]
    faults, doubts, checked = [], [], 0
    for each in (*open_holds, *volumes):
        if seconds is not None and time.monotonic() - began > seconds:
            break
        checked += 1
        if isinstance(each, Hold):
            faults += [f"Hold {each.id}: {fault}" for fault in [fault_of_hold(each)] if fault]
        elif isinstance(each, KeptVolume) and each.release:
            subject, names = f"volume {each.volume} of {each.release}", names_of(each.release)
            loss = latest_loss([by_id[each.hold]] if each.hold in by_id else [], [each], names)
            if loss and (missing := missing_snapshot(loss, each.release, names, knows_cluster=True)):
                faults.append(f"{subject}: the store does not have {missing}")
            elif not loss or not loss.snapshot:
                doubts.append(f"{subject} has no snapshot, so only its claim can come back")
            elif fault := fault_in(loss.snapshot):
                faults.append(f"{subject}: {fault}")
    return Needs(
        checked=checked,
        unchecked=len(open_holds) + len(volumes) - checked,
        decrypted=bool(identities),
        faults=_the_first(faults),
        doubts=_the_first(doubts),
    )


def _the_first(found: Sequence[str]) -> tuple[str, ...]:
    more = [f"and {len(found) - _MOST_SHOWN} more"] if len(found) > _MOST_SHOWN else []
    return (*found[:_MOST_SHOWN], *more)
