"""Every reason for which the gate admits or refuses a request, in the order in which they are tried.

The first rule that returns something decides, and its name goes to the debug log and the metrics. A request that no
earlier rule settles describes an attempt to destroy something, which the rules at the end of this file judge.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from helmhold.guard.pure import pausing, syncing
from helmhold.guard.pure.answers import was_resumed
from helmhold.guard.pure.approvals import approvals_for, still_refusing
from helmhold.guard.pure.attempt import Action, Attempt, Verdict
from helmhold.guard.pure.causes import reaches_its_purge
from helmhold.guard.pure.facts import Facts, RequestType
from helmhold.guard.pure.reversibility import irreversible
from helmhold.guard.pure.rulings import Admit, AnswerProbe, NoteOutline, OpenHold, Refuse, Ruling
from helmhold.managers import APPLIERS
from helmhold.managers.base import disown_pause_patch, object_ref
from helmhold.model.base import Json
from helmhold.model.case import Case
from helmhold.model.hold import Hold
from helmhold.model.keys import STATEFUL_SET, Kind
from helmhold.model.names import ADMITTED, FIELD_MANAGER
from helmhold.model.policy import Mode, Protect
from helmhold.model.record import Status

RequestRule = Callable[[Facts], Ruling | None]

_RULES: dict[RequestType, list[RequestRule]] = {each: [] for each in RequestType}
_RECORD_WRITES = (RequestType.NEW_RECORD, RequestType.MARK, RequestType.RECORD_UPDATE, RequestType.RECORD_DELETE)
_OBJECTS = (RequestType.OBJECT_DELETE, RequestType.HOOK_CREATE)
# How long after a refused mark Helm gets to its purge, when nothing before that fails.
_PURGE_FOLLOWS = timedelta(seconds=15)

FRESH_CLEANUP = "clean-up of what a failed install or upgrade created minutes ago"
NAMESPACE_GOING = "its namespace is already being deleted"


def decide(facts: Facts) -> Ruling:
    for each in _RULES[facts.type]:
        if ruling := each(facts):
            return ruling if ruling.rule else replace(ruling, rule=each.__name__.replace("_", "-"))
    return Admit(rule="destroys-nothing")


def _rule(*types: RequestType) -> Callable[[RequestRule], RequestRule]:
    def register(function: RequestRule) -> RequestRule:
        for each in types:
            _RULES[each].append(function)
        return function

    return register


def _admit_if(condition: object) -> Admit | None:
    return Admit() if condition else None


@_rule(RequestType.PROBE)
def probe(facts: Facts) -> Ruling:
    return AnswerProbe()


@_rule(RequestType.MANAGER_UPDATE, RequestType.VOLUME_UPDATE, *_RECORD_WRITES)
def own_write(facts: Facts) -> Ruling | None:
    return _admit_if(facts.request.field_manager == FIELD_MANAGER)


# The manager webhook never refuses. It opens no Hold either, because an admitted write may still not be stored.


@_rule(RequestType.MANAGER_UPDATE)
def owner_takes_over_pause(facts: Facts) -> Ruling | None:
    """Its owner now wants it paused too, so the pause is no longer ours to lift."""
    managed, request = facts.managed, facts.request
    ours = managed.manager.is_paused_by_us(request.old or {})
    taken = ours and managed.manager.owner_claims_pause(managed.obj, request.field_manager)
    return Admit(patch=disown_pause_patch()) if taken else None


@_rule(RequestType.MANAGER_UPDATE)
def our_pause_stays(facts: Facts) -> Ruling | None:
    ours = facts.managed.manager.is_paused_by_us(facts.request.old or {})
    return pausing.keep_pause(facts.managed, facts.request) if ours else None


@_rule(RequestType.MANAGER_UPDATE)
def sync_waits_before_pruning(facts: Facts) -> Ruling | None:
    """A manager that prunes needs no pause, and must go on running in order to see a revert."""
    applier = APPLIERS.get(Kind.of(facts.request.obj))
    return syncing.ruling_on_write(applier, facts, judge) if applier else None


@_rule(RequestType.MANAGER_UPDATE)
def risky_change(facts: Facts) -> Ruling | None:
    """A write that would make the manager uninstall is stored with the pause already set."""
    for attempt in facts.risk_attempts:
        needs_person = judge(facts, attempt).action == Action.HOLD and not _is_undoable(attempt)
        if needs_person and not was_resumed(facts.hold_of(attempt.case)):
            return pausing.pause(facts.managed, attempt.case, facts.request)
    return None


@_rule(RequestType.MANAGER_UPDATE)
def change_needs_no_pause(facts: Facts) -> Ruling:
    managed, verdicts = facts.managed, ((attempt, judge(facts, attempt)) for attempt in facts.risk_attempts)
    orphans = managed.manager.orphans(facts.request.old or {}, managed.obj)
    observed = tuple((attempt, found) for attempt, found in verdicts if found.action == Action.REPORT)
    return Admit(tuple(f"helmhold: {orphan.message}" for orphan in orphans), passed=observed)


# The storage webhooks see Helm's writes to its own records.


@_rule(RequestType.NEW_RECORD)
def migration_reads_new_names(facts: Facts) -> Ruling | None:
    return NoteOutline(hold) if facts.head.status.pending and (hold := facts.learning_hold) else None


@_rule(RequestType.NEW_RECORD)
def not_an_upgrade(facts: Facts) -> Ruling | None:
    if facts.head.status not in (Status.PENDING_UPGRADE, Status.PENDING_ROLLBACK):
        return Admit()
    history = facts.history
    return _admit_if(not history or not history.installed or facts.head.revision <= history.newest.revision)


@_rule(RequestType.NEW_RECORD)
def upgrade_keeps_data(facts: Facts) -> Ruling:
    """Unless it drops data, in which case the verdict on that attempt decides."""
    ruling = ruling_on(facts, attempt) if (attempt := facts.attempt()) else Admit()
    return replace(ruling, overtakes_refusals=True) if isinstance(ruling, Admit) else ruling


@_rule(RequestType.MARK)
def already_uninstalled(facts: Facts) -> Ruling | None:
    return _admit_if(facts.stored_head.status == Status.UNINSTALLED)


@_rule(RequestType.MARK)
def mark_already_admitted(facts: Facts) -> Ruling | None:
    """Helm writes each record from scratch, so our note has to be put on it again."""
    stored = facts.stored_head
    return Admit(patch=_note(stored.admitted_by)) if stored.admitted and stored.status == Status.UNINSTALLING else None


@_rule(RequestType.MARK)
def uninstall_begins(facts: Facts) -> Ruling | None:
    """Only a mark of the newest record begins one. If its Hold cannot be written the mark is stored, unseen."""
    history = facts.history
    if not history or history.newest.revision != facts.head.revision or not (attempt := facts.attempt()):
        return None
    found = judge(facts, attempt)
    if found.action == Action.HOLD:
        mark = facts.head.model_copy(update={"uid": history.newest.uid})
        return OpenHold(case_to_hold(attempt), mark, rule=found.rule)
    # The mark overwrites the status that this verdict rests on, so the object webhooks could not reach it again.
    note = None if attempt.protection.mode == Mode.OBSERVE else _note(found.approvals)
    overtakes = bool(attempt.case.stakes.ungated)
    return Admit(patch=note, passed=((attempt, found),), overtakes_refusals=overtakes, rule=found.rule)


def _note(approvals: Sequence[str]) -> Json:
    return {"metadata": {"annotations": {ADMITTED: " ".join(approvals)}}}


@_rule(RequestType.RECORD_UPDATE)
def last_write_of_refused_uninstall(facts: Facts) -> Ruling | None:
    """With --keep-history and nothing to delete, Helm ends by superseding the deployed record."""
    if (facts.stored_head.status, facts.head.status) != (Status.DEPLOYED, Status.SUPERSEDED):
        return None
    return next(map(Refuse, still_refusing(facts.refused_marks, facts.now)), None)


@_rule(RequestType.RECORD_DELETE)
def purge_of_refused_uninstall(facts: Facts) -> Ruling | None:
    """A purge and the pruning of history both delete the oldest record first, so only the timing tells them apart."""
    for hold in facts.refused_marks:
        refused = hold.spec.last_refusal
        just_now = refused and refused.by == facts.request.user and facts.now - refused.at < _PURGE_FOLLOWS
        if just_now and hold.refuses(facts.now) and reaches_its_purge(hold.spec) and _is_old_record(facts):
            return Refuse(hold)
    return None


@_rule(RequestType.RECORD_DELETE)
def history_pruning(facts: Facts) -> Ruling | None:
    """Pruning to a very short history takes a failed record even when it is the newest."""
    failed = facts.head.status == Status.FAILED
    return _admit_if(_is_old_record(facts) or (failed and facts.history and facts.history.deployed))


def _is_old_record(facts: Facts) -> bool:
    if facts.head.status == Status.SUPERSEDED:
        return True
    return facts.history is not None and facts.head.uid not in (facts.history.running.uid, facts.history.newest.uid)


@_rule(RequestType.RECORD_DELETE)
def purge_of_admitted_uninstall(facts: Facts) -> Ruling | None:
    history = facts.history
    if not history or not history.installed or history.being_removed:
        return Admit()
    return _admit_if(
        facts.refused_marks and not still_refusing(facts.refused_marks, facts.now) and _any_approved(facts)
    )


def _any_approved(facts: Facts) -> bool:
    return any(hold.approves(facts.now) for hold in facts.refused_marks)


@_rule(RequestType.RECORD_DELETE)
def record_of_refused_uninstall(facts: Facts) -> Ruling | None:
    return next(map(Refuse, still_refusing(facts.refused_marks, facts.now)), None)


@_rule(RequestType.RECORD_DELETE)
def record_of_unseen_uninstall(facts: Facts) -> Ruling | None:
    for mark, attempt in facts.unseen_marks:
        return OpenHold(attempt.case, mark) if judge(facts, attempt).action == Action.HOLD else Admit()
    return None


# The object webhooks are what stops an uninstall, because Helm only logs a refused mark and carries on.


@_rule(RequestType.OBJECT_DELETE)
def manager_handed_over(facts: Facts) -> Ruling | None:
    ref = object_ref(facts.request.obj)
    return _admit_if(any(h.hands_over(facts.now) and ref in h.spec.managers for h in facts.holds_of_manager))


@_rule(*_OBJECTS)
def namespace_terminating(facts: Facts) -> Ruling | None:
    """Nothing can stop a namespace's deletion halfway. The namespace is read only if something else could refuse."""
    at_issue = facts.refused_uninstalls or facts.unseen_marks or (not _orphans_claims(facts) and facts.attempt())
    return _admit_if(at_issue and facts.namespace_is_terminating)


