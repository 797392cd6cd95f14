"""Puts helmhold's CRDs, policies and webhooks into a cluster, and takes them out."""

import base64
import contextlib
import json
import secrets
import time
from collections.abc import Sequence

from helmhold.adapters.kubernetes import Conflict, Forbidden, Kube, NotFound, NotServed
from helmhold.adapters.manifests import (
    GateAddress,
    admission_policies,
    manifest,
    webhook_configurations,
)
from helmhold.adapters.path_secret import listed_digests, registered_digests, with_secret, without_secret
from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.errors import HelmholdError
from helmhold.model.events import ModeChanged
from helmhold.model.keys import CRD, DELETE_BLOCK, HOLD, INTENT, Kind, ObjectKey
from helmhold.model.names import ACCEPTED_PATHS, CLUSTER, MODE_CHANGE, PARCEL, POLICY, SERVICE_ACCOUNT
from helmhold.model.patches import merged
from helmhold.model.policy import Mode, Policy, parse_stored_policy

MINIMUM_KUBERNETES = (1, 30)
_TRIES = 20
# Its annotations say how the gate is registered.
_HOLD_DEFINITION = ObjectKey.at(CRD, f"holds.{HOLD.group}")
# Each start adds a path, and a replica that keeps crashing retires none.
_MOST_ACCEPTED_PATHS = 16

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
    return owner_reference(anchor)


def owner_reference(obj: Json) -> Json:
    metadata = obj["metadata"]
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def register(kube: Kube, cluster: str, address: GateAddress, policy: Policy, owner: Json | None = None) -> None:
    """Webhooks come last, so that the gate can write a Hold from its first request on.

    The CRDs have no owner: the Holds are the record of what a removal leaves paused, and Intents are their users'.
    """
    if (version := kubernetes_version(kube)) < MINIMUM_KUBERNETES:
        raise HelmholdError("helmhold needs Kubernetes {}.{} or later, not {}.{}".format(*MINIMUM_KUBERNETES, *version))
    # An older CLI or function refuses a policy with a field that it does not know, so an unused one is left out.
    unused = {"keep_volumes_for", "page_after"} - policy.model_fields_set
    stored = policy.model_dump_json(by_alias=True, exclude_none=True, exclude=unused)
    other_definitions = [*manifest("intents"), *manifest("blocks")]
    for obj in (*manifest("crd"), *other_definitions):
        _await_end_of_deletion(kube, ObjectKey.of(obj))
    for obj in manifest("crd"):
        change = _last_mode_change(kube, kube.get(ObjectKey.of(obj)), address, policy.mode)
        noted = {MODE_CHANGE: change.model_dump_json(by_alias=True)} if change else {}
        noted[PARCEL] = parcel_namespace(kube)
        kube.apply(merged(obj, {"metadata": {"annotations": {CLUSTER: cluster, POLICY: stored} | noted}}))
    for obj in other_definitions:
        kube.apply(obj)
    for kind in (HOLD, INTENT, DELETE_BLOCK):
        _await_api(kube, kind)
    owned = {"metadata": {"ownerReferences": [owner]}} if owner else {}
    for obj in admission_policies(policy.has_quorums(cluster)):
        kube.apply(merged(obj, owned))
    for obj in webhook_configurations(address, policy.mode, policy.added_kinds):
        _register_webhooks(kube, merged(obj, owned))


def _register_webhooks(kube: Kube, wanted: Json) -> None:
    """Every start takes a new path, because each call that failed while the gate was down has shown the last one."""
    key = ObjectKey.of(wanted)
    for _ in range(_TRIES):
        with contextlib.suppress(Conflict, NotFound):
            return _apply_with_new_path(kube, wanted, kube.get(key))
    raise Conflict(409, f"{key} keeps changing")


def renew_path(kube: Kube, live: Json) -> None:
    """Keeps what a platform has edited. Never creates the configuration, and fails if it changed since it was read."""
    metadata = {field: value for field, value in live["metadata"].items() if field in ("name", "ownerReferences")}
    _apply_with_new_path(kube, live | {"metadata": metadata}, live)


def _apply_with_new_path(kube: Kube, wanted: Json, live: Json | None) -> None:
    """The path is applied, so that any version's next apply can replace the whole address.

    The list of accepted paths is patched, so that an older version's apply leaves it alone.
    """
    secret = secrets.token_hex(32)
    webhooks = [
        each | {"clientConfig": with_secret(each["clientConfig"], secret, each["name"])} for each in wanted["webhooks"]
    ]
    renewed = wanted | {"webhooks": webhooks}
    if not live:
        set_accepted_paths(kube, kube.apply(renewed), [*registered_digests(renewed)])
        return
    in_use = registered_digests(live)
    earlier = [digest for digest in listed_digests(live) if digest not in in_use]
    listing = set_accepted_paths(kube, live, [*earlier, *in_use, *registered_digests(renewed)])
    # With a UID, an apply does not create an object that has been deleted meanwhile.
    unchanged = {field: listing["metadata"][field] for field in ("uid", "resourceVersion")}
    kube.apply(merged(renewed, {"metadata": unchanged}))


