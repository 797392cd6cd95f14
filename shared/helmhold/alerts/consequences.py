"""What each answer would do, and whether that can be undone."""

from datetime import timedelta

from helmhold.holds.answers import (
    cause_persists,
    has_only_a_deployment,
    only_abandons,
    pauses_manager,
)
from helmhold.holds.reversibility import irreversible
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold, HoldSpec
from helmhold.model.hold_status import Ability, State
from helmhold.model.stakes import Fate, Harm, Lost
from helmhold.model.text import counted, listed, rough_duration
from helmhold.undo.losses import removed_something

KEEP_THE_REST = "Keep what is left"
UNDO = "Undo"


def consequence(hold: Hold, answer: Answer) -> str:
    spec = hold.spec
    match answer:
        case Answer.UNDO:
            return UNDO
        case Answer.APPROVE if spec.undo:
            return f"Carry out this {spec.undo.noun}"
        case Answer.REJECT if spec.undo:
            return f"Call off the {spec.undo.noun}"
        case Answer.APPROVE if spec.operation == Operation.UPDATE:
            return f"Let Kubernetes wipe {spec.deleted}"
        case Answer.APPROVE if spec.operation == Operation.PURGE:
            return f"Wipe {counted(len(spec.stakes.data), 'kept volume')} for good"
        case Answer.APPROVE if spec.operation == Operation.REPLACE:
            return f"Replace {counted(len(spec.stakes.data), 'object')} with what is being brought back"
        case Answer.APPROVE if spec.deleted and Ability.DELETE in hold.status.denied:
            return f"Allow the delete of {named_deletions(spec)}, which you must then repeat"
        case Answer.APPROVE if spec.deleted:
            return f"Delete {named_deletions(spec)}"
        case Answer.APPROVE if spec.rule == Rule.SYNC_DROPS_DATA:
            return "Let the sync prune"
        case Answer.APPROVE if spec.operation == Operation.UPGRADE:
            destroys = any(item.fate == Fate.DESTROYED for item in spec.stakes.data)
            lost = {item.lost for item in spec.stakes.data if item.harm}
            effects = {
                "delete the data objects": destroys,
                "leave the claims behind": not destroys and lost & {None, Lost.MOUNT},
                "replace the keys": Lost.KEY in lost,
                "give up the address": Lost.ADDRESS in lost,
            }
            return " and ".join(("Upgrade", *(effect for effect, applies in effects.items() if applies)))
        case Answer.APPROVE if spec.operation == Operation.PLANNED:
            return "Allow the planned work"
        case Answer.APPROVE if only_abandons(spec):
            return "Install an empty release, and leave the old one"
        case Answer.APPROVE:
            return "Uninstall the release"
        case Answer.MIGRATE if hold.twin:
            return f"Migrate: give the data to {hold.twin.to}"
        case Answer.MIGRATE:
            return "Migrate: make the change, keep the data"
        case Answer.REJECT if hold.answer == Answer.MIGRATE:
            return "Call off the migration"
        case Answer.REJECT if hold.status.deletion or hold.status.had_begun or hold.status.gone:
            return KEEP_THE_REST
        case Answer.REJECT:
            return "Keep the release, paused" if pauses_manager(hold) and cause_persists(hold) else "Keep everything"
        case Answer.RESUME if spec.resuming_lets_go:
            return "Unpause, though the manager may uninstall"
        case Answer.RESUME:
            return "Unpause to fix forward"
        case Answer.HAND_OVER if has_only_a_deployment(hold):
            return "Keep the release, with no manager"
        case Answer.HAND_OVER:
            return f"Remove the {spec.managers[0].kind}, keep the release"


def resume_warning(hold: Hold) -> str:
    unseen = "The release is in another cluster, and only a helmhold in that cluster can refuse its uninstall."
    return unseen if hold.spec.resuming_lets_go else ""


def undo_outlook(hold: Hold) -> str:
    """What a person must know before approving. It is empty until remediate has looked up the policy."""
    spec, status = hold.spec, hold.status
    if spec.undo:
        return "Whatever is in the way is saved first, and its volumes are kept." if spec.undo.replace else ""
    if status.keep_seconds is None or spec.operation in (Operation.HAND_OVER, Operation.REPLACE) or only_abandons(spec):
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


def named_deletions(spec: HoldSpec) -> str:
    return f"{spec.deleted} and {len(spec.joined)} more" if spec.joined else str(spec.deleted)
