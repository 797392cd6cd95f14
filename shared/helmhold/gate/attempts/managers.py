"""Describes what goes with a manager."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from helmhold.gate.attempts.causes import cause_of_manager_deletion, plain_manager_deletion
from helmhold.gate.attempts.releases import attempt_with_cause, remote_attempt
from helmhold.gate.verdict import Attempt
from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed
from helmhold.migrate.twins import is_being_renamed
from helmhold.model.base import Json, is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.policy import Protect
from helmhold.releases.reader import ClusterReader
from helmhold.releases.state import ReleaseState


def manager_parts(reader: ClusterReader, managed: Managed, user: str, with_namespace: str = "") -> list[Attempt]:
    """One attempt for each release that the manager's deletion removes, beginning with its own.

    `with_namespace` names the namespace whose deletion takes it, and every other manager there.
    """
    parts, waiting, seen = list[Attempt](), [managed], {managed.ref.key}
    while waiting:
        current = waiting.pop(0)
        if not current.manager.uninstalls_when_deleted(current.obj, current.related):
            continue
        for state in reader.states_of(current):
            part = attempt_with_cause(reader, state, cause_of_manager_deletion(state, current), user)
            if part.protection.protect == Protect.UNDO:
                staying = [obj for obj in reader.manager_objects if ObjectKey.of(obj).namespace != with_namespace]
                part = asking_about_a_move(part, current.obj, staying, reader.now)
            parts.append(part)
            children = list(_children(reader, state, seen))
            seen |= {child.ref.key for child in children}
            waiting += children
        cause = plain_manager_deletion(current)
        parts += [remote_attempt(reader, current, each, cause, user) for each in current.installed if each.remote]
    return parts


def asking_about_a_move(part: Attempt, obj: Json, managers: Sequence[Json], now: datetime) -> Attempt:
    """The data has to follow a rename, and only a Hold that waits for its answer can move it."""
    if not is_being_renamed(obj, managers, now):
        return part
    return replace(part, protection=part.protection.model_copy(update={"protect": Protect.DEFAULT}))


def _children(reader: ClusterReader, state: ReleaseState, seen: Collection[ObjectKey]) -> Iterator[Managed]:
    """The managers among a listed release's own objects, as in an app of apps. One can list itself."""
    for each in state.newest.manifest.of_kinds(APPLIERS) if state.history.ref.listed_in else ():
        if not each.kept and each.key not in seen and (obj := reader.get(each.key)) and not is_terminating(obj):
            yield reader.managed(obj)