@_rule(*_OBJECTS)
def part_of_refused_uninstall(facts: Facts) -> Ruling | None:
    """Unless this one delete has an approval of its own."""
    ref = object_ref(facts.request.obj)
    for hold in still_refusing(facts.refused_uninstalls, facts.now):
        others = facts.holds_related_to(hold.spec) if facts.can_be_held_alone else ()
        if not any(ref in other.spec.deletions and other.approves(facts.now) for other in others):
            return Refuse(hold)
    return None


@_rule(*_OBJECTS)
def part_of_unseen_uninstall(facts: Facts) -> Ruling | None:
    for mark, attempt in facts.unseen_marks:
        if judge(facts, attempt).action == Action.HOLD:
            return OpenHold(attempt.case, mark, refuse_if_unwritable=True)
    return None


@_rule(RequestType.OBJECT_DELETE)
def stateful_set_orphaned(facts: Facts) -> Ruling | None:
    """This is the usual way to change a StatefulSet's claim templates, and its claims stay."""
    return _admit_if(_orphans_claims(facts))


def _orphans_claims(facts: Facts) -> bool:
    return facts.request.orphans_dependents and Kind.of(facts.request.obj) == STATEFUL_SET


@_rule(RequestType.OBJECT_DELETE, RequestType.RECORD_DELETE, RequestType.VOLUME_UPDATE)
def destroys_data(facts: Facts) -> Ruling | None:
    """Any uninstall that includes the object has been allowed by now, so what is left is the request itself."""
    leaving = {mark.ref for mark, _ in facts.unseen_marks} if facts.type == RequestType.OBJECT_DELETE else set()
    return ruling_on(facts, attempt) if (attempt := facts.attempt(leaving)) else None


