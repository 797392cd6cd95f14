"""A release as it stands: the facts that every decision about it starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from helmhold.managers import DEPLOYERS
from helmhold.managers.base import Managed
from helmhold.managers.deployer import Deployer
from helmhold.model.base import Json, is_terminating, labels_of
from helmhold.model.case import Deployment, Release
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS
from helmhold.model.policy import Policy, Protect, Protection
from helmhold.model.record import Record, Status
from helmhold.releases.shares import merge


@dataclass(frozen=True)
class ReleaseState:
    history: History
    newest: Record
    running: Record
    # More than one while a renamed manager adopts the release.
    managers: Sequence[Managed]
    # By name: the release's own, its storage's and its managers'.
    namespaces: Mapping[str, Json]

    @property
    def failed(self) -> bool:
        """The last install, upgrade or rollback did not finish well."""
        status = self.history.status_before_mark
        return status.pending or status in (Status.FAILED, Status.UNKNOWN)

    @property
    def ever_ran(self) -> bool:
        if self.history.deployed or not self.failed:
            return True
        # A failed rollback leaves no deployed record. `install --replace` supersedes an earlier life's.
        superseded = any(head.status == Status.SUPERSEDED for head in self.history.heads)
        return superseded and not self.newest.is_install

    @property
    def going_with_namespace(self) -> bool:
        """A namespace's deletion cannot be stopped halfway, and it takes these records or this manager."""
        homes = [self.history.ref.home, *(managed.ref.namespace for managed in self.managers)]
        return any(is_terminating(self.namespaces.get(name, {})) for name in homes)

    def release(self, managed: Managed | None = None) -> Release:
        history, managed = self.history, managed or next(iter(self.managers), None)
        attempted = self.failed and history.running != history.newest
        return Release(
            name=history.ref.name,
            namespace=self.newest.namespace,
            storage_namespace=history.ref.storage_namespace,
            revision=history.running.revision,
            chart=self.running.chart,
            chart_version=self.running.chart_version,
            attempted_version=self.newest.chart_version if attempted else None,
            installed_at=self.installed_at,
            records=tuple(dict.fromkeys((history.anchor.uid, history.newest.uid))),
            manager=managed.ref if managed else None,
            deployment=deployment_of(self.newest),
        )

    @property
    def installed_at(self) -> datetime | None:
        return self.running.first_deployed

    def protection(self, policy: Policy, cluster: str) -> Protection:
        labels = [*(labels_of(managed.obj) for managed in self.managers), self.history.newest.labels]
        namespaces = list(self.namespaces.values())
        return protection_in(policy, cluster, self.newest.namespace, labels, namespaces, self.history.ref.name)


def deployer_of(record: Record) -> Deployer | None:
    return next((deployer for deployer in DEPLOYERS if deployer.deployment(record.annotations)), None)


def deployment_of(record: Record) -> Deployment | None:
    return deployer.deployment(record.annotations) if (deployer := deployer_of(record)) else None


def deployment_id(record: Record) -> tuple[str, ...] | None:
    return deployer.identity(record.annotations) if (deployer := deployer_of(record)) else None


def protection_in(
    policy: Policy,
    cluster: str,
    namespace: str,
    labels: Sequence[Mapping[str, str]],
    namespaces: Sequence[Json],
    release: str | None = None,
) -> Protection:
    """With no `release`, it may be any."""
    # The API server honours the bypass for namespaced objects. The release's cluster-scoped ones still come here.
    for found in namespaces:
        if labels_of(found).get(BYPASS) == "true":
            return Protection(protect=Protect.NEVER, source=f"the bypass on {ObjectKey.of(found)}")
    first, *others = policy.protections(cluster, namespace, [*labels, *map(labels_of, namespaces)], release)
    return merge([first, *others]) if others else first
