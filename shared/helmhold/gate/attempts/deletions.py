"""Reads what the DELETE of one object would take with it. `parts` decides what that adds up to."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from helmhold.gate.attempts.cascades import with_cascade
from helmhold.gate.attempts.causes import Cause
from helmhold.gate.attempts.circumstances import circumstances_of
from helmhold.gate.attempts.managers import manager_parts
from helmhold.gate.attempts.parts import as_deletion, data_deletion, namespace_deletion, part_of
from helmhold.gate.attempts.releases import attempt_with_cause, noting_unreadable
from helmhold.gate.attempts.severing import address_lost_with, addresses_lost_in
from helmhold.gate.attempts.syncs import prune_attempt
from helmhold.gate.attempts.unreleased import guards_itself, is_routine_cleanup, own_guardian, self_guarding_in
from helmhold.gate.routine import Circumstances, Occasion
from helmhold.gate.verdict import Attempt
from helmhold.managers import HELM_MANAGERS, MANAGERS
from helmhold.managers.base import object_ref
from helmhold.model.base import Json, annotations_of, dig, is_terminating, labels_of
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.gitops import is_gitops_account
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, DEPLOYMENT, NAMESPACE, SERVICE, STATEFUL_SET, Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import ManifestObject, holds_data
from helmhold.model.names import BINDERS, HELM_RELEASE_NAME, SERVICE_ACCOUNT
from helmhold.model.policy import NO_RELEASE
from helmhold.model.record import RecordHead
from helmhold.model.stakes import Lost, Stakes
from helmhold.model.text import counted
from helmhold.releases import stakes
from helmhold.releases.data import defined_kind, instances_in, release_data
from helmhold.releases.fates import Removal
from helmhold.releases.guardians import share_of
from helmhold.releases.listed import managers_beside
from helmhold.releases.locating import named_releases, releases_in
from helmhold.releases.outside import destroys_outside, outside_in
from helmhold.releases.owners import is_copy, owners_of
from helmhold.releases.reader import ClusterReader
from helmhold.releases.reclaiming import claim_named_by, is_reclaimed_after
from helmhold.releases.shares import OWNING_TIES, Guardian
from helmhold.releases.state import protection_in


def deletion_attempt(
    reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef] = ()
) -> Attempt | None:
    """None where no release has a stake. `leaving` are the releases whose uninstall may go ahead."""
    found = with_cascade(reader, obj, user, lambda each: _own_attempt(reader, each, user, leaving))
    return found or prune_attempt(reader, obj, user)


def _own_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    kind = Kind.of(obj)
    if kind in MANAGERS:
        parts = manager_parts(reader, reader.managed(obj), user)
        first = next(iter(parts), None)
        return as_deletion(obj, parts, Rule.MANAGER_DELETED, first.case.message, fix=first.case.fix) if first else None
    if kind == NAMESPACE:
        return _namespace_attempt(reader, obj, user, leaving)
    if kind == SERVICE and (found := _address_attempt(reader, obj, user, leaving)):
        return found
    if kind == CRD and defined_kind(obj) in MANAGERS and (found := _manager_crd_attempt(reader, obj, user)):
        return found
    is_data = holds_data(ManifestObject.of(obj), reader.policy.all_data_kinds) or destroys_outside(reader, obj)
    # The garbage collector's deletes are judged too, so an owner of any other kind cannot take claims either.
    if is_data or (kind.is_custom and len(stakes.with_contents(reader, [obj])) > 1):
        return _data_attempt(reader, obj, user, leaving)
    return None


def record_deletion_attempt(
    reader: ClusterReader, obj: Json, head: RecordHead, history: History, user: str
) -> Attempt | None:
    if is_copy(reader, history):
        return None
    state = reader.state(history)
    message = (
        f"Helm's record of revision {head.revision} is being deleted directly. "
        "The objects stay, but Helm loses track of them."
    )
    part = attempt_with_cause(reader, state, Cause(Rule.RECORD_DELETED, message, False), user)
    found = part.case.stakes
    data = tuple(item for item in found.data if item.lost != Lost.ADDRESS)
    untracked = part.case.model_copy(update={"stakes": Stakes(data=data, unreadable=found.unreadable)})
    # Deleting the record of a failed install cleans nothing up, and leaves its claims with no release.
    part = replace(part, case=untracked, takes_only_fresh_leftovers=False)
    fix = "To clear a stuck operation, roll back instead."
    return as_deletion(obj, [part], Rule.RECORD_DELETED, message, fix=fix)


def _namespace_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    name = ObjectKey.of(obj).name
    managers = [m for kind in HELM_MANAGERS for m in reader.all_of(kind, name) if ObjectKey.of(m).namespace == name]
    workloads = [*reader.all_of(STATEFUL_SET, name), *reader.all_of(DEPLOYMENT, name)]
    managers += managers_beside(reader, workloads, name)
    # A manager in the namespace is deleted, and uninstalls its release wherever that is.
    parts = [part for manager in managers for part in manager_parts(reader, reader.managed(manager), user, name)]
    uninstalled = {release.ref for part in parts for release in part.case.releases}
    claims = [claim for claim in reader.all_of(CLAIM, name) if not is_terminating(claim)]
    hints = [obj, *claims, *workloads]
    found = {history.ref: history for history in (*releases_in(reader, name, hints), *named_releases(reader, hints))}
    for ref, history in found.items():
        if history.installed and not history.being_removed and ref not in leaving:
            part = _part_in_namespace(reader, history, name, user)
            parts += [part] if part and (part.case.stakes.data or ref not in uninstalled) else []
    parts += _other_guardians_parts(reader, claims, parts, user, leaving)
    guarded = self_guarding_in(reader, obj, user)
    parts += _self_guarding_parts(reader, guarded, parts, user, leaving)
    parts += _unreleased_addresses(reader, reader.readable(SERVICE, name), user)
    if unread := outside_in(reader, name)[1]:
        guardian = Guardian(protection_in(reader.policy, reader.cluster.name, name, [], [obj], NO_RELEASE))
        parts.append(part_of(guardian, Stakes(data=tuple(unread)), reader.cluster.name, user))
    return namespace_deletion(obj, parts, Stakes(data=stakes.describe(reader, [*claims, *guarded])))


def _self_guarding_parts(
    reader: ClusterReader, objects: Sequence[Json], parts: Sequence[Attempt], user: str, leaving: Collection[ReleaseRef]
) -> list[Attempt]:
    """For those of a namespace's objects that no part of its deletion lists yet."""
    counted_in = {item.key for part in parts for item in part.case.stakes.data}
    others = (obj for obj in objects if ObjectKey.of(obj) not in counted_in)
    return [part for obj in others for part in _parts_of(reader, _guardians_of(reader, obj, leaving), [obj], user)]


