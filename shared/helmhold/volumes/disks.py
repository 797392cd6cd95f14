"""What a volume and its claim say about the disk behind them."""

import contextlib
from datetime import datetime

from helmhold.model.base import Json, annotations_of, created_at, dig, is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.names import BYPASS, DISK_CREATED, TOUCHED


def disk_created_at(volume: Json) -> datetime:
    """The copy of a deleted volume is a new object for an old disk."""
    # The annotation can be missing, or be edited into something that is no time or has no zone.
    with contextlib.suppress(ValueError, TypeError):
        return min(created_at(volume), datetime.fromisoformat(annotations_of(volume).get(DISK_CREATED, "")))
    return created_at(volume)


def is_released(volume: Json) -> bool:
    return dig(volume, "status", "phase") in ("Released", "Failed")


def is_bound(claim: Json, volume: Json) -> bool:
    """Whether each names the other, Kubernetes has seen that, and the claim is not on its way out."""
    names_volume = dig(claim, "spec", "volumeName") == ObjectKey.of(volume).name
    names_claim = dig(volume, "spec", "claimRef", "uid") == dig(claim, "metadata", "uid")
    return names_volume and names_claim and dig(claim, "status", "phase") == "Bound" and not is_terminating(claim)


def portable_annotations(obj: Json) -> dict[str, str]:
    """A claim that is created with the annotations of its old binding goes Lost."""
    dropped = ("pv.kubernetes.io/", "kubectl.kubernetes.io/last-applied", BYPASS, TOUCHED)
    return {name: value for name, value in annotations_of(obj).items() if not name.startswith(dropped)}
