"""Makes sure that a manager's risks have Holds, and that no pause of ours is forgotten."""

from collections.abc import Iterator

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.adapters.registration import is_registered
from helmhold.gate.attempts.releases import risk_attempts
from helmhold.gate.verdict import Action, case_to_hold, verdict
from helmhold.managers import APPLIERS, MANAGERS
from helmhold.managers.base import Managed
from helmhold.managers.pausing import disown_pause_patch
from helmhold.model.base import annotations_of
from helmhold.model.events import Passed
from helmhold.model.hold import Hold, Refusal
from helmhold.model.keys import ObjectKey, ReleaseRef
from helmhold.model.names import PAUSED, REQUESTED_BY, UNKNOWN_REQUESTER
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.remediate.next_step import pause_is_forgotten
from helmhold.remediate.syncs import settle_sync


def settle_manager(cluster: GuardedCluster, holds: Holds, key: ObjectKey) -> Iterator[Passed]:
    reader = ClusterReader(cluster)
    if key.group_kind not in MANAGERS or not (obj := reader.get(key)):
        return
    managed = reader.managed(obj)
    yield from open_holds_for_risks(reader, holds, managed)
    if key.group_kind in APPLIERS:
        yield from settle_sync(reader, holds, managed)
    if PAUSED not in annotations_of(obj):
        return
    version = obj["metadata"]["resourceVersion"]
    if not managed.paused:
        # Somebody lifted it while the gate was away. The note must not make a later pause look like ours.
        cluster.kube.patch(key, disown_pause_patch(), version)
    elif _is_forgotten(reader, managed, holds_on(holds, managed)):
        cluster.kube.patch(key, managed.manager.pause.lift_patch(obj), version)


def open_holds_for_risks(reader: ClusterReader, holds: Holds, managed: Managed) -> list[Passed]:
    """Returns what observe mode only reports."""
    if not any(risk.certain for risk in managed.risks):
        return []
    existing = holds_on(holds, managed)
    known = {(h.spec.rule, h.spec.target) for h in existing if not h.closed and managed.ref in h.spec.managers}
    # What a sync prunes can grow under the same target, so only its stakes tell whether it has a Hold.
    if all((risk.rule, risk.target) in known and not risk.prunes for risk in managed.risks if risk.certain):
        return []
    user = annotations_of(managed.obj).get(REQUESTED_BY, UNKNOWN_REQUESTER)
    reports = []
    for attempt in risk_attempts(reader, managed, user):
        found = verdict(attempt, existing, reader.now)
        if found.action == Action.HOLD:
            refusal = Refusal(at=reader.now, by=attempt.case.requester)
            HoldOpener(holds).open(case_to_hold(attempt), refusal, reader.policy.approval_lasts, False)
        elif found.action == Action.REPORT:
            reports.append(Passed(case=attempt.case, reason=found.reason, would_hold=True))
    return reports


def holds_on(holds: Holds, managed: Managed) -> list[Hold]:
    # During a migration the manager's status names no release, and only our pause does.
    storage, _, name = annotations_of(managed.obj).get(PAUSED, "").partition("/")
    paused_for = [ReleaseRef(storage_namespace=storage, name=name)] if name else []
    return holds.about([managed.ref, *(release.ref for release in managed.installed), *paused_for])


def _is_forgotten(reader: ClusterReader, managed: Managed, holds: list[Hold]) -> bool:
    """As when the change was reverted before its Hold existed, or the Hold was deleted."""
    if not pause_is_forgotten(managed, holds, reader.now):
        return False
    # After a teardown the Holds are gone too, and the pause is all that still protects the release.
    if not is_registered(reader.kube, "webhooks"):
        return False
    local = (reader.history(release.ref) for release in managed.installed if not release.remote)
    return not managed.manager.pause.resume_blocker(managed.obj, managed.related, next(local, None))
