"""What notify has to tell about one thing, in a form that can be ordered, grouped and stored."""

from datetime import datetime, timedelta

from helmhold.alerts.alert import Alert, hold_alert, notice_alert, observed_alert, subject_name
from helmhold.alerts.consequences import resume_warning, undo_command, undo_outlook
from helmhold.alerts.in_use import in_use_warning
from helmhold.holds.answers import is_prepared_for
from helmhold.holds.referring import awaited_elsewhere
from helmhold.holds.undoing import is_worth_an_alert
from helmhold.holds.urgency import why_it_pages, why_its_migration_pages
from helmhold.managers.retries import is_controller
from helmhold.model.base import Model, digest, hour_of
from helmhold.model.bursts import is_still_growing
from helmhold.model.case import ASKED_FOR, Case, Rule
from helmhold.model.decision import Answer
from helmhold.model.events import ClaimPending, Notice, Passed
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.keys import NAMESPACE

LOST = "gone without approval"
# A Hold can end in these ways and still need a person. Nothing in the cluster says when that need is over.
BAD_ENDINGS = (LOST, State.FAILED.value)
DAY = timedelta(days=1)


class Question(Model):
    """What a person can answer about a Hold."""

    hold: str
    id: str
    round: int
    opened: datetime
    # The alert's choices that the Hold would take now, with no override.
    answers: tuple[Answer, ...]
    hand_over_warning: str = ""
    resume_warning: str = ""
    # Until when an approval can be undone, and what cannot come back.
    undo: str = ""
    in_use: str = ""
    # The Hold has ended in a removal that can be taken back.
    can_be_undone: bool = False


class AlertUpdate(Model):
    # The thing that it is about. Of two updates with one key, the higher rank is the later.
    key: str
    rank: tuple[int, ...] = ()
    # Changes when there is something new to say, which a controller's retry is not.
    gist: str = ""
    # Updates with one cause share a message.
    cause: str
    cluster: str
    namespace: str = ""
    subject: str = ""
    rule: str
    status: str
    alert: Alert
    data_objects: int = 0
    question: Question | None = None
    needs_person: bool = False
    # It needs a person, but is not worth waking one, or not yet.
    is_quiet: bool = False
    why_it_pages: str = ""
    # The cluster that its Fix is for, if that is another one.
    fix_cluster: str = ""
    # Settled long ago, as a resync reports it: worth an edit, and no new message.
    old: bool = False
    # It only corrects an earlier alert, so an outlet that sent none says nothing.
    is_follow_up: bool = False


def hold_update(cluster: str, hold: Hold, now: datetime) -> AlertUpdate | None:
    """None while it is too early to tell."""
    spec, state, ended, decision = hold.spec, hold.state(now), hold.status.outcome, hold.decision
    asked_for = spec.operation in ASKED_FOR
    is_private = not is_worth_an_alert(hold) if spec.undo else asked_for and not spec.has_an_answer
    if (state == State.SECURING and not hold.status.blocked) or is_private:
        return None
    if hold.awaits_intent(now) and state == State.WAITING:
        return None
    # While a burst of deletes is still arriving, each alert would be out of date at once. A tick reports it again.
    if is_still_growing(hold, now):
        return None
    # The name inside the report is only a claim.
    hold = hold.model_copy(update={"spec": spec.model_copy(update={"cluster": cluster})})
    alert = hold_alert(hold, now)
    answers = tuple(choice.answer for choice in alert.choices if is_prepared_for(hold, choice.answer))
    status, is_referred = str(state), bool(awaited_elsewhere(hold))
    if ended and ended.unapproved:
        status = LOST
    elif spec.undo and state == State.FAILED:
        # Whoever asked for it is watching, so this pages nobody.
        status = "incomplete"
    elif is_referred and not decision:
        status += " for another cluster"
    elif len(answers) < len(alert.choices):
        status += ", with no snapshot"
    grown: list[object] = [len(each) for each in (spec.joined, hold.status.gone) if each]
    grown += [each.at for each in spec.agreements or ()]
    grown += [hold.status.migration.declined] if hold.status.migration and hold.status.migration.declined else []
    grown += hold.status.denied
    grown += [hold.status.intent.text] if hold.status.intent and not hold.given else []
    grown += [hold.twin.manager.uid] if hold.twin else []
    grown += ["awaits its snapshot"] if hold.awaits_snapshot else []
    grown += ["in use", bool(hold.status.deletion)] if hold.status.in_use else []
    grown += [each.wipes for each in hold.status.in_use if each.wipes]
    grown += ["referred"] if is_referred else []
    grown += [stuck] if (stuck := why_its_migration_pages(hold, now)) else []
    # A Hold that approves itself may have asked for a person earlier, while it was stuck.
    is_follow_up = hold.asks_nobody and not hold.status.blocked
    # A request holds nothing up, and lapses by itself if its second yes never comes.
    is_waiting = state in (State.SECURING, State.WAITING) and not asked_for
    needs_person = is_waiting and not is_referred and not is_follow_up
    urgency = why_it_pages(hold, now) if needs_person else stuck
    settled_at = ended.at if ended else decision.at if decision else now
    return AlertUpdate(
        key=digest(cluster, hold.id, hold.uid),
        rank=_rank(hold, state),
        gist=digest(spec.round, state, hold.closed, bool(hold.status.snapshot), *grown),
        # Deletes that join the Hold are left out, or its alert would move and leave the first one unanswered.
        cause=cause_of(hold),
        cluster=cluster,
        namespace=_namespace(spec) or _undone_namespace(hold),
        subject=subject_name(spec),
        rule=spec.rule,
        status=status,
        alert=alert,
        data_objects=len(spec.all_stakes.data),
        question=Question(
            hold=hold.id,
            id=hold.question,
            round=spec.round,
            opened=hold.opened_at,
            answers=answers,
            hand_over_warning=spec.manager_notes.hand_over,
            resume_warning=resume_warning(hold),
            undo=undo_outlook(hold),
            in_use=in_use_warning(hold),
            can_be_undone=bool(undo_command(hold)),
        ),
        needs_person=needs_person or bool(stuck),
        is_quiet=needs_person and not urgency,
        why_it_pages=urgency or "",
        fix_cluster=(spec.referred_by or "").rpartition("/")[0],
        old=is_follow_up or now - settled_at > DAY,
        is_follow_up=is_follow_up,
    )


