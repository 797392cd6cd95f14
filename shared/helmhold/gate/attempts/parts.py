"""Decides what one deletion adds up to, from a part for each release or other guardian that it touches."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from helmhold.gate.verdict import Attempt, exempt
from helmhold.managers import APPLIERS
from helmhold.managers.base import object_ref
from helmhold.model.base import Json, annotations_of
from helmhold.model.case import ORPHANING, Case, ManagerNotes, Operation, Release, Rule
from helmhold.model.keys import CLAIM, CRD, ObjectKey
from helmhold.model.names import GARBAGE_COLLECTOR, HELM_HOOK, NAMESPACE_CONTROLLER, SERVICE_ACCOUNT
from helmhold.model.policy import Protection
from helmhold.model.stakes import DataObject, Fate, Stakes, Tie
from helmhold.model.text import counted
from helmhold.releases.shares import Guardian, of_removal, tie_rank

_HOOK_FIX = "Helm replaces a hook each time it runs. Make the claim an ordinary object, or upgrade with --no-hooks."


def part_of(guardian: Guardian, at_stake: Stakes, cluster: str, user: str) -> Attempt:
    """One guardian's part in a deletion that runs no uninstall."""
    if guardian.tie == Tie.LEFT and guardian.release:
        left = tuple(item.model_copy(update={"tie": Tie.LEFT}) for item in at_stake.data)
        at_stake = at_stake.model_copy(update={"data": left})
    case = Case(
        cluster=cluster,
        rule=Rule.DATA_DELETED,
        operation=Operation.DELETE,
        message="",
        requester=user,
        release=guardian.release,
        stakes=at_stake,
    )
    if manager := guardian.marked_by:
        notes = ManagerNotes(unseen=APPLIERS[manager.group_kind].unseen_note(manager))
        case = case.model_copy(update={"manager_notes": notes})
    return Attempt(case, guardian.protection, takes_only_fresh_leftovers=guardian.is_fresh_leftover)


def is_operator(user: str) -> bool:
    """Kubernetes' own controllers have service accounts too, and they only carry out what somebody else began."""
    return user.startswith(SERVICE_ACCOUNT) and user not in (GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER)


def data_deletion(obj: Json, parts: Sequence[Attempt], user: str, is_outside: bool = False) -> Attempt | None:
    key = ObjectKey.of(obj)
    whose = "the release's data" if any(part.case.release for part in parts) else "protected data"
    message = f"{key}, which holds {whose}, is being deleted."
    if is_outside:
        message = f"{key} is being deleted. Its operator would destroy the data that it stands for, for good."
    if user == GARBAGE_COLLECTOR:
        message += " Its owner is gone, so the garbage collector keeps trying until its ownerReferences are removed."
    rule = Rule.CRD_DELETED if key.group_kind == CRD else Rule.DATA_DELETED
    return as_deletion(obj, parts, rule, message, fix=_HOOK_FIX if HELM_HOOK in annotations_of(obj) else "")


def namespace_deletion(obj: Json, parts: Sequence[Attempt], claims: Stakes) -> Attempt | None:
    """`claims` are all that it has. Those that an operator made need not show any tie, and go all the same."""
    releases = [release for part in parts for release in part.case.releases]
    installed = {release.ref for release in releases if not release.uninstalled}
    noun = "release" if any(release.ref.listed_in for release in releases) else "Helm release"
    has_resources = any(item.key.group_kind.is_custom for part in parts for item in part.case.stakes.data)
    unreleased = "data" if has_resources else "claims"
    takes = counted(len(installed), noun) if installed else f"protected {unreleased}"
    message = f"Deleting namespace {ObjectKey.of(obj).name} takes {takes} with it."
    return as_deletion(obj, parts, Rule.NAMESPACE_DELETED, message, claims)


