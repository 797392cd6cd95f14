"""From what a person asks for to the losses and their plans, for the command and for remediate alike."""

from collections.abc import Callable, Sequence

from pyrage.x25519 import Identity

from helmhold.adapters.holds import Holds
from helmhold.model.base import digest
from helmhold.model.errors import BadInput, Refused
from helmhold.model.kept import KeptVolume
from helmhold.model.text import listed
from helmhold.model.undoing import ShownPlan, UndoRequest
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.snapshots.archive import Snapshots
from helmhold.undo.finder import LossFinder
from helmhold.undo.gather import Undo
from helmhold.undo.installed import releases_named, to_be_ready
from helmhold.undo.losses import Swap
from helmhold.undo.running import READY_IS_UNCHECKED
from helmhold.undo.secret_finder import SecretFinder
from helmhold.undo.sources import Sources
from helmhold.writing.executor import Executor
from helmhold.writing.goals import IsItsOldSelf, Ready
from helmhold.writing.plan import Plan
from helmhold.writing.shown import as_shown


class UndoSearch:
    def __init__(
        self,
        cluster: GuardedCluster,
        snapshots: Snapshots,
        identities: Callable[[], Sequence[Identity]],
        is_declared_lost: bool = False,
    ) -> None:
        self._cluster, self._snapshots, self._identities = cluster, snapshots, identities
        self._holds = Holds(cluster.kube)
        self._finder = LossFinder(cluster, snapshots, Sources(cluster, snapshots, identities, is_declared_lost))
        self._secrets = SecretFinder(cluster, snapshots, identities, is_declared_lost)

    def undos(self, request: UndoRequest) -> list[Undo]:
        if (
            request.namespace
            and not request.snapshot
            and (undo := self._finder.of_rewind(request.name, request.namespace))
        ):
            return [undo]
        if request.namespace:
            return self._secrets.of_release(request.name, request.namespace, request.snapshot, self._finder.of_name)
        if not (hold := self._holds.get(request.name)):
            raise BadInput(f"there is no Hold {request.name}")
        return self._secrets.completed(self._finder.of_hold(hold))

    def plans(self, request: UndoRequest, undos: Sequence[Undo]) -> list[Plan]:
        plans = [each.plan() for each in undos]
        if request.namespace and plans and not undos[0].loss.swap:
            plans[-1].notes += map(_also_kept, self._finder.passed_over(request.name, request.namespace, undos))
        return plans

    def shown(self, request: UndoRequest, undos: Sequence[Undo], plans: Sequence[Plan]) -> list[ShownPlan]:
        """With nothing to do, it refuses unless the release is Ready as it is installed now."""
        shown = [shown_plan(*pair) for pair in zip(undos, plans, strict=True)]
        if any(plan.steps or plan.lost for plan in plans):
            return shown
        reader, executor = ClusterReader(self._cluster), Executor(self._cluster.kube)
        # A plan knows which of its custom resources were not Ready before the loss either.
        judged = {each.key for undo in undos for each in undo.wanted if each.key.group_kind.is_custom}
        refs = {undo.loss.snapshot.ref for undo in undos if undo.loss.snapshot}
        if request.namespace:
            refs |= releases_named(reader, self._snapshots, request.name, request.namespace)
        goals = [Ready(key) for key in to_be_ready(reader, refs) if key not in judged]
        can_be_checked = not goals or executor.can_run_pods()
        # An earlier run has said this already, and running again must not make it pass.
        doubts = [goal for plan in plans for goal in plan.goals if isinstance(goal, IsItsOldSelf)]
        if unready := executor.check([*(goals if can_be_checked else ()), *doubts]):
            what = request if request.namespace else listed(sorted(map(str, refs)))
            raise Refused(f"there is nothing to undo, but {what} is not working. {'. '.join(unready)}")
        notes = () if can_be_checked else (READY_IS_UNCHECKED,)
        return shown or [ShownPlan(loss="", heading=f"No loss of {request} is known", source="", notes=notes)]


def loss_of(undo: Undo) -> str:
    """It stays the same while the undo is under way."""
    loss = undo.loss
    return digest(loss.snapshot and loss.snapshot.id, loss.attempt, loss.volume, undo.source is None)


def shown_plan(undo: Undo, plan: Plan) -> ShownPlan:
    name, hold = undo.loss.snapshot, undo.loss.hold
    what = f"{name.ref} from snapshot {name.id} of {name.taken_at:%Y-%m-%d %H:%M:%S} UTC" if name else "kept volumes"
    verb = "Rewinding to" if undo.loss.swap == Swap.REWIND else "Bringing back"
    about = ShownPlan(
        loss=loss_of(undo),
        heading=f"{verb} {undo.source or what}" + (f", as before Hold {hold.id}" if hold else ""),
        source=f"from snapshot {name.id}" if name else undo.source or "from kept volumes",
        namespace=name.namespace if name else None,
        release=name.release if name else None,
        hold=hold.id if hold else None,
        snapshot=name.to_json() if name else None,
        volumes=tuple(sorted(undo.volumes)),
        old_secrets=tuple(sorted(undo.old_secrets)),
    )
    return as_shown(plan, about)


def _also_kept(kept: KeptVolume) -> str:
    return (
        f"Volume {kept.volume} of claim {kept.claim.path}, deleted at {kept.kept_at:%Y-%m-%d %H:%M:%S} UTC, is kept "
        f"too. To bring that one back: helmhold undo {kept.volume} -n {kept.claim.namespace}"
    )
