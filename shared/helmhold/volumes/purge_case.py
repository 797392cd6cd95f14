"""Freeing kept volumes early, where that takes more than one person's word."""

from collections.abc import Sequence

from helmhold.model.case import Case, Operation, Release, Rule
from helmhold.model.kept import KeptVolume
from helmhold.model.quorum import Quorum
from helmhold.model.stakes import DataObject, Stakes
from helmhold.model.text import counted


def purge_case(cluster: str, volumes: Sequence[KeptVolume], quorums: tuple[Quorum, ...], user: str) -> Case:
    """The same volumes give the same Hold, so the second person can run the same command as the first."""
    first = volumes[0]
    release = first.release and Release(
        name=first.release.name,
        namespace=first.release_namespace or first.claim.namespace,
        storage_namespace=first.release.storage_namespace,
        uninstalled=True,
    )
    data = tuple(
        DataObject(key=kept.claim.key, uid=kept.claim.uid, size=kept.size, volume=kept.volume, reclaim_policy=kept.was)
        for kept in volumes
    )
    return Case(
        cluster=cluster,
        rule=Rule.PURGE,
        operation=Operation.PURGE,
        message=f"A purge would wipe {counted(len(volumes), 'kept volume')}, which `undo` could still bring back.",
        requester=user,
        release=release,
        deleted=None if release else first.claim,
        target=" ".join(sorted(kept.claim.uid for kept in volumes)),
        stakes=Stakes(data=data),
        quorums=quorums or None,
    )


def was_shown(case: Case, kept: KeptVolume) -> bool:
    """A volume that was brought back and deleted again has newer data, and a claim with another UID."""
    return any((item.volume, item.uid) == (kept.volume, kept.claim.uid) for item in case.stakes.data)