def _guardians_of(reader: ClusterReader, obj: Json, leaving: Collection[ReleaseRef]) -> list[Guardian]:
    """Of an object that guards itself where nothing else does."""
    share = share_of(reader, obj, leaving)
    return share.asking if share.guardians else [own_guardian(reader, obj)]


def _other_guardians_parts(
    reader: ClusterReader, claims: Sequence[Json], parts: Sequence[Attempt], user: str, leaving: Collection[ReleaseRef]
) -> list[Attempt]:
    """For whoever has a claim on one of a namespace's claims, and has no part in its deletion yet."""
    # An uninstall that is under way has no say, so the Hold that approved it speaks for the claims that it leaves.
    parts = [part for part in parts if not part.under_way]
    counted_in = {release.ref for part in parts for release in part.case.releases}
    owned = {item.key for part in parts for item in part.case.stakes.data if item.tie in OWNING_TIES}
    others = []
    for claim in claims:
        for guardian in share_of(reader, claim, leaving).asking:
            is_counted = guardian.release and guardian.release.ref in counted_in
            yields = guardian.is_stand_in and ObjectKey.of(claim) in owned
            if not (is_counted or yields):
                others += _parts_of(reader, [guardian], [claim], user)
    return others


def _part_in_namespace(reader: ClusterReader, history: History, name: str, user: str) -> Attempt | None:
    """None for a release that the namespace's objects only name, as copies of its own objects do."""
    contents = reader.record(history.newest)
    removal = Removal.of_namespace(name, contents)
    is_here = name in contents.manifest.namespaces() or contents.manifest.find(ObjectKey.at(NAMESPACE, name))
    if not is_here and (history.ref.storage_namespace != name or is_copy(reader, history)):
        return None
    pieces = [*release_data(reader, contents, removal), *instances_in(reader, contents, name)]
    state = reader.state(history)
    data = (*stakes.describe_fates(reader, pieces, removal), *addresses_lost_in(reader, contents, removal))
    at_stake = noting_unreadable(reader, history.ref, Stakes(data=data))
    guardian = Guardian(state.protection(reader.policy, reader.cluster.name), state.release())
    return part_of(guardian, at_stake, reader.cluster.name, user)


def _address_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    """Only for a delete by itself. One within an upgrade, an uninstall or a sync would be refused halfway."""
    if not (lost := address_lost_with(reader, obj)):
        return None
    key = ObjectKey.of(obj)

    def still_wants_it(history: History) -> bool:
        if history.ref.listed_in:
            # A manager lists an object until it has pruned it, and can do that as any service account.
            return not user.startswith(SERVICE_ACCOUNT)
        return reader.record(history.newest).manifest.find(key) is not None

    wanting = {owner.history.ref for owner in owners_of(reader, obj) if still_wants_it(owner.history)}
    guardians = (each for each in share_of(reader, obj, leaving).asking if each.release and each.release.ref in wanting)
    parts = [part_of(each, Stakes(data=(lost,)), reader.cluster.name, user) for each in guardians]
    # Any other controller deletes only the Services that it has made itself.
    if is_gitops_account(user) or not user.startswith(SERVICE_ACCOUNT):
        parts += _unreleased_addresses(reader, [obj], user)
    message = f"{key} is being deleted, which gives up its LoadBalancer's address."
    fix = "To keep the address, reserve it at your provider and name it in the Service first."
    return as_deletion(obj, parts, Rule.DATA_DELETED, message, fix=fix)


