"""Which deletes are a migration's own. They pass the gate like anybody's, and this is what lets them."""

from helmhold.managers import MANAGERS
from helmhold.managers.base import object_ref
from helmhold.migrate.twin_plan import is_twins
from helmhold.model.base import Json, dig
from helmhold.model.hold import Hold
from helmhold.model.keys import CLAIM, Kind, ObjectKey, ReleaseRef
from helmhold.model.migration import Migration, MigrationPlan, Phase
from helmhold.model.record import RecordHead


def is_deleted_by_migration(hold: Hold, obj: Json) -> bool:
    """It goes by the phase and not by the answer: a migration that is called off still has to tidy up."""
    migration, old = hold.status.migration, hold.spec.release
    if not hold.is_migrating or hold.unrecognised or not (migration and migration.plan and migration.to and old):
        return False
    plan, key, record = migration.plan, ObjectKey.of(obj), RecordHead.of(obj)
    if migration.twin and _is_deleted_for_twin(hold, migration, obj):
        return True
    if migration.phase == Phase.MOVING:
        if record:
            records_stay = plan.in_place and migration.to.ref == old.ref
            return not records_stay and record.ref == old.ref and record.revision <= migration.revision
        return not plan.in_place and (key in plan.remove or _is_old_claim(hold, plan, obj))
    if migration.phase == Phase.ABANDONING and not plan.in_place:
        if record:
            return record.ref == migration.to.ref
        return key in plan.remove_on_failure or any(key == move.new for move in plan.replaced)
    return False


def secrets_put_back(hold: Hold, release: ReleaseRef) -> list[ObjectKey]:
    """A move in place is an upgrade, after which the migration puts back any password that the chart drew anew."""
    migration = hold.status.migration
    if not (hold.is_migrating and migration and migration.plan and migration.to):
        return []
    is_upgrading = migration.phase == Phase.INSTALLING and migration.to.ref == release
    return [move.old for move in migration.plan.secrets] if is_upgrading else []


def _is_deleted_for_twin(hold: Hold, migration: Migration, obj: Json) -> bool:
    assert migration.plan and migration.to
    if migration.phase == Phase.MOVING and not migration.is_twin_cleared:
        record = RecordHead.of(obj)
        return record.ref == migration.to.ref if record else is_twins(migration.plan, migration.to, obj)
    # The old manager goes only when its release has, and only paused, so that it can uninstall nothing.
    is_due = migration.phase in (Phase.INSTALLING, Phase.ABANDONING) and object_ref(obj) in hold.spec.managers
    return is_due and MANAGERS[Kind.of(obj)].pause.is_set(obj)


def _is_old_claim(hold: Hold, plan: MigrationPlan, obj: Json) -> bool:
    """A claim with no volume has no place in the plan, and the garbage collector deletes it with its StatefulSet."""
    uid = dig(obj, "metadata", "uid")
    is_empty = Kind.of(obj) == CLAIM and not dig(obj, "spec", "volumeName")
    was_shown = any(item.uid == uid for item in hold.spec.stakes.data)
    return any(move.uid == uid for move in plan.replaced) or (is_empty and was_shown)
