"""Recognises a manager's own rename.

Kubernetes cannot rename an object. So a new one is made, the *twin*, which installs an empty release, and the old one
is deleted.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from helmhold.holds.agreements import pending_agreements
from helmhold.managers import MANAGERS
from helmhold.managers.base import object_ref
from helmhold.managers.roles import Twinning
from helmhold.model.base import Json, annotations_of, created_at, is_terminating
from helmhold.model.bursts import takes_more_deletes
from helmhold.model.case import Case, ObjectRef, Operation
from helmhold.model.decision import Answer
from helmhold.model.hold import Hold, HoldSpec
from helmhold.model.hold_status import State
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.migration import Twin
from helmhold.model.names import REPLACES

# This only decides which manager may be a twin. Both times are the API server's.
_ONE_CHANGE_TAKES = timedelta(minutes=30)
_A_PREVIEW_LASTS = timedelta(days=30)


def renamable_manager(hold: Hold) -> ObjectRef | None:
    """The manager whose held delete may be half of a rename. The delete of its namespace can be in the Hold too."""
    spec = hold.spec
    is_of_one_release = len(spec.releases) == len(spec.local_releases) == len(spec.managers) == 1
    if hold.closed or spec.operation != Operation.DELETE or not spec.deletes_a_manager or not is_of_one_release:
        return None
    return spec.managers[0] if isinstance(MANAGERS.get(spec.managers[0].group_kind), Twinning) else None


def keeps_its_twin(hold: Hold, now: datetime) -> bool:
    """A yes is for the twin that was shown. After an approval, the old manager no longer shows what it had."""
    return hold.answer in (Answer.MIGRATE, Answer.APPROVE) or bool(pending_agreements(hold, now, Answer.MIGRATE))


def may_hide_renames(hold: Hold, now: datetime) -> bool:
    """Until the last delete of a burst has come, one that is still to come looks like a twin."""
    spec = hold.spec
    is_open = not (hold.closed or hold.unrecognised or spec.has_an_answer or takes_more_deletes(hold, now))
    return is_open and bool(spec.joined) and spec.deletes_a_manager and not renamable_manager(hold)


def deletes_to_part(hold: Hold, managers: Sequence[Json], holds: Sequence[Hold]) -> list[list[Case]]:
    """The joined deletes that leave a shared Hold so that each rename has its own. Each list is one new Hold."""

    def is_rename(case: Case) -> bool:
        alone = hold.model_copy(update={"spec": HoldSpec(**dict(case), round=hold.spec.round)})
        return twin_of(alone, managers, holds) is not None

    own, *joined = hold.spec.cases
    renames = [case for case in joined if is_rename(case)]
    rest = [case for case in joined if case not in renames and case.releases != own.releases]
    return [*([case] for case in renames), *([rest] if rest and is_rename(own) else [])]


def is_being_renamed(old: Json, managers: Sequence[Json], now: datetime) -> bool:
    """For a delete that would otherwise pass unasked, and leave the application on its twin's empty release.

    The next preview looks just like a move to another namespace. But a preview is young, and is one of several.
    """
    manager = MANAGERS[Kind.of(old)]
    if not isinstance(manager, Twinning):
        return False
    others = [obj for obj in managers if ObjectKey.of(obj) != ObjectKey.of(old)]
    alike = [obj for obj in others if _is_made_like(obj, old) and manager.has_values_of(obj, old)]
    is_a_preview = len(alike) > 1 and now - created_at(old) < _A_PREVIEW_LASTS
    home = manager.destination(old).namespace
    twins = (new for new in others if _could_replace(new, old, [now]))
    return any(not is_a_preview or _replaced_by(new) or manager.destination(new).namespace == home for new in twins)


def twin_of(hold: Hold, managers: Sequence[Json], holds: Sequence[Hold]) -> Twin | None:
    """The one manager that takes the deleted one's place, provided that it could take no other's."""
    live, ref = {object_ref(obj): obj for obj in managers}, renamable_manager(hold)
    if not ref or ref not in live:
        return None
    old, manager = live[ref], MANAGERS[ref.group_kind]
    assert isinstance(manager, Twinning)
    others = [obj for each, obj in live.items() if each != ref and each.group_kind == ref.group_kind]
    # The release has a successor already, and a hand-over is the answer.
    if any(manager.claims(obj) & manager.claims(old) for obj in others):
        return None
    held = _held(holds, live)
    unavailable = {deleted for _, deleted in held} | _taken(hold, holds)
    free = (obj for obj in others if object_ref(obj) not in unavailable)
    found = [obj for obj in free if _could_replace(obj, old, _deleted_at(hold))]
    found = [obj for obj in found if _replaced_by(obj)] or found
    rivals = [(live[each], _deleted_at(its)) for its, each in held if each != ref]
    if len(found) != 1 or any(_could_replace(found[0], *rival) for rival in rivals):
        return None
    return Twin(manager=object_ref(found[0]), to=manager.destination(found[0]))


def doubt_about_twin(hold: Hold, managers: Sequence[Json], holds: Sequence[Hold]) -> str | None:
    """A likeness is enough to suggest a twin to a person. An Intent names no destination, so it takes more."""
    live, ref, twin = {object_ref(obj): obj for obj in managers}, renamable_manager(hold), hold.twin
    if not (ref and twin and ref in live and twin.manager in live):
        return "one of the pair has gone"
    old = live[ref]
    if _replaced_by(live[twin.manager]):
        return None
    if (twin.manager.namespace, twin.to.namespace) != (ref.namespace, hold.spec.releases[0].namespace):
        return f"{twin.manager} would take the data to another namespace"
    held = _held(holds, live)
    accounted_for = {twin.manager, *(deleted for _, deleted in held), *_taken(hold, holds)}
    for each, obj in live.items():
        is_new = created_at(obj) > created_at(old) and _is_near(obj, _deleted_at(hold))
        replaces = (_could_replace(obj, live[deleted], _deleted_at(its)) for its, deleted in held)
        is_anothers = _replaced_by(obj) or any(replaces)
        if is_new and each not in accounted_for and _is_made_like(obj, old) and not is_anothers:
            return f"{each} is new and has the same chart too"
    return None


def _held(holds: Sequence[Hold], live: Collection[ObjectRef]) -> list[tuple[Hold, ObjectRef]]:
    return [(each, deleted) for each in holds if not each.closed for deleted in each.spec.deletions if deleted in live]


def _taken(hold: Hold, holds: Sequence[Hold]) -> set[ObjectRef]:
    """The twins that have got another release's data, or are getting it."""
    return {
        migration.twin.manager
        for each in holds
        if each.id != hold.id and (migration := each.status.migration) and migration.twin
        if each.is_migrating or (each.status.outcome and each.status.outcome.state == State.MIGRATED)
    }


