"""Describes what an upgrade or a rollback does to a release's data."""

from collections.abc import Collection
from functools import cache

from helmhold.guard.attempts.releases import manager_notes
from helmhold.guard.pure.attempt import Attempt
from helmhold.guard.pure.cleanup import made_by_fresh_attempt
from helmhold.model.base import Json, dig
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.contents import Contents
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.record import Record, RecordHead, Status
from helmhold.model.stakes import DataObject, Fate, Stakes
from helmhold.releases import stakes
from helmhold.releases.data import release_data
from helmhold.releases.pure.fates import Removal
from helmhold.releases.pure.losses import survives_upgrade, wanted_replicas
from helmhold.releases.reader import ClusterReader

_DESTROYS = "deletes data objects."
_CUTS_OFF = "leaves data behind: the claims stay, but the release can no longer use them."


def upgrade_attempt(
    reader: ClusterReader, history: History, head: RecordHead, new: Record, user: str
) -> Attempt | None:
    """None for an upgrade or rollback that harms no data, which is nearly all of them."""
    rolling_back = head.status == Status.PENDING_ROLLBACK
    # Helm deletes what is in this record's manifest and not in the new one.
    base = history.newest if rolling_back else history.running
    old, action = reader.record(base), "rollback" if rolling_back else "upgrade"
    scaled = _scaled_down(reader, old, new)
    removal = _removal(reader, old, new, {item.key for item in scaled})
    changes = old.manifest.documents != new.manifest.documents or scaled
    pieces = release_data(reader, old, removal) if changes else []
    touched = (piece for piece in pieces if removal.fate(piece))
    in_use = [piece for piece in touched if piece.group or not is_fresh_leftover(reader, history, base, piece.obj)]
    data = Stakes.total([Stakes(data=scaled), Stakes(data=stakes.describe_fates(reader, in_use, removal))])
    if not data.keys:
        return None
    destroys = any(item.fate == Fate.DESTROYED for item in data.data)
    state = reader.state(history)
    managed = next(iter(state.managers), None)
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.UPGRADE_DROPS_DATA,
        operation=Operation.UPGRADE,
        message=f"The {action} to {new.chart} {new.chart_version} {_DESTROYS if destroys else _CUTS_OFF}",
        requester=user,
        release=state.release(),
        stakes=data,
        fix=_fix(data),
        manager_notes=manager_notes(managed),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed else None,
    )
    protection = state.protection(reader.policy, reader.cluster.name)
    return Attempt(case, protection, namespace_terminating=state.going_with_namespace)


def is_fresh_leftover(reader: ClusterReader, history: History, head: RecordHead, obj: Json) -> bool:
    """Whether the object exists only because of this record's attempt, which failed minutes ago."""
    if not (head.status == Status.FAILED or head.status.pending):
        return False
    good, record = history.last_good_before(head.revision), reader.record(head)
    if good and not record.is_install and reader.record(good).manifest.find(ObjectKey.of(obj)):
        return False
    contents = stakes.with_contents(reader, [obj])
    return made_by_fresh_attempt(contents, head, record, reader.now, reader.policy.cleanup_window)


def _scaled_down(reader: ClusterReader, old: Contents, new: Contents) -> tuple[DataObject, ...]:
    data: list[DataObject] = []
    for key, replicas in wanted_replicas(old.manifest, new.manifest).items():
        if (live := reader.get(key)) and replicas < (dig(live, "spec", "replicas") or 0):
            data.append(DataObject(key=key, scaled_to=replicas))
            data += stakes.describe(reader, stakes.claims_of_set(reader, live, replicas))
    return tuple(data)


def _removal(reader: ClusterReader, old: Contents, new: Contents, scaled: Collection[ObjectKey]) -> Removal:
    @cache
    def deletes(key: ObjectKey) -> bool:
        if key.group_kind == CLAIM and key in scaled:
            return True
        if not old.manifest.find(key) or new.manifest.find(key):
            return False
        return not survives_upgrade(reader.metadata_if_allowed(key) or {})

    return Removal(deletes, successor=new.manifest)


def _fix(found: Stakes) -> str:
    if any(item.fate == Fate.DESTROYED for item in found.data):
        return (
            "Put back the value or subchart that rendered them, or annotate the live objects "
            "helm.sh/resource-policy=keep and try again."
        )
    return (
        "Change the values so that the StatefulSet and its claim templates keep their names. If the upgrade drops a "
        "Secret that the workload needs, annotate the live Secret helm.sh/resource-policy=keep and try again."
    )
