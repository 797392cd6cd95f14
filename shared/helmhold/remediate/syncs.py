"""Carries an answer to the sync that waits for it, and reads how that sync stands."""

import contextlib
import logging
from collections.abc import Iterator

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.gate.attempts.releases import attempt_of_risk, risk_attempts
from helmhold.gate.syncing import JudgedSync, sync_step
from helmhold.gate.verdict import verdict
from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed
from helmhold.model.base import is_terminating
from helmhold.model.events import Passed
from helmhold.model.hold import Hold
from helmhold.model.names import UNKNOWN_REQUESTER
from helmhold.model.stakes import EVERY, Fate
from helmhold.releases.reader import ClusterReader
from helmhold.remediate.outcomes import SyncFacts

log = logging.getLogger(__name__)


def settle_sync(reader: ClusterReader, holds: Holds, managed: Managed) -> Iterator[Passed]:
    """The gate decides in the same way, but only when the manager is written, and an answer is no such write."""

    def judged() -> JudgedSync | None:
        for attempt in risk_attempts(reader, managed, UNKNOWN_REQUESTER):
            related = holds.related_to(attempt.case)
            return JudgedSync(attempt, verdict(attempt, related, reader.now), related)
        return None

    step = sync_step(APPLIERS[managed.manager.kind], managed.obj, managed.obj, judged)
    if not step or not step.patch:
        return
    # If the manager has been written meanwhile, the gate has decided on that write.
    with contextlib.suppress(Conflict):
        reader.kube.patch(managed.ref.key, step.patch, managed.obj["metadata"]["resourceVersion"])
        log.info("remediate: %s: %s", step.rule, managed.ref)
        yield from (Passed(case=attempt.case, reason=found.reason) for attempt, found in step.passed)


def sync_facts(reader: ClusterReader, hold: Hold, managed: Managed) -> SyncFacts:
    risk = next(iter(managed.risks), None)
    coming = attempt_of_risk(reader, managed, risk, UNKNOWN_REQUESTER) if risk else None
    doomed = (item.key for item in hold.spec.stakes.data if item.fate == Fate.DESTROYED)
    live = (reader.get(key) for key in doomed if not key.name.startswith(EVERY))
    return SyncFacts(
        coming=coming.case if coming else None,
        is_due=bool(risk and risk.certain),
        is_undecided=APPLIERS[managed.manager.kind].is_undecided(managed.obj),
        has_pruned=any(not obj or is_terminating(obj) for obj in live),
    )
