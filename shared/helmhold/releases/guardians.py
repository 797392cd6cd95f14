"""Finds everybody who has a claim on a piece of data. `shares` decides what that adds up to."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from helmhold.adapters.records import RecordGone
from helmhold.model.base import Json, dig, is_terminating, labels_of
from helmhold.model.case import Release
from helmhold.model.decision import Answer
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.keys import CLAIM, ObjectKey, ReleaseRef
from helmhold.model.names import PROTECT
from helmhold.model.policy import NO_RELEASE, Mode, Protect, Protection
from helmhold.model.record import RecordHead, Status
from helmhold.model.stakes import DataObject, Fate, Stakes, Tie
from helmhold.releases import stakes
from helmhold.releases.cleanup import made_by_fresh_attempt
from helmhold.releases.listed import marks_on
from helmhold.releases.observed import release_that_left
from helmhold.releases.owners import claim_of, marking_manager, owners_of
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import (
    OWNING_TIES,
    Guardian,
    Share,
    is_guarded_by_label,
    merge,
    of_removal,
    releases_given,
)
from helmhold.releases.state import ReleaseState, protection_in


def share_of(reader: ClusterReader, obj: Json, leaving: Collection[ReleaseRef] = ()) -> Share:
    """`leaving` are the releases whose uninstall may go ahead, although their records do not say so."""
    claim = claim_of(reader, obj)
    releases = list(_installed(reader, obj, leaving))
    guardians = list(releases)
    if claim and labels_of(claim).get(PROTECT) == Protect.ALWAYS:
        guardians.append(Guardian(protection_of_claim(reader, claim)))
    owners = [each for each in releases if each.is_owner]
    # Stand-ins would yield to such an owner anyway, and finding them takes a list of Holds.
    if any(not (each.is_leaving or each.is_fresh_leftover) for each in owners):
        return Share(guardians)
    if claim:
        guardians += _named_by_holds(reader, claim, _holds_listing(reader, claim))
        guardians += _left_while_observed(reader, claim)
        of_namespace = labels_of(reader.namespace(ObjectKey.of(claim).namespace))
        if is_guarded_by_label(labels_of(claim), of_namespace):
            guardians.append(Guardian(protection_of_claim(reader, claim), is_stand_in=True))
    # The mark on a workload that mounts the claim is that of the workload's release, which is counted already.
    mark = next(iter(marks_on([claim or obj])), None) if releases else marking_manager(reader, obj)
    if mark and not owners:
        marked = protection_of_claim(reader, claim or obj, release=mark.name)
        guardians.append(Guardian(marked, marked_by=mark, is_stand_in=True))
    # A Hold lists a guessed tie as `owned` too, and a stand-in would yield to that.
    if not owners and any(each.is_guess for each in releases):
        return Share([replace(each, is_stand_in=False) for each in guardians])
    return Share(guardians)


def removal_protection(reader: ClusterReader, state: ReleaseState, at_stake: Stakes) -> Protection:
    """For an operation on one release. Whoever else has a claim on what it destroys has a say before it begins."""
    own = state.protection(reader.policy, reader.cluster.name)
    volumes = []
    for item, claim in destroyed_claims(reader, () if state.history.being_removed else at_stake.data):
        # `state` can have a manager as a request is about to write it, so it overrides what is stored.
        others = (g for g in guardians_beside(reader, item, claim) if not _is_release(g, state.history.ref))
        volumes.append([own, *(each.protection for each in others)])
    return of_removal([own], volumes)


def destroyed_claims(reader: ClusterReader, data: Iterable[DataObject]) -> Iterator[tuple[DataObject, Json]]:
    """The claims among the data that would be destroyed and are still there, each with its live object."""
    destroyed = {item.key: item for item in data if item.key.group_kind == CLAIM and item.fate == Fate.DESTROYED}
    for namespace in sorted({key.namespace for key in destroyed}):
        for claim in reader.all_of(CLAIM, namespace):
            item = destroyed.get(ObjectKey.of(claim))
            if item and item.is_same_object(_identity(claim)) and not is_terminating(claim):
                yield item, claim


def guardians_beside(reader: ClusterReader, item: DataObject, claim: Json) -> list[Guardian]:
    """Of a claim that a removal lists. The removal can know of an owner that the claim does not lead to."""
    in_full = (each for each in share_of(reader, claim).keeping if not each.is_cleaning_up)
    return [each for each in in_full if not (each.is_stand_in and item.tie in OWNING_TIES)]


def _named_by_holds(reader: ClusterReader, claim: Json, holds: Sequence[Hold]) -> Iterator[Guardian]:
    """A Hold ties a claim to a release even after that is uninstalled, and passes the release's approvers on."""
    key = ObjectKey.of(claim)
    for hold in holds:
        approval = hold.id if hold.answer == Answer.APPROVE else None
        owners = releases_given(hold.spec.cases, key)
        # An operator's claim need show no tie, so each release beside it lends its protection. None gets its volume.
        beside: Sequence[Release | None] = [each for each in hold.spec.releases if each.namespace == key.namespace]
        for release in owners or beside or [None]:
            protection, named = _as_it_is_now(reader, claim, release, hold)
            yield Guardian(protection, named if owners else None, Tie.LEFT, is_stand_in=True, approval=approval)


