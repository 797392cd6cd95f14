"""Cases that a person asks for by a release's name, with no attempt before them."""

from collections.abc import Iterator, Sequence

from helmhold.gate.attempts.deletions import deletion_attempt
from helmhold.gate.attempts.releases import manager_notes, remote_release, uninstall_stakes
from helmhold.managers import APPLIERS, MANAGERS
from helmhold.managers.base import Managed, object_ref
from helmhold.model.base import Json, digest
from helmhold.model.case import Case, ObjectRef, Operation, Release, Rule
from helmhold.model.errors import BadInput
from helmhold.model.history import History
from helmhold.model.intent import Intent
from helmhold.model.intent_state import stand_in_for
from helmhold.model.keys import CLAIM, Kind, ObjectKey, ReleaseRef
from helmhold.model.quorum import Quorum
from helmhold.model.record import RecordHead
from helmhold.model.stakes import Stakes
from helmhold.model.text import listed
from helmhold.releases.guardians import removal_protection
from helmhold.releases.listed import managers_named
from helmhold.releases.listings import listed_history
from helmhold.releases.locating import releases_in
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import merge
from helmhold.releases.stakes import describe


def planned_work_case(reader: ClusterReader, name: str, namespace: str, user: str, manager_name: str | None) -> Case:
    found = _find(reader, name, namespace, manager_name)
    # Two managers of one local release, in mid-rename, are no ambiguity here.
    release, managed, stakes = _only([each for each in found if each[0].remote] or found[:1])
    message = "Planned work: while this approval lasts, nothing that destroys the release or its data is held."
    case = _case(reader, Rule.PLANNED_WORK, Operation.PLANNED, message, user, release, managed, stakes)
    return case.model_copy(update={"quorums": _quorums(reader, release, managed, stakes) or None})


def _quorums(reader: ClusterReader, release: Release, managed: Managed | None, stakes: Stakes) -> tuple[Quorum, ...]:
    if release.remote and managed:
        return reader.remote_protection(managed, release).quorums
    history = reader.history(release.ref)
    return removal_protection(reader, reader.state(history), stakes).quorums if history else ()


def hand_over_case(reader: ClusterReader, name: str, namespace: str, user: str, manager_name: str | None) -> Case:
    release, managed, _ = _only(_find(reader, name, namespace, manager_name))
    if managed:
        rest = "objects" if release.ref.listed_in else "history"
        message = f"{managed.ref} is to be removed. The release and its {rest} stay."
    elif release.deployment:
        message = f"The release is to be taken away from {release.deployment.name}. It and its history stay."
    else:
        raise BadInput(f"release {release} has no manager to remove")
    return _case(reader, Rule.HAND_OVER, Operation.HAND_OVER, message, user, release, managed, Stakes())


def replacement_case(reader: ClusterReader, ref: ReleaseRef | None, deleted: Sequence[Json], user: str) -> Case:
    """The same objects give the same Hold, so a second approver can run the same command as the first."""
    first, history = object_ref(deleted[0]), reader.history(ref) if ref else None
    attempts = (deletion_attempt(reader, obj, user) for obj in deleted if not RecordHead.of(obj))
    protections = [attempt.protection for attempt in attempts if attempt]
    release = None
    if history:
        state = reader.state(history)
        protections.append(state.protection(reader.policy, reader.cluster.name))
        # The command takes the snapshot itself, so to remediate this is a release that it need not secure.
        release = state.release().model_copy(update={"uninstalled": True, "manager": None})
    return Case(
        cluster=reader.cluster.name,
        rule=Rule.REPLACE,
        operation=Operation.REPLACE,
        message="These are in the way of what is being brought back. They are saved first, and their volumes are kept.",
        requester=user,
        release=release,
        deleted=None if release else first,
        target=digest(sorted(obj["metadata"]["uid"] for obj in deleted)),
        stakes=Stakes(data=describe(reader, deleted)),
        quorums=merge(protections).quorums or None,
    )


_Found = tuple[Release, Managed | None, Stakes]


