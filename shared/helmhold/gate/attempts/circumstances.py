"""Reads how the delete of a piece of data comes about, and what remains. `routine` decides what follows from that."""

from collections.abc import Sequence

from helmhold.adapters.kubernetes import Forbidden
from helmhold.gate import copies
from helmhold.gate.attempts.parts import is_operator
from helmhold.gate.routine import Circumstances, Occasion, why_routine
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, DEPLOYMENT, NODE, POD, STATEFUL_SET, VOLUME, Kind, ObjectKey
from helmhold.model.manifest import ClaimPolicy, ManifestObject
from helmhold.model.names import GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER
from helmhold.model.stakes import DataObject, Stakes, Tie
from helmhold.releases.guardians import removal_protection
from helmhold.releases.owners import owners_of
from helmhold.releases.reader import ClusterReader
from helmhold.volumes.kept import KeptVolumes

# Without --use-service-account-credentials, the garbage collector goes by the second name.
_COLLECTORS = (GARBAGE_COLLECTOR, "system:kube-controller-manager")


def circumstances_of(reader: ClusterReader, obj: Json, user: str) -> Circumstances | None:
    """None for a delete that cannot be routine, such as one that follows the delete of its owner or namespace."""
    if user == NAMESPACE_CONTROLLER:
        return None
    if Kind.of(obj) == CLAIM:
        return _of_claim(reader, obj, user)
    if not is_operator(user) or owners_of(reader, obj):
        return None
    is_controlled = any(reference.get("controller") for reference in _living_owners(reader, obj))
    return Circumstances(Occasion.BY_ITS_CONTROLLER) if is_controlled else None


def is_routine_scale_down(reader: ClusterReader, history: History, scaled: tuple[DataObject, ...]) -> bool:
    """For the sets that an upgrade scales down, and the claims that go with their replicas."""
    at_stake = Stakes(data=scaled)
    protection = removal_protection(reader, reader.state(history), at_stake)
    return why_routine(Circumstances(Occasion.WILL_SCALE_DOWN), protection, at_stake) is not None


def _of_claim(reader: ClusterReader, claim: Json, user: str) -> Circumstances | None:
    key, stateful_set, owners = ObjectKey.of(claim), _set_of(reader, claim), _living_owners(reader, claim)
    if user in _COLLECTORS:
        if not (stateful_set and _was_scaled_away(claim, stateful_set)):
            return None
        occasion = Occasion.SCALED_DOWN
    elif is_operator(user) and owners and not _was_made_by_a_release(reader, claim):
        occasion = Occasion.BY_ITS_CONTROLLER
    else:
        occasion = Occasion.DIRECT
    resources = [reference for reference in owners if Kind.of(reference).is_custom]
    may_be_random = not stateful_set and any(Kind.of(reference) in DATABASE_KINDS for reference in resources)
    if stateful_set:
        others = _of_other_replicas(reader, key, stateful_set)
    else:
        others = _of_same_owners(reader, key, resources, may_be_random)
    return Circumstances(
        occasion,
        has_other_copy=any(_is_a_copy(reader, other, may_be_random) for other in others),
        is_a_databases=bool(stateful_set or resources) or _is_mounted(reader, key),
    )


def _living_owners(reader: ClusterReader, obj: Json) -> list[Json]:
    """Its ownerReferences to what is there and staying. A Pod manages nothing."""

    def is_living(reference: Json) -> bool:
        key = ObjectKey.at(Kind.of(reference), reference.get("name", ""), ObjectKey.of(obj).namespace)
        owner = reader.metadata_if_allowed(key)
        return owner is not None and owner["metadata"]["uid"] == reference.get("uid") and not is_terminating(owner)

    return [reference for reference in _references(obj) if Kind.of(reference) != POD and is_living(reference)]


def _references(obj: Json) -> Sequence[Json]:
    return dig(obj, "metadata", "ownerReferences") or ()


def _was_made_by_a_release(reader: ClusterReader, claim: Json) -> bool:
    """No controller manages such a claim, so a service account that deletes it is a script or a CI job."""
    return any(owner.tie in (Tie.LISTED, Tie.TEMPLATED) for owner in owners_of(reader, claim))


def _set_of(reader: ClusterReader, claim: Json) -> Json | None:
    key = ObjectKey.of(claim)
    staying = (each for each in reader.all_of(STATEFUL_SET, key.namespace) if not is_terminating(each))
    return next((each for each in staying if _ordinal(key.name, each) is not None), None)


def _ordinal(claim: str, stateful_set: Json) -> int | None:
    return ClaimPolicy.of(stateful_set).ordinal_of(claim, ObjectKey.of(stateful_set).name)


def _was_scaled_away(claim: Json, stateful_set: Json) -> bool:
    """The set hands such a claim to its Pod. Its replicas say nothing, because it may have scaled up again since."""
    pod = f"{ObjectKey.of(stateful_set).name}-{_ordinal(ObjectKey.of(claim).name, stateful_set)}"
    is_its_pods = any(Kind.of(each) == POD and each.get("name") == pod for each in _references(claim))
    return is_its_pods and ClaimPolicy.of(stateful_set).deleted_on_scale_down


def _of_other_replicas(reader: ClusterReader, claim: ObjectKey, stateful_set: Json) -> list[Json]:
    """Those from the same template. What an earlier scale-down has left behind is out of date."""
    policy, stem = ClaimPolicy.of(stateful_set), claim.name.rpartition("-")[0]
    running = range(policy.first_ordinal, policy.first_ordinal + (policy.replicas or 0))
    named = ((each, ObjectKey.of(each).name) for each in reader.all_of(CLAIM, claim.namespace))
    alike = ((each, name) for each, name in named if name != claim.name and name.rpartition("-")[0] == stem)
    return [each for each, name in alike if (number := _ordinal(name, stateful_set)) is not None and number in running]


def _of_same_owners(reader: ClusterReader, claim: ObjectKey, owners: Sequence[Json], may_be_random: bool) -> list[Json]:
    uids = {reference["uid"] for reference in owners}
    return [
        each
        for each in (reader.all_of(CLAIM, claim.namespace) if uids else ())
        if any(reference.get("uid") in uids for reference in _references(each))
        and copies.are_named_as_replicas(claim.name, ObjectKey.of(each).name, may_be_random)
    ]


def _is_a_copy(reader: ClusterReader, claim: Json, may_be_random: bool) -> bool:
    volume = reader.get(ObjectKey.at(VOLUME, dig(claim, "spec", "volumeName") or ""))
    if not volume or not copies.is_staying(claim, volume):
        return False
    kept = reader.once("kept volumes", lambda: [each for each, _ in KeptVolumes(reader.kube).all()])
    try:
        if copies.is_replacement(claim, volume, kept, may_be_random):
            return copies.has_ready_pod(claim, reader.all_of(POD, ObjectKey.of(claim).namespace))
        if not (terms := copies.node_terms(volume)):
            return True
        nodes = reader.once(NODE, lambda: reader.kube.list(NODE, metadata_only=True))
        return any(copies.fits_node(term, node) for term in terms for node in nodes)
    except Forbidden:
        return False


def _is_mounted(reader: ClusterReader, claim: ObjectKey) -> bool:
    workloads = (each for kind in (STATEFUL_SET, DEPLOYMENT) for each in reader.all_of(kind, claim.namespace))
    return any(claim.name in ManifestObject.of(each).mounts for each in workloads)
