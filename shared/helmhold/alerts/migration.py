"""How a migration's plan and progress are told."""

from helmhold.model.hold import Hold
from helmhold.model.migration import MigrationPlan, Phase
from helmhold.model.text import counted, listed

_PROGRESS = {
    Phase.MOVING: "The old release is being moved.",
    Phase.INSTALLING: "The manager is bringing up the new release.",
    Phase.VERIFIED: "The new release has been checked.",
    Phase.ABANDONING: "The new release has failed, and is being removed.",
}
_MAX_IN_ALERT = 12


def plan_lines(plan: MigrationPlan) -> list[str]:
    if not plan.in_place:
        objects = counted(len(plan.remove), "object")
        method = f"Pods restart: helmhold deletes {objects}, and the release is installed anew. No delete hook runs."
    elif plan.changes_chart:
        method = "The release is upgraded in place. Pods restart only if their templates change."
    else:
        method = "Helm's records are moved. No Pod restarts, unless the same change also upgrades the release."
    return [
        method,
        *_twin_lines(plan),
        *(
            f"{move.old} {'stays' if move.old == move.new else f'becomes {move.new.path}'}, on volume {move.volume}."
            for move in plan.claims
        ),
        *(
            f"{move.old} keeps its values" + ("." if move.old == move.new else f" as {move.new.path}.")
            for move in plan.secrets
        ),
        *(f"{key} stays, because a volume names it. Never delete it." for key in plan.volume_secrets),
        *([f"Passed to the new release as they are: {listed(list(map(str, plan.adopt)), 10)}."] if plan.adopt else []),
        *([f"Left as they are, with no release: {listed(list(map(str, plan.leave)), 10)}."] if plan.leave else []),
    ]


def _twin_lines(plan: MigrationPlan) -> list[str]:
    if plan.displaced is None:
        return []
    volumes = f", and the volumes of {listed(list(map(str, plan.displaced)), 10)} are kept" if plan.displaced else ""
    return [
        f"What the new manager has installed so far is removed first. Its Secrets are saved in a snapshot{volumes}.",
        "The old manager is deleted, with no uninstall.",
    ]


def rename_line(hold: Hold) -> str:
    twin, migration = hold.twin, hold.status.migration
    if migration and migration.twin and migration.is_twin_cleared:
        saved = f" Snapshot {migration.twin_snapshot} has its Secrets." if migration.twin_snapshot else ""
        return (
            f"What {migration.twin.manager} had first installed was removed. "
            f"`helmhold volumes` lists the volumes that were kept of it.{saved}"
        )
    if not twin or hold.closed:
        return ""
    return (
        f"This looks like a rename to {twin.manager}, which has the same chart and source. Its release, "
        f"{twin.to}, is another one. Check that it is not a second database. `migrate` removes that release and "
        "installs it again on this one's data. What it has written so far is not merged, and is kept only until its "
        "volumes expire."
    )


def migration_lines(hold: Hold) -> list[str]:
    migration = hold.status.migration
    if not migration:
        return []
    if migration.problem and migration.phase in (Phase.RESTORING, Phase.IDLE) and not hold.closed:
        return [f"Declined, with nothing removed. {migration.problem}"]
    lines = plan_lines(migration.plan) if migration.plan and not migration.problem else []
    more = [f"{len(lines) - _MAX_IN_ALERT} more lines"] if len(lines) > _MAX_IN_ALERT else []
    return [*lines[:_MAX_IN_ALERT], *more]


def progress(hold: Hold) -> str:
    migration = hold.status.migration
    untouched = "helmhold is working out the plan, and has removed nothing."
    return f"Migrating. {_PROGRESS.get(migration.phase, untouched) if migration else untouched}"
