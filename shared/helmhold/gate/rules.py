"""Every reason for which the gate admits or refuses a request, in the order in which they are tried.

The first rule that returns something decides, and its name goes to the debug log and the metrics. A rule asks about
the request through `facts.py`, and answers with one of `rulings.py`. Where the request attempts to destroy something,
it asks for the verdict of `verdict.py`. Facts are read on demand, so the order also keeps common requests cheap.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from helmhold.gate import replies
from helmhold.gate.facts import Facts, RequestType
from helmhold.gate.rulings import Admit, AnswerProbe, AwaitUnpause, NoteOutline, OpenHold, Refuse, Ruling
from helmhold.gate.syncing import JudgedSync, sync_step
from helmhold.gate.verdict import Action, Attempt, case_to_hold, is_undoable, judge, reaches_its_purge
from helmhold.holds.answers import is_moved_from_git, was_resumed
from helmhold.holds.approvals import approvals_for, is_replaced_with_consent, still_refusing
from helmhold.managers import APPLIERS, MANAGERS
from helmhold.managers.base import object_ref
from helmhold.managers.pausing import disown_pause_patch
from helmhold.managers.roles import Orphaning
from helmhold.migrate.consent import is_deleted_by_migration
from helmhold.model.base import Json, annotations_of
from helmhold.model.hold import Hold
from helmhold.model.keys import STATEFUL_SET, Kind
from helmhold.model.names import ADMITTED, FIELD_MANAGER, PAUSED, REQUESTED_BY
from helmhold.model.policy import Mode
from helmhold.model.record import Status

RequestRule = Callable[[Facts], Ruling | None]

_RULES: dict[RequestType, list[RequestRule]] = {each: [] for each in RequestType}
_RECORD_WRITES = (RequestType.NEW_RECORD, RequestType.MARK, RequestType.RECORD_UPDATE, RequestType.RECORD_DELETE)
_OBJECTS = (RequestType.OBJECT_DELETE, RequestType.HOOK_CREATE)
# How long after a refused mark Helm gets to its purge, when nothing before that fails.
_PURGE_FOLLOWS = timedelta(seconds=15)


def decide(facts: Facts) -> Ruling:
    ruling = _first_ruling(facts)
    # This is tried last, so that a delete which passes anyway costs no read of the plans.
    if _is_part_of_approved_plan(facts, ruling):
        return Admit(rule="part-of-approved-plan")
    return ruling


def _first_ruling(facts: Facts) -> Ruling:
    for rule in _RULES[facts.type]:
        if ruling := rule(facts):
            # A rule that follows a verdict or a sync's step goes by that name, which says more.
            return replace(ruling, rule=ruling.rule or rule.__name__.replace("_", "-"))
    return Admit(rule="destroys-nothing")


def _is_part_of_approved_plan(facts: Facts, ruling: Ruling) -> bool:
    """`migrate` and `--replace` have no bypass, so that the volumes of what they delete are kept like any other."""
    if facts.request.operation != "DELETE" or not isinstance(ruling, Refuse | AwaitUnpause | OpenHold):
        return False
    if isinstance(ruling, Refuse) and _follows_its_refused_mark(facts, ruling.hold):
        return False
    refused = ruling.case if isinstance(ruling, OpenHold) else ruling.hold.spec
    obj = facts.request.obj
    return any(
        is_deleted_by_migration(hold, obj) or is_replaced_with_consent(hold, obj, refused.quorums, facts.now)
        for hold in facts.holds_that_delete
    )


def _follows_its_refused_mark(facts: Facts, hold: Hold) -> bool:
    """Whether this is Helm carrying on. Its mark was judged a moment ago, so no reason to admit it is looked for."""
    return _was_just_refused(facts, hold) and not facts.request.has_preconditions


def _was_just_refused(facts: Facts, hold: Hold) -> bool:
    """Whether the Hold's last refusal went to this requester, so recently that the same Helm may still be running."""
    refused = hold.spec.last_refusal
    return refused is not None and refused.by == facts.request.user and facts.now - refused.at < _PURGE_FOLLOWS


def refuses_when_busy(request: RequestType, mode: Mode) -> bool:
    """For a request that there is no time to decide. False leaves it to the webhook's failure policy."""
    # Helm carries on when its mark is refused, and with no mark stored nothing would stop its deletes. It ignores a
    # failed write to an older record too, and the manager webhook never refuses.
    never_refused = (RequestType.MARK, RequestType.RECORD_UPDATE, RequestType.MANAGER_UPDATE, RequestType.OTHER)
    return mode != Mode.OBSERVE and request not in never_refused


