"""Cases that a person asks for by a release's name, with no attempt before them."""

from helmhold.guard.attempts.releases import manager_notes, remote_release, uninstall_stakes
from helmhold.managers import APPLIERS, MANAGERS
from helmhold.managers.base import Managed
from helmhold.model.case import Case, Operation, Release, Rule
from helmhold.model.errors import BadInput
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.quorum import Quorum
from helmhold.model.stakes import Stakes
from helmhold.model.text import listed
from helmhold.releases.listed import managers_named
from helmhold.releases.owners import releases_in
from helmhold.releases.pure.listed import listed_history
from helmhold.releases.reader import ClusterReader


def planned_work_case(
    reader: ClusterReader, name: str, namespace: str, user: str, manager_name: str | None = None
) -> Case:
    found = _find(reader, name, namespace, manager_name)
    # Two managers of one local release, in mid-rename, are no ambiguity here.
    release, managed, stakes = _only([each for each in found if each[0].remote] or found[:1])
    message = "Planned work: while this approval lasts, nothing that destroys the release or its data is held."
    case = _case(reader, Rule.PLANNED_WORK, Operation.PLANNED, message, user, release, managed, stakes)
    return case.model_copy(update={"quorums": _quorums(reader, release, managed) or None})


def _quorums(reader: ClusterReader, release: Release, managed: Managed | None) -> tuple[Quorum, ...]:
    if release.remote and managed:
        return reader.remote_protection(managed, release.namespace).quorums
    history = reader.history(release.ref)
    return reader.state(history).protection(reader.policy, reader.cluster.name).quorums if history else ()


def hand_over_case(
    reader: ClusterReader, name: str, namespace: str, user: str, manager_name: str | None = None
) -> Case:
    release, managed, _ = _only(_find(reader, name, namespace, manager_name))
    if managed:
        rest = "objects" if release.ref.listed_in else "history"
        message = f"{managed.ref} is to be removed. The release and its {rest} stay."
    elif release.deployment:
        message = f"The release is to be taken away from {release.deployment.name}. It and its history stay."
    else:
        raise BadInput(f"release {release} has no manager to remove")
    return _case(reader, Rule.HAND_OVER, Operation.HAND_OVER, message, user, release, managed, Stakes())


_Found = tuple[Release, Managed | None, Stakes]


def _find(reader: ClusterReader, name: str, namespace: str, manager_name: str | None) -> list[_Found]:
    """One entry for each manager of the release, or a single one if it has none."""
    found: list[_Found] = []
    histories = [h for h in releases_in(reader, namespace) if h.ref.name == name and h.installed]
    named = [obj for kind in APPLIERS for obj in managers_named(reader, ObjectKey.at(kind, name))]
    here = (h for h in map(listed_history, named) if h and namespace in (h.ref.home, reader.record(h.newest).namespace))
    # Helm's records stay behind when a manager that writes none takes a release over, so that manager comes first.
    for state in map(reader.state, [*here] or histories[:1]):
        stakes = uninstall_stakes(reader, state)
        found += [(state.release(m), m, stakes) for m in state.managers] or [(state.release(), None, stakes)]
    for obj in (*reader.manager_objects, *named) if not found or manager_name else ():
        for each in MANAGERS[Kind.of(obj)].installed(obj):
            if each.remote and each.ref.name == name and namespace in (each.namespace, each.ref.home):
                managed = reader.managed(obj)
                found.append((remote_release(managed, each), managed, Stakes()))
    if manager_name:
        found = [each for each in found if each[1] and manager_name in (each[1].ref.name, each[1].ref.path)]
    if not found:
        raise BadInput(f"there is no release {namespace}/{name}" + (f" under {manager_name}" if manager_name else ""))
    return found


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
