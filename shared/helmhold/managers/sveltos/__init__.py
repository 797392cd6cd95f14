"""Sveltos's ClusterSummary: one profile's charts on one managed cluster, which is where the records are."""

import re
from collections.abc import Iterator, Sequence

from helmhold.managers.base import Installed, Risk, Weakness
from helmhold.managers.hand_over import Delete, HandOver, HandOverStep, Wait, drop_finalizers
from helmhold.managers.pausing import AnnotationSwitch
from helmhold.managers.roles import DeployingRemotely, Scannable
from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.case import Rule
from helmhold.model.keys import CRD, SECRET, Kind, KubeconfigRef, ObjectKey, Related, ReleaseRef
from helmhold.model.names import PAUSED
from helmhold.model.patches import merged
from helmhold.model.text import counted

SUMMARY = Kind("config.projectsveltos.io", "ClusterSummary")
_FINALIZER = "clustersummaryfinalizer.projectsveltos.io"
_RETRIGGER = "projectsveltos.io/retrigger"
_DEFAULT_MAX_HISTORY = 2
_CONTROLLER = ObjectKey.at(Kind("apps", "Deployment"), "addon-controller", "projectsveltos")
_IMAGE_VERSION = re.compile(r"addon-controller[^:/]*:v?(\d+)\.(\d+)")
_CHARTS = "spec.clusterProfileSpec.helmCharts"
# Sveltos's failure counter also counts write conflicts on its own objects, and the refused uninstall of a removed
# entry. Neither is a failed upgrade.
_NO_FAILED_UPGRADE = re.compile(r"Operation cannot be fulfilled on \S+\.projectsveltos\.io |^failed to delete release")


class _SummaryPause(AnnotationSwitch):
    annotation = "cluster.x-k8s.io/paused"

    def fields(self, paused: bool, obj: Json) -> Json:
        # Removing the pause does not wake a summary. A new value of this annotation does.
        wake = {} if paused else {"metadata": {"annotations": {_RETRIGGER: dig(obj, "metadata", "resourceVersion")}}}
        return merged(super().fields(paused, obj), wake)

    def reach(self, obj: Json) -> str:
        return (
            f"That stops all that the profile deploys to {_cluster_key(obj).path} "
            f"({counted(len(_charts(obj)), 'chart')}), and nothing on other clusters. "
            "A Helm call that has begun is not cancelled."
        )


class _SveltosHandOver(HandOver):
    def related(self, obj: Json) -> list[ObjectKey]:
        return [profile] if (profile := _profile_key(obj)) else []

    def next_step(self, obj: Json, related: Related) -> HandOverStep:
        if is_terminating(obj):
            return drop_finalizers(obj, [_FINALIZER]) or self.deletion_step(obj)
        key, cluster = _profile_key(obj), _cluster_key(obj)
        profile = related.get(key) if key else None
        matching = [
            (each.get("namespace"), each.get("name")) for each in dig(profile, "status", "matchingClusters") or ()
        ]
        if not key or not profile or is_terminating(profile) or (cluster.namespace, cluster.name) not in matching:
            return self.deletion_step(obj)
        # A profile that still matches the cluster would make a new summary at once.
        return (
            Delete(key) if len(matching) == 1 else Wait(f"take cluster {cluster.path} out of {key}, which has others")
        )

    def note(self, obj: Json) -> str:
        return (
            f"This gives up all that the profile deploys to the cluster ({counted(len(_charts(obj)), 'chart')}). If "
            f"{_profile_key(obj) or 'the profile'} matches no other cluster it is deleted too. "
            "Remove it from Git as well."
        )


