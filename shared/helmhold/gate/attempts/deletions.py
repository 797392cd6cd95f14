"""Describes what the DELETE of one object would take with it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from helmhold.guard.attempts.managers import manager_parts, marked_parts
from helmhold.guard.attempts.releases import attempt_with_cause, noting_unreadable
from helmhold.guard.attempts.upgrades import is_fresh_leftover
from helmhold.guard.pure.attempt import Attempt
from helmhold.guard.pure.causes import Cause
from helmhold.guard.pure.rules import exempt
from helmhold.managers import HELM_MANAGERS, MANAGERS
from helmhold.managers.base import object_ref
from helmhold.model.base import Json, annotations_of, is_terminating, labels_of
from helmhold.model.case import ORPHANING, Case, Operation, Release, Rule
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, DEPLOYMENT, NAMESPACE, STATEFUL_SET, VOLUME, Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import ManifestObject, holds_data
from helmhold.model.names import HELM_HOOK, PROTECT
from helmhold.model.policy import Protect
from helmhold.model.record import RecordHead
from helmhold.model.stakes import DataObject, Fate, Stakes, Tie
from helmhold.model.text import counted
from helmhold.model.users import GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER, SERVICE_ACCOUNT
from helmhold.releases import stakes
from helmhold.releases.data import defined_kind, has_living_controller, instances_in, release_data
from helmhold.releases.listed import managers_beside
from helmhold.releases.owners import (
    Owner,
    claim_of,
    is_copy,
    is_labelled_always,
    left_by,
    named_releases,
    owners_of,
    protection_of_claim,
    release_that_left,
    releases_in,
)
from helmhold.releases.pure.fates import Removal
from helmhold.releases.pure.state import ReleaseState, protection_in, strongest
from helmhold.releases.pure.volumes import claim_named_by, is_reclaimed_after
from helmhold.releases.reader import ClusterReader

_HOOK_FIX = "Helm replaces a hook each time it runs. Make the claim an ordinary object, or upgrade with --no-hooks."


def deletion_attempt(
    reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef] = ()
) -> Attempt | None:
    """None where no release has a stake. `leaving` are the releases whose uninstall may go ahead."""
    kind = Kind.of(obj)
    if kind in MANAGERS:
        parts = manager_parts(reader, reader.managed(obj), user)
        first = next(iter(parts), None)
        return _as_deletion(obj, parts, Rule.MANAGER_DELETED, first.case.message, fix=first.case.fix) if first else None
    if kind == NAMESPACE:
        return _namespace_attempt(reader, obj, user, leaving)
    if kind == CRD and defined_kind(obj) in MANAGERS and (found := _manager_crd_attempt(reader, obj, user)):
        return found
    is_data = holds_data(ManifestObject.of(obj), reader.policy.all_data_kinds)
    # The garbage collector's deletes are judged too, so an owner of any other kind cannot take claims either.
    if is_data or (kind.is_custom and len(stakes.with_contents(reader, [obj])) > 1):
        return _data_attempt(reader, obj, user, leaving)
    return None


def orphaning(attempt: Attempt) -> Attempt:
    """The same delete with --cascade=orphan. The claims that the object owns stay, with nothing to use them."""
    case = attempt.case
    owns_them = case.rule == Rule.DATA_DELETED and case.deleted and case.deleted.group_kind.is_custom
    data = tuple(
        item.model_copy(update={"fate": Fate.CUT_OFF}) if owns_them and item.key.group_kind == CLAIM else item
        for item in case.stakes.data
    )
    at_stake = case.stakes.model_copy(update={"data": data})
    return replace(attempt, case=case.model_copy(update={"target": ORPHANING, "stakes": at_stake}))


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
    untracked = part.case.model_copy(update={"stakes": Stakes(data=found.data, unreadable=found.unreadable)})
    # Deleting the record of a failed install cleans nothing up, and leaves its claims with no release.
    part = replace(part, case=untracked, takes_only_fresh_leftovers=False)
    fix = "To clear a stuck operation, roll back instead."
    return _as_deletion(obj, [part], Rule.RECORD_DELETED, message, fix=fix)


def _namespace_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    name = ObjectKey.of(obj).name
    managers = [m for kind in HELM_MANAGERS for m in reader.all_of(kind, name) if ObjectKey.of(m).namespace == name]
    workloads = [*reader.all_of(STATEFUL_SET, name), *reader.all_of(DEPLOYMENT, name)]
    managers += managers_beside(reader, workloads, name)
    # A manager in the namespace is deleted, and uninstalls its release wherever that is.
    parts = [part for manager in managers for part in manager_parts(reader, reader.managed(manager), user)]
    uninstalled = {release.ref for part in parts for release in part.case.releases}
    claims = [claim for claim in reader.all_of(CLAIM, name) if not is_terminating(claim)]
    hints = [obj, *claims, *workloads]
    found = {history.ref: history for history in (*releases_in(reader, name, hints), *named_releases(reader, hints))}
    for ref, history in found.items():
        if history.installed and not history.being_removed and ref not in leaving:
            part = _share_of_namespace(reader, history, name, user)
            parts += [part] if part and (part.case.stakes.data or ref not in uninstalled) else []
    count = len({release.ref for part in parts for release in part.case.releases})
    listed = {item.key for part in parts for item in part.case.stakes.data}
    for claim in (claim for claim in claims if ObjectKey.of(claim) not in listed):
        unowned = _parts_without_owner(reader, claim, [claim], user)
        parts += unowned or marked_parts(reader, claim, [claim], user, follow_owners=False)
    by_helm = not any(release.ref.listed_in for part in parts for release in part.case.releases)
    takes = counted(count, "Helm release" if by_helm else "release") if count else "protected claims"
    # Claims that an operator made for a release need not show any tie to it, and go all the same.
    contents = Stakes(data=stakes.describe(reader, claims))
    return _as_deletion(
        obj, parts, Rule.NAMESPACE_DELETED, f"Deleting namespace {name} takes {takes} with it.", contents
    )


def _share_of_namespace(reader: ClusterReader, history: History, name: str, user: str) -> Attempt | None:
    """None for a release that the namespace's objects only name, as copies of its own objects do."""
    contents = reader.record(history.newest)
    removal = Removal.of_namespace(name, contents)
    is_here = name in contents.manifest.namespaces() or contents.manifest.find(ObjectKey.at(NAMESPACE, name))
    if not is_here and (history.ref.storage_namespace != name or is_copy(reader, history)):
        return None
    pieces = [*release_data(reader, contents, removal), *instances_in(reader, contents, name)]
    return _part(reader, reader.state(history), user, stakes.describe_fates(reader, pieces, removal))


