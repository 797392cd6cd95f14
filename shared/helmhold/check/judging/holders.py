"""Which objects in plain manifests take data with them when they are deleted."""

from helmhold.check.changes import removal
from helmhold.check.changes.sides import Comparison, together
from helmhold.check.judging.parting import asks_for_claims
from helmhold.check.managers.kinds import CARRIERS
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import WORKLOADS, stands_for_data
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import CRD, NAMESPACE, STATEFUL_SET, Kind
from helmhold.model.manifest import ClaimPolicy
from helmhold.model.outside import CROSSPLANE_FIELDS, Family, family_of

XRD = Kind("apiextensions.crossplane.io", "CompositeResourceDefinition")
# Other operators have a `resourceRef` too, and only Crossplane itself sets that.
_COMPOSED_FIELDS = {name for name in CROSSPLANE_FIELDS if not name.startswith("resourceRef")}


def has_data(placed: Placed, change: Comparison) -> bool:
    kind = placed.key.group_kind
    if kind == STATEFUL_SET:
        return bool(ClaimPolicy.of(placed.obj).templates)
    if kind == CRD:
        # The instances that are in the manifests report their own loss. A chart or a person may have made others.
        defined = removal.kind_defined_by(placed)
        return (defined in CARRIERS or stands_for_data(defined)) and not change.before.of_kinds(defined)
    if kind == NAMESPACE:
        return not change.successor(placed) and not _has_contents_in_sight(placed, change)
    if kind == XRD or kind in change.added_kinds:
        return True
    is_composed = any(kind in _composed_kinds(each) for each in change.before.of_kinds(XRD))
    if family := outside_family(placed.obj, is_composed):
        return not family.leaves_it(placed.obj, lambda key: getattr(change.before.find(key, placed), "obj", None))
    return stands_for_data(kind) or (kind.is_custom and asks_for_claims(placed))


def outside_family(obj: Json, is_composed: bool = False) -> Family | None:
    """With no cluster there are no categories to go by, so Crossplane's objects are told by their fields."""
    fields = (dig_as(dict, obj, "spec") or {}).keys()
    is_composed = is_composed or bool(fields & _COMPOSED_FIELDS)
    categories = ["managed"] if "forProvider" in fields else ["claim"] if is_composed else []
    return family_of(Kind.of(obj)) or family_of(Kind.of(obj), categories)


def _composed_kinds(definition: Placed) -> list[Kind]:
    names = (dig(definition.spec, field, "kind") for field in ("names", "claimNames"))
    return [Kind(str(definition.spec.get("group")), str(name)) for name in names if name]


def _has_contents_in_sight(namespace: Placed, change: Comparison) -> bool:
    """If so, they report their own loss. If not, it may have the claims that a release left, or anything else."""

    def is_inside(placed: Placed) -> bool:
        kind, spec = placed.key.group_kind, placed.spec
        homes = placed.key.namespace, spec.get("targetNamespace"), dig(spec, "destination", "namespace")
        return namespace.key.name in homes and (kind in (*CARRIERS, *WORKLOADS) or stands_for_data(kind))

    declared_again = filter(None, [change.after.find(namespace.key, namespace)])
    return any(together(each, namespace) for each in (*declared_again, *filter(is_inside, change.before.objects)))