def _find(reader: ClusterReader, name: str, namespace: str, manager_name: str | None) -> list[_Found]:
    """One entry for each manager of the release, or a single one if it has none."""
    found: list[_Found] = []
    for state in map(reader.state, _local(reader, name, namespace)):
        stakes = uninstall_stakes(reader, state)
        found += [(state.release(m), m, stakes) for m in state.managers] or [(state.release(), None, stakes)]
    if not found or manager_name:
        found += _remote(reader, name, namespace)
    if manager_name:
        found = [each for each in found if each[1] and manager_name in (each[1].ref.name, each[1].ref.path)]
    if not found:
        raise BadInput(f"there is no release {namespace}/{name}" + (f" under {manager_name}" if manager_name else ""))
    return found


def releases_named(reader: ClusterReader, intent: Intent) -> list[Release]:
    """The ones that `allow` would choose from or, failing that, the one whose manager is in that namespace."""
    name, namespace = intent.spec.release, intent.release_namespace
    local = [reader.state(history).release() for history in _local(reader, name, namespace)]
    found = local or [release for release, _, _ in _remote(reader, name, namespace)] or _beside(reader, name, namespace)
    return [*found, *_stand_ins(reader, intent)]


def _stand_ins(reader: ClusterReader, intent: Intent) -> Iterator[Release]:
    """An Intent gives no API group, so each kind of that name is looked at."""
    if not intent.spec.own_kinds:
        return
    served = reader.once("served kinds", reader.kube.served_kinds)
    for kind in (kind for kind in (CLAIM, *served) if kind.kind in intent.spec.own_kinds):
        namespace = intent.release_namespace if reader.kube.is_namespaced(kind) else ""
        if live := reader.metadata_if_allowed(key := ObjectKey.at(kind, intent.spec.release, namespace)):
            yield stand_in_for(ObjectRef(**dict(key), uid=live["metadata"]["uid"]))


def _beside(reader: ClusterReader, name: str, namespace: str) -> list[Release]:
    found = []
    managers = (*reader.manager_objects, *_appliers(reader, name))
    for obj in (each for each in managers if ObjectKey.of(each).namespace == namespace):
        for each in (each for each in MANAGERS[Kind.of(obj)].installed(obj) if each.ref.name == name):
            if each.remote:
                found.append(remote_release(reader.managed(obj), each))
            elif (history := reader.history(each.ref)) and history.installed:
                found.append(reader.state(history, reader.managed(obj)).release())
    # Releases of one name in several namespaces are different things, and the Intent does not say which it means.
    return found if len({release.namespace for release in found}) == 1 else []


def _local(reader: ClusterReader, name: str, namespace: str) -> list[History]:
    histories = [h for h in releases_in(reader, namespace) if h.ref.name == name and h.installed]
    listings = filter(None, map(listed_history, _appliers(reader, name)))
    here = [h for h in listings if namespace in (h.ref.home, reader.record(h.newest).namespace)]
    # Helm's records stay behind when a manager that writes none takes a release over, so that manager comes first.
    return here or histories[:1]


def _remote(reader: ClusterReader, name: str, namespace: str) -> Iterator[_Found]:
    for obj in (*reader.manager_objects, *_appliers(reader, name)):
        for each in MANAGERS[Kind.of(obj)].installed(obj):
            if each.remote and each.ref.name == name and namespace in (each.namespace, each.ref.home):
                managed = reader.managed(obj)
                yield remote_release(managed, each), managed, Stakes()


def _appliers(reader: ClusterReader, name: str) -> list[Json]:
    return [obj for kind in APPLIERS for obj in managers_named(reader, ObjectKey.at(kind, name))]


def _only(found: list[_Found]) -> _Found:
    if len(found) > 1:
        managers = listed([managed.ref.path for _, managed, _ in found if managed])
        raise BadInput(f"{found[0][0]} has several managers ({managers}); choose one with --manager")
    return found[0]


def _case(
    reader: ClusterReader,
    rule: Rule,
    operation: Operation,
    message: str,
    user: str,
    release: Release,
    managed: Managed | None,
    stakes: Stakes,
) -> Case:
    history = None if managed else reader.history(release.ref)
    return Case(
        cluster=reader.cluster.name,
        rule=rule,
        operation=operation,
        message=message,
        requester=user,
        release=release,
        # Each request is a case of its own.
        target=reader.now.isoformat(),
        stakes=stakes,
        manager_notes=manager_notes(managed, reader.state(history) if history else None),
    )
