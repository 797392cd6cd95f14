"""Finds the commit behind a Hold."""

from collections.abc import Iterator

from helmhold.adapters.kubernetes import ApiError
from helmhold.holds.subjects import manager_of
from helmhold.holds.urgency import is_a_controllers_attempt
from helmhold.managers import APPLIERS, MANAGERS
from helmhold.managers.commits import commits_of, source_of
from helmhold.managers.roles import Pruning
from helmhold.model.base import Json
from helmhold.model.case import Operation, Rule
from helmhold.model.commits import Commit
from helmhold.model.hold import Hold
from helmhold.model.keys import Kind, ObjectKey
from helmhold.releases.listed import managers_named
from helmhold.releases.reader import ClusterReader

_MOST = 5


def commits_behind(reader: ClusterReader, hold: Hold) -> tuple[Commit, ...]:
    """Only the first look at a round counts, because a later one would find whatever was pushed since."""
    if hold.status.commits or hold.status.state or hold.closed:
        return hold.status.commits
    found = (commit for obj in _recorders(reader, hold) for commit in commits_of(obj, _read(reader, source_of(obj))))
    return tuple(dict.fromkeys(found))[:_MOST]


def _recorders(reader: ClusterReader, hold: Hold) -> Iterator[Json]:
    """What a person has changed by hand came from no commit, although Git has the object too."""
    spec, is_controllers = hold.spec, is_a_controllers_attempt(hold)
    manager = manager_of(reader, spec.release) if spec.release else None
    if manager and spec.rule == Rule.SYNC_DROPS_DATA and Kind.of(manager) in APPLIERS:
        yield manager
        return
    changed = reader.incarnation(spec.deleted) if spec.deleted else manager
    for tool, applier in _appliers_of(reader, changed) if changed else ():
        if is_controllers or tool.acts_as(applier, spec.requester):
            yield applier
    if manager and is_controllers and spec.operation != Operation.DELETE:
        # The chart can be in Git too.
        yield from reader.managed(manager).related.values()


def _appliers_of(reader: ClusterReader, obj: Json) -> Iterator[tuple[Pruning, Json]]:
    for tool in MANAGERS.values():
        if isinstance(tool, Pruning) and (key := tool.applier_of(obj)):
            found = [_read(reader, key)] if key.namespace else managers_named(reader, key)
            yield from ((tool, applier) for applier in found if applier)


def _read(reader: ClusterReader, key: ObjectKey | None) -> Json | None:
    """The commit only explains a Hold, so an object that cannot be read must not keep the Hold back."""
    try:
        return reader.get(key) if key else None
    except ApiError:
        return None