def _rule(*types: RequestType) -> Callable[[RequestRule], RequestRule]:
    def register(function: RequestRule) -> RequestRule:
        for each in types:
            _RULES[each].append(function)
        return function

    return register


def _admit_if(condition: object) -> Admit | None:
    return Admit() if condition else None


def _follow_verdict(facts: Facts, attempt: Attempt) -> Ruling:
    found = judge(facts, attempt)
    if found.action == Action.HOLD:
        return OpenHold(case_to_hold(attempt), rule=found.rule)
    # The audit log has the approved uninstall, and need not list each of its claims again.
    if found.approvals and any(release.uninstalled for release in attempt.case.releases):
        return Admit(rule=found.rule)
    return Admit(passed=((attempt, found),), rule=found.rule)


@_rule(RequestType.PROBE)
def probe(facts: Facts) -> Ruling:
    return AnswerProbe()


@_rule(RequestType.MANAGER_UPDATE, RequestType.VOLUME_UPDATE, RequestType.CARRIED_SECRET, *_RECORD_WRITES)
def own_write(facts: Facts) -> Ruling | None:
    """A delete names no field manager, so ours are judged like anybody's."""
    return _admit_if(facts.request.field_manager == FIELD_MANAGER)


@_rule(RequestType.CARRIED_SECRET)
def migration_keeps_old_values(facts: Facts) -> Ruling | None:
    """Helm writes Secrets before workloads, so no Pod ever starts with a password that does not open the data."""
    values = facts.values_to_carry
    return Admit(replies.keeps_old_values(sorted(values)), {"data": values}) if values else None


# The manager webhook never refuses. It opens no Hold either, because an admitted write may still not be stored.


@_rule(RequestType.MANAGER_UPDATE)
def owner_takes_over_pause(facts: Facts) -> Ruling | None:
    """Its owner now wants it paused too, so the pause is no longer ours to lift."""
    manager, request = facts.managed.manager, facts.request
    if manager.pause.is_ours(request.old or {}) and manager.pause.is_claimed_by_owner(
        facts.managed.obj, request.field_manager
    ):
        return Admit(patch=disown_pause_patch())
    return None


@_rule(RequestType.MANAGER_UPDATE)
def our_pause_stays(facts: Facts) -> Ruling | None:
    """Whatever applies the manager from Git knows nothing of our pause, and would drop it."""
    managed, stored = facts.managed, facts.request.old or {}
    if not managed.manager.pause.is_ours(stored):
        return None
    ours = annotations_of(stored)
    patch = managed.manager.pause.patch(managed.obj, ours[PAUSED], ours.get(REQUESTED_BY, facts.request.user))
    return Admit(replies.stays_paused(managed), patch)


@_rule(RequestType.MANAGER_UPDATE)
def sync_waits_before_pruning(facts: Facts) -> Ruling | None:
    """A manager that prunes needs no pause, and must go on running in order to see a revert."""
    before, obj = facts.request.old or {}, facts.request.obj
    applier = APPLIERS.get(Kind.of(obj))
    if not applier:
        return None
    waiting = applier.make_sync_wait(before, obj)
    if waiting and facts.has_guarded_data:
        return Admit(patch=waiting)
    if step := sync_step(applier, before, obj, lambda: _judged_sync(facts)):
        return Admit(patch=step.patch, passed=step.passed, rule=step.rule)
    return Admit(rule="no-sync-waits")


def _judged_sync(facts: Facts) -> JudgedSync | None:
    if not facts.risk_attempts:
        return None
    # Such a manager has one release, so its sync makes at most one attempt.
    attempt = facts.risk_attempts[0]
    return JudgedSync(attempt, judge(facts, attempt), facts.holds_related_to(attempt.case))


@_rule(RequestType.MANAGER_UPDATE)
def risky_change(facts: Facts) -> Ruling | None:
    """A write that would make the manager uninstall is stored with the pause already set."""
    managed, request = facts.managed, facts.request
    for attempt in facts.risk_attempts:
        needs_answer = not is_undoable(attempt) or is_moved_from_git(attempt.case, managed.obj)
        if not needs_answer or judge(facts, attempt).action != Action.HOLD or was_resumed(facts.hold_of(attempt.case)):
            continue
        warnings = replies.risky_change(managed, attempt.case, request.dry_run)
        if managed.paused:
            # The pause is its owner's. If we marked it as ours, we would lift it later.
            return Admit(warnings)
        return Admit(warnings, managed.manager.pause.patch(managed.obj, attempt.case.subject, request.user))
    return None


