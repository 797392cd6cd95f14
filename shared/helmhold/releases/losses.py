"""Which of a manifest's objects an uninstall or an upgrade would take."""

from helmhold.model.base import Json, annotations_of
from helmhold.model.keys import STATEFUL_SET, ObjectKey
from helmhold.model.names import HELM_RESOURCE_POLICY
from helmhold.releases.contents import Objects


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
