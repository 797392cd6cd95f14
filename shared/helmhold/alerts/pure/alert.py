"""What an alert says, whatever shows it. The text is plain; each medium escapes it in its own way."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.alerts.pure.migration import migration_lines, progress
from helmhold.alerts.pure.quorums import quorum_facts
from helmhold.alerts.pure.referrals import referral_line
from helmhold.guard.pure.answers import (
    available_answers,
    cause_persists,
    has_only_a_deployment,
    pauses_manager,
    why_unrecognised,
)
from helmhold.guard.pure.causes import only_abandons
from helmhold.guard.pure.referring import awaited_elsewhere
from helmhold.guard.pure.reversibility import irreversible, is_served_volumes
from helmhold.managers.retries import is_controller
from helmhold.model.case import ASKED_FOR, Case, Operation, Release, Rule
from helmhold.model.events import Notice, Passed
from helmhold.model.hold import Answer, Hold, HoldSpec, Pause, State
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, VOLUME
from helmhold.model.quantities import quantity, quantity_bytes
from helmhold.model.stakes import EVERY, DataObject, Fate, Harm
from helmhold.model.text import counted, listed, rough_duration
from helmhold.recovery.pure.undo_source import removed_something

NO_VOLUME_DATA = "Volume data is not backed up."
_MAX_DATA_LINES = 12


@dataclass(frozen=True)
class Choice:
    answer: Answer
    consequence: str
    command: str


@dataclass(frozen=True)
class Alert:
    title: str
    headline: str
    # Labelled facts, in reading order. A label can repeat.
    facts: tuple[tuple[str, str], ...] = ()
    choices: tuple[Choice, ...] = ()


def hold_alert(hold: Hold, now: datetime) -> Alert:
    spec, status = hold.spec, hold.status
    facts = [
        ("What", spec.message),
        ("Also", _joined_line(spec)),
        ("Who", spec.last_refusal.by if spec.last_refusal else spec.requester),
        *(() if spec.operation == Operation.PURGE else _release_facts(spec.releases)),
        ("Not held", spec.manager_notes.unseen or ""),
        *(("At stake", line) for line in stakes_lines(spec) if hold.answer != Answer.MIGRATE),
        ("Gone", listed(status.gone, 10) if hold.answer != Answer.APPROVE and not hold.closed else ""),
        ("Unchecked", _unchecked_line(hold)),
        ("Pause", _pause_line(hold)),
        ("Snapshot", _snapshot_line(hold)),
        ("Undo", undo_outlook(hold) if Answer.APPROVE in available_answers(hold, now) else undo_command(hold)),
        *(("Migration", line) for line in migration_lines(hold)),
        *(("Repaired", repair) for repair in status.repairs),
        ("Blocked", why_unrecognised(hold) if hold.unrecognised else status.blocked or ""),
        ("Fix", spec.fix if hold.is_open(now) else ""),
        ("Hand-over", spec.manager_notes.hand_over if hold.answer == Answer.HAND_OVER else ""),
        ("Remote", referral_line(hold)),
        *quorum_facts(hold, now),
        ("Answer", _decision_line(hold)),
    ]
    choices = tuple(
        Choice(answer, consequence(hold, answer), f"helmhold {answer} {hold.id}")
        for answer in available_answers(hold, now)
        if answer != Answer.APPROVE or not awaited_elsewhere(hold)
    )
    title = f"{subject_line(spec)}: {spec.rule} ({hold.state(now)})"
    return Alert(title, headline(hold, now), _filled(facts), choices)


def notice_alert(cluster: str, notice: Notice) -> Alert:
    snapshot = f"{notice.snapshot}, verified. {NO_VOLUME_DATA}" if notice.snapshot else f"None. {NO_VOLUME_DATA}"
    facts = [*_release_facts((notice.release,)), ("Snapshot", snapshot), ("Fix", notice.fix)]
    return Alert(f"{cluster} {notice.release}: {notice.rule}", notice.message, _filled(facts))


def observed_alert(passed: Passed) -> Alert:
    case = passed.case
    facts = [
        ("What", case.message),
        ("Who", case.requester),
        *_release_facts(case.releases),
        *(("At stake", line) for line in stakes_lines(case)),
        ("Note", NO_VOLUME_DATA),
    ]
    summary = "Observe mode: this was not stopped. In enforce mode it would have been held."
    return Alert(f"{subject_line(case)}: {case.rule} (would have held)", summary, _filled(facts))


def subject_line(case: Case) -> str:
    return f"{case.cluster} {subject_name(case)}"


def subject_name(case: Case) -> str:
    more = f" and {len(case.releases) - 1} more" if case.release and len(case.releases) > 1 else ""
    return f"{case.release or case.deleted}{more}"


def headline(hold: Hold, now: datetime) -> str:
    spec, state, ended = hold.spec, hold.state(now), hold.status.outcome
    if ended and ended.unapproved:
        return f"This went ahead without approval: {ended.reason}."
    if ended:
        return f"{ended.state.capitalize()}: {ended.reason}."
    if state == State.MIGRATING:
        return progress(hold)
    if state == State.APPROVED:
        return _approved_headline(hold)
    if spec.operation in ASKED_FOR and not hold.answer:
        return "Nothing has changed yet."
    if state == State.EXPIRED:
        return "The approval was not used in time."
    following = {
        State.REJECTED: "The release is kept.",
        State.RESUMED: "Fix forward; an uninstall is still refused.",
    }
    return f"{_what_is_gone(hold)} {following.get(state, 'It stays held until someone answers.')}"


def consequence(hold: Hold, answer: Answer) -> str:
    spec = hold.spec
    match answer:
        case Answer.APPROVE if spec.operation == Operation.UPDATE:
            return f"Let Kubernetes wipe {spec.deleted}"
        case Answer.APPROVE if spec.operation == Operation.PURGE:
            return f"Wipe {counted(len(spec.stakes.data), 'kept volume')} for good"
        case Answer.APPROVE if spec.deleted:
            return f"Delete {_deletions(spec)}"
        case Answer.APPROVE if spec.rule == Rule.SYNC_DROPS_DATA:
            return "Let the sync prune"
        case Answer.APPROVE if spec.operation == Operation.UPGRADE:
            destroys = any(item.fate == Fate.DESTROYED for item in spec.stakes.data)
            return "Upgrade and delete the data objects" if destroys else "Upgrade and leave the claims behind"
        case Answer.APPROVE if spec.operation == Operation.PLANNED:
            return "Allow the planned work"
        case Answer.APPROVE if only_abandons(spec):
            return "Install an empty release, and leave the old one"
        case Answer.APPROVE:
            return "Uninstall the release"
        case Answer.MIGRATE:
            return "Migrate: make the change, keep the data"
        case Answer.REJECT if hold.answer == Answer.MIGRATE:
            return "Call off the migration"
        case Answer.REJECT:
            return "Keep the release, paused" if pauses_manager(hold) and cause_persists(hold) else "Keep everything"
        case Answer.RESUME:
            return "Unpause to fix forward"
        case Answer.HAND_OVER if has_only_a_deployment(hold):
            return "Keep the release, with no manager"
        case Answer.HAND_OVER:
            return f"Remove the {spec.managers[0].kind}, keep the release"


def undo_outlook(hold: Hold) -> str:
    """What a person must know before approving. It is empty until remediate has looked up the policy."""
    spec, status = hold.spec, hold.status
    if status.keep_seconds is None or spec.operation == Operation.HAND_OVER or only_abandons(spec):
        return ""
    if spec.operation == Operation.PURGE:
        return "This cannot be undone."
    keep = timedelta(seconds=status.keep_seconds)
    lost = irreversible(spec, spec.all_stakes, keep)
    lost += [f"the objects that helmhold may not read ({listed(status.unsaved, 3)})"] if status.unsaved else []
    gaps = f" Cannot come back: {'; '.join(lost)}." if lost else ""
    has_volumes = any(item.harm == Harm.WIPED and item.reclaim_policy for item in spec.all_stakes.data)
    if spec.operation == Operation.UPDATE or not (status.snapshot or (keep and has_volumes)):
        return f"This cannot be undone.{gaps}"
    if not keep:
        return f"Only the objects can be brought back.{gaps}"
    until = f"{hold.opened_at + keep:%Y-%m-%d %H:%M} UTC"
    return f"It can be undone for {rough_duration(keep)} after the deletion, so at least until {until}.{gaps}"


def undo_command(hold: Hold) -> str:
    spec, ended = hold.spec, hold.status.outcome
    has_claims = hold.status.keep_seconds and any(item.volume for item in spec.all_stakes.data)
    if (
        not ended
        or not removed_something(hold)
        or (only_abandons(spec) and ended.state == State.DONE)
        or not (hold.status.snapshot or has_claims)
    ):
        return ""
    why = "To return to the old release" if ended.state == State.FAILED else "If this was a mistake"
    return f"{why}: helmhold undo {hold.id}"


def stakes_lines(case: Case) -> list[str]:
    stakes = case.all_stakes if isinstance(case, HoldSpec) else case.stakes
    unknown = [f"perhaps more: the Helm record of {name} cannot be read" for name in stakes.unreadable]
    if case.rule == Rule.RECORD_DELETED:
        return [
            "the Helm record",
            *(f"no longer tracked: {item.key}" for item in stakes.data[:_MAX_DATA_LINES]),
            *unknown,
        ]
    lines = [data_line(item) for item in stakes.data[:_MAX_DATA_LINES]]
    if len(stakes.data) > _MAX_DATA_LINES:
        rest = stakes.data[_MAX_DATA_LINES:]
        size = sum(quantity_bytes(item.size) for item in rest)
        lines.append(counted(len(rest), "more data object") + (f" ({quantity(size)})" if size else ""))
    if stakes.delete_hooks:
        lines.append(f"delete hooks would run: {listed(stakes.delete_hooks)}")
    if stakes.other_objects:
        history = ", and the Helm history" if _has_helm_records(case) else ""
        lines.append(counted(stakes.other_objects, "other object" if lines else "object") + history)
    if stakes.kept:
        lines.append(f"would stay, by resource policy: {listed(stakes.kept)}")
    if any(release.remote for release in case.releases):
        lines.append("unknown: the release's objects are in another cluster")
    return lines + unknown


def data_line(item: DataObject) -> str:
    kind, notes = item.key.group_kind, [item.size]
    if item.key.name.startswith(EVERY):
        return _group_line(item)
    if item.fate == Fate.CUT_OFF:
        notes.append("cut off: the claim stays, but its workload or the Secret that opens it goes")
    elif kind in (CLAIM, VOLUME):
        fate = {"Delete": "the data goes with it", "Retain": "the data stays on the volume"}
        volume = f"volume {item.volume}, " if item.volume else ""
        policy = item.reclaim_policy
        notes.append(
            f"{volume}reclaim policy {policy}: {fate.get(policy, 'the data is wiped')}" if policy else "not bound"
        )
    elif kind == CRD:
        notes.append("instances not counted" if item.instances is None else counted(item.instances, "live instance"))
    elif kind == NAMESPACE:
        notes.append("everything in it")
    elif item.scaled_to is not None:
        notes.append(f"scaled down to {item.scaled_to}, which deletes the other replicas' claims")
    elif kind.is_custom:
        notes.append("and whatever its operator deletes with it")
    details = "; ".join(note for note in notes if note)
    return f"{item.key} ({details})" if details else str(item.key)


def _approved_headline(hold: Hold) -> str:
    spec, until = hold.spec, hold.approved_until
    if until is None:
        return "Handing over: the manager is being removed, and the release stays."
    if spec.operation == Operation.PURGE:
        return "Approved. helmhold is freeing the volumes."
    if spec.deleted and spec.operation == Operation.DELETE:
        return f"Approved. helmhold is deleting {_deletions(spec)}."
    by_hand = spec.operation == Operation.PLANNED or not (spec.target or is_controller(spec.requester))
    return f"Approved until {until:%Y-%m-%d %H:%M} UTC. " + (
        "Run the operation now; it will not be held again." if by_hand else "Its next try goes through."
    )


def _release_facts(releases: tuple[Release, ...]) -> list[tuple[str, str]]:
    if len(releases) == 1 and releases[0].uninstalled:
        return [("Release", f"{releases[0]} was uninstalled earlier, and left this data.")]
    if len(releases) != 1:
        return [("Releases", listed([str(release) for release in releases], limit=10))]
    release = releases[0]
    running = (
        f"{release.chart} {release.chart_version}, revision {release.revision}"
        if release.revision and release.chart
        else ""
    )
    attempted = f" (the upgrade to {release.attempted_version} failed)" if release.attempted_version else ""
    upstream = (
        f"{release.deployment.name}. helmhold cannot pause it, so the fix is upstream." if release.deployment else ""
    )
    return [("Running", running + attempted), ("From", upstream)]


def _has_helm_records(case: Case) -> bool:
    return not all(release.ref.listed_in for release in case.releases)


def _pause_line(hold: Hold) -> str:
    if not hold.spec.managers:
        return ""
    manager, reach = hold.spec.managers[0], hold.spec.manager_notes.pause
    lines = {
        Pause.OURS: f"helmhold paused {manager}. {reach}".strip(),
        Pause.ALREADY: f"{manager} was already paused by its owner, and helmhold leaves that as it is.",
        Pause.LIFTED: f"helmhold lifted its pause of {manager}.",
        Pause.FAILED: f"{manager} could not be paused. Its attempts are refused all the same.",
    }
    return lines.get(hold.status.pause or Pause.NOT_NEEDED, "")


def _snapshot_line(hold: Hold) -> str:
    status = hold.status
    if status.snapshot:
        first = "Helm history" if _has_helm_records(hold.spec) else "the manager"
        found = f"{listed([status.snapshot, *status.other_snapshots])}, verified: {first}, Secrets and objects."
    elif status.snapshot_error:
        found = f"FAILED ({status.snapshot_error}). Approval waits for it, or needs --without-snapshot."
    elif hold.needs_snapshot:
        found = "Not taken yet."
    else:
        found = "None: no Helm records for this are in this cluster."
    return f"{found} {NO_VOLUME_DATA}"


def _decision_line(hold: Hold) -> str:
    if not (decision := hold.decision):
        return ""
    where = f" in cluster {decision.cluster}" if decision.cluster else ""
    override = ", without a snapshot" if decision.without_snapshot else ""
    reason = f": {decision.reason}" if decision.reason else ""
    return f"{decision.answer} by {decision.by} via {decision.via}{where}{override}{reason}"


def _filled(facts: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple((label, text) for label, text in facts if text)


def _what_is_gone(hold: Hold) -> str:
    """Remediate checks before it first records the pause, so until then there is nothing to claim."""
    status, release = hold.status, hold.spec.release
    if status.gone:
        return f"Already gone: {listed(status.gone, 3)}."
    if status.had_begun:
        return "The uninstall had begun, so some objects may be gone; an upgrade creates them again."
    if hold.spec.manager_notes.unseen:
        return "This delete was stopped, but other objects may be gone."
    if status.pause is None or EVERY in status.unchecked:
        return "helmhold has not been able to check yet whether anything is gone."
    if release and release.remote and not hold.spec.local_releases:
        elsewhere = "objects" if release.ref.listed_in else "records"
        return f"Nothing was deleted from here. The {elsewhere} are in {release.remote}."
    if status.unchecked:
        return "Nothing was deleted that helmhold can read."
    return "Nothing is lost." if status.repairs else "Nothing was deleted."


def _unchecked_line(hold: Hold) -> str:
    kinds = [kind for kind in hold.status.unchecked if kind != EVERY]
    return f"helmhold may not read these kinds: {listed(kinds, 10)}" if kinds and not hold.closed else ""


def _joined_line(spec: HoldSpec) -> str:
    others = [str(ref) for ref in spec.deletions[1:]]
    return f"The same change deletes {listed(others)}." if others else ""


def _deletions(spec: HoldSpec) -> str:
    return f"{spec.deleted} and {len(spec.joined)} more" if spec.joined else str(spec.deleted)


def _group_line(item: DataObject) -> str:
    if is_served_volumes(item):
        driver = item.key.name.rpartition(" ")[2]
        volumes = counted(item.instances or 0, "volume")
        return f"{volumes} of the CSI driver {driver} ({item.size}; cut off: the driver goes)"
    count = "not counted" if item.instances is None else counted(item.instances, "live instance")
    return f"every {item.key.kind}.{item.key.group} in namespace {item.key.namespace} ({count})"