@_rule(RequestType.MANAGER_UPDATE)
def change_needs_no_pause(facts: Facts) -> Ruling:
    manager = facts.managed.manager
    orphans = manager.orphans(facts.request.old or {}, facts.managed.obj) if isinstance(manager, Orphaning) else ()
    warnings = tuple(f"helmhold: {orphan.message}" for orphan in orphans)
    verdicts = [(attempt, judge(facts, attempt)) for attempt in facts.risk_attempts]
    observed = tuple((attempt, found) for attempt, found in verdicts if found.action == Action.REPORT)
    return Admit(warnings, passed=observed)


# The storage webhooks see Helm's writes to its own records.


@_rule(RequestType.NEW_RECORD)
def migration_reads_new_names(facts: Facts) -> Ruling | None:
    """Helm stores the rendered chart before it creates anything, so a refusal here shows the names at no cost."""
    if facts.head.status.pending and (hold := facts.learning_hold):
        return NoteOutline(hold)
    return None


@_rule(RequestType.NEW_RECORD)
def install_replaces_release(facts: Facts) -> Ruling | None:
    """Its deployer cannot be paused, so only a refusal keeps an empty release from starting beside the old one."""
    attempt = facts.replacement if facts.head.status == Status.PENDING_INSTALL else None
    if attempt and judge(facts, attempt).action == Action.HOLD and not is_undoable(attempt):
        return OpenHold(case_to_hold(attempt))
    return None


@_rule(RequestType.NEW_RECORD)
def not_an_upgrade(facts: Facts) -> Ruling | None:
    if facts.head.status not in (Status.PENDING_UPGRADE, Status.PENDING_ROLLBACK):
        return Admit()
    history = facts.history
    follows_installed_release = history and history.installed and facts.head.revision > history.newest.revision
    return _admit_if(not follows_installed_release)


@_rule(RequestType.NEW_RECORD)
def upgrade_keeps_data(facts: Facts) -> Ruling:
    """Unless it drops data, in which case the verdict on that attempt decides."""
    attempt = facts.attempt()
    ruling = _follow_verdict(facts, attempt) if attempt else Admit()
    return replace(ruling, overtakes_refusals=True) if isinstance(ruling, Admit) else ruling


@_rule(RequestType.MARK)
def already_uninstalled(facts: Facts) -> Ruling | None:
    """After an uninstall with --keep-history, only the records are left."""
    return _admit_if(facts.stored_head.status == Status.UNINSTALLED)


@_rule(RequestType.MARK)
def mark_already_admitted(facts: Facts) -> Ruling | None:
    """Helm writes each record from scratch, so our note has to be put on it again."""
    stored = facts.stored_head
    if stored.admitted and stored.status == Status.UNINSTALLING:
        return Admit(patch=_note(stored.admitted_by))
    return None


@_rule(RequestType.MARK)
def uninstall_begins(facts: Facts) -> Ruling | None:
    """Only a mark of the newest record begins one. If its Hold cannot be written the mark is stored, unseen."""
    history = facts.history
    if not history or history.newest.revision != facts.head.revision:
        return None
    if not (attempt := facts.attempt()):
        return None
    found = judge(facts, attempt)
    if found.action == Action.HOLD:
        # Helm's write carries no UID, and the refusal is tied to the stored record's.
        mark = facts.head.model_copy(update={"uid": history.newest.uid})
        return OpenHold(case_to_hold(attempt), mark, rule=found.rule)
    # The mark overwrites the status that this verdict rests on, so the object webhooks could not reach it again.
    is_observed_for_all = attempt.protection.mode == Mode.OBSERVE and not attempt.protection.depends_on_requester
    note = None if is_observed_for_all else _note(found.approvals)
    return Admit(patch=note, passed=((attempt, found),), overtakes_refusals=True, rule=found.rule)


def _note(approvals: Sequence[str]) -> Json:
    return {"metadata": {"annotations": {ADMITTED: " ".join(approvals)}}}


@_rule(RequestType.RECORD_UPDATE)
def last_write_of_refused_uninstall(facts: Facts) -> Ruling | None:
    """With --keep-history and nothing to delete, Helm ends by superseding the deployed record."""
    if (facts.stored_head.status, facts.head.status) != (Status.DEPLOYED, Status.SUPERSEDED):
        return None
    return _refuse_while_mark_is_refused(facts)


def _refuse_while_mark_is_refused(facts: Facts) -> Refuse | None:
    refusing = still_refusing(facts.refused_marks, facts.now)
    return Refuse(refusing[0]) if refusing else None


