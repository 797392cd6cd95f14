"""Describes what goes with a manager, and what is lost with an object whose manager is out of sight."""

from collections.abc import Collection, Iterator, Sequence

from helmhold.guard.attempts.releases import attempt_with_cause, remote_attempt
from helmhold.guard.pure.attempt import Attempt
from helmhold.guard.pure.causes import cause_of_manager_deletion, plain_manager_deletion
from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed
from helmhold.model.base import Json, is_terminating
from helmhold.model.case import Case, ManagerNotes, Operation, Rule
from helmhold.model.keys import ObjectKey
from helmhold.model.stakes import Stakes
from helmhold.releases import stakes
from helmhold.releases.owners import claim_of, marking_manager, protection_of_claim
from helmhold.releases.pure.state import ReleaseState
from helmhold.releases.reader import ClusterReader


def manager_parts(reader: ClusterReader, managed: Managed, user: str) -> list[Attempt]:
    """One attempt for each release that the manager's deletion removes, beginning with its own."""
    parts, waiting, seen = list[Attempt](), [managed], {managed.ref.key}
    while waiting:
        current = waiting.pop(0)
        if not current.manager.uninstalls_when_deleted(current.obj, current.related):
            continue
        for state in reader.states_of(current):
            parts.append(attempt_with_cause(reader, state, cause_of_manager_deletion(state, current), user))
            children = list(_children(reader, state, seen))
            seen |= {child.ref.key for child in children}
            waiting += children
        cause = plain_manager_deletion(current)
        parts += [remote_attempt(reader, current, each, cause, user) for each in current.installed if each.remote]
    return parts


def _children(reader: ClusterReader, state: ReleaseState, seen: Collection[ObjectKey]) -> Iterator[Managed]:
    """The managers among a listed release's own objects, as in an app of apps. One can list itself."""
    for each in state.newest.manifest.of_kinds(APPLIERS) if state.history.ref.listed_in else ():
        if not each.kept and each.key not in seen and (obj := reader.get(each.key)) and not is_terminating(obj):
            yield reader.managed(obj)


def marked_parts(
    reader: ClusterReader, obj: Json, lost: Sequence[Json], user: str, follow_owners: bool = True
) -> list[Attempt]:
    """Data that no release here lists is protected by its mark, as in a cluster that is only deployed to."""
    if not (manager := marking_manager(reader, obj, follow_owners)):
        return []
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.DATA_DELETED,
        operation=Operation.DELETE,
        message="",
        requester=user,
        stakes=Stakes(data=stakes.describe(reader, lost)),
        manager_notes=ManagerNotes(unseen=APPLIERS[manager.group_kind].unseen_note(manager)),
    )
    return [Attempt(case, protection_of_claim(reader, claim_of(reader, obj) or obj))]