# The verdict on an attempt. Remediate asks for it too, about what happened while the gate was away.


def ruling_on(facts: Facts, attempt: Attempt) -> Ruling:
    found = judge(facts, attempt)
    if found.action == Action.HOLD:
        return OpenHold(case_to_hold(attempt), rule=found.rule)
    # The audit log has the approved uninstall, and need not list each of its claims again.
    is_its_step = found.approvals and any(release.uninstalled for release in attempt.case.releases)
    return Admit(passed=() if is_its_step else ((attempt, found),), rule=found.rule)


def judge(facts: Facts, attempt: Attempt) -> Verdict:
    return _needs_no_approval(attempt) or verdict(attempt, facts.holds_related_to(attempt.case), facts.now)


def verdict(attempt: Attempt, holds: Sequence[Hold], now: datetime) -> Verdict:
    if found := _needs_no_approval(attempt):
        return found
    if approvals := approvals_for(attempt.case, holds, now):
        ids = tuple(hold.id for hold in approvals)
        return Verdict(Action.ADMIT, f"approved in Hold {', '.join(ids)}", ids, "approved")
    if attempt.protection.mode == Mode.OBSERVE:
        return Verdict(Action.REPORT, "observe mode", rule="observe-mode")
    return Verdict(Action.HOLD, attempt.case.message, rule="undoable" if _is_undoable(attempt) else "needs-approval")