@_rule(RequestType.RECORD_DELETE)
def purge_of_refused_uninstall(facts: Facts) -> Ruling | None:
    """A purge and the pruning of history both delete the oldest record first, so only the timing tells them apart."""
    for hold in facts.refused_marks:
        just_now = _was_just_refused(facts, hold)
        if just_now and hold.refuses(facts.now) and reaches_its_purge(hold.spec) and _is_old_record(facts):
            return Refuse(hold)
    return None


@_rule(RequestType.RECORD_DELETE)
def history_pruning(facts: Facts) -> Ruling | None:
    """Pruning to a very short history takes a failed record even when it is the newest."""
    if _is_old_record(facts):
        return Admit()
    return _admit_if(facts.head.status == Status.FAILED and facts.history and facts.history.deployed)


def _is_old_record(facts: Facts) -> bool:
    if facts.head.status == Status.SUPERSEDED:
        return True
    history = facts.history
    return history is not None and facts.head.uid not in (history.running.uid, history.newest.uid)


@_rule(RequestType.RECORD_DELETE)
def purge_of_admitted_uninstall(facts: Facts) -> Ruling | None:
    history = facts.history
    if not history or not history.installed or history.being_removed:
        return Admit()
    # An approval that comes while Helm is still running finds no mark stored, because that was refused.
    is_approved = any(hold.approves(facts.now) for hold in facts.refused_marks)
    return _admit_if(is_approved and not still_refusing(facts.refused_marks, facts.now))


@_rule(RequestType.RECORD_DELETE)
def record_of_refused_uninstall(facts: Facts) -> Ruling | None:
    return _refuse_while_mark_is_refused(facts)


@_rule(RequestType.RECORD_DELETE)
def record_of_unseen_uninstall(facts: Facts) -> Ruling | None:
    """The storage webhook fails open, so a mark can have been stored while the gate was away."""
    if not facts.unseen_marks:
        return None
    mark, attempt = facts.unseen_marks[0]
    if judge(facts, attempt).action == Action.HOLD:
        return OpenHold(case_to_hold(attempt), mark)
    return Admit()


# The object webhooks are what stops an uninstall, because Helm only logs a refused mark and carries on.


@_rule(RequestType.OBJECT_DELETE)
def manager_handed_over(facts: Facts) -> Ruling | None:
    obj, ref = facts.request.obj, object_ref(facts.request.obj)
    is_handed_over = any(hold.hands_over(facts.now) and ref in hold.spec.managers for hold in facts.holds_of_manager)
    return _admit_if(is_handed_over and MANAGERS[Kind.of(obj)].hand_over.spares_release(obj))


@_rule(RequestType.OBJECT_DELETE)
def approved_but_still_paused(facts: Facts) -> Ruling | None:
    """Flux lets a suspended HelmRelease go with no uninstall, and a prune's retry can come before we lift our pause."""
    manager = MANAGERS.get(Kind.of(facts.request.obj))
    if not (manager and manager.pause.skips_uninstall and manager.pause.is_ours(facts.request.obj)):
        return None
    attempt = facts.attempt()
    approvals = approvals_for(attempt.case, facts.holds_related_to(attempt.case), facts.now) if attempt else ()
    return AwaitUnpause(approvals[0]) if approvals else None


@_rule(*_OBJECTS)
def namespace_terminating(facts: Facts) -> Ruling | None:
    """Nothing can stop a namespace's deletion halfway. The namespace is read only if something else could refuse."""
    if any(_follows_its_refused_mark(facts, hold) for hold in still_refusing(facts.refused_uninstalls, facts.now)):
        return None
    is_part_of_uninstall = facts.refused_uninstalls or facts.unseen_marks
    could_be_refused = is_part_of_uninstall or (not _orphans_claims(facts) and facts.attempt())
    return _admit_if(could_be_refused and facts.namespace_is_terminating)


@_rule(*_OBJECTS)
def part_of_refused_uninstall(facts: Facts) -> Ruling | None:
    """Unless this one delete has an approval of its own."""
    ref = object_ref(facts.request.obj)
    for hold in still_refusing(facts.refused_uninstalls, facts.now):
        others = facts.holds_related_to(hold.spec) if facts.can_be_held_alone else ()
        is_approved_alone = any(ref in other.spec.deletions and other.approves(facts.now) for other in others)
        if not is_approved_alone:
            return Refuse(hold)
    return None


@_rule(*_OBJECTS)
def part_of_unseen_uninstall(facts: Facts) -> Ruling | None:
    for mark, attempt in facts.unseen_marks:
        if judge(facts, attempt).action == Action.HOLD:
            return OpenHold(case_to_hold(attempt), mark, refuse_if_unwritable=True)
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
    attempt = facts.attempt(leaving)
    return _follow_verdict(facts, attempt) if attempt else None