class Sveltos(DeployingRemotely, Scannable):
    kind = SUMMARY
    plural = "clustersummaries"
    pause = _SummaryPause(plural)
    hand_over = _SveltosHandOver()
    field_managers = ("manager",)
    public_fields = (
        *(f"spec.{name}" for name in ("clusterName", "clusterNamespace", "clusterProfileSpec.syncMode")),
        *(f"{_CHARTS}.{name}" for name in ("releaseName", "releaseNamespace", "helmChartAction")),
        f"{_CHARTS}.options.upgradeOptions.maxHistory",
        f"{_CHARTS}.options.installOptions.recoverAfterConsecutiveFailures",
        *(f"status.helmReleaseSummaries.{name}" for name in ("releaseName", "releaseNamespace", "status")),
        *(f"status.featureSummaries.{name}" for name in ("featureID", "consecutiveFailures")),
    )

    def installed(self, obj: Json) -> list[Installed]:
        # An entry with this action stays in the status after its release has gone. If we paused the summary, the
        # release is still there.
        uninstalled = (entry_ref(chart) for chart in _charts(obj) if chart.get("helmChartAction") == "Uninstall")
        removed = {ref for ref in uninstalled if str(ref) != annotations_of(obj).get(PAUSED)}
        remote = f"managed cluster {_cluster_key(obj).path}"
        return [
            Installed(entry_ref(entry), entry.get("releaseNamespace"), remote=remote)
            for entry in _summaries(obj)
            # The hash of the values is written once a release has been deployed.
            if (entry.get("valuesHash") or not entry.get("failureMessage")) and entry_ref(entry) not in removed
        ]

    def related(self, obj: Json) -> list[ObjectKey]:
        return [_cluster_key(obj), _cluster_crd(obj), _CONTROLLER]

    def kubeconfig(self, obj: Json, related: Related) -> KubeconfigRef | None:
        cluster = _cluster_key(obj)
        spec = dig(related.get(cluster), "spec") or {}
        if cluster.kind == "Cluster":
            name, key = f"{cluster.name}-kubeconfig", "value"
        elif spec.get("pullMode") or spec.get("workloadIdentity"):
            return None
        else:
            name = spec.get("kubeconfigName") or f"{cluster.name}-sveltos-kubeconfig"
            key = spec.get("kubeconfigKeyName", "")
        return KubeconfigRef(secret=ObjectKey.at(SECRET, name, cluster.namespace), keys=(key,) if key else ())

    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        if dig(obj, "spec", "clusterProfileSpec", "syncMode") == "DryRun":
            return []
        failures = [] if _spares_failed_upgrades(related) else _repeated_failure(obj, installed)
        return [*_removed_entries(obj, installed), *failures]

    def weaknesses(self, obj: Json, related: Related) -> Iterator[Weakness]:
        profile = _profile_key(obj) or ObjectKey.of(obj)
        for release in [] if _spares_failed_upgrades(related) else self.installed(obj):
            chart = _entry_of(obj, release)
            if chart and (threshold := uninstall_threshold(chart)):
                message = (
                    f"Before 1.14, Sveltos uninstalls this release in {release.remote} after "
                    f"{counted(threshold, 'failure')} in a row (upgradeOptions.maxHistory in {profile})."
                )
                fix = "Upgrade Sveltos to 1.14 or later. Until then, run helmhold in the managed cluster."
                yield Weakness(Rule.UNINSTALL_ON_FAILURE, message, fix, release=release)

    def uninstalls_when_deleted(self, obj: Json, related: Related) -> bool:
        cluster, profile_spec = related.get(_cluster_key(obj)), dig(obj, "spec", "clusterProfileSpec") or {}
        cluster_is_going = is_terminating(cluster) if cluster else _cluster_crd(obj) in related
        leaves = profile_spec.get("stopMatchingBehavior") == "LeavePolicies" or profile_spec.get("syncMode") == "DryRun"
        return not (cluster_is_going or leaves)

    def deletion_hint(self, obj: Json) -> tuple[str, str]:
        return (
            "Sveltos does that when the cluster stops matching its profile, or the profile is deleted.",
            "Put the cluster's labels or the selector back, or set stopMatchingBehavior: LeavePolicies.",
        )


def _removed_entries(obj: Json, installed: Sequence[Installed]) -> list[Risk]:
    wanted = [entry_ref(chart) for chart in _charts(obj) if chart.get("helmChartAction") != "Uninstall"]
    return [
        Risk(
            Rule.CHART_REMOVED,
            release,
            f"{ObjectKey.of(obj)} no longer lists release {release.ref}, so Sveltos uninstalls it. "
            "A new releaseName or releaseNamespace counts as that, and so does helmChartAction: Uninstall.",
            "Put the entry back in the profile. LeavePolicies does not cover this.",
            target=f"without {release.ref}",
        )
        for release in installed
        if not any(_may_be(entry, release.ref) for entry in wanted)
    ]


