"""What the gate says to the sender of a request. `rules.py` decides, and this file has the words."""

from collections import Counter
from dataclasses import replace

from helmhold.gate.admission import Reply
from helmhold.managers.base import Managed
from helmhold.model.base import is_terminating
from helmhold.model.case import Case
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold
from helmhold.model.stakes import Fate, Lost
from helmhold.model.text import counted, listed

# `helmhold doctor` looks for these two at the start of a refusal.
PROBE_ANSWER = "helmhold: the probe reached the gate; mode="
TRIAL_ANSWER = "helmhold: the trial snapshot: "

TRY_AGAIN = Reply(
    refusal="helmhold is too busy to check this request. Run the command again.",
    retry_after=1,
    rule="too-busy",
)


def refusal(case: Case, hold: Hold | None, is_mark: bool = False) -> Reply:
    if hold and hold.goes_ahead_by_itself:
        text = _not_yet(hold)
        return Reply(refusal=text, warnings=(text,) if is_mark else (), hold=hold.id)
    name = hold.id if hold else case.hold_id
    what = f"helmhold: held in Hold {name}. {case.message}"
    if hold and hold.decision and hold.answer == Answer.REJECT:
        what += f" {hold.decision.by} rejected it."
    # People paste the first command that they see, so the safe ones come first, and none switches protection off.
    following = (
        f"Next: helmhold show {name} to see what is at stake, helmhold reject {name} to keep it, "
        f"or helmhold approve {name} to go ahead."
    )
    # Helm hides the reason for a refused mark, but it prints warnings. Every other client prints the reason itself.
    advice = (f"{_loss(case)}{case.fix}".strip(), following)
    warnings = (what, *(f"helmhold: {each}" for each in advice if each)) if is_mark else ()
    return Reply(refusal=" ".join(filter(None, (what, case.fix, following))), warnings=warnings, hold=name)


def despite_intent(reply: Reply, problem: str | None) -> Reply:
    if not problem:
        return reply
    warnings = (*reply.warnings, f"helmhold: {problem}") if reply.warnings else ()
    return replace(reply, refusal=f"{reply.refusal} {problem}", warnings=warnings)


def later_refusal(hold: Hold) -> Reply:
    """Helm goes on to try every object. The refusal of its first write has said the rest."""
    if hold.goes_ahead_by_itself:
        # If this delete failed and the next one passed, the release would be left half removed.
        return Reply(refusal=_not_yet(hold), hold=hold.id, retry_after=1)
    text = f"helmhold: held in Hold {hold.id}, as part of a refused uninstall. Next: helmhold show {hold.id}"
    return Reply(refusal=text, hold=hold.id)


def waits_for_unpause(hold: Hold) -> Reply:
    text = (
        f"helmhold: Hold {hold.id} approves this delete. It waits until helmhold has lifted its pause, because "
        f"nothing would be uninstalled before that. Details: helmhold show {hold.id}"
    )
    return Reply(refusal=text, hold=hold.id, retry_after=1)


def refusal_without_hold(case: Case, error: Exception) -> Reply:
    text = f"helmhold: {case.message} It is held, but no Hold could be written: {error}."
    return Reply(refusal=f"{text} Run the command again. If it says this again: helmhold doctor")


def keeps_old_values(names: list[str]) -> tuple[str, ...]:
    return (f"helmhold: this Secret keeps its old {listed(names)} while its release is being migrated",)


def waits_for_migration(hold: Hold) -> Reply:
    text = f"helmhold: this waits while Hold {hold.id} plans the migration of its release."
    return Reply(refusal=f"{text} Details: helmhold show {hold.id}")


def would_hold(case: Case) -> str:
    return f"helmhold (observe mode) would hold this. {case.message}"


def risky_change(managed: Managed, case: Case, dry_run: bool) -> tuple[str, ...]:
    """The warnings for a write that would make a manager uninstall."""
    # No Hold follows a dry run.
    following = case.fix if dry_run else f"{case.fix} Next: helmhold show {case.hold_id}"
    if managed.paused:
        effect = "that is held when it is resumed"
    else:
        stored = "would be stored" if dry_run else "is stored"
        effect = f"it {stored} {managed.manager.pause.word}"
    return f"helmhold: {case.message}", f"helmhold: {effect}. {following}"


def stays_paused(managed: Managed) -> tuple[str, ...]:
    """The warnings for a write to a manager that we have paused."""
    warnings = [f"helmhold: {risk.message}" for risk in managed.risks if risk.certain]
    tries_to_resume = not managed.paused
    if (warnings or tries_to_resume) and not is_terminating(managed.obj):
        stays = f"{managed.ref} stays {managed.manager.pause.word}"
        warnings.append(f"helmhold: {stays} until its Hold is settled. Next: helmhold holds")
    return tuple(warnings)


def _not_yet(hold: Hold) -> str:
    if hold.spec.deleted:
        # The sender sees an error, and would otherwise conclude that the object is safe.
        return (
            "helmhold: this needs no approval, and waits only for its snapshot. Then helmhold carries out the delete "
            f"itself. To stop that: helmhold reject {hold.id}"
        )
    return (
        "helmhold: this needs no approval, and waits only for its snapshot. If the command fails, run it again. "
        f"Details: helmhold show {hold.id}"
    )


def _loss(case: Case) -> str:
    counts = Counter(item.fate for item in case.stakes.data if item.harm and item.lost != Lost.ADDRESS)
    verbs = {Fate.DESTROYED: "delete", Fate.CUT_OFF: "cut off"}
    effects = [f"{verbs[fate]} {counted(counts[fate], 'data object')}" for fate in Fate if counts[fate]]
    if balancers := sum(item.lost == Lost.ADDRESS for item in case.stakes.data):
        effects.append(f"give up the address of {counted(balancers, 'LoadBalancer')}")
    effects += ["run delete hooks"] if case.stakes.delete_hooks else []
    return f"It would {' and '.join(effects)}. " if effects else ""
