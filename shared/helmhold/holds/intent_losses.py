"""Puts what a case would do into the terms of an Intent."""

from helmhold.model.case import Case, ObjectRef, Operation, Release, Rule
from helmhold.model.hold import Hold
from helmhold.model.intent import IntentAction, ReleaseLoss
from helmhold.model.intent_state import stand_in_for
from helmhold.model.keys import CLAIM, STATEFUL_SET
from helmhold.model.stakes import DataObject, Fate, Tie

_UNREADABLE = "whatever its unreadable Helm record lists"


def loss_to(release: Release, case: Case) -> ReleaseLoss:
    """What goes besides the releases' own data counts against each of them, and any one's Intent can name it."""
    data = [item for item in case.stakes.data if item.harm]
    # A StatefulSet is at stake only for the claims that it takes with it.
    if any(item.key.group_kind == CLAIM for item in data):
        data = [item for item in data if item.key.group_kind != STATEFUL_SET]
    removes = _removes(release, case)
    if removes:
        data = [item for item in data if not _goes_with_its_release(item, case)]
    unreadable = [_UNREADABLE] if case.stakes.unreadable and not removes else []
    return ReleaseLoss(
        release=release.name,
        namespace=release.namespace,
        action=IntentAction.REMOVE if removes else IntentAction.DROP,
        objects=(*(_name(item, release, case) for item in data), *unreadable),
    )


def subjects_of(hold: Hold) -> list[Release]:
    """What an Intent's `release` can name."""
    return [*hold.spec.releases, *(stand_in_for(ref) for case in hold.spec.cases for ref in lost_with_no_release(case))]


def lost_with_no_release(case: Case) -> list[ObjectRef]:
    """As a release takes its own data along, so does a database."""
    if case.releases or not case.deleted or case.operation != Operation.DELETE:
        return []
    if case.rule == Rule.DATA_DELETED:
        return [case.deleted]
    return [ObjectRef(**dict(item.key), uid=item.uid or "") for item in case.stakes.data if item.harm]


def loss_of(ref: ObjectRef, speaker: Release) -> ReleaseLoss:
    name = f"{ref.kind}/{ref.name if ref.namespace in ('', speaker.namespace) else ref.path}"
    return ReleaseLoss(release=speaker.name, namespace=speaker.namespace, action=IntentAction.DROP, objects=(name,))


def is_bystander(release: Release, case: Case) -> bool:
    """Whether it goes with others and loses no data, so that nobody would be asked if it went alone."""
    stakes = case.stakes
    may_lose_data = release.remote or stakes.delete_hooks or stakes.unreadable
    has_data = any(item.harm and item.release == release.ref for item in stakes.data)
    return len(case.releases) > 1 and _removes(release, case) and not (may_lose_data or has_data)


def _removes(release: Release, case: Case) -> bool:
    if case.rule == Rule.CRD_DELETED and case.deleted and not release.uninstalled:
        defines_its_manager = release.manager and case.deleted.name.endswith(f".{release.manager.group}")
        return bool(defines_its_manager or case.stakes.cascade)
    takes_release = case.rule in (Rule.MANAGER_DELETED, Rule.NAMESPACE_DELETED, Rule.RECORD_DELETED)
    return takes_release or case.operation == Operation.UNINSTALL or bool(release.uninstalled)


def _goes_with_its_release(item: DataObject, case: Case) -> bool:
    """A claim that a release only mounts may be another's."""
    if case.operation == Operation.UNINSTALL:
        return True
    return item.tie is not None and (item.tie != Tie.MOUNTED or item.fate == Fate.CUT_OFF)


def _name(item: DataObject, release: Release, case: Case) -> str:
    """No Intent can name an object that is in none of the releases' namespaces, and is none of their data."""
    key, homes = item.key, {each.namespace for each in (release, *case.releases)}
    is_foreign = (case.only_sweeps_up(item) or not case.releases) and key.namespace not in ("", *homes)
    return f"{key.kind}/{key.path if is_foreign else key.name}"