def _repeated_failure(obj: Json, installed: Sequence[Installed]) -> list[Risk]:
    helm: Json = next((f for f in dig(obj, "status", "featureSummaries") or () if f.get("featureID") == "Helm"), {})
    failures = helm.get("consecutiveFailures") or 0
    suspects = _suspects(obj, helm.get("failureMessage") or "")
    for release in (release for release in installed if release.ref in suspects):
        chart = _entry_of(obj, release)
        threshold = uninstall_threshold(chart) if chart else None
        # The counter reaches the threshold as the uninstall starts, so we act one failure earlier.
        if threshold and failures >= max(1, threshold - 1):
            message = (
                f"Helm keeps failing for {ObjectKey.of(obj)}. Before 1.14, Sveltos uninstalls a failed release "
                f"after {counted(threshold, 'failure')} in a row (upgradeOptions.maxHistory)."
            )
            fix = "Roll the release back in the managed cluster and correct the profile, then resume."
            return [Risk(Rule.UNINSTALL_ON_FAILURE, release, message, fix, target="repeated failures")]
    return []


def _suspects(obj: Json, message: str) -> set[ReleaseRef]:
    """The releases whose upgrade may be what failed. The counter is shared by all the charts."""
    entries = _summaries(obj)
    failing = {entry_ref(entry) for entry in entries if entry.get("failureMessage")}
    # From 1.7 a release that fails has a message of its own, but only from 1.13 does chartName show the version.
    if failing or any(entry.get("chartName") for entry in entries) or _NO_FAILED_UPGRADE.search(message):
        return failing
    return set(map(entry_ref, entries))


def _spares_failed_upgrades(related: Related) -> bool:
    """Whether the controller is known to be 1.14 or later."""
    containers = dig(related.get(_CONTROLLER), "spec", "template", "spec", "containers") or ()
    versions = (_IMAGE_VERSION.search(container.get("image", "")) for container in containers)
    return any((int(found[1]), int(found[2])) >= (1, 14) for found in versions if found)


def uninstall_threshold(chart: Json) -> int | None:
    """The number of failures after which Sveltos uninstalls.

    It is None from 1.14 on, which we can detect only by an option that this version added.
    """
    if dig(chart, "options", "installOptions", "recoverAfterConsecutiveFailures") is not None:
        return None
    return max(1, int(dig(chart, "options", "upgradeOptions", "maxHistory") or _DEFAULT_MAX_HISTORY))


def _entry_of(obj: Json, release: Installed) -> Json | None:
    return next((chart for chart in _charts(obj) if _may_be(entry_ref(chart), release.ref)), None)


def _may_be(entry: ReleaseRef, release: ReleaseRef) -> bool:
    """A templated name can turn out to be any."""
    pairs = ((entry.name, release.name), (entry.storage_namespace, release.storage_namespace))
    return all(wanted == actual or "{{" in wanted for wanted, actual in pairs)


def _charts(obj: Json) -> list[Json]:
    return dig(obj, "spec", "clusterProfileSpec", "helmCharts") or []


def _summaries(obj: Json) -> list[Json]:
    return [entry for entry in dig(obj, "status", "helmReleaseSummaries") or () if entry.get("status") == "Managing"]


def entry_ref(entry: Json) -> ReleaseRef:
    return ReleaseRef(storage_namespace=entry.get("releaseNamespace") or "", name=entry.get("releaseName") or "")


def _cluster_key(obj: Json) -> ObjectKey:
    is_capi = dig(obj, "spec", "clusterType") == "Capi"
    kind = Kind("cluster.x-k8s.io", "Cluster") if is_capi else Kind("lib.projectsveltos.io", "SveltosCluster")
    return ObjectKey.at(kind, dig(obj, "spec", "clusterName") or "", dig(obj, "spec", "clusterNamespace") or "")


def _cluster_crd(obj: Json) -> ObjectKey:
    """The CRD of the cluster's kind. If the CRD exists, a missing cluster object has really been deleted."""
    cluster = _cluster_key(obj)
    return ObjectKey.at(CRD, f"{cluster.kind.lower()}s.{cluster.group}")


def _profile_key(obj: Json) -> ObjectKey | None:
    for owner in dig(obj, "metadata", "ownerReferences") or ():
        if owner.get("kind") in ("ClusterProfile", "Profile"):
            namespace = ObjectKey.of(obj).namespace if owner["kind"] == "Profile" else ""
            return ObjectKey.at(Kind(SUMMARY.group, owner["kind"]), owner.get("name", ""), namespace)
    return None
