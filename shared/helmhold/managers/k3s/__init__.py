"""The HelmChart of k3s and RKE2."""

from collections.abc import Iterator, Sequence

from helmhold.managers.base import Installed, Orphan, Risk, Weakness
from helmhold.managers.hand_over import Delete, HandOver, HandOverStep, Wait, drop_finalizers
from helmhold.managers.pausing import AnnotationSwitch
from helmhold.managers.roles import Migrating, Orphaning, Reinstalling, Scannable
from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.case import Rule
from helmhold.model.history import History
from helmhold.model.keys import Kind, ObjectKey, Related, ReleaseRef
from helmhold.model.migration import Destination
from helmhold.model.names import PAUSED
from helmhold.model.record import RecordHead, Status

K3S_CHART = Kind("helm.cattle.io", "HelmChart")
CONFIG = Kind(K3S_CHART.group, "HelmChartConfig")

_FINALIZERS = ("wrangler.cattle.io/on-helm-chart-remove", "wrangler.cattle.io/helm-controller")
_OWNER_KIND = "objectset.rio.cattle.io/owner-gvk"
_OWNER_NAME = "objectset.rio.cattle.io/owner-name"


def failure_policy(obj: Json, related: Related) -> tuple[str, ObjectKey]:
    """The policy in force, and the object that sets it.

    The HelmChartConfig CRD defaults its own field to `reinstall`, so a config that only sets
    values cancels a HelmChart's `abort`.
    """
    if override := dig(related.get(_config_key(obj)), "spec", "failurePolicy"):
        return override, _config_key(obj)
    return dig(obj, "spec", "failurePolicy") or "reinstall", ObjectKey.of(obj)


class _Unmanaged(AnnotationSwitch):
    annotation = "helmcharts.helm.cattle.io/unmanaged"

    def reach(self, obj: Json) -> str:
        return "That removes its Job. Lifting the pause runs a new one, which makes a new revision."

    def resume_blocker(self, obj: Json, related: Related, history: History | None) -> str | None:
        if blocker := super().resume_blocker(obj, related, history):
            return blocker
        policy, source = failure_policy(obj, related)
        if history and history.newest.status != Status.DEPLOYED and policy == "reinstall":
            state = f"The release is {history.newest.status}, so the next Job would uninstall it."
            return f"{state} {_safer_policy(source)}, or roll back with Helm."
        return None


class _K3sHandOver(HandOver):
    def related(self, obj: Json) -> list[ObjectKey]:
        return [_config_key(obj), *_children(obj)]

    def next_step(self, obj: Json, related: Related) -> HandOverStep:
        # The controller puts its finalizer back until it has seen the annotation, which it shows by removing
        # the objects that it created for this chart.
        if not is_terminating(obj) and (child := next((key for key in _children(obj) if key in related), None)):
            return Wait(f"waiting for the controller to remove {child}")
        if (config := related.get(_config_key(obj))) and not is_terminating(config):
            return Delete(_config_key(obj))
        return drop_finalizers(obj, _FINALIZERS) or self.deletion_step(obj)

    def note(self, obj: Json) -> str:
        annotations = annotations_of(obj)
        if "Kind=Addon" in annotations.get(_OWNER_KIND, ""):
            return (
                f"The manifests directory recreates this HelmChart from {annotations.get(_OWNER_NAME)}. "
                "Remove that file or add a .skip file, on every server. Do not use --disable: it uninstalls."
            )
        if _OWNER_KIND in annotations:
            return f"{annotations.get(_OWNER_NAME, 'Its owner')} recreates this HelmChart. Remove it there too."
        return super().note(obj)


