"""What restoring a snapshot would do to a cluster's records."""

from collections.abc import Sequence
from dataclasses import dataclass

from helmhold.managers.base import object_ref
from helmhold.model.base import Json, labels_of
from helmhold.model.history import history_in
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merge_patch_between
from helmhold.model.record import (
    Status,
    UnreadableRecord,
    decode_record,
    record_body,
    with_status,
)
from helmhold.writing.bodies import as_new
from helmhold.writing.goals import Goal, HasStatus
from helmhold.writing.steps import Change, Create, Remove, Step

_DESCRIPTION = "Restored by helmhold"


@dataclass(frozen=True)
class RestorePlan:
    create: Sequence[Json] = ()
    # Records that are there, but whose status keeps `helm upgrade` from working.
    rewrite: Sequence[Json] = ()
    # Another release's records, which are in the way.
    remove: Sequence[Json] = ()


def plan_restore(saved: Sequence[Json], live: Sequence[Json]) -> RestorePlan:
    wanted = _upgradable(saved)
    if not _same_release(wanted, live):
        return RestorePlan(create=list(wanted.values()), remove=live)
    present = _by_revision(live)
    if present and max(present) > max(wanted):
        # The release has moved on. Its gaps are filled in as history, never as the running revision.
        has_deployed = any(_status(record) == Status.DEPLOYED for record in live)
        wanted = {
            revision: with_status(record, Status.SUPERSEDED, _DESCRIPTION)
            if has_deployed and _status(record) == Status.DEPLOYED
            else record
            for revision, record in wanted.items()
        }
    missing = [record for revision, record in wanted.items() if revision not in present]
    newest = present[max(present)] if present else None
    if newest is None or _status(newest) not in (Status.UNINSTALLING, Status.UNINSTALLED):
        return RestorePlan(create=missing)
    status = _status(wanted[max(present)]) if max(present) in wanted else history_in(live).status_before_mark
    return RestorePlan(create=missing, rewrite=[with_status(newest, status, _DESCRIPTION)])


def _upgradable(saved: Sequence[Json]) -> dict[int, Json]:
    """The records by revision, with the newest in a status that Helm upgrades from."""
    records, history = _by_revision(saved), history_in(saved)
    status = Status.FAILED if history.newest.status.pending else history.status_before_mark
    if status != history.newest.status:
        records[history.newest.revision] = with_status(records[history.newest.revision], status, _DESCRIPTION)
    return records


def _same_release(wanted: dict[int, Json], live: Sequence[Json]) -> bool:
    """Whether the live records continue the saved history, as opposed to a reinstall or a fork of it."""
    installed_at, present = decode_record(wanted[max(wanted)]).first_deployed, _by_revision(live)
    # Sveltos retries a failed upgrade as `install --replace`, which starts the date afresh.
    still_running = any(_status(present[revision]) == Status.DEPLOYED for revision in present.keys() & wanted.keys())
    try:
        for revision, record in present.items():
            twin = wanted.get(revision)
            if twin and (record["kind"], _content(record)) != (twin["kind"], _content(twin)):
                return False
            if not twin and not still_running and decode_record(record).first_deployed != installed_at:
                return False
    except UnreadableRecord:
        return False
    return True


def _content(record: Json) -> tuple[object, ...]:
    body = record_body(record)
    return decode_record(record).first_deployed, body.get("manifest"), body.get("config")


def _by_revision(records: Sequence[Json]) -> dict[int, Json]:
    return dict(sorted(((int(labels_of(record)["version"]), record) for record in records), key=lambda pair: pair[0]))


def _status(record: Json) -> Status:
    return Status(labels_of(record).get("status", ""))


def writing_records(plan: RestorePlan, live: Sequence[Json]) -> list[Step]:
    """Another release's records go oldest first, so that what an interruption leaves is still that release."""
    present = _by_revision(live)
    steps: list[Step] = [
        Remove(f"delete {_named(old)}", object_ref(old), old["metadata"]["resourceVersion"], displaces=old)
        for old in _by_revision(plan.remove).values()
    ]
    steps += [Create(f"create {_named(record)}", as_new(record)) for record in plan.create]
    for revision, record in _by_revision(plan.rewrite).items():
        patch = merge_patch_between(present[revision], record)
        steps.append(Change(f"repair {_named(record)}", present[revision], patch))
    return steps


def record_goals(plan: RestorePlan) -> list[Goal]:
    return [HasStatus(ObjectKey.of(record), _status(record)) for record in (*plan.create, *plan.rewrite)]


def _named(record: Json) -> str:
    return f"revision {labels_of(record)['version']} ({_status(record)})"
