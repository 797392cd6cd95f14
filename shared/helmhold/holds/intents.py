"""What the Intents in a cluster say to a Hold. An Intent is its writer's answer, given beforehand."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from helmhold.holds.agreements import Tally, naming_groups, pending_agreements, tally, why_not_counted
from helmhold.holds.answers import is_a_move
from helmhold.holds.intent_losses import is_bystander, loss_of, loss_to, lost_with_no_release, subjects_of
from helmhold.model.case import ASKED_FOR, Case, Operation, Release, Rule
from helmhold.model.decision import BY_INTENT, Answer, Decision
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.intent import Intent, IntentAction, ReleaseLoss, uncovered
from helmhold.model.intent_state import IntentUse, WrittenIntent, install_id, stand_in_for
from helmhold.model.keys import ReleaseRef
from helmhold.model.text import listed, printable, span_of

# The Hold's schema allows no more.
_LONGEST_REASON = 2000
_UNLESS_RENAMED = ", unless helmhold finds the manager that replaces it"
# What is left of a commit can depend on the very release that is held.
_COMMIT_APPLIED_WITHIN = timedelta(minutes=2)


@dataclass(frozen=True)
class Consent:
    """With neither an answer nor a problem, no Intent has anything to say to the Hold."""

    answer: Answer | None = None
    # What to store. It has no decision while the quorums ask for somebody else's yes too.
    tally: Tally | None = None
    uses: tuple[IntentUse, ...] = ()
    # Why a person is needed although an Intent names the release.
    problem: str | None = None
    # An Intent says migrate, and no twin is known yet for the manager that is being deleted.
    lacks_twin: bool = False

    @property
    def decides(self) -> bool:
        return self.tally is not None and self.tally.decision is not None

    @property
    def approves(self) -> bool:
        return self.decides and self.answer == Answer.APPROVE


@dataclass(frozen=True)
class _Part:
    """One release's share of a Hold, with what is left of each Intent that can speak for it."""

    release: Release
    loss: ReleaseLoss
    offers: Sequence[tuple[WrittenIntent, Intent]]


def can_take_intents(hold: Hold) -> bool:
    is_unanswered = hold.given is None or hold.given.answer in (Answer.REJECT, Answer.RESUME)
    is_open = not (hold.closed or hold.unrecognised or hold.is_migrating or hold.is_unstoppable)
    # Only `migrate` says anything else than the policy's own yes would.
    needs_one = hold.spec.operation not in ASKED_FOR and (not hold.is_automatic or is_a_move(hold))
    return is_unanswered and is_open and needs_one and bool(subjects_of(hold))


def waits_for_its_commit(hold: Hold, now: datetime) -> bool:
    """Whether the question can still be put off, should more of the commit be on its way. None is taken back."""
    is_unasked = hold.status.state != State.WAITING or hold.awaits_intent(now)
    return is_unasked and now < hold.opened_at + _COMMIT_APPLIED_WITHIN and can_take_intents(hold) and not hold.given


def consent_to(
    hold: Hold,
    intents: Sequence[WrittenIntent],
    used_by: Sequence[Hold],
    now: datetime,
    always: Collection[ReleaseRef] = (),
) -> Consent:
    """`used_by` are the Holds that have had any Intent's yes, and `always` the releases under `protect: always`."""
    if not can_take_intents(hold):
        return Consent()
    holds = [hold, *(each for each in used_by if each.id != hold.id)]
    heard = [each for each in intents if not (_is_overruled(each, hold) or has_outlived_its_hold(each, used_by))]
    part_of = partial(_part, hold=hold, intents=heard, holds=holds, now=now)
    parts = []
    for case in hold.spec.cases:
        own = [part_of(release, loss_to(release, case)) for release in case.releases]
        parts += [p for p in own if p.offers or p.release.ref in always or not is_bystander(p.release, case)] or own
        if not case.releases:
            if not (unreleased := _parts_with_no_release(case, hold, part_of)):
                return Consent()
            parts += unreleased
    movers = [offer for offer in parts[0].offers if offer[1].spec.action == IntentAction.MIGRATE]
    if movers and is_a_move(hold):
        moved = parts[0].loss.model_copy(update={"action": IntentAction.MIGRATE, "objects": ()})
        return _counted(hold, Answer.MIGRATE, [_Part(parts[0].release, moved, movers)], now)
    if hold.is_automatic:
        return Consent()
    if not (offered := _offered(parts)):
        return Consent(problem=_why_none_applies(hold, intents, now))
    if missing := _missing(parts):
        wants_move = any(each.intent.spec.action == IntentAction.MIGRATE for each in offered)
        unless = _UNLESS_RENAMED if (lacks_twin := wants_move and hold.spec.deletes_a_manager) else ""
        problem = f"{_named(offered)} does not cover {listed(missing, 10)}{unless}."
        return Consent(problem=problem, lacks_twin=lacks_twin)
    return _counted(hold, Answer.APPROVE, parts, now)


