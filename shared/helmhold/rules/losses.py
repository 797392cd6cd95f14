"""Which of a manifest's objects an uninstall or an upgrade would take."""

from collections.abc import Collection

from helmhold.model.base import Json, annotations_of
from helmhold.model.keys import STATEFUL_SET, Kind, ObjectKey
from helmhold.model.manifest import Manifest, ManifestObject
from helmhold.model.names import HELM_RESOURCE_POLICY


def holds_data(obj: ManifestObject, data_kinds: Collection[Kind]) -> bool:
    return obj.key.group_kind in data_kinds or bool(obj.claims and obj.claims.deleted_with_set)


def dropped_data(old: Manifest, new: Manifest, data_kinds: Collection[Kind]) -> list[ManifestObject]:
    """Data objects that only the old manifest has. A new API version of one object is no drop."""
    changed = old.of_kinds({*data_kinds, STATEFUL_SET}, unless_in=new)
    return [obj for obj in changed if holds_data(obj, data_kinds) and not new.find(obj.key)]


def wanted_replicas(old: Manifest, new: Manifest) -> dict[ObjectKey, int]:
    """For each StatefulSet that deletes claims when it scales down, the replicas that the upgrade sets."""
    if not any("whenScaled" in text for text in new.documents):
        return {}
    wanted = {}
    for obj in new.of_kinds({STATEFUL_SET}):
        before = old.find(obj.key)
        # Switching an autoscaler on takes the field out, and Kubernetes then defaults it.
        default = 1 if before and before.claims and before.claims.replicas is not None else None
        replicas = default if not obj.claims or obj.claims.replicas is None else obj.claims.replicas
        if obj.claims and obj.claims.deleted_on_scale_down and replicas is not None:
            wanted[obj.key] = replicas
    return wanted


def survives_upgrade(live: Json) -> bool:
    """Upgrade and rollback read the policy from the live object; uninstall reads the stored manifest."""
    return annotations_of(live).get(HELM_RESOURCE_POLICY) == "keep"