def _unreleased_addresses(reader: ClusterReader, services: Sequence[Json], user: str) -> list[Attempt]:
    """Unlike a volume, an address cannot be kept, so it is asked about even where no release has it."""
    alone = (obj for obj in services if not dig(obj, "metadata", "ownerReferences"))
    found = ((obj, address_lost_with(reader, obj)) for obj in alone if HELM_RELEASE_NAME not in annotations_of(obj))
    return [
        part_of(own_guardian(reader, obj), Stakes(data=(lost,)), reader.cluster.name, user)
        for obj, lost in found
        if lost and not owners_of(reader, obj)
    ]


def _manager_crd_attempt(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    kind = defined_kind(obj)
    parts = [part for each in reader.all_of(kind) for part in manager_parts(reader, reader.managed(each), user)]
    message = f"Deleting this CRD deletes every {kind.kind}, which uninstalls {counted(len(parts), 'release')}."
    fix = (
        "To remove the controller and keep its releases, hand each release over first: helmhold hand-over RELEASE -n NS"
    )
    return as_deletion(obj, parts, Rule.CRD_DELETED, message, Stakes(data=stakes.describe(reader, [obj])), fix)


def _data_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    key, owners = ObjectKey.of(obj), owners_of(reader, obj)
    if not owners and key.group_kind == CRD:
        return _unowned_crd_attempt(reader, obj, user)
    lost = stakes.with_contents(reader, [obj])
    is_self_guarding = not owners and guards_itself(reader, obj, user)
    guardians = _guardians_of(reader, obj, leaving) if is_self_guarding else share_of(reader, obj, leaving).asking
    parts = _parts_of(reader, guardians, lost, user)
    # The claims that go with it have guardians of their own, and only they lead to a release from what an operator
    # made. An uninstall that was let through has heard them already. So has the upgrade that drops a CRD.
    has_heard_them = owners and (not parts or key.group_kind == CRD)
    contents = [each for each in lost if Kind.of(each) == CLAIM and ObjectKey.of(each) != key]
    for claim in [] if has_heard_them else contents:
        guardians = share_of(reader, claim, leaving).asking
        parts += _parts_of(reader, [each for each in guardians if not (owners and each.is_stand_in)], [claim], user)
    if not (attempt := data_deletion(obj, parts, user, destroys_outside(reader, obj))):
        return None
    if not is_self_guarding:
        return replace(attempt, circumstances=circumstances_of(reader, obj, user))
    is_cleanup = is_routine_cleanup(reader, obj, user)
    return replace(attempt, circumstances=Circumstances(Occasion.CLEANS_UP) if is_cleanup else None)


def volume_update_attempt(reader: ClusterReader, old: Json, new: Json, user: str) -> Attempt | None:
    """None unless the edit makes Kubernetes reclaim a volume that holds a release's data."""
    wanted = claim_named_by(new)
    # A binding is nobody's edit, so there is nobody to ask. The volume is kept.
    if user in BINDERS or not wanted or not is_reclaimed_after(old, new, reader.get(ObjectKey.of(wanted))):
        return None
    # The claim that has used the volume may be long gone. Its name still says whose data this is.
    former = claim_named_by(old) or wanted
    live = reader.get(ObjectKey.of(former))
    claim = live if live and live["metadata"]["uid"] == former["metadata"]["uid"] else former
    # A chart can also list the volume itself.
    guardians = [*share_of(reader, claim).asking, *share_of(reader, old).asking]
    parts = _parts_of(reader, guardians, stakes.with_contents(reader, [new]), user)
    message = f"This edit of {ObjectKey.of(new)} makes Kubernetes reclaim it, which wipes its data."
    fix = "To bind the volume to another claim, keep the reclaim policy Retain and remove spec.claimRef.uid."
    attempt = as_deletion(new, parts, Rule.VOLUME_RECLAIMED, message, fix=fix)
    return attempt and replace(attempt, case=attempt.case.model_copy(update={"operation": Operation.UPDATE}))


def _parts_of(reader: ClusterReader, guardians: Sequence[Guardian], lost: Sequence[Json], user: str) -> list[Attempt]:
    at_stake = Stakes(data=stakes.describe(reader, lost)) if guardians else Stakes()
    parts = []
    for guardian in guardians:
        its_stakes = noting_unreadable(reader, guardian.release.ref, at_stake) if guardian.release else at_stake
        parts.append(part_of(guardian, its_stakes, reader.cluster.name, user))
    return parts


def _unowned_crd_attempt(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    """Helm leaves no trace on a CRD from a subchart's crds/ folder, so any CRD in use may be a release's."""
    data = stakes.describe(reader, stakes.with_contents(reader, [obj]) or [obj])
    if data[0].instances == 0:
        return None
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.CRD_DELETED,
        operation=Operation.DELETE,
        message=f"Deleting {ObjectKey.of(obj)} deletes every {defined_kind(obj).kind} in the cluster.",
        requester=user,
        deleted=object_ref(obj),
        stakes=Stakes(data=data),
    )
    return Attempt(case, protection_in(reader.policy, reader.cluster.name, "", [labels_of(obj)], [], NO_RELEASE))
