"""Finds out whether the volume of a claim that is about to be deleted is one to keep, and for whom."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta

from helmhold.adapters.records import RecordGone
from helmhold.guard.attempts.upgrades import is_fresh_leftover
from helmhold.model.base import Json, created_at, dig, labels_of
from helmhold.model.case import Release
from helmhold.model.hold import Answer, Hold, State
from helmhold.model.keys import VOLUME, ObjectKey
from helmhold.model.names import PROTECT
from helmhold.model.policy import Mode, Protect, Protection
from helmhold.model.users import SERVICE_ACCOUNT
from helmhold.recovery.pure.keeping import Keeper, would_be_wiped
from helmhold.releases.owners import is_labelled_always, left_by, owners_of, protection_of_claim, release_that_left
from helmhold.releases.pure.state import strongest
from helmhold.releases.reader import ClusterReader

# An operator may take a while to act on the approved deletion of its custom resource.
_OPERATOR_ACTS_WITHIN = timedelta(days=1)


def keeper_of(reader: ClusterReader, claim: Json, user: str, approvals: Sequence[str]) -> Keeper | None:
    volume = reader.get(ObjectKey.at(VOLUME, dig(claim, "spec", "volumeName") or ""))
    if not would_be_wiped(volume, claim) or not (found := _guardian(reader, claim, user)):
        return None
    release, protection, hold = found
    if protection.protect == Protect.NEVER or protection.mode == Mode.OBSERVE or not protection.keep_volumes_for:
        return None
    return Keeper(protection.keep_volumes_for, user, release, next(iter(approvals), hold), quorums=protection.quorums)


def _guardian(reader: ClusterReader, claim: Json, user: str) -> tuple[Release | None, Protection, str | None] | None:
    """The release that the claim belongs to, how that is protected, and the Hold under which it is being removed."""
    holds = left_by(reader, claim)
    guardians: dict[Protection, tuple[Release | None, Protection, str | None]] = {}
    for owner in owners_of(reader, claim):
        admitted_by = owner.history.newest.admitted_by
        # An uninstall that needed no approval is a clean-up, or is of a release that only mounts the claim.
        is_unguarded = owner.history.being_removed and not admitted_by
        if not is_unguarded and not is_fresh_leftover(reader, owner.history, owner.head, claim):
            with contextlib.suppress(RecordGone):
                state = reader.state(owner.history)
                protection = state.protection(reader.policy, reader.cluster.name)
                guardians[protection] = state.release(), protection, next(iter(admitted_by), None)
    if guardians and (found := guardians[strongest(list(guardians))])[1].protect != Protect.NEVER:
        return found[0], found[1].with_quorums(quorum for each in guardians for quorum in each.quorums), found[2]
    if guardians and labels_of(claim).get(PROTECT) != Protect.ALWAYS:
        return None
    holds = holds or _approved_data_kinds(reader, claim, user)
    if not holds and not is_labelled_always(reader, claim):
        return None
    hold = next((each.id for each in holds if each.answer == Answer.APPROVE), None)
    return release_that_left(claim, holds), protection_of_claim(reader, claim, holds), hold


def _approved_data_kinds(reader: ClusterReader, claim: Json, user: str) -> list[Hold]:
    """Some operators set no owner on their claims, and delete them when their custom resource goes."""
    namespace = ObjectKey.of(claim).namespace
    return [
        hold
        for hold in (reader.holds_with_data_in(namespace) if user.startswith(SERVICE_ACCOUNT) else ())
        if hold.decision
        and hold.answer == Answer.APPROVE
        and hold.state(reader.now) in (State.APPROVED, State.DONE)
        and created_at(claim) <= hold.decision.at
        and reader.now - (hold.approved_until or hold.decision.at) < _OPERATOR_ACTS_WITHIN
        and any(item.key.group_kind.is_custom and item.key.namespace == namespace for item in hold.spec.all_stakes.data)
    ]
