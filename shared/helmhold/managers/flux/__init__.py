"""Flux's HelmRelease, from v2beta1 to v2."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from helmhold.managers.base import KEEP_IN_CHART, Installed, Lookup, Orphan, Risk, Weakness
from helmhold.managers.flux.kustomization import (
    acts_as,
    has_stopped_pruning,
    is_applying,
    kustomization_of,
    lags_behind,
)
from helmhold.managers.flux.remote import kubeconfig_of, remote_of
from helmhold.managers.flux.target import spec_target
from helmhold.managers.flux.twin import has_same_chart, has_same_maker, has_same_values
from helmhold.managers.pausing import PauseSwitch
from helmhold.managers.roles import (
    DeployingRemotely,
    Orphaning,
    Previewing,
    Pruning,
    Reinstalling,
    Scannable,
    Twinning,
)
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.case import Rule
from helmhold.model.keys import Kind, KubeconfigRef, ObjectKey, Related, ReleaseRef
from helmhold.model.migration import Destination
from helmhold.model.names import PAUSED
from helmhold.model.patches import apply_merge_patch
from helmhold.model.record import Record, RecordHead
from helmhold.model.report import Severity

if TYPE_CHECKING:
    from helmhold.charts.toggles import UpgradePreview

HELM_RELEASE = Kind("helm.toolkit.fluxcd.io", "HelmRelease")
SOURCE_GROUP = "source.toolkit.fluxcd.io"

_OCI_TITLE = "org.opencontainers.image.title"
_CONTROLLER = "helm-controller"
_KEEP = f"Is an object meant to outlive the release? {KEEP_IN_CHART}"
_MISLEADING = {
    ("uninstall", "keepHistory", True): ("That keeps the records; every object is still deleted.", _KEEP),
    ("uninstall", "deletionPropagation", "orphan"): ("That spares Pods; claims are still deleted.", _KEEP),
    ("install", "skipCRDs", True): (
        "Flux has ignored that since 2.2.",
        "Set spec.install.crds and spec.upgrade.crds: Skip.",
    ),
}
_IN_PLACE = (
    "On Flux 2.9 or later, set spec.upgrade.chartNameChangeStrategy: InPlaceUpdate to upgrade in place. "
    "Otherwise go back to the old chart name."
)


class _Suspension(PauseSwitch):
    word = "suspended"
    # Flux drops a suspended HelmRelease's finalizer without uninstalling, which is all that a hand-over takes.
    skips_uninstall = True

    def is_set(self, obj: Json) -> bool:
        return dig(obj, "spec", "suspend") is True

    def fields(self, paused: bool, obj: Json) -> Json:
        return {"spec": {"suspend": True if paused else None}}

    def is_claimed_by_owner(self, obj: Json, field_manager: str) -> bool:
        return self.is_set(obj) and any(
            (entry.get("manager"), entry.get("operation")) == (field_manager, "Apply")
            and dig(entry, "fieldsV1", "f:spec", "f:suspend") is not None
            for entry in dig(obj, "metadata", "managedFields") or ()
        )


class Flux(Reinstalling, Orphaning, Pruning, DeployingRemotely, Scannable, Previewing, Twinning):
    kind = HELM_RELEASE
    plural = "helmreleases"
    pause = _Suspension(plural)
    retarget_uninstalls = True
    field_managers = (_CONTROLLER,)
    upgrade_signs = (("metadata", "generation"), ("status", "lastAttemptedRevision"))
    # Flux sends the deletes to the new namespace, where they find nothing.
    misdirected_uninstalls = (Rule.RELEASE_NAMESPACE_CHANGED,)
    public_fields = (
        *(f"spec.{name}" for name in ("releaseName", "targetNamespace", "storageNamespace", "suspend")),
        *(f"spec.chart.spec.sourceRef.{name}" for name in ("kind", "name", "namespace")),
        *(f"spec.chartRef.{name}" for name in ("kind", "name", "namespace")),
        *(f"status.history.{name}" for name in ("name", "namespace", "version", "status", "chartName")),
        "spec.chart.spec.chart",
        "spec.kubeConfig.secretRef.name",
        "spec.kubeConfig.configMapRef.name",
        "spec.upgrade.chartNameChangeStrategy",
        "status.storageNamespace",
        "status.lastReleaseRevision",
        # A change to these fields shows that the values or the chart may have changed, without revealing any value.
        "metadata.generation",
        "status.lastAttemptedRevision",
    )

    def installed(self, obj: Json) -> list[Installed]:
        history, storage = dig(obj, "status", "history"), dig(obj, "status", "storageNamespace")
        if history and storage:
            latest = max(history, key=lambda entry: entry.get("version", 0))
            ref = ReleaseRef(storage_namespace=storage, name=latest.get("name", ""))
            return [Installed(ref, latest.get("namespace"), latest.get("chartName"), remote_of(obj))]
        if not dig(obj, "status", "lastReleaseRevision"):
            return []
        # Before Flux 2.2 the status does not name the release. Once the spec has moved on,
        # only our pause remembers which one it was.
        storage, _, name = annotations_of(obj).get(PAUSED, "").partition("/")
        ref = ReleaseRef(storage_namespace=storage, name=name) if name else spec_target(obj).ref
        return [Installed(ref, remote=remote_of(obj))]

    def claims(self, obj: Json) -> set[ReleaseRef]:
        return set() if remote_of(obj) else super().claims(obj) or {spec_target(obj).ref}

    def is_acting(self, obj: Json, user: str, record_writer: str) -> bool:
        # We go by the field manager, because the user can be any ServiceAccount that the HelmRelease impersonates.
        return record_writer == _CONTROLLER

    def related(self, obj: Json) -> list[ObjectKey]:
        return [key for key in (_chart_source(obj), _repository(obj)) if key]

    def kubeconfig(self, obj: Json, related: Related) -> KubeconfigRef | None:
        return kubeconfig_of(obj)

    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        return [risk for release in installed if (risk := _retarget(obj, release, related))]

    def explain_uninstall(self, obj: Json, installed: Installed, related: Related, failed: bool) -> Risk | None:
        conditions = {entry.get("type"): entry for entry in dig(obj, "status", "conditions") or ()}
        # Flux announces an uninstall in its conditions only when it remediates, which it also does after a failed test
        # of a deployed release.
        remediating = str(dig(conditions, "Reconciling", "message")).startswith("Running 'uninstall' action")
        if remediating or failed:
            action = "install" if dig(obj, "status", "lastAttemptedReleaseAction") == "install" else "upgrade"
            setting = "spec.upgrade.remediation.strategy: rollback"
            return Risk(
                Rule.UNINSTALL_ON_FAILURE,
                installed,
                f"The {action} failed, and {ObjectKey.of(obj)} remediates by uninstalling.",
                f"Fix the cause, set {setting if action == 'upgrade' else 'spec.install.remediation.retries: 0'}, "
                "then resume.",
            )
        # Flux has three reasons to uninstall. With deletion and failure ruled out and the rest of
        # the target unchanged, the Chart.yaml that it downloaded must have another name.
        message = f"The chart of {ObjectKey.of(obj)} is no longer named {installed.chart}, so Flux reinstalls it."
        return Risk(Rule.CHART_NAME_CHANGED, installed, message, _IN_PLACE)

    def weaknesses(self, obj: Json, related: Related) -> Iterator[Weakness]:
        key = ObjectKey.of(obj)
        if _remediates(obj, "upgrade") and dig(obj, "spec", "upgrade", "remediation", "strategy") == "uninstall":
            message = f"{key} uninstalls the release after the first failed upgrade. Retries are no grace period."
            yield Weakness(Rule.UNINSTALL_ON_FAILURE, message, "Set spec.upgrade.remediation.strategy: rollback.")
        # Install remediation still matters for an installed release. Flux installs again when the records are lost, or
        # when tests are first turned on.
        if _remediates(obj, "install"):
            tested = (
                dig(obj, "spec", "test", "enable") and dig(obj, "status", "lastAttemptedReleaseAction") != "upgrade"
            )
            trigger = "a Helm test fails" if tested else "its records are lost and the install over its objects fails"
            fix = "Remove spec.install.remediation or, from Flux 2.7, set spec.install.strategy.name: RetryOnFailure."
            message = f"{key} uninstalls the release if {trigger}."
            yield Weakness(Rule.UNINSTALL_ON_FAILURE, message, fix, Severity.WARNING if tested else Severity.INFO)
        for (block, name, value), truth in _MISLEADING.items():
            if dig(obj, "spec", block, name) == value:
                yield Weakness(Rule.INEFFECTIVE_PROTECTION, f"{key} sets spec.{block}.{name}. {truth[0]}", truth[1])

    def chart_source(self, obj: Json, related: Related) -> Json | None:
        sources = (source for key, source in related.items() if key.kind != "HelmRepository")
        return next((source for source in sources if source_is_current(obj, source)), None)

    def preview_upgrade(self, obj: Json, lookup: Lookup, running: Record, body: Json) -> "UpgradePreview | None":
        from helmhold.managers.flux.preview import preview

        return preview(obj, lookup, running, body)

    def left_its_trace(self, head: RecordHead, body: bytes) -> bool:
        # Flux labels every object in the manifest.
        return head.writer == _CONTROLLER or b" helm.toolkit.fluxcd.io/name: " in body

    def orphans(self, before: Json, after: Json | None) -> list[Orphan]:
        if after is not None or self.uninstalls_when_deleted(before, {}):
            return []
        message = f"{ObjectKey.of(before)} was deleted while suspended, so Flux left its release running."
        return [Orphan(release.ref, message) for release in self.installed(before) if not release.remote]

    def uninstalls_when_deleted(self, obj: Json, related: Related) -> bool:
        return self.pause.is_ours(obj) or not self.pause.is_set(obj)

    def destination(self, obj: Json) -> Destination:
        return Destination(**asdict(spec_target(obj)))

    def is_at_rest(self, obj: Json, related: Related) -> bool:
        # The reconciles of one object never overlap, and one that finds it suspended reports that generation. The
        # field is absent only where no controller serves the kind: Flux's own CRD starts it at -1.
        return dig(obj, "status", "observedGeneration") in (None, dig(obj, "metadata", "generation"))

    def status_to_write(self, wanted: Json, obj: Json) -> Json:
        return apply_merge_patch(wanted, {"observedGeneration": dig(obj, "status", "observedGeneration")})

    def migration_blocker(self, obj: Json) -> str | None:
        too_old = f"The status of {ObjectKey.of(obj)} does not name its release. Migrating needs Flux 2.2 or later."
        return None if dig(obj, "status", "history") else too_old

    def status_for_migration(self, saved: Json, keeps_release: bool, obj: Json) -> Json:
        if keeps_release:
            return saved | {"storageNamespace": spec_target(obj).storage_namespace}
        memory = (
            "history",
            "storageNamespace",
            "lastReleaseRevision",
            "failures",
            "installFailures",
            "upgradeFailures",
        )
        return {name: value for name, value in saved.items() if name not in memory}

    def is_ready(self, obj: Json) -> bool:
        current = {"type": "Ready", "status": "True", "observedGeneration": dig(obj, "metadata", "generation")}
        return any(current.items() <= each.items() for each in dig(obj, "status", "conditions") or ())

    def is_made_like(self, obj: Json, other: Json) -> bool:
        return has_same_chart(obj, other) and has_same_maker(obj, other)

    def has_values_of(self, obj: Json, other: Json) -> bool:
        return has_same_values(obj, other)

    def drift_exemption(self) -> dict[str, str]:
        return {f"{self.kind.group}/driftDetection": "disabled"}

    def applier_of(self, obj: Json) -> ObjectKey | None:
        return kustomization_of(obj)

    def acts_as(self, applier: Json, user: str) -> bool:
        return acts_as(applier, user)

    def has_stopped_pruning(self, applier: Json, obj: Json, requester: str) -> bool:
        return has_stopped_pruning(applier, obj, requester)

    def may_bring_intent(self, applier: Json, peers: Callable[[], Iterable[Json]], is_pruning: bool) -> bool:
        # A Kustomization prunes only after it has applied everything.
        return (is_applying(applier) and not is_pruning) or any(lags_behind(each, applier) for each in peers())


def _remediates(obj: Json, action: str) -> bool:
    if dig(obj, "spec", action, "strategy", "name") == "RetryOnFailure":
        return False
    remediation = dig(obj, "spec", action, "remediation")
    return bool(dig(remediation, "retries") or dig(remediation, "remediateLastFailure"))


def _retarget(obj: Json, installed: Installed, related: Related) -> Risk | None:
    """Compare the spec with the installed release in helm-controller's order, so that we give the same reason."""
    wanted = spec_target(obj)
    chart, chart_is_certain = _chart_name(obj, related)
    if dig(obj, "spec", "upgrade", "chartNameChangeStrategy") == "InPlaceUpdate":
        chart = None
    keep = f"spec.releaseName: {installed.ref.name}"
    comparisons = (
        (
            Rule.STORAGE_NAMESPACE_CHANGED,
            "storage namespace",
            (installed.ref.storage_namespace, wanted.storage_namespace),
            [f"spec.storageNamespace: {installed.ref.storage_namespace}"],
        ),
        (
            Rule.RELEASE_NAMESPACE_CHANGED,
            "namespace",
            (installed.namespace, wanted.namespace),
            [f"spec.targetNamespace: {installed.namespace}", keep],
        ),
        (
            Rule.RELEASE_NAME_CHANGED,
            "name",
            (installed.ref.name, wanted.name),
            [keep],
        ),
        (Rule.CHART_NAME_CHANGED, "chart name", (installed.chart, chart), [f"the chart to {installed.chart}"]),
    )
    differing = [each for each in comparisons if all(each[2]) and each[2][0] != each[2][1]]
    # Any one mismatch that a fix leaves behind still makes Flux uninstall.
    settings = " and ".join(dict.fromkeys(setting for *_, own in differing for setting in own))
    if not differing:
        return None
    rule, what, (old, new), _ = differing[0]
    flux = "Flux" if dig(obj, "status", "history") else "Flux 2.2 or later"
    message = (
        f"{ObjectKey.of(obj)} changes the release's {what} from {old} to {new}, "
        f"which makes {flux} uninstall it and install a new one."
    )
    of_chart = rule == Rule.CHART_NAME_CHANGED
    target = f"{wanted.storage_namespace}/{wanted.namespace}/{wanted.name}" + (f" {new}" if of_chart else "")
    if of_chart:
        return Risk(rule, installed, message, _IN_PLACE, target, certain=chart_is_certain)
    fix = f"Revert the change, or set {settings}."
    return Risk(rule, installed, message, fix, target, dormant_fix=f"Set {settings}.")


