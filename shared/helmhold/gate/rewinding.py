"""Gives a release a rewind point before the request that the gate has admitted can harm its data."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from helmhold.adapters.deadlines import deadline, seconds_left
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.gate.admission import AdmissionRequest
from helmhold.model.base import digest
from helmhold.model.case import Rule
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Notice
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.keys import SECRET
from helmhold.model.policy import Protection, SnapshotVolumes
from helmhold.model.record import Record, RecordHead
from helmhold.releases.reader import ClusterReader
from helmhold.releases.state import ReleaseState
from helmhold.rewind.cutting import NoPoint, cuts_for, take_point
from helmhold.rewind.risk import is_retry, why_risky, why_unwanted
from helmhold.rewind.storage import snapshot_classes
from helmhold.snapshots.draft import Draft
from helmhold.snapshots.outgoing import OutgoingRevision
from helmhold.snapshots.parcels import Parcels

log = logging.getLogger(__name__)

# The rest of the time is for the volumes. Remediate has usually saved the Secrets, but nobody else can save those.
_SHARE_FOR_PARCEL = 1 / 3


def before_upgrade(
    reader: ClusterReader, request: AdmissionRequest, head: RecordHead, history: History
) -> Notice | None:
    """It never raises, because an upgrade must not fail for our sake. A notice says that the upgrade has no point."""
    if not history.installed or head.revision <= history.newest.revision:
        return None
    try:
        protection = _wanted_for_upgrade(reader, history, reader.incoming(request.obj))
        state = reader.state(history) if protection else None
    except HelmholdError as error:
        log.warning("gate: cannot tell whether %s can have a rewind point: %s", history.ref, error)
        return None
    if not (protection and state):
        return None

    def has_begun() -> bool:
        latest = reader.kube.list(head.key.group_kind, head.key.namespace, f"owner=helm,name={head.ref.name}", True)
        return any(each and each.revision > history.newest.revision for each in map(RecordHead.of, latest))

    def notice(message: str, fix: str) -> Notice:
        return Notice(
            fingerprint=digest(Rule.NO_REWIND_POINT, history.newest.uid),
            rule=Rule.NO_REWIND_POINT,
            release=state.release(),
            message=f"The upgrade to revision {head.revision} goes on {message}.",
            fix=fix,
        )

    try:
        if not (cuts := cuts_for(reader, history, protection, "upgrade", digest(request.uid))):
            return None
        with deadline(time.monotonic() + (seconds_left() or GATE_TIMEOUT_SECONDS) * _SHARE_FOR_PARCEL):
            is_saved = _hand_over_revision(reader, state, has_begun)
        take_point(reader.kube, cuts, has_begun)
    except HelmholdError as error:
        why = str(error) if isinstance(error, NoPoint) else "its volumes could not be read or snapshotted"
        log.warning("gate: revision %d of %s has no rewind point: %s", head.revision, history.ref, error)
        return notice(
            f"with no snapshot of its volumes, because {why}",
            "`helmhold rewind` cannot take this upgrade back. Check the snapshot controller and the CSI driver.",
        )
    if is_saved:
        return None
    return notice(
        "with a snapshot of its volumes, but its Secrets could not be saved beside that",
        f"`helmhold rewind` can take it back only if `helmhold snapshots` lists revision {history.running.revision}. "
        "The gate's log has the cause.",
    )


def _hand_over_revision(reader: ClusterReader, state: ReleaseState, has_begun: Callable[[], bool]) -> bool:
    """A point is of no use without its revision's Secrets, and an upgrade can come before remediate has saved them."""
    history = state.history
    try:
        draft = Draft.of(reader, history, state.managers)
        if SECRET.kind in draft.unsaved:
            raise HelmholdError("one of them could not be read")
        # If the API server has stopped waiting for us, the draft can have the next revision's Secrets.
        if has_begun():
            return False
        OutgoingRevision(release=state.release(), head=history.running, draft=draft).send(Parcels(reader.kube))
    except HelmholdError as error:
        log.warning("gate: the Secrets of %s were not saved for its rewind point: %s", history.ref, error)
        return False
    return True


def _wanted_for_upgrade(reader: ClusterReader, history: History, new: Record) -> Protection | None:
    """The checks that read nothing come first, so that an ordinary upgrade costs no more."""
    is_risky = why_risky(reader.record(history.running), new) is not None
    if not (is_risky or reader.policy.snapshots_every_upgrade) or not (protection := _wanted(reader, history)):
        return None
    if not is_risky and protection.snapshot_volumes != SnapshotVolumes.UPGRADES:
        return None
    return None if is_retry(history, new, reader.record, reader.now, protection.keep_volumes_for) else protection


def _wanted(reader: ClusterReader, history: History) -> Protection | None:
    if not snapshot_classes(reader):
        return None
    protection = reader.state(history).protection(reader.policy, reader.cluster.name)
    return None if why_unwanted(protection) else protection


def why_hook_waits(reader: ClusterReader, history: History, approvals: Sequence[Hold]) -> Iterator[str]:
    """For a delete hook of an approved removal. It says nothing once the release has its point, or needs none."""
    if not approvals or any(hold.decision and hold.decision.without_snapshot for hold in approvals):
        return
    if not (protection := _wanted(reader, history)):
        return
    # The later hooks of one removal, and its retries, find the snapshots that the first asked for.
    removal = digest(history.newest.uid, sorted((hold.id, hold.spec.round) for hold in approvals))
    try:
        if cuts := cuts_for(reader, history, protection, "removal", removal):
            take_point(reader.kube, cuts, has_begun=lambda: False)
    except NoPoint as error:
        yield (
            f"helmhold: the delete hook of {history.ref} waits for a snapshot of its volumes, and {error}. Nothing was "
            "deleted by this request; run the uninstall again. To go ahead with no snapshot, set `snapshotVolumes: "
            "never` for this release in helmhold's policy."
        )