class K3s(Reinstalling, Orphaning, Scannable, Migrating):
    kind = K3S_CHART
    plural = "helmcharts"
    pause = _Unmanaged(plural)
    hand_over = _K3sHandOver()
    user_prefixes = ("system:k3s-", "system:rke2-", "system:helm-")
    retarget_uninstalls = False
    public_fields = ("spec.targetNamespace", "spec.failurePolicy")

    def installed(self, obj: Json) -> list[Installed]:
        # The status does not name the release. Once the spec has moved on, only our pause remembers where it is.
        wanted = self.destination(obj)
        namespace = annotations_of(obj).get(PAUSED, "").rpartition("/")[0] or wanted.namespace
        return [Installed(ReleaseRef(storage_namespace=namespace, name=wanted.name), namespace)]

    def destination(self, obj: Json) -> Destination:
        own = ObjectKey.of(obj)
        namespace = dig(obj, "spec", "targetNamespace") or own.namespace
        return Destination(name=own.name, namespace=namespace, storage_namespace=namespace)

    def signs_of_work(self, obj: Json) -> list[ObjectKey]:
        return _children(obj)

    def is_at_rest(self, obj: Json, related: Related) -> bool:
        # The Job's Pod can outlast it, but can write nothing once its ServiceAccount has gone.
        return not any(key in related for key in _children(obj))

    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        wanted = self.destination(obj)
        return [
            Risk(
                Rule.RELEASE_NAMESPACE_CHANGED,
                release,
                f"{ObjectKey.of(obj)} now targets {wanted.namespace}. That installs a second, empty release, "
                f"and leaves the one in {release.namespace} running with no manager.",
                f"Revert the change, or set spec.targetNamespace: {release.namespace}.",
                f"{wanted.namespace}/{wanted.namespace}/{wanted.name}",
                dormant_fix=f"Set spec.targetNamespace: {release.namespace}.",
            )
            for release in installed
            if release.namespace != wanted.namespace
        ]

    def related(self, obj: Json) -> list[ObjectKey]:
        return [_config_key(obj)]

    def is_acting(self, obj: Json, user: str, record_writer: str) -> bool:
        own = ObjectKey.of(obj)
        return user == f"system:serviceaccount:{own.namespace}:helm-{own.name}"

    def explain_uninstall(self, obj: Json, installed: Installed, related: Related, failed: bool) -> Risk | None:
        policy, source = failure_policy(obj, related)
        if policy != "reinstall":
            return None
        message = f"The release failed, and {source} has failurePolicy: reinstall, so its Job uninstalls it."
        return Risk(Rule.UNINSTALL_ON_FAILURE, installed, message, f"{_safer_policy(source)}, then resume.")

    def weaknesses(self, obj: Json, related: Related) -> Iterator[Weakness]:
        key, (policy, source) = ObjectKey.of(obj), failure_policy(obj, related)
        if policy == "reinstall":
            own = dig(obj, "spec", "failurePolicy")
            message = f"{source} has failurePolicy: reinstall, so one failed upgrade uninstalls the release."
            if own not in (None, policy):
                message += f" That is a HelmChartConfig's default, and it overrides the HelmChart's {own}."
            yield Weakness(Rule.UNINSTALL_ON_FAILURE, message, f"{_safer_policy(source)}.")
        if annotations_of(obj).get(_Unmanaged.annotation) == "false":
            message = f"{key} is unmanaged: the annotation counts by its presence, even when it says false."
            yield Weakness(Rule.INEFFECTIVE_PROTECTION, message, f"Remove the annotation {_Unmanaged.annotation}.")

    def left_its_trace(self, head: RecordHead, body: bytes) -> bool:
        return "helmcharts.helm.cattle.io/configHash" in head.labels

    def orphans(self, before: Json, after: Json | None) -> list[Orphan]:
        (old,), (new,) = self.installed(before), self.installed(after or before)
        if old == new:
            return []
        message = (
            f"{ObjectKey.of(before)} now targets {new.namespace}. That installs a second release, "
            f"and leaves the one in {old.namespace} running with no manager."
        )
        return [Orphan(old.ref, message)]

    def uninstalls_when_deleted(self, obj: Json, related: Related) -> bool:
        # An unmanaged chart keeps its finalizer, and uninstalls as soon as it is managed again.
        has_finalizer = any(name in _FINALIZERS for name in dig(obj, "metadata", "finalizers") or ())
        return has_finalizer or self.pause.is_ours(obj) or not self.pause.is_set(obj)


def _safer_policy(source: ObjectKey) -> str:
    return f"Set spec.failurePolicy to retry (or abort) on {source}"


def _config_key(obj: Json) -> ObjectKey:
    own = ObjectKey.of(obj)
    return ObjectKey.at(CONFIG, own.name, own.namespace)


def _children(obj: Json) -> list[ObjectKey]:
    own = ObjectKey.of(obj)
    return [
        ObjectKey.at(Kind("batch", "Job"), f"helm-install-{own.name}", own.namespace),
        ObjectKey.at(Kind("", "ServiceAccount"), f"helm-{own.name}", own.namespace),
    ]
