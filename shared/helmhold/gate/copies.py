"""Which claims are copies of one another, and which of those can be counted on."""

from collections.abc import Sequence

from helmhold.model.base import Json, created_at, dig, is_terminating, labels_of
from helmhold.model.kept import KeptVolume
from helmhold.model.manifest import ManifestObject


def are_named_as_replicas(one: str, other: str, may_be_random: bool = False) -> bool:
    """`pg-1` and `pg-2` are, and `pg-1` and `pg-1-wal` are not. Some operators draw a word in place of the number."""
    ours, theirs = one.split("-"), other.split("-")
    if len(ours) != len(theirs):
        return False
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    if len(differing) != 1:
        return False
    ((a, b),) = differing
    # The last word, if it is no number, says what the volume is for.
    is_drawn = may_be_random and len(a) == len(b) and ours[-1] == theirs[-1]
    return (a.isdecimal() and b.isdecimal()) or is_drawn


def is_staying(claim: Json, volume: Json) -> bool:
    """The gate notes on a volume that its claim is going before it admits the delete, so that shows first."""
    kept = KeptVolume.of(volume)
    is_going = is_terminating(claim) or (kept is not None and kept.claim.uid == claim["metadata"]["uid"])
    return not is_going


def is_replacement(claim: Json, volume: Json, kept: Sequence[KeptVolume], may_be_random: bool = False) -> bool:
    """Whether its volume was made after a replica's claim was deleted, and so began empty."""
    name, namespace, made = claim["metadata"]["name"], claim["metadata"]["namespace"], created_at(volume)

    def replaces(earlier: KeptVolume) -> bool:
        if earlier.claim.name == name:
            # A creation time has whole seconds, and a StatefulSet makes the claim again at once.
            return earlier.kept_at.replace(microsecond=0) <= made
        return earlier.kept_at <= made and are_named_as_replicas(earlier.claim.name, name, may_be_random)

    return any(replaces(each) for each in kept if each.claim.namespace == namespace)


def has_ready_pod(claim: Json, pods: Sequence[Json]) -> bool:
    return any(
        claim["metadata"]["name"] in ManifestObject.of(pod).mounts
        and not is_terminating(pod)
        and any((each["type"], each["status"]) == ("Ready", "True") for each in dig(pod, "status", "conditions") or ())
        for pod in pods
    )


def node_terms(volume: Json) -> list[Json]:
    """Empty for a volume that any node can use."""
    return list(dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms") or ())


def fits_node(term: Json, node: Json) -> bool:
    """Drivers pin a volume with `In`, so any other requirement is taken as met."""
    name = node["metadata"]["name"]
    values = {"metadata.name": name, "kubernetes.io/hostname": name, **labels_of(node)}
    requirements = (*(term.get("matchExpressions") or ()), *(term.get("matchFields") or ()))
    return all(values.get(each["key"]) in each["values"] for each in requirements if each["operator"] == "In")
