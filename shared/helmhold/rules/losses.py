"""Which of a manifest's objects an uninstall or an upgrade would take."""

from collections.abc import Collection

from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.keys import STATEFUL_SET, Kind
from helmhold.model.manifest import ClaimPolicy, Manifest, ManifestObject
from helmhold.model.names import HELM_RESOURCE_POLICY


def holds_data(obj: ManifestObject, data_kinds: Collection[Kind]) -> bool:
    return obj.key.group_kind in data_kinds or bool(obj.claims and obj.claims.deleted_with_set)


def dropped_data(old: Manifest, new: Manifest, data_kinds: Collection[Kind]) -> list[ManifestObject]:
    """Data objects that only the old manifest has. A new API version of one object is no drop."""
    changed = old.of_kinds({*data_kinds, STATEFUL_SET}, unless_in=new)
    return [obj for obj in changed if holds_data(obj, data_kinds) and not new.find(obj.key)]


def may_scale_down(new: Manifest) -> list[ManifestObject]:
    """StatefulSets that lose claims if the manifest has fewer replicas than are running."""
    if not any("whenScaled" in text for text in new.documents):
        return []
    sets = new.of_kinds({STATEFUL_SET})
    return [obj for obj in sets if obj.claims and obj.claims.deleted_on_scale_down and obj.claims.replicas is not None]


def scales_down(wanted: ClaimPolicy, live: Json) -> bool:
    return wanted.replicas is not None and wanted.replicas < (dig(live, "spec", "replicas") or 0)


def survives_upgrade(live: Json) -> bool:
    """Upgrade and rollback read the policy from the live object; uninstall reads the stored manifest."""
    return annotations_of(live).get(HELM_RESOURCE_POLICY) == "keep"