def set_accepted_paths(kube: Kube, configuration: Json, digests: Sequence[str]) -> Json:
    change = {"metadata": {"annotations": {ACCEPTED_PATHS: " ".join(digests[-_MOST_ACCEPTED_PATHS:])}}}
    return kube.patch(ObjectKey.of(configuration), change, configuration["metadata"]["resourceVersion"])


def _last_mode_change(kube: Kube, definition: Json | None, address: GateAddress, mode: Mode) -> ModeChanged | None:
    """It is stored in the same write as the new policy, so that no crash can lose it."""
    if not definition:
        return None
    # A newer version's policy can have fields that this one would refuse.
    if json.loads(annotations_of(definition).get(POLICY) or "{}").get("mode", Mode.ENFORCE) == mode:
        return ModeChanged.noted_on(definition)
    return ModeChanged(mode=mode, at=kube.now(), by=kube.whoami(), gate=describe_location(address.location))


def describe_location(client_config: Json) -> str:
    if service := client_config.get("service"):
        return f"Service {service['namespace']}/{service['name']}"
    return without_secret(str(client_config.get("url")))


def leads_to(configuration: Json, address: GateAddress) -> bool:
    """Two machines can both be at https://127.0.0.1:8443, but each has a certificate of its own."""
    locations = {describe_location(webhook["clientConfig"]) for webhook in configuration.get("webhooks") or ()}
    return locations == {describe_location(address.location)} and trusts(configuration, address.ca_bundle)


def is_owned_by(configuration: Json, owner: Json) -> bool:
    return owner in (dig(configuration, "metadata", "ownerReferences") or ())


def live_webhooks(kube: Kube) -> list[Json]:
    return [live for obj in manifest("webhooks") if (live := kube.get(ObjectKey.of(obj)))]


def owned_webhooks(kube: Kube, owner: Json) -> list[Json]:
    """The live webhook configurations, unless they were removed or another helmhold has taken them over."""
    return [obj for obj in live_webhooks(kube) if is_owned_by(obj, owner)]


def trusts(configuration: Json, ca_bundle: bytes) -> bool:
    encoded = base64.b64encode(ca_bundle).decode()
    return all(dig(webhook, "clientConfig", "caBundle") == encoded for webhook in configuration["webhooks"])


def set_trust(kube: Kube, configuration: Json, ca_bundle: bytes) -> None:
    """Never creates the configuration, and fails with Conflict if it has changed since it was read."""
    change = {"clientConfig": {"caBundle": base64.b64encode(ca_bundle).decode()}}
    webhooks = [merged(webhook, change) for webhook in configuration["webhooks"]]
    kube.patch(ObjectKey.of(configuration), {"webhooks": webhooks}, configuration["metadata"]["resourceVersion"])


class NotRegistered(HelmholdError):
    pass


def registered_as(kube: Kube) -> tuple[str, Policy]:
    """The cluster's name and policy as its gate has them. Whatever works from outside must agree with the gate."""
    if not (live := kube.metadata(_HOLD_DEFINITION)):
        raise NotRegistered(f"helmhold is not installed in cluster {kube.context}")
    annotations = annotations_of(live)
    policy = parse_stored_policy(annotations.get(POLICY, "").encode(), f"of cluster {kube.context}")
    return annotations.get(CLUSTER, kube.context), policy


def parcel_namespace(kube: Kube) -> str:
    """That of our ServiceAccount. Without one, the namespace whose Secrets the fewest may read."""
    user = kube.whoami()
    return user.split(":")[2] if user.startswith(SERVICE_ACCOUNT) else "kube-system"


def registered_parcel_namespace(kube: Kube) -> str | None:
    return annotations_of(kube.metadata(_HOLD_DEFINITION) or {}).get(PARCEL)


def is_registered(kube: Kube, name: str) -> bool:
    return all(kube.get(ObjectKey.of(obj)) for obj in manifest(name))


def unregister(kube: Kube, name: str) -> list[ObjectKey]:
    """Delete the objects of one manifest, and say which were there."""
    return [key for key in map(ObjectKey.of, reversed(manifest(name))) if kube.delete(key)]


def _await_end_of_deletion(kube: Kube, definition: ObjectKey) -> None:
    """After a teardown, an apply would succeed on a CRD that goes a moment later."""
    for _ in range(300):
        if not is_terminating(kube.metadata(definition) or {}):
            return
        time.sleep(0.2)
    raise HelmholdError(f"{definition} is still being deleted; one of its objects may have a finalizer")


def _await_api(kube: Kube, kind: Kind) -> None:
    for _ in range(200):
        try:
            kube.count(kind)
        except NotServed:
            time.sleep(0.05)
        else:
            return
    raise HelmholdError(f"the API server does not serve the {kind.kind} resource")


def is_removed(kube: Kube) -> bool:
    """Uninstalling the chart leaves the CRD, and not everyone may look for the webhooks."""
    with contextlib.suppress(Forbidden):
        if not is_registered(kube, "webhooks"):
            return True
    return not is_registered(kube, "crd")
