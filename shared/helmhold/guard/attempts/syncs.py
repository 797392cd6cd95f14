"""Describes what a sync would prune from a release that its manager lists."""

from helmhold.guard.pure.attempt import Attempt
from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed, Risk
from helmhold.model.base import labels_of
from helmhold.model.case import Case, ManagerNotes, Operation
from helmhold.model.keys import CSI_DRIVER, STATEFUL_SET
from helmhold.model.policy import Mode, Protect
from helmhold.model.stakes import Stakes
from helmhold.releases.prunes import data_lost_by_prunes
from helmhold.releases.pure.state import protection_in
from helmhold.releases.reader import ClusterReader


def has_guarded_data(reader: ClusterReader, managed: Managed) -> bool:
    """Judged by kinds alone, because it is asked at the start of every sync. A custom resource may own claims."""
    listing = APPLIERS[managed.manager.kind].listing(managed.obj)
    data_kinds = {*reader.policy.all_data_kinds, STATEFUL_SET, CSI_DRIVER}
    kinds = {key.group_kind for key in listing.objects}
    if not any(kind in data_kinds or (kind.is_custom and kind not in APPLIERS) for kind in kinds):
        return False
    is_remote = any(each.remote for each in managed.installed)
    homes = [reader.namespace(name) for name in (*([] if is_remote else [listing.namespace]), managed.ref.namespace)]
    protection = protection_in(reader.policy, reader.cluster.name, listing.namespace, [labels_of(managed.obj)], homes)
    return protection.protect != Protect.NEVER and protection.mode == Mode.ENFORCE


def sync_attempt(reader: ClusterReader, managed: Managed, risk: Risk, notes: ManagerNotes) -> Attempt | None:
    """None for a sync that harms no data, which is nearly all of them."""
    history = reader.history(risk.release.ref)
    at_stake = Stakes(data=data_lost_by_prunes(reader, managed, risk.prunes)) if history else Stakes()
    if not history or not at_stake.keys:
        return None
    state = reader.state(history, managed)
    case = Case(
        cluster=reader.cluster.name,
        rule=risk.rule,
        operation=Operation.UPGRADE,
        message=risk.message,
        requester=risk.requester,
        release=state.release(managed),
        target=risk.target,
        stakes=at_stake,
        fix=risk.fix,
        manager_notes=notes,
    )
    return Attempt(case, state.protection(reader.policy, reader.cluster.name))