def awaits_move(case: Case, intents: Sequence[WrittenIntent], now: datetime) -> bool:
    moves = (each for each in intents if each.intent.spec.action == IntentAction.MIGRATE)
    unused = (each for each in moves if not (each.answered or each.intent.has_expired(now)))
    return any(install_id(release) in each.writing.installs for each in unused for release in case.releases)


def spent_uses(written: WrittenIntent, holds: Sequence[Hold], now: datetime) -> list[tuple[Hold, IntentUse]]:
    """A yes is spent once the Hold has a decision, even a no, unless an approval ran out with nothing begun."""
    return [
        (hold, use)
        for hold in holds
        for use in hold.intent_uses
        if use.intent == written.writing.of and hold.spec.decision and hold.spec.decision.round >= use.round
        if not _has_lapsed(hold, now)
    ]


def has_outlived_its_hold(written: WrittenIntent, used_by: Sequence[Hold]) -> bool:
    """Deleting a Hold must not make its Intent good for another use."""
    return written.answered is not None and all(hold.id != written.answered for hold in used_by)


def earlier_snapshots(hold: Hold, siblings: Sequence[Hold]) -> tuple[str, ...]:
    """For a delete whose releases an Intent has had uninstalled meanwhile, so that there is nothing left to save."""
    wanted = set(map(install_id, hold.spec.local_releases))
    found: dict[str, tuple[str, ...]] = {}
    for each in siblings:
        installs = set(map(install_id, each.spec.local_releases))
        if each.intent_uses and each.answer == Answer.APPROVE and each.status.snapshot and installs <= wanted:
            found |= dict.fromkeys(installs, each.status.snapshots)
    return tuple(dict.fromkeys(name for names in found.values() for name in names)) if set(found) == wanted else ()


def _has_lapsed(hold: Hold, now: datetime) -> bool:
    # The gate notes no beginning of what happens in another cluster, or of a sync that remediate lets go.
    can_tell = hold.needs_snapshot and hold.spec.rule != Rule.SYNC_DROPS_DATA
    yes = hold.spec.decision
    if not can_tell or not yes or yes.answer != Answer.APPROVE or hold.beginning:
        return False
    return yes.round < hold.spec.round or hold.state(now) in (State.EXPIRED, State.WITHDRAWN)


def _is_overruled(written: WrittenIntent, hold: Hold) -> bool:
    """A person's no outweighs an earlier Intent. A later one does not set off what was rejected: it takes a new try."""
    no, tried = hold.spec.decision, hold.spec.last_refusal
    if not no or no.answer not in (Answer.REJECT, Answer.RESUME):
        return False
    is_untried = hold.given is not None and (tried is None or tried.at < written.writing.at)
    return no.at >= written.writing.at or is_untried


def _parts_with_no_release(case: Case, hold: Hold, part_of: Callable[[Release, ReleaseLoss], _Part]) -> list[_Part]:
    """Each object has an Intent of its own, or is named by that of the Hold's release or of another such object."""
    lost = lost_with_no_release(case)
    own = [part_of(stand_in_for(ref), loss_of(ref, stand_in_for(ref))) for ref in lost]
    speaker = next((part.release for part in own if part.offers), None)
    if not speaker:
        return [part_of(release, loss_to(release, case)) for release in hold.spec.releases[:1]] or own
    return [p if p.offers else part_of(speaker, loss_of(ref, speaker)) for ref, p in zip(lost, own, strict=True)]


def _part(
    release: Release,
    loss: ReleaseLoss,
    hold: Hold,
    intents: Sequence[WrittenIntent],
    holds: Sequence[Hold],
    now: datetime,
) -> _Part:
    offers = []
    for written in intents:
        intent, spent = written.intent, spent_uses(written, holds, now)
        if intent.has_expired(now) or install_id(release) not in written.writing.installs:
            continue
        # It was used, deleted and applied again.
        if spent and all(use.written != written.writing.at for _, use in spent):
            continue
        here = [(other, use) for other, use in spent if use.install == install_id(release)]
        if all(_is_same_change(hold, release, loss, other, use) for other, use in here):
            gone = {name for _, use in here for name in use.named}
            left = {"claims": (), "objects": tuple(name for name in intent.spec.named if name not in gone)}
            # An Intent can also be beside the release's records or its manager.
            spec = intent.spec.model_copy(update=left | {"namespace": release.namespace})
            offers.append((written, intent.model_copy(update={"spec": spec, "namespace": release.namespace})))
    return _Part(release, loss, offers)


def _is_same_change(hold: Hold, release: Release, loss: ReleaseLoss, earlier: Hold, use: IntentUse) -> bool:
    """One commit can be held several times: for a manager, then for a claim, and then for their namespace."""
    if earlier.id == hold.id or hold.opened_at > use.at + span_of(hold.spec.approval_seconds):
        return False
    if not earlier.given or earlier.given.answer != Answer.APPROVE:
        return False
    if IntentAction.DROP in (use.action, loss.action):
        return True
    # `undo` brings back the same install, but with new records.
    approved = {uid for each in earlier.spec.releases for uid in each.records}
    return hold.spec.operation == Operation.DELETE and (release.uninstalled or approved.issuperset(release.records[:1]))