def _deleted_at(hold: Hold) -> list[datetime]:
    """A Hold is reopened when the same object is deleted again, which can be months later."""
    return [hold.created, hold.opened_at]


def _could_replace(new: Json, old: Json, deleted_at: Sequence[datetime]) -> bool:
    manager = MANAGERS[Kind.of(old)]
    if not isinstance(manager, Twinning) or not _is_made_like(new, old):
        return False
    if named := _replaced_by(new):
        return named == ObjectKey.of(old)
    return _is_near(new, deleted_at) and created_at(new) >= created_at(old) and manager.has_values_of(new, old)


def _is_near(new: Json, deleted_at: Sequence[datetime]) -> bool:
    return any(abs(created_at(new) - deleted) <= _ONE_CHANGE_TAKES for deleted in deleted_at)


def _is_made_like(new: Json, old: Json) -> bool:
    manager = MANAGERS[Kind.of(old)]
    if not isinstance(manager, Twinning) or Kind.of(new) != manager.kind or is_terminating(new):
        return False
    is_local = bool(manager.claims(new))
    return is_local and manager.is_made_like(new, old)


def _replaced_by(new: Json) -> ObjectKey | None:
    own, (namespace, _, name) = ObjectKey.of(new), annotations_of(new).get(REPLACES, "").rpartition("/")
    return ObjectKey.at(own.group_kind, name, namespace or own.namespace) if name else None
