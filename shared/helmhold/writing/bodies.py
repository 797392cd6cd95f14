"""Objects and patches that several plans send."""

from helmhold.managers.base import Manager
from helmhold.managers.pausing import disown_pause_patch
from helmhold.model.base import Json, annotations_of
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.names import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from helmhold.model.patches import merged


def helm_ownership(release: str, namespace: str) -> Json:
    return {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {HELM_RELEASE_NAME: release, HELM_RELEASE_NAMESPACE: namespace},
    }


def is_owned_by(obj: Json, release: str, namespace: str) -> bool:
    noted = annotations_of(obj)
    return (noted.get(HELM_RELEASE_NAME), noted.get(HELM_RELEASE_NAMESPACE)) == (release, namespace)


def pause_for_good(manager: Manager, obj: Json) -> Json:
    return merged(disown_pause_patch(), manager.pause.fields(True, obj))


def claim_for(volume: Json, key: ObjectKey) -> Json:
    spec = volume["spec"]
    return {
        "apiVersion": "v1",
        "kind": CLAIM.kind,
        "metadata": {"name": key.name, "namespace": key.namespace},
        "spec": {
            **{name: spec[name] for name in ("accessModes", "volumeMode", "volumeAttributesClassName") if name in spec},
            "storageClassName": spec.get("storageClassName", ""),
            "resources": {"requests": spec["capacity"]},
            "volumeName": ObjectKey.of(volume).name,
        },
    }


def as_new(obj: Json) -> Json:
    """Without what the API server assigned."""
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {field: value for field, value in obj["metadata"].items() if field in kept}
    return {field: value for field, value in obj.items() if field != "status"} | {"metadata": metadata}


def namespace_named(name: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
