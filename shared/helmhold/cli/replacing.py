"""What `undo` and `restore` share once a person has confirmed their plan."""

from collections.abc import Callable, Collection, Sequence

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.registration import is_removed
from helmhold.cli.answers import approve_request, who_is_awaited
from helmhold.cli.output import warn
from helmhold.gate.attempts.requests import replacement_case
from helmhold.model.base import Json
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.hold import Refusal
from helmhold.model.keys import ObjectKey
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests
from helmhold.settings import Settings
from helmhold.snapshots.snapshot import Snapshot
from helmhold.undo.saving import save_displaced
from helmhold.wiring import parts
from helmhold.writing.plan import Plan
from helmhold.writing.run import Run


def approved_run(
    settings: Settings,
    guarded: GuardedCluster,
    source: Snapshot | None,
    confirmed: Plan,
    plan_again: Callable[[Collection[ObjectKey]], Plan],
) -> Run:
    """A run that has not begun, and whose deletes the gate will admit."""

    def save(displaced: Sequence[Json]) -> None:
        archive = parts.own_snapshots(settings, guarded.kube)
        for line in save_displaced(guarded, archive, source, displaced, lambda: parts.identities(settings)):
            warn(line)

    if confirmed.deleted and not is_removed(guarded.kube):
        _approve_deletes(guarded, source, confirmed.deleted)
    return Run(guarded.kube, confirmed, plan_again, save, warn)


def _approve_deletes(guarded: GuardedCluster, source: Snapshot | None, deleted: Sequence[Json]) -> None:
    """Our deletes pass the gate like anybody's. The person's yes is put on record for exactly these objects."""
    kube, reader, holds = guarded.kube, ClusterReader(guarded), parts.holds(guarded.kube)
    ref, user = source.release if source else None, kube.whoami()
    case = despite_broken_manifests(lambda: replacement_case(reader, ref, deleted, user))
    hold = HoldOpener(holds).open(case, Refusal(at=reader.now, by=user), reader.policy.approval_lasts)
    if waiting := who_is_awaited(approve_request(kube, hold), Answer.APPROVE, kube.now()):
        raise Refused(f"nothing was changed yet. {waiting}, and then run this command again")
