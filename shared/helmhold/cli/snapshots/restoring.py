"""`restore`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
import yaml

from helmhold.cli.audit import add_to_audit_log
from helmhold.cli.options import Cluster, Context, Format, KeyFile, Output, StoreLocation, Yes
from helmhold.cli.output import confirm, print_json, say, warn
from helmhold.cli.snapshots.listing import snapshot_json
from helmhold.managers import MANAGERS
from helmhold.model.audit import Action, AuditEntry
from helmhold.model.base import Json, digest, labels_of, utc_now
from helmhold.model.errors import BadInput, Refused
from helmhold.model.keys import Kind
from helmhold.model.patches import apply_merge_patch
from helmhold.model.snapshot import DamagedSnapshot, Snapshot, SnapshotName
from helmhold.model.text import listed
from helmhold.recovery.pure.restoring import as_new
from helmhold.recovery.restore import Restoration, carry_out_restore, prepare_restore
from helmhold.settings import Settings, load_settings
from helmhold.wiring import clusters, parts


def restore(
    release: Annotated[str, typer.Argument(help="The release's name.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Its namespace, or its storage namespace.")],
    snapshot_id: Annotated[str | None, typer.Option("--snapshot", help="Which snapshot. Default: the newest.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Replace a different release of this name, after a snapshot of it."),
    ] = False,
    save_manager: Annotated[
        Path | None, typer.Option(help="Write the saved manager object to this new file. It can hold values.")
    ] = None,
    yes: Yes = False,
    cluster: Cluster = None,
    store: StoreLocation = None,
    key_file: KeyFile = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Put a release's Helm history back, so that `helm upgrade` works. For claims and their data, use `undo`."""
    settings = load_settings(context=context, cluster=cluster, store=store, key_file=key_file)
    kube = clusters.kube(settings)
    cluster = settings.cluster or parts.cluster_name(kube)
    name, snapshot = _open_snapshot(settings, cluster, release, namespace, snapshot_id)
    restoration = prepare_restore(kube, snapshot)
    plan = restoration.plan
    if plan.remove and not replace:
        raise Refused(f"a different release is installed as {name.ref}; --replace would overwrite its history")
    if output != Format.JSON:
        _print_plan(name, restoration)
    if not dry_run and not plan.changes_nothing:
        confirm(f"Restore {name.ref} into cluster {cluster}?", yes)
        if plan.remove:
            displaced = Snapshot(cluster=cluster, release=name.ref, taken_at=utc_now(), records=list(plan.remove))
            kept = parts.snapshot_writer(settings).write(
                displaced, name.namespace, max(_revisions(plan.remove)), ["replaced"]
            )
            warn(f"The release that was there is in snapshot {kept.id}.")
        carry_out_restore(kube, restoration)
        _record_in_audit_log(settings, cluster, name, kube.whoami(), replaced=bool(plan.remove))
    if save_manager and not dry_run:
        _save_managers(snapshot, save_manager)
    if output == Format.JSON:
        print_json(_restoration_json(name, restoration, dry_run))
    elif not plan.changes_nothing:
        following = f"Next: helm upgrade {name.release} CHART -n {name.storage_namespace}"
        if restoration.undoable:
            following = f"Next: helmhold undo {name.release} -n {name.storage_namespace}"
        say("Dry run: nothing was changed." if dry_run else f"Restored. {following}")


def _open_snapshot(
    settings: Settings, cluster: str, release: str, namespace: str, snapshot_id: str | None
) -> tuple[SnapshotName, Snapshot]:
    reader = parts.snapshot_reader(settings)
    named = [name for name in reader.names() if name.release == release and snapshot_id in (None, name.id)]
    found = [n for n in named if n.storage_namespace == namespace] or [n for n in named if n.namespace == namespace]
    if not found:
        which = f"snapshot {snapshot_id}" if snapshot_id else "snapshot"
        raise BadInput(f"there is no {which} of {namespace}/{release} in {settings.store_location}")
    sources = sorted({name.cluster for name in found})
    # A rebuilt cluster can have a new name, so the only candidate will do unless one was asked for.
    if cluster not in sources and (settings.cluster or len(sources) > 1):
        raise BadInput(f"{namespace}/{release} has snapshots from {listed(sources)}; choose with --cluster")
    *older, newest = [name for name in found if name.cluster == cluster] or found
    try:
        return newest, reader.read(newest, parts.identities(settings))
    except DamagedSnapshot as error:
        intact = next((name for name in reversed(older) if reader.is_intact(name)), None)
        raise DamagedSnapshot(f"{error}; an older one is --snapshot {intact.id}" if intact else str(error)) from None


def _record_in_audit_log(settings: Settings, cluster: str, name: SnapshotName, user: str, replaced: bool) -> None:
    now = utc_now()
    entry = AuditEntry(
        id=digest(name.path, now),
        at=now,
        cluster=cluster,
        action=Action.RESTORE,
        message=f"restored snapshot {name.id}" + (" over a different release" if replaced else ""),
        by=user,
        namespace=name.namespace,
        release=name.release,
    )
    add_to_audit_log(settings, [entry])


def _print_plan(name: SnapshotName, restoration: Restoration) -> None:
    plan = restoration.plan
    say(f"Snapshot {name.id} of {name.ref}, from cluster {name.cluster} at {name.taken_at:%Y-%m-%d %H:%M:%S} UTC")
    if restoration.missing_namespace:
        say(f"  create namespace {restoration.missing_namespace}")
    for verb, records in (("delete", plan.remove), ("create", plan.create), ("repair", plan.rewrite)):
        for record in records:
            say(f"  {verb} revision {labels_of(record)['version']} ({labels_of(record).get('status')})")
    if plan.changes_nothing:
        say("  The history is already there; nothing to do.")
    if restoration.missing_objects:
        say(f"Missing until the next upgrade creates them: {listed(restoration.missing_objects, 10)}")
    if restoration.undoable:
        say(f"These claims' volumes still exist: {listed(restoration.undoable, 10)}")
        command = f"helmhold undo {name.release} -n {name.storage_namespace}"
        say(f"An upgrade would create them empty. `{command}` binds them again.")
    if restoration.unrecoverable:
        say("Cannot be recovered:")
    for line in restoration.unrecoverable:
        say(f"  {line}")


def _save_managers(snapshot: Snapshot, path: Path) -> None:
    if not snapshot.managers:
        raise BadInput("the snapshot has no manager object to save")
    managers = [
        apply_merge_patch(obj, manager.lift_patch(obj)) if manager and manager.is_paused_by_us(obj) else obj
        for obj, manager in ((obj, MANAGERS.get(Kind.of(obj))) for obj in snapshot.managers)
    ]
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            yaml.safe_dump_all(map(as_new, managers), file)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _revisions(records: Sequence[Json]) -> list[int]:
    return [int(labels_of(record)["version"]) for record in records]


def _restoration_json(name: SnapshotName, restoration: Restoration, dry_run: bool) -> Json:
    plan = restoration.plan
    return {
        "snapshot": snapshot_json(name),
        "dryRun": dry_run,
        "created": _revisions(plan.create),
        "repaired": _revisions(plan.rewrite),
        "replaced": _revisions(plan.remove),
        "missingObjects": restoration.missing_objects,
        "undoable": restoration.undoable,
        "unrecoverable": restoration.unrecoverable,
    }
