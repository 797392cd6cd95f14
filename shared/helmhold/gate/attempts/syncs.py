"""Describes what a sync would prune from a release that its manager lists."""

import contextlib
from collections.abc import Iterable

from helmhold.adapters.kubernetes import Forbidden
from helmhold.gate.attempts.parts import as_deletion, part_of
from helmhold.gate.attempts.severing import address_lost_with
from helmhold.gate.verdict import Attempt
from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed, Risk
from helmhold.model.base import Json, labels_of
from helmhold.model.case import Case, ManagerNotes, Operation, Rule
from helmhold.model.keys import CSI_DRIVER, SERVICE, STATEFUL_SET, ObjectKey
from helmhold.model.stakes import DataObject, Stakes
from helmhold.releases.guardians import removal_protection
from helmhold.releases.listed import managers_named, marks_on
from helmhold.releases.prunes import data_lost_by_prunes, unspared
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import Guardian
from helmhold.releases.state import protection_in


def has_guarded_data(reader: ClusterReader, managed: Managed) -> bool:
    """Judged by kinds and addresses alone, because each sync's start asks this. A custom resource may own claims."""
    listing = APPLIERS[managed.manager.kind].listing(managed.obj)
    data_kinds = {*reader.policy.all_data_kinds, STATEFUL_SET, CSI_DRIVER}
    kinds = {key.group_kind for key in listing.objects}
    is_remote = any(each.remote for each in managed.installed)
    may_have_data = any(kind in data_kinds or kind.is_custom for kind in kinds)
    if not may_have_data and (is_remote or not _addresses_among(reader, listing.objects)):
        return False
    homes = [reader.namespace(name) for name in (*([] if is_remote else [listing.namespace]), managed.ref.namespace)]
    labels, name = [labels_of(managed.obj)], managed.ref.name
    return protection_in(reader.policy, reader.cluster.name, listing.namespace, labels, homes, name).is_enforced


def _addresses_among(reader: ClusterReader, keys: Iterable[ObjectKey]) -> list[DataObject]:
    """A manager lists only names, so nothing shows whether a Service that may not be read is a LoadBalancer."""
    with contextlib.suppress(Forbidden):
        services = reader.existing([key for key in keys if key.group_kind == SERVICE])
        return [lost for each in services.values() if (lost := address_lost_with(reader, each))]
    return []


def sync_attempt(reader: ClusterReader, managed: Managed, risk: Risk, notes: ManagerNotes) -> Attempt | None:
    """None for a sync that harms no data, which is nearly all of them."""
    history = reader.history(risk.release.ref)
    going = unspared(reader, managed, risk.prunes)
    data = data_lost_by_prunes(reader, managed, going)
    at_stake = Stakes(data=(*data, *_addresses_among(reader, going)))
    if not history or not at_stake.keys:
        return None
    loss = "loses data" if Stakes(data=data).keys else "gives up a LoadBalancer's address"
    state = reader.state(history, managed)
    case = Case(
        cluster=reader.cluster.name,
        rule=risk.rule,
        operation=Operation.UPGRADE,
        message=risk.message.replace("loses data", loss),
        requester=risk.requester,
        release=state.release(managed),
        target=risk.target,
        stakes=at_stake,
        fix=risk.fix,
        manager_notes=notes,
    )
    return Attempt(case, removal_protection(reader, state, at_stake))


def prune_attempt(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    """For a Secret or a workload that is pruned by a sync which loses data, and which did not wait to be judged."""
    marks = (mark for mark in marks_on([obj]) if user.endswith(APPLIERS[mark.group_kind].controller_suffix))
    for managed in (reader.managed(each) for mark in marks for each in managers_named(reader, mark)):
        key, prunes = ObjectKey.of(obj), APPLIERS[managed.manager.kind].unchecked_prunes(managed.obj, obj)
        if not prunes:
            continue
        # This very delete shows that the manager's own options spare nothing.
        going = unspared(reader, managed, prunes, by_own_options=False)
        at_stake = Stakes(data=data_lost_by_prunes(reader, managed, going))
        for state in reader.states_of(managed) if at_stake.keys else ():
            guardian = Guardian(removal_protection(reader, state, at_stake), state.release(managed))
            part = part_of(guardian, at_stake, reader.cluster.name, user)
            message = f"A sync of {managed.ref} prunes {key}, and that sync loses data."
            return as_deletion(obj, [part], Rule.DATA_DELETED, message, fix="Put it back in the source.")
    return None
