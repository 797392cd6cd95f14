"""Takes the next rounds of an approved undo. All that the next process needs is in the Hold."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from http import HTTPStatus

from helmhold.adapters.kubernetes import ApiError
from helmhold.adapters.kubernetes.errors import Held
from helmhold.model.base import Json
from helmhold.model.errors import BadInput, HelmholdError, Refused
from helmhold.model.keys import ObjectKey
from helmhold.model.undoing import ShownPlan, UndoPart
from helmhold.releases.reader import GuardedCluster
from helmhold.snapshots.own_archive import OwnSnapshots
from helmhold.undo.gather import Undo
from helmhold.undo.saving import save_displaced
from helmhold.undo.search import loss_of
from helmhold.writing.executor import Executor
from helmhold.writing.goals import Goal, Ready, awaiting_ready
from helmhold.writing.plan import Plan
from helmhold.writing.run import Run, Standstill
from helmhold.writing.shown import promised

# Most waits are over in a moment. A longer one is left to the next tick, so that it keeps no worker from other work.
_LINGER_SECONDS = 2
_MOST_ROUNDS = 20


def matching(shown: ShownPlan, undos: Sequence[Undo]) -> Undo | None:
    """Once a loss is nearly undone, a new search finds nothing, or finds an earlier loss that nobody was shown."""
    same = (each for each in undos if loss_of(each) == shown.loss)
    covered = (each for each in same if each.volumes <= {*shown.volumes} and each.old_secrets <= {*shown.old_secrets})
    return next(covered, None)


def take_rounds(
    cluster: GuardedCluster, archive: OwnSnapshots, part: UndoPart, undos: Sequence[Undo], tell: Callable[[str], None]
) -> tuple[UndoPart, Standstill | None]:
    """The part as it then stands, and what it is waiting for. If no undo matches, it writes nothing more."""
    shown, undo = part.plan, matching(part.plan, undos)
    if not undo and any(each.old_secrets & {*shown.old_secrets} for each in undos):
        grown = "More old values were found than the plan showed, so not all are back. Run `helmhold undo` again."
        return part.model_copy(update={"shortfalls": (grown,)}), None
    # The Hold cannot store a Secret's values, so its goals alone do not show whether those are back.
    has_only_secrets = shown.has_work and not shown.volumes and not shown.snapshot
    if not undo and has_only_secrets and not part.memory.taken:
        return part.model_copy(
            update={"shortfalls": ("The old values that the plan showed were not found again.",)}
        ), None
    confirmed = Plan(goals=promised(shown), lost=dict(shown.lost), may_displace=shown.displaced)

    def plan_again(refused: Collection[ObjectKey]) -> Plan:
        return undo.plan(refused) if undo else _only_waiting(Executor(cluster.kube), confirmed.goals)

    def save(displaced: Sequence[Json]) -> None:
        for line in save_displaced(
            cluster, archive, undo.snapshot if undo else None, displaced, archive.key.identities
        ):
            tell(line)

    run = Run(cluster.kube, confirmed, plan_again, save, tell, part.memory, without_values)
    try:
        result = run.take_round()
        for _ in range(_MOST_ROUNDS):
            if not isinstance(result, Standstill) or result.seconds > _LINGER_SECONDS:
                break
            result.pause()
            result = run.take_round()
    except (BadInput, Refused) as error:
        result = [f"It could not go on: {error}."]
    if isinstance(result, Standstill):
        return part.model_copy(update={"memory": run.memory}), result
    return part.model_copy(update={"memory": run.memory, "shortfalls": tuple(result)}), None


def _only_waiting(executor: Executor, goals: Sequence[Goal]) -> Plan:
    ready = [goal for goal in goals if isinstance(goal, Ready)]
    live = executor.read(goal.key for goal in ready) | executor.pods_in(goal.key.namespace for goal in ready)
    return Plan(awaiting_ready(ready, live))


def without_values(error: HelmholdError) -> str:
    """The API server and other webhooks quote the field that they refuse, and a Hold is for all to read."""
    if isinstance(error, Held):
        return f"Hold {error.hold} holds that"
    if not isinstance(error, ApiError):
        return str(error)
    status = f"HTTP {error.code}"
    with contextlib.suppress(ValueError):
        status += f" {HTTPStatus(error.code).phrase}"
    return f"the API server answered {status}. With --store and --key-file, `helmhold undo` prints its message."