def notice_update(cluster: str, notice: Notice) -> AlertUpdate:
    return AlertUpdate(
        key=digest(cluster, notice.fingerprint),
        cause=digest("notice", notice.rule, str(notice.release)),
        cluster=cluster,
        namespace=notice.release.namespace,
        subject=str(notice.release),
        rule=notice.rule,
        status="nothing to answer",
        alert=notice_alert(cluster, notice),
    )


def pending_claim_update(cluster: str, pending: ClaimPending) -> AlertUpdate:
    rule, subject = Rule.CLAIM_PENDING, str(pending.claim)
    return AlertUpdate(
        key=digest(cluster, rule, pending.uid),
        cause=digest("notice", rule, subject),
        cluster=cluster,
        namespace=pending.claim.namespace,
        subject=subject,
        rule=rule,
        status="nothing to answer",
        alert=Alert(f"{cluster} {subject}: {rule}", pending.message, (("Fix", pending.fix),)),
    )


def observed_update(cluster: str, passed: Passed, at: datetime) -> AlertUpdate:
    case = passed.case.model_copy(update={"cluster": cluster})
    # A manager's deletion and the mark that follows it are one operation.
    about = [release.records or release.manager for release in case.releases] or case.deleted
    # One Hold would cover a burst of deletes of a release's data, and a later delete would get another.
    burst = (hour_of(at),) if case.rule == Rule.DATA_DELETED else ()
    return AlertUpdate(
        key=digest(cluster, case.rule, case.target, about, *burst),
        cause=digest("observed", _cause(case)),
        cluster=cluster,
        namespace=_namespace(case),
        subject=subject_name(case),
        rule=case.rule,
        status="would have held",
        alert=observed_alert(passed.model_copy(update={"case": case})),
        data_objects=len(case.stakes.data),
    )


def reminders_due(waited: timedelta, first_after: timedelta) -> tuple[int, timedelta]:
    """How many reminders a wait has earned, and the wait at which the next is due. Gaps double, up to a day."""
    count, gap, due, longest = 0, first_after, first_after, max(first_after, DAY)
    while due <= waited and gap < longest:
        gap = min(2 * gap, longest)
        count, due = count + 1, due + gap
    more = (waited - due) // gap + 1 if due <= waited else 0
    return count + more, due + more * gap


def _rank(hold: Hold, state: State) -> tuple[int, ...]:
    # An API server's resource versions only grow. The later parts order reports that have none,
    # and an expiry, which takes no write.
    version = int(hold.resource_version) if hold.resource_version.isdecimal() else 0
    answered = int(hold.decision.at.timestamp() * 1000) if hold.decision else 0
    flags = (state == State.EXPIRED, hold.status.snapshot is not None)
    return (hold.spec.round, int(hold.closed), version, answered, *map(int, flags))


def cause_of(hold: Hold) -> str:
    """Holds with the same cause share one message in Slack, and can be answered together."""
    return digest("hold", _cause(hold.spec.cases[0]))


def _cause(case: Case) -> tuple[str, ...]:
    # A controller that prunes deletes many things for one reason. Otherwise, the same thing happening
    # to the same release is one change, whichever clusters it reaches.
    pruned = case.deleted is not None and is_controller(case.requester)
    return (case.rule, case.operation, case.requester if pruned else subject_name(case))


def _undone_namespace(hold: Hold) -> str:
    """An undo's alert goes to the channel that heard of the removal."""
    plans = hold.status.undo.plans if hold.status.undo else ()
    return next((plan.namespace for plan in plans if plan.namespace), "")


def _namespace(case: Case) -> str:
    if case.deleted and case.deleted.group_kind == NAMESPACE:
        return case.deleted.name
    about = case.release or case.deleted or case.undo
    return (about.namespace or "") if about else ""
