"""A read-only audit of one cluster, by the gate's own rules. It needs nothing installed there."""

from collections.abc import Iterator
from dataclasses import dataclass

from helmhold.adapters.kubernetes import Kube
from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed, Weakness
from helmhold.model.base import Json, annotations_of
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, STATEFUL_SET, VOLUME, Kind, ObjectKey
from helmhold.model.names import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from helmhold.model.policy import Policy
from helmhold.model.record import Record
from helmhold.model.stakes import DataObject
from helmhold.releases import stakes
from helmhold.releases.prunes import data_lost_by_prunes
from helmhold.releases.pure.fates import Removal
from helmhold.scan.inventory import Inventory
from helmhold.scan.pure import weaknesses
from helmhold.scan.pure.ranking import ScanFinding, graded

# A finding, and the namespaces of the manager and the records that it is about.
_Found = tuple[ScanFinding, list[str]]


@dataclass(frozen=True)
class ClusterScan:
    releases: int
    findings: list[ScanFinding]
    # What could not be read. Where there is any, having no findings is no all-clear.
    gaps: list[str]


def scan_cluster(kube: Kube, policy: Policy, namespace: str = "") -> ClusterScan:
    inventory = Inventory(kube, policy, namespace)
    found = [
        *_of_managers(inventory),
        *_of_listed_releases(inventory),
        *_of_releases(inventory),
        *_of_objects(inventory),
    ]
    findings = [finding for finding, homes in found if inventory.in_scope(finding.namespace, *homes)]
    releases = sum(inventory.in_scope(history.ref.storage_namespace) for history in inventory.histories)
    listed = (each for obj in inventory.appliers for each in APPLIERS[Kind.of(obj)].installed(obj))
    releases += sum(inventory.in_scope(each.namespace, each.ref.home) for each in listed if not each.remote)
    return ClusterScan(releases, findings, list(inventory.gaps))


def _of_managers(inventory: Inventory) -> Iterator[_Found]:
    for obj in (*inventory.manager_objects, *inventory.appliers):
        with inventory.noting_gap(str(ObjectKey.of(obj))):
            managed = inventory.managed(obj)
            for weakness in weaknesses.of_manager(managed, inventory.is_held(managed)):
                homes = [managed.ref.namespace, *(each.ref.storage_namespace for each in managed.installed)]
                yield _of_manager(inventory, managed, weakness), homes


def _of_manager(inventory: Inventory, managed: Managed, weakness: Weakness) -> ScanFinding:
    release = weakness.release or next(iter(managed.installed), None)
    history = inventory.history(release.ref) if release and not release.remote else None
    if history:
        return _of_release(inventory, history, weakness)
    if not release:
        return graded(weakness, inventory.cluster.name, managed.ref.namespace, managed.ref.name, None)
    namespace = release.namespace or release.ref.storage_namespace
    return graded(weakness, inventory.cluster.name, namespace, release.ref.name, None)


def _of_listed_releases(inventory: Inventory) -> Iterator[_Found]:
    for obj in inventory.appliers:
        with inventory.noting_gap(str(ObjectKey.of(obj))):
            managed, applier = inventory.managed(obj), APPLIERS[Kind.of(obj)]
            (release,), homes = managed.installed, [managed.ref.namespace]
            for risk in managed.risks:
                lost = tuple(item for item in data_lost_by_prunes(inventory, managed, risk.prunes) if item.harm)
                if lost or release.remote:
                    where = (inventory.cluster.name, release.namespace or "", release.ref.name)
                    yield graded(weaknesses.of_risk(risk), *where, lost or None), homes
            claims = (key for key in applier.listing(obj).objects if key.group_kind == CLAIM and not release.remote)
            for claim in inventory.existing(list(claims)).values():
                yield from ((_of_manager(inventory, managed, w), homes) for w in applier.object_weaknesses(obj, claim))


def _of_releases(inventory: Inventory) -> Iterator[_Found]:
    for history in inventory.histories:
        found = [*weaknesses.of_history(history, inventory.now), *weaknesses.of_protect_label(history.newest.labels)]
        if inventory.sees_all_managers and history.ref not in inventory.claimants:
            found += weaknesses.of_unmanaged(history, inventory.former_manager(history))
        yield from ((_of_release(inventory, history, each), [history.ref.storage_namespace]) for each in found)


def _of_objects(inventory: Inventory) -> Iterator[_Found]:
    for namespace in inventory.metadata_of(NAMESPACE):
        for weakness in weaknesses.of_namespace(namespace):
            yield graded(weakness, inventory.cluster.name, ObjectKey.of(namespace).name, None, None), []
    kinds = {CLAIM, VOLUME, NAMESPACE, CRD, STATEFUL_SET, *inventory.policy.added_kinds}
    for obj in (obj for kind in sorted(kinds) for obj in inventory.metadata_of(kind)):
        if weaknesses.claims_protection(obj):
            for history, record in _owners(inventory, obj):
                found = weaknesses.of_protected_object(obj, record)
                yield from ((_of_release(inventory, history, each), [history.ref.storage_namespace]) for each in found)


def _owners(inventory: Inventory, obj: Json) -> Iterator[tuple[History, Record]]:
    annotations = annotations_of(obj)
    for history in inventory.named(annotations.get(HELM_RELEASE_NAME, "")):
        with inventory.noting_gap(f"release {history.ref}"):
            record = inventory.records.read(history.newest)
            if record.namespace == annotations.get(HELM_RELEASE_NAMESPACE):
                yield history, record


def _of_release(inventory: Inventory, history: History, weakness: Weakness) -> ScanFinding:
    namespace = history.ref.home
    at_stake: tuple[DataObject, ...] | None = None
    with inventory.noting_gap(f"what is at stake in release {history.ref}"):
        record = (inventory.record if history.ref.listed_in else inventory.records.read)(history.newest)
        namespace = record.namespace
        at_stake = tuple(
            item for item in stakes.data_at_stake(inventory, record, Removal.uninstall(record)) if item.harm
        )
    return graded(weakness, inventory.cluster.name, namespace, history.ref.name, at_stake)
