"""Finds the commit behind a Hold, and whether more of it is still to be applied."""

from collections.abc import Iterator
from functools import partial

from helmhold.adapters.kubernetes import ApiError
from helmhold.holds.intents import waits_for_its_commit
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


def is_commit_arriving(reader: ClusterReader, hold: Hold) -> bool:
    """Ask this before reading the Intents, or one that is applied in between would be missed by both."""
    return waits_for_its_commit(hold, reader.now) and any(
        tool.may_bring_intent(applier, partial(reader.readable, Kind.of(applier), ""), bool(hold.spec.deleted))
        for tool, applier in _appliers_behind(reader, hold)
    )


def _recorders(reader: ClusterReader, hold: Hold) -> Iterator[Json]:
    yield from (applier for _, applier in _appliers_behind(reader, hold))
    spec = hold.spec
    runs_helm = spec.operation != Operation.DELETE and spec.rule != Rule.SYNC_DROPS_DATA
    if spec.release and runs_helm and is_a_controllers_attempt(hold) and (manager := manager_of(reader, spec.release)):
        # The chart can be in Git too.
        yield from reader.managed(manager).related.values()


def _appliers_behind(reader: ClusterReader, hold: Hold) -> Iterator[tuple[Pruning, Json]]:
    """What a person has changed by hand came from no commit, although Git has the object too."""
    spec, is_controllers = hold.spec, is_a_controllers_attempt(hold)
    manager = manager_of(reader, spec.release) if spec.release else None
    if manager and spec.rule == Rule.SYNC_DROPS_DATA and isinstance(own := APPLIERS.get(Kind.of(manager)), Pruning):
        yield own, manager
        return
    changed = reader.incarnation(spec.deleted) if spec.deleted else manager
    for tool, applier in _appliers_of(reader, changed) if changed else ():
        if is_controllers or tool.acts_as(applier, spec.requester):
            yield tool, applier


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