def _manager_crd_attempt(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    kind = defined_kind(obj)
    parts = [part for each in reader.all_of(kind) for part in manager_parts(reader, reader.managed(each), user)]
    message = f"Deleting this CRD deletes every {kind.kind}, which uninstalls {counted(len(parts), 'release')}."
    fix = "To remove the controller and keep its releases, stop it first, or hand each release over."
    return _as_deletion(obj, parts, Rule.CRD_DELETED, message, Stakes(data=stakes.describe(reader, [obj])), fix)


def _data_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    key, owners = ObjectKey.of(obj), owners_of(reader, obj)
    if not owners and key.group_kind == CRD:
        return _unowned_crd_attempt(reader, obj, user)
    parts = _data_parts(reader, obj, claim_of(reader, obj), owners, user, leaving)
    if not owners and key.group_kind not in (CLAIM, VOLUME, NAMESPACE):
        # An object that an operator made is in no manifest, and only its claims lead to a release.
        for claim in (each for each in stakes.with_contents(reader, [obj]) if Kind.of(each) == CLAIM):
            parts += _data_parts(reader, claim, claim, owners_of(reader, claim), user, leaving)
    is_operator = user.startswith(SERVICE_ACCOUNT) and user not in (GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER)
    if parts and (key.group_kind == CLAIM or not owners) and is_operator and has_living_controller(reader, obj):
        parts = [replace(part, by_its_operator=True) for part in parts]
    whose = "the release's data" if any(part.case.release for part in parts) else "protected data"
    message = f"{key}, which holds {whose}, is being deleted."
    if user == GARBAGE_COLLECTOR:
        message += " Its owner is gone, so the garbage collector keeps trying until its ownerReferences are removed."
    rule = Rule.CRD_DELETED if key.group_kind == CRD else Rule.DATA_DELETED
    return _as_deletion(obj, parts, rule, message, fix=_HOOK_FIX if HELM_HOOK in annotations_of(obj) else "")


def volume_update_attempt(reader: ClusterReader, old: Json, new: Json, user: str) -> Attempt | None:
    """None unless the edit makes Kubernetes reclaim a volume that holds a release's data."""
    wanted = claim_named_by(new)
    if not wanted or not is_reclaimed_after(old, new, reader.get(ObjectKey.of(wanted))):
        return None
    # The claim that has used the volume may be long gone. Its name still says whose data this is.
    former = claim_named_by(old) or wanted
    live = reader.get(ObjectKey.of(former))
    claim = live if live and live["metadata"]["uid"] == former["metadata"]["uid"] else former
    owners = owners_of(reader, claim) or owners_of(reader, old)
    message = f"This edit of {ObjectKey.of(new)} makes Kubernetes reclaim it, which wipes its data."
    fix = "To bind the volume to another claim, keep the reclaim policy Retain and remove spec.claimRef.uid."
    attempt = _as_deletion(new, _data_parts(reader, new, claim, owners, user), Rule.VOLUME_RECLAIMED, message, fix=fix)
    return attempt and replace(attempt, case=attempt.case.model_copy(update={"operation": Operation.UPDATE}))


def _data_parts(
    reader: ClusterReader,
    obj: Json,
    claim: Json | None,
    owners: Sequence[Owner],
    user: str,
    leaving: Collection[ReleaseRef] = (),
) -> list[Attempt]:
    """A release whose uninstall is under way no longer has a say. The Hold that approved it still does."""
    lost = stakes.with_contents(reader, [obj])
    parts = [
        replace(
            _part(reader, reader.state(owner.history), user, stakes.describe(reader, lost)),
            takes_only_fresh_leftovers=is_fresh_leftover(reader, owner.history, owner.head, obj),
        )
        for owner in owners
        if owner.history.ref not in leaving and not owner.history.being_removed
    ]
    if not owners:
        unowned = _parts_without_owner(reader, claim, lost, user) if claim else []
        return unowned or marked_parts(reader, obj, lost, user)
    is_guarded = any(not exempt(part) for part in parts)
    if not claim or is_guarded or (parts and labels_of(claim).get(PROTECT) != Protect.ALWAYS):
        return parts
    return [*parts, *_parts_without_owner(reader, claim, lost, user)]


def _parts_without_owner(reader: ClusterReader, claim: Json, lost: Sequence[Json], user: str) -> list[Attempt]:
    """A claim that no installed release has is still protected if a Hold has listed it, or by its label."""
    holds = left_by(reader, claim)
    if not holds and not is_labelled_always(reader, claim):
        return []
    data = tuple(item.model_copy(update={"tie": Tie.LEFT if holds else None}) for item in stakes.describe(reader, lost))
    release = release_that_left(claim, holds)
    history = reader.history(release.ref) if release and not release.remote else None
    if history and history.installed and not history.being_removed:
        return [_part(reader, reader.state(history), user, data)]
    gone = release.model_copy(update={"uninstalled": True, "manager": None}) if release else None
    return [Attempt(_case(reader, user, gone, Stakes(data=data)), protection_of_claim(reader, claim, holds))]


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
    return Attempt(case, protection_in(reader.policy, reader.cluster.name, "", [labels_of(obj)], []))


def _part(reader: ClusterReader, state: ReleaseState, user: str, data: Sequence[DataObject]) -> Attempt:
    """One release's share in a deletion that runs no uninstall."""
    case = _case(reader, user, state.release(), noting_unreadable(reader, state, Stakes(data=tuple(data))))
    return Attempt(case, state.protection(reader.policy, reader.cluster.name))


def _case(reader: ClusterReader, user: str, release: Release | None, at_stake: Stakes) -> Case:
    return Case(
        cluster=reader.cluster.name,
        rule=Rule.DATA_DELETED,
        operation=Operation.DELETE,
        message="",
        requester=user,
        release=release,
        stakes=at_stake,
    )


def _as_deletion(
    obj: Json, parts: Sequence[Attempt], rule: Rule, message: str, more: Stakes | None = None, fix: str = ""
) -> Attempt | None:
    """One attempt for all the releases that a deletion takes, so that one answer covers them."""
    if not parts:
        return None
    counting = [part for part in parts if not exempt(part)]
    chosen = sorted(counting or parts, key=_naming_order)
    distinct = {(r.ref, r.remote, r.remote and r.manager): r for part in reversed(chosen) for r in part.case.releases}
    releases = sorted(distinct.values(), key=_release_order)
    total = Stakes.total([more or Stakes(), *(_attributed(part.case, len(releases)) for part in chosen)])
    case = chosen[0].case.model_copy(
        update={
            "rule": rule,
            "operation": Operation.DELETE,
            "message": message,
            "fix": fix,
            "deleted": object_ref(obj),
            "release": next(iter(releases), None),
            "other_releases": tuple(releases[1:]),
            "stakes": total,
        }
    )
    return replace(
        chosen[0],
        case=case,
        protection=strongest([part.protection for part in chosen]).with_quorums(
            quorum for part in chosen for quorum in part.protection.quorums
        ),
        side_effect=any(part.side_effect for part in chosen),
    )


def _naming_order(part: Attempt) -> tuple[object, ...]:
    return not part.case.release, [_release_order(release) for release in part.case.releases]


def _release_order(release: Release) -> tuple[bool, bool, str]:
    """The Hold is named after the first release, so one with records in this cluster comes first."""
    return bool(release.uninstalled), bool(release.remote), str(release.ref)


def _attributed(case: Case, releases: int) -> Stakes:
    """`undo` and `purge` go by release, and once the records are gone only the Hold knows whose claim is whose."""
    if releases < 2 or not case.release:
        return case.stakes
    data = tuple(item.model_copy(update={"release": case.release.ref}) for item in case.stakes.data)
    return case.stakes.model_copy(update={"data": data})