def _left_while_observed(reader: ClusterReader, claim: Json) -> Iterator[Guardian]:
    """It stands for the Hold that enforce mode would have opened, and so can lead to a report and to nothing more."""
    if not (left := release_that_left(reader, claim)):
        return
    protection, named = _as_it_is_now(reader, claim, left.release)
    if named and named.uninstalled:
        policy, cluster, home = reader.policy, reader.cluster.name, ObjectKey.of(claim).namespace
        asked = (cluster, home, [left.labels, labels_of(reader.namespace(home))], named.name)
        if protection.mode == Mode.OBSERVE or merge(policy.protections(*asked)).mode == Mode.OBSERVE:
            # That Hold would have passed the release's approvers on.
            inherited = (each for each in policy.enforcing().protections(*asked) if each.quorums)
            protection = merge([protection, *inherited]).model_copy(update={"mode": Mode.OBSERVE, "quorums": ()})
    if protection.mode == Mode.OBSERVE:
        yield Guardian(protection, named, Tie.LEFT, is_stand_in=True)


def _as_it_is_now(
    reader: ClusterReader, claim: Json, release: Release | None, hold: Hold | None = None
) -> tuple[Protection, Release | None]:
    history = reader.history(release.ref) if release and not release.remote else None
    if history and history.installed and not history.being_removed:
        state = reader.state(history)
        return state.protection(reader.policy, reader.cluster.name), state.release()
    gone = release.model_copy(update={"uninstalled": True, "manager": None}) if release else None
    return protection_of_claim(reader, claim, hold, release.name if release else NO_RELEASE), gone


def protection_of_claim(
    reader: ClusterReader, claim: Json, left_in: Hold | None = None, release: str = NO_RELEASE
) -> Protection:
    """What the policy says of a claim by itself, with the rules that named the approvers of the Hold that left it."""
    name, policy, cluster = ObjectKey.of(claim).namespace, reader.policy, reader.cluster.name
    inherited = policy.looked_up_again(cluster, left_in.spec.quorums if left_in else None)
    labels = [labels_of(claim), *(quorum.labels for each in inherited for quorum in each.quorums)]
    own = protection_in(policy, cluster, name, labels, [reader.namespace(name)], release)
    return merge([own, *inherited])


def is_fresh_leftover(reader: ClusterReader, history: History, head: RecordHead, obj: Json) -> bool:
    """Whether the object exists only because of this record's attempt, which failed minutes ago."""
    if not (head.status == Status.FAILED or head.status.pending):
        return False
    good, record = history.last_good_before(head.revision), reader.record(head)
    if good and not record.is_install and reader.record(good).manifest.find(ObjectKey.of(obj)):
        return False
    contents = stakes.with_contents(reader, [obj])
    return made_by_fresh_attempt(contents, head, record, reader.now, reader.policy.cleanup_window)


def _installed(reader: ClusterReader, obj: Json, leaving: Collection[ReleaseRef]) -> Iterator[Guardian]:
    for owner in owners_of(reader, obj):
        history = owner.history
        # Helm purges the records of an uninstall that is under way, and may have done so since they were listed.
        with contextlib.suppress(RecordGone) if history.being_removed else contextlib.nullcontext():
            state = reader.state(history)
            yield Guardian(
                state.protection(reader.policy, reader.cluster.name),
                state.release(),
                owner.tie,
                is_leaving=history.being_removed or history.ref in leaving,
                approval=next(iter(history.newest.admitted_by), None),
                is_fresh_leftover=is_fresh_leftover(reader, history, owner.head, obj),
                is_guess=owner.is_guess,
            )


def _holds_listing(reader: ClusterReader, claim: Json) -> list[Hold]:
    """Newest first."""
    wanted = _identity(claim)
    standing = (h for h in reader.holds_with_data_in(wanted.key.namespace) if h.state(reader.now) != State.WITHDRAWN)
    listing = (hold for hold in standing if any(map(wanted.is_same_object, hold.spec.all_stakes.data)))
    return sorted(listing, key=lambda hold: hold.created, reverse=True)


def _is_release(guardian: Guardian, ref: ReleaseRef) -> bool:
    return guardian.release is not None and guardian.release.ref == ref


def _identity(claim: Json) -> DataObject:
    return DataObject(key=ObjectKey.of(claim), uid=dig(claim, "metadata", "uid"))
