"""Which of a manifest's objects an uninstall or an upgrade would take."""

from collections.abc import Collection

from helmhold.model.admission import AdmissionRequest
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.contents import Contents, Objects
from helmhold.model.keys import STATEFUL_SET, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject, holds_data
from helmhold.model.names import HELM_RESOURCE_POLICY


def dropped_data(old: Objects, new: Objects, data_kinds: Collection[Kind]) -> list[ManifestObject]:
    """Data objects that only the old manifest has. A new API version of one object is no drop."""
    changed = old.of_kinds({*data_kinds, STATEFUL_SET}, unless_in=new)
    return [obj for obj in changed if holds_data(obj, data_kinds) and not new.find(obj.key)]


def wanted_replicas(old: Objects, new: Objects) -> dict[ObjectKey, int]:
    """For each StatefulSet that deletes claims when it scales down, the replicas that the upgrade sets."""
    if not new.may_mention("whenScaled"):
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


def removal_includes(contents: Contents, request: AdmissionRequest) -> bool:
    """Whether removing the release would make this request: the delete of an object, or the creation of a hook."""
    key = ObjectKey.of(request.obj)
    if request.operation == "DELETE":
        found = contents.manifest.find(key)
        return found is not None and not found.kept
    generated = key.model_copy(update={"name": ""}) if dig(request.obj, "metadata", "generateName") else key
    return any(contents.delete_hooks.find(candidate) for candidate in (key, generated))