def _offered(parts: Sequence[_Part]) -> list[WrittenIntent]:
    return list({written.key: written for part in parts for written, _ in part.offers}.values())


def _missing(parts: Sequence[_Part]) -> list[str]:
    named = {name for part in parts for _, intent in part.offers for name in intent.spec.named}
    missing: list[str] = []
    for part in parts:
        left = uncovered((intent for _, intent in part.offers), part.loss)
        # What goes with a namespace needs naming only once. Each release that shares a deleted claim has a say.
        missing += [each for each in left if part.loss.action == IntentAction.DROP or each not in named]
    return list(dict.fromkeys(missing))


def _counted(hold: Hold, answer: Answer, parts: Sequence[_Part], now: datetime) -> Consent:
    """One yes at a time. The next look at the Hold finds the next writer's."""
    problems = []
    for own in _by_writer(parts, is_counted=bool(hold.spec.quorums)):
        if _missing(own):
            continue
        used = [_Part(part.release, part.loss, list(_needed(part))) for part in own]
        intents = _offered(used)
        yes = _yes(hold, answer, intents, now)
        if any(each.via == BY_INTENT and each.by == yes.by for each in pending_agreements(hold, now, answer)):
            problems.append(f"{_named(intents)} is one yes, and this takes more.")
        elif refusal := why_not_counted(hold, yes, now):
            problems.append(f"{_named(intents)} does not count: {refusal}.")
        else:
            return Consent(answer, tally(hold, yes, now), _uses(hold, used, now))
    in_parts = f"{_named(_offered(parts))} cover this only together. They have several writers, so it is nobody's yes."
    return Consent(problem=" ".join(problems) or in_parts)


def _by_writer(parts: Sequence[_Part], is_counted: bool) -> Iterator[Sequence[_Part]]:
    """Where yeses are counted, each has to be to all of the loss."""
    for writer in sorted({each.writing.by for each in _offered(parts)}):
        yield [_Part(p.release, p.loss, [o for o in p.offers if o[0].writing.by == writer]) for p in parts]
    if not is_counted:
        yield parts


def _needed(part: _Part) -> Iterator[tuple[WrittenIntent, Intent]]:
    """An Intent that is for another change to the same release goes on waiting."""
    for written, intent in part.offers:
        is_its_action = intent.spec.action == part.loss.action != IntentAction.DROP
        if is_its_action or set(intent.spec.named) & set(part.loss.named):
            yield written, intent


def _yes(hold: Hold, answer: Answer, intents: Sequence[WrittenIntent], now: datetime) -> Decision:
    writing, expires = intents[0].writing, min(each.intent.spec.expires for each in intents)
    reason = "; ".join(
        f"{each.key}{'' if each.writing.by == writing.by else f' by {each.writing.by}'}: {each.intent.spec.reason}"
        for each in intents
    )
    return Decision(
        answer=answer,
        by=printable(writing.by),
        at=now,
        via=BY_INTENT,
        reason=reason[:_LONGEST_REASON],
        round=hold.spec.round,
        until=expires if expires < now + span_of(hold.spec.approval_seconds) else None,
        groups=naming_groups(hold, writing.groups),
    )


def _uses(hold: Hold, parts: Sequence[_Part], now: datetime) -> tuple[IntentUse, ...]:
    new = [
        IntentUse(
            key=written.key,
            intent=written.writing.of,
            written=written.writing.at,
            expires=intent.spec.expires,
            round=hold.spec.round,
            at=now,
            install=install_id(part.release),
            action=part.loss.action,
            named=tuple(name for name in intent.spec.named if name in part.loss.named),
        )
        for part in parts
        for written, intent in part.offers
    ]
    renewed = {use.key for use in new}
    return (*(use for use in hold.intent_uses if use.key not in renewed and now < use.expires), *new)


def _why_none_applies(hold: Hold, intents: Sequence[WrittenIntent], now: datetime) -> str | None:
    subjects = subjects_of(hold)
    places = {(each.name, home) for each in subjects for home in (each.namespace, each.ref.home)}
    about = [each for each in intents if (each.intent.spec.release, each.intent.release_namespace) in places]
    if not about:
        return None
    newest = max(about, key=lambda each: each.writing.at)
    if newest.intent.has_expired(now):
        return f"{newest.key} has expired."
    if set(newest.writing.installs).isdisjoint(map(install_id, subjects)):
        return f"{newest.key} was written before this install of the release."
    return (
        f"{newest.key} is overruled by a person's answer." if _is_overruled(newest, hold) else f"{newest.key} was used."
    )


def _named(intents: Sequence[WrittenIntent]) -> str:
    return f"Intent {listed([each.key.path for each in intents], 3)}"
