"""Puts helmhold's CRD, policies and webhooks into a cluster, and takes them out."""

import base64
import json
import time

from helmhold.adapters.kubernetes import Kube, NotServed
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS as GATE_TIMEOUT_SECONDS
from helmhold.adapters.manifests import GateAddress, admission_policies, manifest, webhook_configurations
from helmhold.model.base import Json, annotations_of, dig, is_terminating, utc_now
from helmhold.model.errors import HelmholdError
from helmhold.model.events import ModeChanged
from helmhold.model.hold import HOLD
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.names import CLUSTER, MODE_CHANGE, POLICY
from helmhold.model.patches import merged
from helmhold.model.policy import Mode, Policy, parse_policy

MINIMUM_KUBERNETES = (1, 30)

# An empty role in the chart. It owns what the replicas create, so that the garbage collector
# removes the webhooks with the chart, whether or not any replica is alive.
ANCHOR = ObjectKey.at(Kind("rbac.authorization.k8s.io", "ClusterRole"), "helmhold-installation")


def kubernetes_version(kube: Kube) -> tuple[int, int]:
    version = kube.request("GET", "/version")
    # Some providers report a minor version such as "31+".
    return int(version["major"]), int(version["minor"].rstrip("+"))


def chart_owner(kube: Kube) -> Json:
    """An owner reference to this installation. What is written with it after the chart has gone is collected too."""
    anchor = kube.get(ANCHOR)
    if not anchor or is_terminating(anchor):
        raise HelmholdError(f"{ANCHOR} is missing: helmhold's chart is not installed, or is being removed")
    return {
        "apiVersion": anchor["apiVersion"],
        "kind": ANCHOR.kind,
        "name": ANCHOR.name,
        "uid": anchor["metadata"]["uid"],
    }


def register(kube: Kube, cluster: str, address: GateAddress, policy: Policy, owner: Json | None = None) -> None:
    """Webhooks come last, so that the gate can write a Hold from its first request on.

    The CRD has no owner: the Holds are the record of what a removal leaves paused.
    """
    if (version := kubernetes_version(kube)) < MINIMUM_KUBERNETES:
        raise HelmholdError("helmhold needs Kubernetes {}.{} or later, not {}.{}".format(*MINIMUM_KUBERNETES, *version))
    # An older CLI or function refuses a policy with a field that it does not know, so an unused one is left out.
    unused = {"keep_volumes_for"} - policy.model_fields_set
    stored = policy.model_dump_json(by_alias=True, exclude_none=True, exclude=unused)
    for obj in manifest("crd"):
        change = _last_mode_change(kube, kube.get(ObjectKey.of(obj)), address, policy.mode)
        noted = {MODE_CHANGE: change.model_dump_json(by_alias=True)} if change else {}
        kube.apply(merged(obj, {"metadata": {"annotations": {CLUSTER: cluster, POLICY: stored} | noted}}))
    _await_hold_api(kube)
    for obj in (
        *admission_policies(policy.has_quorums(cluster)),
        *webhook_configurations(address, policy.mode, policy.added_kinds),
    ):
        kube.apply(merged(obj, {"metadata": {"ownerReferences": [owner]}}) if owner else obj)


def _last_mode_change(kube: Kube, definition: Json | None, address: GateAddress, mode: Mode) -> ModeChanged | None:
    """It is stored in the same write as the new policy, so that no crash can lose it."""
    if not definition:
        return None
    # A newer version's policy can have fields that this one would refuse.
    if json.loads(annotations_of(definition).get(POLICY) or "{}").get("mode", Mode.ENFORCE) == mode:
        return ModeChanged.noted_on(definition)
    return ModeChanged(mode=mode, at=utc_now(), by=kube.whoami(), gate=describe_location(address.location))


def describe_location(client_config: Json) -> str:
    service = client_config.get("service")
    return f"Service {service['namespace']}/{service['name']}" if service else str(client_config.get("url"))


def live_webhooks(kube: Kube) -> list[Json]:
    return [live for obj in manifest("webhooks") if (live := kube.get(ObjectKey.of(obj)))]


def owned_webhooks(kube: Kube, owner: Json) -> list[Json]:
    """The live webhook configurations, unless they were removed or another helmhold has taken them over."""
    return [obj for obj in live_webhooks(kube) if owner in (dig(obj, "metadata", "ownerReferences") or ())]


def trusts(configuration: Json, ca_bundle: bytes) -> bool:
    encoded = base64.b64encode(ca_bundle).decode()
    return all(dig(webhook, "clientConfig", "caBundle") == encoded for webhook in configuration["webhooks"])


def set_trust(kube: Kube, configuration: Json, ca_bundle: bytes) -> None:
    """Never creates the configuration, and fails with Conflict if it has changed since it was read."""
    change = {"clientConfig": {"caBundle": base64.b64encode(ca_bundle).decode()}}
    webhooks = [merged(webhook, change) for webhook in configuration["webhooks"]]
    kube.patch(ObjectKey.of(configuration), {"webhooks": webhooks}, configuration["metadata"]["resourceVersion"])


def registered_as(kube: Kube) -> tuple[str, Policy]:
    """The cluster's name and policy as its gate has them. Whatever works from outside must agree with the gate."""
    (definition,) = manifest("crd")
    if not (live := kube.get(ObjectKey.of(definition))):
        raise HelmholdError(f"helmhold is not installed in cluster {kube.context}")
    annotations = annotations_of(live)
    policy = parse_policy(annotations.get(POLICY, "").encode(), f"of cluster {kube.context}")
    return annotations.get(CLUSTER, kube.context), policy


def is_registered(kube: Kube, name: str) -> bool:
    return all(kube.get(ObjectKey.of(obj)) for obj in manifest(name))


def unregister(kube: Kube, name: str) -> list[ObjectKey]:
    """Delete the objects of one manifest, and say which were there."""
    return [key for key in map(ObjectKey.of, reversed(manifest(name))) if kube.delete(key)]


def _await_hold_api(kube: Kube) -> None:
    for _ in range(200):
        try:
            kube.count(HOLD)
        except NotServed:
            time.sleep(0.05)
        else:
            return
    raise HelmholdError("the API server does not serve the Hold resource")
