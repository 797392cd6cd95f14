"""Reads the releases and managers that a Hold names."""

from collections.abc import Callable
from itertools import dropwhile

from helmhold.managers.base import Managed
from helmhold.model.base import Json
from helmhold.model.case import ObjectRef, Operation, Release
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.names import PAUSED
from helmhold.model.patches import merged
from helmhold.model.record import Record, RecordHead
from helmhold.releases.reader import ClusterReader


def managers_of(reader: ClusterReader, hold: Hold) -> list[Managed]:
    # Where only our pause remembers a manager's release, an open Hold must go on remembering once it is lifted.
    def reminder(ref: ObjectRef) -> Json:
        return {} if hold.closed else {"metadata": {"annotations": {PAUSED: hold.spec.subject_of(ref)}}}

    found = reader.incarnations(hold.spec.managers)
    return [reader.managed(obj, before=merged(obj, reminder(ref))) for ref, obj in found.items()]


def manager_of(reader: ClusterReader, release: Release) -> Json | None:
    """Also where the Hold does not pause it, as when a Kustomization above it is being deleted."""
    return reader.incarnation(release.manager) if release.manager else None


def is_worth_saving(hold: Hold, history: History) -> bool:
    """A release can be uninstalled by another route while a delete waits, and half of one is not worth a snapshot."""
    return not (hold.spec.operation == Operation.DELETE and history.being_removed)


def history_of(reader: ClusterReader, release: Release) -> History | None:
    """None once the release is uninstalled, even if another has been installed under its name."""
    history = reader.history(release.ref)
    if not history or not history.installed:
        return None
    return history if is_same_install(history, release, reader.record) else None


def is_same_install(history: History, release: Release, read: Callable[[RecordHead], Record]) -> bool:
    if history.continues(release.records) or read(history.running).first_deployed == release.installed_at:
        return True
    # A rollback copies its date from the record before it, which Sveltos's `install --replace` has started afresh.
    since = list(dropwhile(lambda head: head.uid not in release.records, history.heads))
    return bool(since) and not any(read(head).was_uninstalled for head in since)