def as_deletion(
    obj: Json, parts: Sequence[Attempt], rule: Rule, message: str, more: Stakes | None = None, fix: str = ""
) -> Attempt | None:
    """One attempt for all that a deletion takes, so that one answer covers it."""
    if not parts:
        return None
    # An exempt part has no say. If all are exempt, so is the whole, for each of their reasons.
    chosen = [part for part in parts if not exempt(part)] or parts
    named = sorted(chosen, key=_naming_order)
    releases = _releases_of(named)
    total = Stakes.total([more or Stakes(), *(part.case.stakes for part in named)])
    data = _attributed(total.data, chosen, has_several_releases=len(releases) > 1)
    case = named[0].case.model_copy(
        update={
            "rule": rule,
            "operation": Operation.DELETE,
            "message": message,
            "fix": fix,
            "deleted": object_ref(obj),
            "release": next(iter(releases), None),
            "other_releases": tuple(releases[1:]),
            "stakes": total.model_copy(update={"data": data}),
        }
    )
    return Attempt(
        case,
        _protection_of(chosen),
        side_effect=any(part.side_effect for part in chosen),
        under_way=any(part.under_way for part in chosen),
        namespace_terminating=any(part.namespace_terminating for part in chosen),
        takes_only_fresh_leftovers=any(part.takes_only_fresh_leftovers for part in chosen),
    )


def orphaning(attempt: Attempt) -> Attempt:
    """The same delete with --cascade=orphan. The claims that the object owns stay, with nothing to use them."""
    case = attempt.case
    owns_them = case.rule == Rule.DATA_DELETED and case.deleted and case.deleted.group_kind.is_custom
    data = tuple(
        item.model_copy(update={"fate": Fate.CUT_OFF}) if owns_them and item.key.group_kind == CLAIM else item
        for item in case.stakes.data
    )
    at_stake = case.stakes.model_copy(update={"data": data})
    return replace(attempt, case=case.model_copy(update={"target": ORPHANING, "stakes": at_stake}))


def _protection_of(parts: Sequence[Attempt]) -> Protection:
    of_claims: dict[ObjectKey, list[Protection]] = defaultdict(list)
    for part in parts:
        for item in part.case.stakes.data:
            if item.key.group_kind == CLAIM and item.fate == Fate.DESTROYED:
                of_claims[item.key].append(part.protection)
    return of_removal((part.protection for part in parts), of_claims.values())


def _releases_of(parts: Sequence[Attempt]) -> list[Release]:
    distinct: dict[object, Release] = {}
    for release in (release for part in parts for release in part.case.releases):
        # Releases of one name in several other clusters differ only in their managers.
        manager = release.manager if release.remote else None
        distinct.setdefault((release.ref, release.remote, manager), release)
    return sorted(distinct.values(), key=_release_order)


def _naming_order(part: Attempt) -> tuple[object, ...]:
    return not part.case.release, [_release_order(release) for release in part.case.releases]


def _release_order(release: Release) -> tuple[bool, bool, str]:
    """The Hold is named after the first release, so one with records in this cluster comes first."""
    return bool(release.uninstalled), bool(release.remote), str(release.ref)


def _attributed(
    data: Sequence[DataObject], parts: Sequence[Attempt], has_several_releases: bool
) -> tuple[DataObject, ...]:
    """`undo` and `purge` go by release, and once the records are gone only the Hold knows whose claim is whose.

    Each piece goes to the release with the strongest tie. The parts of a direct delete state none, and come in
    the order of their ties.
    """
    views: dict[ObjectKey, list[DataObject]] = defaultdict(list)
    for part in parts:
        if release := part.case.release:
            for item in filterfalse(part.case.only_sweeps_up, part.case.stakes.data):
                # A part can itself be a deletion of several releases.
                whose = {"release": item.release or release.ref} if has_several_releases else {}
                views[item.key].append(item.model_copy(update=whose))

    def closest(item: DataObject) -> DataObject:
        as_grave = (view for view in views[item.key] if view.harm == item.harm)
        return min(as_grave, key=lambda view: tie_rank(view.tie or Tie.MOUNTED), default=item)

    return tuple(map(closest, data))
