"""Which claim and Secret of the old release becomes which of the new one, or why that cannot be said."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from helmhold.migrate.volumes import misfit, secrets_named_by
from helmhold.model.base import Json, dig
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, VOLUME, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.migration import ClaimMove, MigrationPlan, Outline, Part, SecretMove
from helmhold.model.stakes import Tie
from helmhold.releases.ties import Piece

# The other groups under k8s.io, such as those of VolumeSnapshot and Gateway, are served by CRDs.
_BUILT_IN_GROUPS = {
    "", "apps", "autoscaling", "batch", "policy",
    *(f"{name}.k8s.io" for name in (
        "admissionregistration", "apiregistration", "coordination", "discovery", "flowcontrol.apiserver", "networking",
        "node", "rbac.authorization", "resource", "scheduling", "storage",
    )),
}  # fmt: skip
# The kind that owns a workload's Pods, where that is not the workload itself.
_POD_OWNERS = {"Deployment": "ReplicaSet", "CronJob": "Job"}


@dataclass(frozen=True)
class PlanFacts:
    old: Outline
    new: Outline
    # Whether the release keeps its name and its namespace.
    keeps_identity: bool
    data: Sequence[Piece]
    # The live volumes of its claims, by name.
    volumes: Mapping[str, Json] = field(repr=False)
    data_kinds: Collection[Kind]


def counterpart(part: Part, old: Sequence[Part], new: Sequence[Part]) -> Part | None:
    """The new part that resembles this one most, provided that it resembles no other old part as much."""
    found = _most_alike(part, new)
    if not found or _most_alike(found, old) != part:
        return None
    # A fork changes the labels. With several parts, other labels more likely mean another application.
    is_the_only_one = len(old) == len(new) == 1
    return found if is_the_only_one or (_likeness(part, found) and _may_agree(part.roles, found.roles)) else None


def _may_agree(one: Sequence[str], other: Sequence[str]) -> bool:
    return not (one and other) or not {*one}.isdisjoint(other)


def _candidates(part: Part, others: Sequence[Part]) -> list[Part]:
    return [each for each in others if _may_agree(part.anchors, each.anchors)]


def _most_alike(part: Part, others: Sequence[Part]) -> Part | None:
    ranked = sorted(_candidates(part, others), key=lambda each: -_likeness(part, each))
    is_tied = len(ranked) > 1 and _likeness(part, ranked[0]) == _likeness(part, ranked[1])
    return ranked[0] if ranked and not is_tied else None


def _likeness(one: Part, other: Part) -> int:
    return len({*one.traits} & {*other.traits})


def secrets_that_open(data: Sequence[Piece]) -> set[ObjectKey]:
    return {key for piece in data for link in piece.links for key in link.secrets}


def plan_migration(facts: PlanFacts) -> MigrationPlan:
    old, new = facts.old, facts.new
    verdicts = [verdict for piece in facts.data for verdict in _fate(piece, facts)]
    claims = [each for each in verdicts if isinstance(each, ClaimMove)]
    objections = [each for each in verdicts if isinstance(each, str)]
    secrets = []
    needed = secrets_that_open(facts.data)
    for part in old.secrets:
        if found := counterpart(part, old.secrets, new.secrets):
            secrets.append(SecretMove(old=part.key, new=found.key))
        elif part.key in needed or (part.anchors and any(each.anchors for each in _candidates(part, new.secrets))):
            objections.append(f"It is not clear which Secret of the new release takes the place of {part}.")

    of_volumes = [key for key in old.objects if key in secrets_named_by(facts.volumes.values())]
    objections += [
        f"A volume needs {key} as it is, and the new release would put other values under that name."
        for key in of_volumes
        if key in new.objects and SecretMove(old=key, new=key) not in secrets
    ]

    in_place = (
        facts.keeps_identity
        and all(move.old == move.new for move in claims)
        # An upgrade deletes what its manifest drops, and cannot change a workload's selector.
        and not any(_is_never_deleted(key) or key in of_volumes for key in {*old.objects} - {*new.objects})
        and all(new.immutable.get(name, fields) == fields for name, fields in old.immutable.items())
    )
    if in_place:
        return MigrationPlan(
            in_place=True,
            changes_chart=old.chart != new.chart,
            claims=tuple(move.model_copy(update={"is_replaced": False}) for move in claims),
            secrets=tuple(secrets),
            objections=tuple(objections),
        )
    objections += [f"Its CSI driver would be away while it serves {each.key}." for each in facts.data if each.group]
    staying = {move.old for move in claims if not move.is_replaced} | {m.old for m in secrets if m.old == m.new}
    staying |= {*of_volumes}
    replaced = {move.old for move in claims if move.is_replaced}
    listed_data = [piece.key for piece in facts.data if piece.key.group_kind in {*facts.data_kinds} - {CLAIM}]
    spared = [
        key
        for key in old.objects
        if key in staying or (key not in replaced and (_is_never_deleted(key) or key in (*old.kept, *listed_data)))
    ]
    return MigrationPlan(
        in_place=False,
        changes_chart=old.chart != new.chart,
        claims=tuple(claims),
        secrets=tuple(secrets),
        remove=tuple(key for key in old.objects if key not in spared and key not in replaced),
        adopt=tuple(key for key in spared if key in new.objects),
        leave=tuple(key for key in spared if key not in new.objects),
        volume_secrets=tuple(of_volumes),
        remove_on_failure=tuple(
            key for key in new.objects if key not in spared and key.group_kind != CLAIM and not _is_never_deleted(key)
        ),
        objections=tuple(objections),
    )


def _is_never_deleted(key: ObjectKey) -> bool:
    """An operator can do anything when its custom resource goes, such as delete a bucket."""
    return key.group_kind in (CRD, NAMESPACE, VOLUME) or key.group not in _BUILT_IN_GROUPS


def _fate(piece: Piece, facts: PlanFacts) -> Iterator[ClaimMove | str]:
    key, new = piece.key, facts.new
    if piece.group or key.group_kind in (CRD, NAMESPACE):
        return
    if key.group_kind != CLAIM:
        if key.group_kind in facts.data_kinds and key not in new.objects:
            yield f"{key} holds data, and the new release has nothing of that name. helmhold can move only claims."
        return
    # An unbound claim has no data, and the new release makes its own.
    if not (volume := dig(piece.obj, "spec", "volumeName")):
        return
    stays = ClaimMove(old=key, new=key, uid=piece.obj["metadata"]["uid"], volume=volume, is_replaced=False)
    if part := next((each for each in facts.old.claims if makes(each, key)), None):
        yield _moved(piece, part, stays, facts)
    elif piece.tie == Tie.MOUNTED:
        yield stays if key in new.mounted else f"The release only mounts {key}, and the new one would not."
    elif piece.tie == Tie.OWNED:
        owners = [link.via for link in piece.links if link.cascades and link.via]
        is_safe = all(_is_never_deleted(owner) and owner in new.objects for owner in owners)
        stays = stays.model_copy(update={"is_operators": True})
        yield stays if is_safe else f"{key} belongs to {owners[0]}, which the new release would not take over."


def makes(part: Part, claim: ObjectKey) -> bool:
    stem, _, ordinal = claim.name.rpartition("-")
    from_template = (claim.namespace, stem) == (part.key.namespace, f"{part.template}-{part.key.name}")
    return from_template and ordinal.isdecimal() if part.template else part.key == claim


def _moved(piece: Piece, part: Part, stays: ClaimMove, facts: PlanFacts) -> ClaimMove | str:
    found = counterpart(part, facts.old.claims, facts.new.claims)
    if not found and len(facts.new.claims) >= len(facts.old.claims) and _candidates(part, facts.new.claims):
        return f"It is not clear which claim of the new release takes the place of {stays.old}."
    if not found:
        return f"The new release has no claim that takes the place of {stays.old}, so its data would be dropped."
    if bool(found.template) != bool(part.template):
        return f"{part} would become {found}, and it is not clear which replica gets the data."
    ordinal = stays.old.name.rpartition("-")[2]
    name = f"{found.template}-{found.key.name}-{ordinal}" if found.template else found.key.name
    new = ObjectKey.at(CLAIM, name, found.key.namespace)
    # A claim that has an owner goes with it, even if its name stays.
    is_replaced = new != stays.old or bool(dig(piece.obj, "metadata", "ownerReferences"))
    if problem := misfit(found, facts.volumes.get(stays.volume, {}), stays.volume, is_replaced):
        return f"{new} {problem}"
    return stays.model_copy(update={"new": new, "is_replaced": is_replaced, "is_templated": bool(part.template)})


def names_to_be_taken(plan: MigrationPlan) -> list[ObjectKey]:
    """Whatever already has one of these names is not the old release's, and is in the way."""
    vacated = {*plan.remove, *(move.old for move in plan.claims), *(move.old for move in plan.secrets)}
    wanted = (*(move.new for move in plan.claims), *(move.new for move in plan.secrets), *plan.remove_on_failure)
    return [key for key in dict.fromkeys(wanted) if key not in vacated]


