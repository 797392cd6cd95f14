"""Describes what the DELETE of one object would take with it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from helmhold.guard.attempts.releases import attempt_with_cause, is_fresh_leftover, remote_attempt, strongest
from helmhold.guard.pure.attempt import Attempt
from helmhold.guard.pure.causes import Cause, cause_of_manager_deletion, plain_manager_deletion
from helmhold.guard.pure.rules import exempt
from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed, object_ref
from helmhold.model.base import Json, is_terminating, labels_of
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, STATEFUL_SET, Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import ClaimPolicy
from helmhold.model.record import RecordHead
from helmhold.model.stakes import Stakes
from helmhold.model.text import counted
from helmhold.releases import stakes
from helmhold.releases.owners import named_releases, owners_of, releases_in
from helmhold.releases.pure.state import ReleaseState, protection_in
from helmhold.releases.reader import ClusterReader


def deletion_attempt(
    reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef] = ()
) -> Attempt | None:
    """None where no release has a stake. `leaving` are the releases whose uninstall may go ahead."""
    kind = Kind.of(obj)
    if kind in MANAGERS:
        parts = _manager_parts(reader, reader.managed(obj), user)
        first = next(iter(parts), None)
        return _as_deletion(obj, parts, Rule.MANAGER_DELETED, first.case.message, fix=first.case.fix) if first else None
    if kind == NAMESPACE:
        return _namespace_attempt(reader, obj, user, leaving)
    if kind == CRD and stakes.defined_kind(obj) in MANAGERS and (found := _manager_crd_attempt(reader, obj, user)):
        return found
    if kind in reader.policy.all_data_kinds or (kind == STATEFUL_SET and ClaimPolicy.of(obj).deleted_with_set):
        return _data_attempt(reader, obj, user, leaving)
    return None


def record_deletion_attempt(
    reader: ClusterReader, obj: Json, head: RecordHead, history: History, user: str
) -> Attempt | None:
    state = reader.state(history)
    message = (
        f"Helm's record of revision {head.revision} is being deleted directly. "
        "The objects stay, but Helm loses track of them."
    )
    part = attempt_with_cause(reader, state, Cause(Rule.RECORD_DELETED, message, False), user)
    untracked = part.case.model_copy(update={"stakes": Stakes(data=part.case.stakes.data)})
    fix = "To clear a stuck operation, roll back instead."
    return _as_deletion(obj, [replace(part, case=untracked)], Rule.RECORD_DELETED, message, fix=fix)


def _manager_parts(reader: ClusterReader, managed: Managed, user: str) -> list[Attempt]:
    if not managed.manager.uninstalls_when_deleted(managed.obj, managed.related):
        return []
    local = [
        attempt_with_cause(reader, state, cause_of_manager_deletion(state, managed), user)
        for state in reader.states_of(managed)
    ]
    cause = plain_manager_deletion(managed)
    remote = [remote_attempt(reader, managed, each, cause, user) for each in managed.installed if each.remote]
    return [*local, *remote]


def _namespace_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    name = ObjectKey.of(obj).name
    managers = [m for m in reader.manager_objects if ObjectKey.of(m).namespace == name]
    # A manager in the namespace is deleted, and uninstalls its release wherever that is.
    parts = [part for manager in managers for part in _manager_parts(reader, reader.managed(manager), user)]
    known = {release.ref for part in parts for release in part.case.releases} | set(leaving)
    claims = reader.all_of(CLAIM, name)
    for history in (
        *releases_in(reader, name),
        *named_releases(reader, [obj, *claims, *reader.all_of(STATEFUL_SET, name)]),
    ):
        if history.ref not in known and history.installed and not history.being_removed:
            known.add(history.ref)
            state = reader.state(history)
            parts.append(_part(reader, state, user, _data_in_namespace(reader, state, obj)))
    message = f"Deleting namespace {name} takes {counted(len(parts), 'Helm release')} with it."
    # Claims that an operator made for a release are in no manifest, and go all the same.
    contents = Stakes(data=stakes.describe(reader, [claim for claim in claims if not is_terminating(claim)]))
    return _as_deletion(obj, parts, Rule.NAMESPACE_DELETED, message, contents)


def _data_in_namespace(reader: ClusterReader, state: ReleaseState, namespace: Json) -> list[Json]:
    """`keep` means nothing here: the namespace takes everything."""
    name = ObjectKey.of(namespace).name
    live = stakes.live_objects(reader, state.newest.manifest.of_kinds(reader.policy.all_data_kinds))
    return [obj for obj in live if ObjectKey.of(obj).namespace == name or ObjectKey.of(obj) == ObjectKey.of(namespace)]


def _manager_crd_attempt(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    kind = stakes.defined_kind(obj)
    parts = [part for each in reader.all_of(kind) for part in _manager_parts(reader, reader.managed(each), user)]
    message = f"Deleting this CRD deletes every {kind.kind}, which uninstalls {counted(len(parts), 'release')}."
    fix = "To remove the controller and keep its releases, stop it first, or hand each release over."
    return _as_deletion(obj, parts, Rule.CRD_DELETED, message, Stakes(data=stakes.describe(reader, [obj])), fix)


def _data_attempt(reader: ClusterReader, obj: Json, user: str, leaving: Collection[ReleaseRef]) -> Attempt | None:
    key, owners = ObjectKey.of(obj), owners_of(reader, obj)
    if not owners:
        return _unowned_crd_attempt(reader, obj, user) if key.group_kind == CRD else None
    parts = []
    for owner in owners:
        if owner.history.ref not in leaving and not owner.history.being_removed:
            part = _part(reader, reader.state(owner.history), user, stakes.with_contents(reader, [obj]))
            fresh = is_fresh_leftover(reader, owner.history, owner.head, obj)
            parts.append(replace(part, takes_only_fresh_leftovers=fresh))
    rule = Rule.CRD_DELETED if key.group_kind == CRD else Rule.DATA_DELETED
    return _as_deletion(obj, parts, rule, f"{key}, which holds the release's data, is being deleted.")


def _unowned_crd_attempt(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    """Helm leaves no trace on a CRD from a subchart's crds/ folder, so any CRD in use may be a release's."""
    data = stakes.describe(reader, [obj])
    if data[0].instances == 0:
        return None
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.CRD_DELETED,
        operation=Operation.DELETE,
        message=f"Deleting {ObjectKey.of(obj)} deletes every {stakes.defined_kind(obj).kind} in the cluster.",
        requester=user,
        deleted=object_ref(obj),
        stakes=Stakes(data=data),
    )
    return Attempt(case, protection_in(reader.policy, reader.cluster.name, "", [labels_of(obj)], []))


def _part(reader: ClusterReader, state: ReleaseState, user: str, lost: Sequence[Json]) -> Attempt:
    """One release's share in a deletion that runs no uninstall."""
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.DATA_DELETED,
        operation=Operation.DELETE,
        message="",
        requester=user,
        release=state.release(),
        stakes=Stakes(data=stakes.describe(reader, lost)),
    )
    return Attempt(case, state.protection(reader.policy, reader.cluster.name))


def _as_deletion(
    obj: Json, parts: Sequence[Attempt], rule: Rule, message: str, more: Stakes | None = None, fix: str = ""
) -> Attempt | None:
    """One attempt for all the releases that a deletion takes, so that one answer covers them."""
    if not parts:
        return None
    counting = [part for part in parts if not exempt(part)]
    # Local releases first: the first release is the one that the Hold is named after.
    chosen = sorted(counting or parts, key=lambda part: [(bool(r.remote), str(r.ref)) for r in part.case.releases])
    first, *others = (release for part in chosen for release in part.case.releases)
    total = Stakes.total([more or Stakes(), *(part.case.stakes for part in chosen)])
    case = chosen[0].case.model_copy(
        update={
            "rule": rule,
            "operation": Operation.DELETE,
            "message": message,
            "fix": fix,
            "deleted": object_ref(obj),
            "release": first,
            "other_releases": tuple(others),
            "stakes": total,
        }
    )
    return replace(
        chosen[0],
        case=case,
        protection=strongest([part.protection for part in chosen]),
        side_effect=any(part.side_effect for part in chosen),
    )
