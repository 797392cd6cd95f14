"""What a volume demands of the claim that it moves to, and of the Secrets that its driver reads."""

from collections.abc import Collection, Iterable, Iterator

from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.migration import Part
from helmhold.model.text import listed, quantity_bytes

_DEFAULT_MODE = "Filesystem"


def misfit(claim: Part, volume: Json, name: str, is_rebound: bool) -> str | None:
    """Kubernetes passes over a reserved volume that differs in any of these, and provisions an empty one."""
    spec = volume.get("spec") or {}
    wanted, has = claim.volume_mode or _DEFAULT_MODE, spec.get("volumeMode") or _DEFAULT_MODE
    if wanted != has:
        return f"asks for volumeMode {wanted}, and volume {name} has {has}. No volume can change its mode."
    if not is_rebound:
        return None
    capacity = dig(spec, "capacity", "storage")
    if quantity_bytes(claim.size) > quantity_bytes(capacity):
        return f"asks for {claim.size}, and volume {name} has {capacity}. Resize it in a change of its own."
    wanted, has = claim.attributes_class or "", spec.get("volumeAttributesClassName") or ""
    if wanted != has:
        return (
            f"asks for volumeAttributesClassName {wanted or '(none)'}, and volume {name} has {has or '(none)'}. "
            "Give the new claim the volume's class, and change it afterwards."
        )
    if lacking := sorted({*claim.access_modes} - {*spec.get("accessModes", ())}):
        return f"asks for {listed(lacking)}, which volume {name} does not offer. Keep the claim's access modes."
    return None


def secrets_named_by(volumes: Iterable[Json]) -> set[ObjectKey]:
    """Such as the key of an encrypted volume, without which it cannot be mounted."""
    blocks = (dig_as(dict, volume, "spec", "csi") or {} for volume in volumes)
    return {
        ObjectKey.at(SECRET, reference.get("name", ""), reference.get("namespace", ""))
        for block in blocks
        for field, reference in block.items()
        if field.endswith("SecretRef") and reference
    }


def secrets_at_risk(secrets: Iterable[ObjectKey], doomed_namespaces: Collection[str]) -> Iterator[str]:
    """A volume's `csi` block cannot change, so its Secret cannot follow the release out of a namespace."""
    for key in (key for key in secrets if key.namespace in doomed_namespaces):
        yield f"A volume needs {key}, and the same change deletes its namespace. Keep that namespace."


def goes_with(secret: Json, doomed: Iterable[ObjectKey]) -> ObjectKey | None:
    """The one of these objects after which the garbage collector may delete the Secret."""
    home = ObjectKey.of(secret).namespace
    owners = {(owner["kind"], owner["name"]) for owner in dig(secret, "metadata", "ownerReferences") or ()}
    return next((key for key in doomed if (key.kind, key.name) in owners and key.namespace in (home, "")), None)
