"""Which point a rewind goes to, what a person has to know of it, and why it may decline before any change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from helmhold.model.base import Json, dig
from helmhold.model.errors import Refused
from helmhold.model.history import History
from helmhold.model.keys import JOB, POD, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.record import Record, record_body
from helmhold.model.text import listed
from helmhold.rewind.points import Point, RewindOccasion
from helmhold.rewind.risk import why_risky
from helmhold.undo.running import users_of
from helmhold.writing.readiness import controller_of, has_ended
from helmhold.writing.records import plan_restore


def chosen_point(points: Sequence[Point], revision: int | None, release: str) -> Point:
    """`points` are the release's, oldest first. A revision that has two stands for the one before the first attempt."""
    if points and revision is None:
        return points[-1]
    if found := [point for point in points if point.occasion.revision == revision]:
        # A release that was installed again counts its revisions afresh.
        return next(point for point in found if point.occasion.record == found[-1].occasion.record)
    if not points:
        raise Refused(f"{release} has no rewind point. `helmhold doctor` says whether its volumes can have snapshots")
    others = listed(list(dict.fromkeys(str(point.occasion.revision) for point in points)))
    raise Refused(f"revision {revision} of {release} has no rewind point. These have one: {others}")


def is_of_another_install(saved: Sequence[Json], occasion: RewindOccasion, live: Sequence[Json]) -> bool:
    """`saved` are the records in a snapshot with the running revision's number, which each install counts afresh."""
    then, now = ({dig(record, "metadata", "uid") for record in each} for each in (saved, live))
    if occasion.record in then:
        return False
    if occasion.record in now:
        # The point names a later attempt that failed, or `undo` has written the records again.
        return not then & now and bool(plan_restore(saved, live).remove)
    return occasion.revision == occasion.running


def why_not_the_last_upgrade(point: Point, since: Sequence[Record]) -> str | None:
    """`since` are the revision that was running at the point, and those after it. Nobody expects to go back by two."""
    then, *later = since
    upgrades = [each for each in later if why_risky(then, each)]
    if not any(why_risky(upgrades[0], each) for each in upgrades):
        return None
    occasion = point.occasion
    return (
        f"its last risky upgrade has no rewind point. The last point is from before an earlier one, at "
        f"{occasion.when}. To go back that far, add --to {occasion.revision}"
    )


def objections(history: History | None, claims: Mapping[ObjectKey, Json], pods: Sequence[Json]) -> Iterator[str]:
    """`claims` are those that are to get new volumes, and `pods` those of their namespaces."""
    if history and history.newest.status.pending:
        yield f"Helm is still at revision {history.newest.revision}. Let it finish or, if it was killed, roll back"
    for key, claim in claims.items():
        owners = (Kind.of(each) for each in dig(claim, "metadata", "ownerReferences") or ())
        if operator := next((kind for kind in owners if kind not in (STATEFUL_SET, POD)), None):
            yield f"{key} belongs to a {operator.kind}, whose operator helmhold cannot stop"
        for pod in (pod for pod in users_of(key, pods) if not has_ended(pod)):
            if not (owner := controller_of(pod)):
                yield f"{ObjectKey.of(pod)} uses {key}, and would not be started again. Delete it first"
            elif Kind.of(owner).is_custom:
                yield f"{key} is used by a Pod of a {owner['kind']}, whose operator helmhold cannot stop"


def why_others_would_go(claims: Sequence[Json]) -> Iterator[str]:
    """For the release's claims that the point has no snapshot of. A rewind stops a StatefulSet by deleting it."""
    for claim in claims:
        if any(Kind.of(each) == STATEFUL_SET for each in dig(claim, "metadata", "ownerReferences") or ()):
            yield (
                f"{ObjectKey.of(claim)} has no snapshot in this point, and would be deleted with its StatefulSet. "
                "Set that one's persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first"
            )


def hook_jobs(record: Json, namespace: str) -> list[ObjectKey]:
    hooks = (hook for hook in record_body(record).get("hooks") or () if hook.get("kind") == JOB.kind)
    return [ObjectKey.at(JOB, hook["name"], namespace) for hook in hooks if hook.get("name")]


def why_hooks_go_on(jobs: Iterable[Json]) -> Iterator[str]:
    """Helm gives up on a migration that keeps failing long before its Job does."""
    for job in jobs:
        true = {each["type"] for each in dig(job, "status", "conditions") or () if each.get("status") == "True"}
        if not true & {"Complete", "Failed"}:
            yield f"the hook {ObjectKey.of(job)} has not ended, and would run on the restored data. Delete it first"


def why_operated(workloads: Sequence[Json]) -> Iterator[str]:
    """For the StatefulSets that make or mount the claims."""
    for workload in workloads:
        if owner := next(iter(dig(workload, "metadata", "ownerReferences") or ()), None):
            yield f"{ObjectKey.of(workload)} belongs to a {owner['kind']}, whose operator helmhold cannot stop"


def cautions(point: Point, points: Sequence[Point], others: Sequence[Json], writes_a_revision: bool) -> Iterator[str]:
    """`others` are the claims that it leaves alone. `undo RELEASE` finds the way back by the rewind's revision."""
    occasion = point.occasion
    way_back = f"`helmhold undo {occasion.release.name} -n {occasion.namespace}` returns to those"
    yield (
        f"What was written since {occasion.when} will not be on the restored volumes. It is left on the present "
        f"volumes, which are kept, and {way_back if writes_a_revision else '`helmhold volumes` lists those'}."
    )
    for twin in (each.occasion for each in points if each.occasion.record == occasion.record):
        if twin.at < occasion.at:
            yield f"An earlier attempt may have harmed the data. To return to {twin.when}, add --to {twin.revision}."
        elif twin.at > occasion.at:
            yield f"Revision {twin.revision} also has a later point, of {twin.when}."
    if len(point.cuts) > 1:
        yield "The volumes' snapshots were taken one by one, so they are not of one instant."
    if others:
        names = listed([str(ObjectKey.of(claim)) for claim in others])
        yield f"These have no snapshot in this point, and keep their newer data: {names}."
