"""Reads what the cluster says now about the things that a Hold names."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta

from helmhold.adapters.delete_blocks import read_block
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Forbidden
from helmhold.holds.answers import has_only_a_deployment, is_a_move
from helmhold.holds.consenting import read_consent
from helmhold.holds.subjects import history_of, is_worth_saving, manager_of, managers_of
from helmhold.managers import MANAGERS
from helmhold.managers.roles import Pruning
from helmhold.migrate.twin_gather import find_twin
from helmhold.migrate.twins import doubt_about_twin
from helmhold.model.base import Json, dig, digest, is_terminating, labels_of
from helmhold.model.bursts import home_of
from helmhold.model.case import ObjectRef, Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.delete_block import StoredBlock
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.hold_status import Ability
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, NAMESPACE, SECRET, SERVICE, ObjectKey
from helmhold.model.policy import NO_RELEASE, Mode, Protect, Protection
from helmhold.model.stakes import Fate
from helmhold.releases.guardians import destroyed_claims, guardians_beside
from helmhold.releases.listed import managers_named
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import of_removal
from helmhold.releases.state import deployment_of, protection_in
from helmhold.remediate.claims_in_use import claims_in_use
from helmhold.remediate.commits import commits_behind, is_commit_arriving
from helmhold.remediate.outcomes import HoldFacts, turns_on_siblings
from helmhold.remediate.syncs import sync_facts
from helmhold.snapshots.snapshotter import records_state
from helmhold.volumes.kept import KeptVolumes
from helmhold.volumes.purge_case import was_shown


def hold_facts(
    reader: ClusterReader, holds: Holds, hold: Hold, protections: dict[tuple[str, int], Protection]
) -> HoldFacts:
    """`protections` lasts for one pass, because finding every guardian of the claims takes most of the reads."""
    spec = hold.spec
    # Before the records: a block that is missing because its record was replaced must not be written again.
    block = read_block(reader.kube, hold) if spec.last_refusal and spec.last_refusal.record else StoredBlock()
    # Managers before records: a finished uninstall clears the manager's status last, and read
    # the other way round it would look like a revert.
    managers = managers_of(reader, hold)
    undeleted = reader.incarnations(spec.deletions)
    histories = [history_of(reader, release) for release in spec.local_releases]
    history = next(iter(histories), None)
    if not hold.closed and (hold.uid, hold.generation) not in protections:
        protections[hold.uid, hold.generation] = protection_of(reader, hold, histories)
    protection = None if hold.closed else protections[hold.uid, hold.generation]
    handing_over = managers[0] if managers and hold.answer == Answer.HAND_OVER else None
    disowning = hold.answer == Answer.HAND_OVER and has_only_a_deployment(hold)
    is_arriving = is_commit_arriving(reader, hold)
    consent = read_consent(reader, holds, hold)
    moves_to_twin = consent.answer == Answer.MIGRATE and hold.twin
    facts = HoldFacts(
        history=history,
        records_state=state_of_records(hold, histories),
        managers=managers,
        hand_over_related=reader.existing(handing_over.manager.hand_over.related(handing_over.obj))
        if handing_over
        else None,
        deleted=undeleted.get(spec.deleted) if spec.deleted else None,
        also_deleted=[obj for ref, obj in undeleted.items() if ref != spec.deleted],
        wanted_again=[
            ref.uid for ref, obj in undeleted.items() if not hold.closed and _is_wanted_again(reader, hold, obj)
        ],
        is_cascading=hold.approves(reader.now) and _is_cascading(reader, hold),
        in_use=claims_in_use(reader, hold, [each for each in histories if each]),
        keep=_keep(reader, hold, protection) if protection else None,
        page_after=protection.page_after if protection else None,
        commits=commits_behind(reader, hold),
        unpurged=volumes_to_purge(reader, hold),
        is_in_the_way=_is_in_the_way(reader, hold),
        unprotected=_unprotected(protection) if protection and spec.release else None,
        is_still_deployed=bool(disowning and history and deployment_of(reader.record(history.newest))),
        sync=sync_facts(reader, hold, managers[0]) if managers and spec.rule == Rule.SYNC_DROPS_DATA else None,
        twin=find_twin(reader, holds, hold),
        denied=None if hold.closed else _denied(reader, hold, undeleted),
        twin_has_record=bool(hold.twin and not hold.closed and reader.records.history(hold.twin.to.ref)),
        twin_doubt=doubt_about_twin(hold, reader.manager_objects, holds.all()) if moves_to_twin else None,
        consent=consent,
        is_commit_arriving=is_arriving,
        stored_block=block,
    )
    # To find them, the API server goes through every Hold.
    return replace(facts, siblings=_siblings(holds, hold)) if turns_on_siblings(hold, facts, reader.now) else facts


def state_of_records(hold: Hold, histories: Sequence[History | None]) -> str | None:
    to_save = [records_state(each.newest) for each in histories if each and is_worth_saving(hold, each)]
    return digest(to_save, *sorted(hold.spec.joined or ())) if to_save else None


def _siblings(holds: Holds, hold: Hold) -> list[Hold]:
    spec, found = hold.spec, holds.related_to(hold.spec)
    # A namespace's delete is repeated while its releases go one by one, so two Holds on it need share no release.
    if spec.deleted and spec.deleted.group_kind == NAMESPACE and not hold.closed:
        found += [other for other in holds.with_data_in(spec.deleted.name) if spec.deleted in other.spec.deletions]
    return list({other.id: other for other in found if other.id != hold.id}.values())


def _denied(reader: ClusterReader, hold: Hold, undeleted: Collection[ObjectRef]) -> tuple[Ability, ...]:
    moved = hold.spec.local_releases if is_a_move(hold) else ()
    needs = {
        # Every migration begins with a Secret of its own beside the release's records.
        Ability.MIGRATE: {("create", SECRET, release.storage_namespace) for release in moved},
        # Even the narrowest roles may delete the other built-in kinds that are held.
        Ability.DELETE: {
            ("delete", ref.group_kind, ref.namespace)
            for ref in undeleted
            if ref.group_kind.is_custom or ref.group_kind == SERVICE
        },
    }
    return tuple(ability for ability, rights in needs.items() if not all(reader.kube.may(*each) for each in rights))


def volumes_to_purge(reader: ClusterReader, hold: Hold) -> list[KeptVolume]:
    if hold.closed or hold.spec.operation != Operation.PURGE:
        return []
    return [kept for kept, _ in KeptVolumes(reader.kube).all() if was_shown(hold.spec, kept)]


def _is_in_the_way(reader: ClusterReader, hold: Hold) -> bool:
    shown = hold.spec.stakes.data if hold.spec.operation == Operation.REPLACE and not hold.closed else ()
    return any(dig(reader.get(item.key), "metadata", "uid") == item.uid for item in shown)


def _is_cascading(reader: ClusterReader, hold: Hold) -> bool:
    """A pruner goes only after it has deleted what it lists. So read in this order, one of them is seen going."""
    steps = hold.spec.all_stakes.cascade or ()
    return any(is_terminating(reader.metadata_if_allowed(key) or {}) for key in steps)


def _is_wanted_again(reader: ClusterReader, hold: Hold, obj: Json) -> bool:
    for manager in MANAGERS.values():
        if not isinstance(manager, Pruning):
            continue
        key = manager.applier_of(obj)
        with contextlib.suppress(Forbidden):
            if key and not is_terminating(obj):
                appliers = reader.existing([key]).values() if key.namespace else managers_named(reader, key)
                if any(manager.has_stopped_pruning(applier, obj, hold.spec.requester) for applier in appliers):
                    return True
    return False


def protection_of(reader: ClusterReader, hold: Hold, histories: Sequence[History | None]) -> Protection:
    """As the policy and the labels have it now, for the Hold's releases and for every guardian of its claims."""
    volumes = [
        [guardian.protection for guardian in guardians_beside(reader, item, claim)]
        for item, claim in destroyed_claims(reader, hold.spec.all_stakes.data)
    ]
    return of_removal(_of_releases(reader, hold, histories), filter(None, volumes))