def case_to_hold(attempt: Attempt) -> Case:
    """What can be undone gets a Hold too, for the sake of its snapshot, but one that helmhold approves itself."""
    return attempt.case.model_copy(update={"automatic": True}) if _is_undoable(attempt) else attempt.case


def _is_undoable(attempt: Attempt) -> bool:
    case, protection = attempt.case, attempt.protection
    return protection.protect == Protect.UNDO and not irreversible(case, case.stakes, protection.keep_volumes_for)


def exempt(attempt: Attempt) -> Verdict | None:
    """The reasons to admit an attempt whatever is at stake."""
    never, source = attempt.protection.protect == Protect.NEVER, attempt.protection.source
    rules = (
        ("exempted-by-caller", attempt.exemption, attempt.exemption or ""),
        ("uninstall-under-way", attempt.under_way, "its uninstall was already let through"),
        ("namespace-terminating", attempt.namespace_terminating, NAMESPACE_GOING),
        ("clean-up-of-failed-attempt", attempt.takes_only_fresh_leftovers, FRESH_CLEANUP),
        ("not-protected", never, f"not protected, by {source}"),
        ("operator-replaces-claim", attempt.by_its_operator, "its operator deletes it, and its owner stays"),
    )
    return next((Verdict(Action.ADMIT, reason, rule=name) for name, applies, reason in rules if applies), None)


def _needs_no_approval(attempt: Attempt) -> Verdict | None:
    if found := exempt(attempt):
        return found
    case = attempt.case
    unseen = any(release.remote for release in case.releases)
    if attempt.side_effect or case.stakes.keys or unseen or attempt.protection.protect == Protect.ALWAYS:
        return None
    return Verdict(Action.ADMIT, "a deliberate removal with no data objects", rule="nothing-at-stake")


def harmless(attempt: Attempt) -> str | None:
    """Why the attempt needs no approval, if it needs none."""
    return found.reason if (found := _needs_no_approval(attempt)) else None