def pods_in_the_way(plan: MigrationPlan, pods: Sequence[Json]) -> list[ObjectKey]:
    """A claim does not go while any Pod mounts it, even a finished one."""

    def goes_with_the_release(pod: Json) -> bool:
        own = ObjectKey.of(pod)
        owners = [(each["kind"], each["name"]) for each in dig(pod, "metadata", "ownerReferences") or ()]
        return own in plan.remove or any(
            (kind, name) == (key.kind, key.name)
            or (kind, name.rpartition("-")[0]) == (_POD_OWNERS.get(key.kind), key.name)
            for kind, name in owners
            for key in plan.remove
            if key.namespace == own.namespace
        )

    replaced = {(move.old.namespace, move.old.name) for move in plan.replaced}
    return [
        ObjectKey.of(pod)
        for pod in pods
        if any((ObjectKey.of(pod).namespace, name) in replaced for name in ManifestObject.of(pod).mounts)
        and not goes_with_the_release(pod)
    ]


def missing_from(installed: Outline, plan: MigrationPlan) -> list[ObjectKey]:
    """The planned claims and Secrets that a release does not have, as when its values changed on the way."""

    def has(move: ClaimMove) -> bool:
        is_made = any(makes(part, move.new) for part in installed.claims)
        return is_made or (not move.is_replaced and (move.is_operators or move.new in installed.mounted))

    secrets = (move.new for move in plan.secrets if move.new not in installed.objects)
    return [*(move.new for move in plan.claims if not has(move)), *secrets]
