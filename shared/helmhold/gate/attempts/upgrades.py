"""Describes what an upgrade or a rollback does to a release's data."""

from collections.abc import Collection
from functools import cache

from helmhold.gate.attempts.circumstances import is_routine_scale_down
from helmhold.gate.attempts.releases import manager_notes
from helmhold.gate.attempts.severing import Severing
from helmhold.gate.verdict import Attempt
from helmhold.model.base import Json, dig
from helmhold.model.case import Case, Operation, Rule
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.record import RecordHead, Status
from helmhold.model.stakes import DataObject, Stakes
from helmhold.releases import stakes
from helmhold.releases.contents import Contents
from helmhold.releases.data import release_data
from helmhold.releases.fates import Removal
from helmhold.releases.guardians import is_fresh_leftover, removal_protection
from helmhold.releases.losses import survives_upgrade, wanted_replicas
from helmhold.releases.reader import ClusterReader
from helmhold.upgrades.wording import effects, fix


def upgrade_attempt(
    reader: ClusterReader, history: History, head: RecordHead, stored: Json, user: str
) -> Attempt | None:
    """None for an upgrade or rollback that harms no data, which is nearly all of them."""
    new, rolling_back = reader.incoming(stored), head.status == Status.PENDING_ROLLBACK
    # Helm deletes what is in this record's manifest and not in the new one.
    base = history.newest if rolling_back else history.running
    old, action = reader.record(base), "rollback" if rolling_back else "upgrade"
    scaled = _scaled_down(reader, old, new)
    if scaled and is_routine_scale_down(reader, history, scaled):
        scaled = ()
    removal = _removal(reader, old, new, {item.key for item in scaled})
    changes = old.manifest.documents != new.manifest.documents or scaled
    pieces = release_data(reader, old, removal) if changes else []
    touched = (piece for piece in pieces if removal.fate(piece))
    in_use = [piece for piece in touched if piece.group or not is_fresh_leftover(reader, history, base, piece.obj)]
    data = Stakes.total([Stakes(data=scaled), Stakes(data=stakes.describe_fates(reader, in_use, removal))])
    severing = Severing(reader, history, base, new)
    severed = (*severing.addresses(), *severing.mounts(), *severing.keys(stored, runs_upgrade_hooks=not rolling_back))
    # Of two equal harms to one claim the later is shown, and the removal's own says more.
    data = Stakes.total([Stakes(data=severed), data])
    if not data.keys:
        return None
    state = reader.state(history)
    managed = next(iter(state.managers), None)
    case = Case(
        cluster=reader.cluster.name,
        rule=Rule.UPGRADE_DROPS_DATA,
        operation=Operation.UPGRADE,
        message=f"The {action} to {new.chart} {new.chart_version} {effects(data)}",
        requester=user,
        release=state.release(),
        stakes=data,
        fix=fix(data),
        manager_notes=manager_notes(managed),
        manager_spec=managed.manager.spec_hash(managed.obj) if managed else None,
    )
    protection = removal_protection(reader, state, data)
    return Attempt(case, protection, namespace_terminating=state.going_with_namespace)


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