def _keep(reader: ClusterReader, hold: Hold, protection: Protection) -> timedelta | None:
    """None leaves what the Hold says. Once a claim is gone, its volume has its time and its guardians are unknown."""
    destroyed = (item for item in hold.spec.all_stakes.data if item.fate == Fate.DESTROYED)
    claims = [item for item in destroyed if item.key.group_kind == CLAIM]
    has_lost_one = len(list(destroyed_claims(reader, claims))) < len(claims)
    return None if has_lost_one and hold.status.keep_seconds is not None else protection.keep_volumes_for


def _of_releases(reader: ClusterReader, hold: Hold, histories: Sequence[History | None]) -> list[Protection]:
    records = {history.ref: [history.newest.labels] for history in histories if history}
    # The labels that selected a release's approvers go on protecting the data that it has left.
    inherited = [quorum.labels for quorum in hold.spec.quorums or ()]
    found = []
    for release in hold.spec.releases:
        own = [obj for obj in [manager_of(reader, release)] if obj]
        labels = [
            *map(labels_of, own),
            *([] if release.remote else records.get(release.ref, [])),
            *(inherited if release.uninstalled else []),
        ]
        local = [] if release.remote else [release.namespace, release.ref.home]
        namespaces = [reader.namespace(name) for name in (*local, *(ObjectKey.of(obj).namespace for obj in own))]
        found.append(
            protection_in(reader.policy, reader.cluster.name, release.namespace, labels, namespaces, release.name)
        )
    home = home_of(hold.spec)
    if found:
        return found
    return [protection_in(reader.policy, reader.cluster.name, home, inherited, [reader.namespace(home)], NO_RELEASE)]


def _unprotected(protection: Protection) -> str | None:
    if protection.protect == Protect.NEVER:
        return f"the release is no longer protected, by {protection.source}"
    return "helmhold is now in observe mode" if protection.mode == Mode.OBSERVE else None
