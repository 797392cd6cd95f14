"""When Kubernetes reclaims a volume."""

from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, ObjectKey
from helmhold.model.patches import apply_merge_patch


def reclaim_policy(volume: Json | None) -> str | None:
    return dig(volume, "spec", "persistentVolumeReclaimPolicy") or None


def own_reclaim_policy(volume: Json | None) -> str | None:
    """The policy as its owner set it. Our own Retain only delays that, until somebody takes the volume over."""
    kept = KeptVolume.of(volume or {})
    if not volume or not kept or reclaim_policy(volume) != "Retain" or owner_applied_retain(volume):
        return reclaim_policy(volume)
    return kept.was if kept.is_as_we_left_it(volume) else "Retain"


def owner_applied_retain(volume: Json) -> bool:
    """Setting Retain again changes nothing, except that server-side apply notes a second manager of the field."""
    return any(
        entry.get("operation") == "Apply"
        and dig(entry, "fieldsV1", "f:spec", "f:persistentVolumeReclaimPolicy") is not None
        for entry in dig(volume, "metadata", "managedFields") or ()
    )


def disowning_policy_patch(volume: Json) -> Json:
    """A webhook's change leaves a field with its old manager, who would then seem to have applied our Retain."""
    unowned = {"fieldsV1": {"f:spec": {"f:persistentVolumeReclaimPolicy": None}}}
    entries = dig(volume, "metadata", "managedFields") or ()
    disowned = [apply_merge_patch(each, unowned) if dig(each, "fieldsV1", "f:spec") else each for each in entries]
    return {"metadata": {"managedFields": disowned}} if owner_applied_retain(volume) else {}


def claim_named_by(volume: Json) -> Json | None:
    """All that a volume's claimRef says of its claim. Without a UID it is only a reservation."""
    reference = dig(volume, "spec", "claimRef") or {}
    metadata = {name: reference.get(name, "") for name in ("name", "namespace", "uid")}
    return {"apiVersion": "v1", "kind": CLAIM.kind, "metadata": metadata} if metadata["uid"] else None


def is_reclaimed_after(old: Json, new: Json, claim: Json | None) -> bool:
    """Whether this edit dooms a volume. `claim` is the live claim of the name that the new claimRef gives."""
    wanted = claim_named_by(new)
    if not wanted or reclaim_policy(new) == "Retain":
        return False
    if (reclaim_policy(old), claim_named_by(old)) == (reclaim_policy(new), wanted):
        return False
    if not claim or is_terminating(claim) or claim["metadata"]["uid"] != wanted["metadata"]["uid"]:
        return True
    # Kubernetes also reclaims a provisioned volume whose claim is bound to another one.
    return dig(claim, "spec", "volumeName") not in (None, "", ObjectKey.of(new).name)