def _chart_name(obj: Json, related: Related) -> tuple[str | None, bool]:
    """The name that the chart's Chart.yaml will have, and whether that is more than a hint."""
    source_key, repository_key = _chart_source(obj), _repository(obj)
    source = related.get(source_key, {}) if source_key else {}
    observed = dig(source, "status", "observedChartName")
    if dig(obj, "spec", "chartRef"):
        return observed or dig(source, "status", "artifact", "metadata", _OCI_TITLE), False
    reference = dig(obj, "spec", "chart", "spec", "chart") or ""
    source_is_current = dig(source, "spec", "chart") == reference
    if repository_key is None:
        # In Git or a bucket the reference is a path, and source-controller has read the real name.
        has_read_it = dig(source, "status", "observedGeneration") == dig(source, "metadata", "generation")
        return (observed, True) if source_is_current and has_read_it else (None, False)
    # An OCI path need not end in the chart's name, so one that Flux already follows proves nothing.
    is_oci = dig(related.get(repository_key), "spec", "type") == "oci"
    return (None, False) if is_oci and source_is_current else (reference.rpartition("/")[2], True)


def _chart_source(obj: Json) -> ObjectKey | None:
    own = ObjectKey.of(obj)
    if reference := dig(obj, "spec", "chartRef"):
        return _source_key(reference, own.namespace)
    if reference := dig(obj, "spec", "chart", "spec", "sourceRef"):
        return _source_key(reference | {"kind": "HelmChart", "name": f"{own.namespace}-{own.name}"}, own.namespace)
    return None


def source_is_current(helm_release: Json, source: Json) -> bool:
    """For a moment after a HelmRelease names another version, its HelmChart still has the old chart."""
    wanted = dig(helm_release, "spec", "chart", "spec")
    same = all((dig(wanted, key) or "*") == (dig(source, "spec", key) or "*") for key in ("chart", "version"))
    observed = dig(source, "status", "observedGeneration") == dig(source, "metadata", "generation")
    return observed and (same or not wanted)


def _repository(obj: Json) -> ObjectKey | None:
    reference = dig(obj, "spec", "chart", "spec", "sourceRef")
    is_repository = dig(reference, "kind") == "HelmRepository"
    return _source_key(reference, ObjectKey.of(obj).namespace) if is_repository else None


def _source_key(reference: Json, namespace: str) -> ObjectKey:
    kind = Kind(SOURCE_GROUP, reference.get("kind", ""))
    return ObjectKey.at(kind, reference.get("name", ""), reference.get("namespace") or namespace)
