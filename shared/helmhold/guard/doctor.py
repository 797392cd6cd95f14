"""Proves with dry runs that protection is live. Nothing is written."""

from collections.abc import Iterator
from dataclasses import dataclass

from helmhold.adapters.holds import hold_object
from helmhold.adapters.kubernetes import ApiError, Forbidden, Kube
from helmhold.adapters.registration import MINIMUM_KUBERNETES, is_registered, kubernetes_version
from helmhold.guard.gate.review import PROBE_ANSWER
from helmhold.model.base import Json, utc_now
from helmhold.model.case import Operation, Rule
from helmhold.model.hold import Answer, Decision, HoldSpec
from helmhold.model.names import HELM_HOOK, PROBE
from helmhold.model.policy import Mode
from helmhold.model.record import Status

_PARTS = {"crd": "Hold resource", "policies": "admission policies", "webhooks": "webhooks"}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    mode: Mode | None = None


def check_up(kube: Kube, namespace: str) -> Iterator[Check]:
    version = kubernetes_version(kube)
    recent = version >= MINIMUM_KUBERNETES
    yield Check("Kubernetes", recent, "{}.{}".format(*version) + ("" if recent else " is too old"))
    registered = {name: is_registered(kube, name) for name in _PARTS}
    for name, title in _PARTS.items():
        yield Check(title, registered[name], "registered" if registered[name] else "missing; start helmhold")
    if all(registered.values()):
        yield _probe_gate(
            kube, "gate at Helm's storage", namespace, {"owner": "helm", "status": Status.PENDING_UPGRADE}
        )
        yield _probe_gate(kube, "gate at the objects", namespace, annotations={HELM_HOOK: "pre-delete"})
        yield _probe_approvers(kube)


def _probe_gate(
    kube: Kube, name: str, namespace: str, labels: Json | None = None, annotations: Json | None = None
) -> Check:
    metadata = {
        "generateName": "helmhold-probe-",
        "namespace": namespace,
        "labels": (labels or {}) | {PROBE: "true"},
        "annotations": annotations or {},
    }
    refusal = _dry_run(kube, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    if PROBE_ANSWER in refusal:
        mode = Mode(refusal.partition(PROBE_ANSWER)[2].strip())
        return Check(name, True, f"answered a dry run, in {mode} mode", mode)
    return Check(name, False, refusal or f"no answer: the gate is down, or namespace {namespace} is bypassed")


def _probe_approvers(kube: Kube) -> Check:
    # An answer for a round that the Hold is not in is refused whoever sends it.
    decision = Decision(answer=Answer.REJECT, by=kube.whoami(), at=utc_now(), round=2)
    spec = HoldSpec(
        cluster="",
        rule=Rule.UNINSTALL,
        operation=Operation.UNINSTALL,
        message="",
        requester="",
        decision=decision,
    )
    refusal = _dry_run(kube, hold_object("helmhold-probe", spec, {}))
    enforced = "helmhold-approvers" in refusal
    return Check("approvers", enforced, "the API server checks answers" if enforced else refusal or "not enforced yet")


def _dry_run(kube: Kube, obj: Json) -> str:
    """Why the API server refused to create the object; empty if it would have."""
    try:
        kube.create(obj, dry_run=True)
    except ApiError as error:
        if isinstance(error, Forbidden) and "denied" not in str(error):
            raise
        return str(error)
    return ""
