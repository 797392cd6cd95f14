"""Which objects in plain manifests take data with them when they are deleted."""

import re

from helmhold.check.changes import removal
from helmhold.check.changes.sides import Comparison, together
from helmhold.check.judging.parting import asks_for_claims, only_describes
from helmhold.check.managers.kinds import CARRIERS, READ_KINDS
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import WORKLOADS, stands_for_data
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import CRD, NAMESPACE, SERVICE, STATEFUL_SET, Kind
from helmhold.model.manifest import ClaimPolicy
from helmhold.model.outside import CROSSPLANE_FIELDS, Family, family_of
from helmhold.upgrades.addresses import deleted_directly, lost_addresses, may_lose_address

XRD = Kind("apiextensions.crossplane.io", "CompositeResourceDefinition")
_COMPOSITION = Kind(XRD.group, "Composition")
_NAMES_A_STORE = re.compile(
    r"\w*(?:database|(?-i:DB|Db)|sql|postgres|mongo|redis|valkey|(?-i:RDS)|aurora|bucket|(?-i:S3)|storage|datastore|volume|disk"
    r"|filesystem|fileshare|kafka|topic|queue|warehouse|elasticsearch|opensearch|cassandra|clickhouse)"
    r"(?:instance|cluster|server|account|table)?(?:claim)?",
    re.IGNORECASE,
)
# Other operators have a `resourceRef` too, and only Crossplane itself sets that.
_COMPOSED_FIELDS = {name for name in CROSSPLANE_FIELDS if not name.startswith("resourceRef")}


def has_data(placed: Placed, change: Comparison) -> bool:
    kind = placed.key.group_kind
    if kind == STATEFUL_SET:
        return bool(ClaimPolicy.of(placed.obj).templates)
    if kind == SERVICE:
        # Only a cluster shows whether it has been given an address.
        is_given = placed.origin or lost_addresses(deleted_directly(placed.obj), placed.obj)
        return bool(is_given) and may_lose_address(placed.obj)
    if kind == CRD:
        # The instances that are in the manifests report their own loss. A chart or a person may have made others.
        defined = removal.kind_defined_by(placed)
        has_own_report = not change.cluster and change.before.of_kinds(defined)
        return (defined in CARRIERS or stands_for_data(defined)) and not has_own_report
    if kind == NAMESPACE:
        return not change.successor(placed) and bool(change.cluster or not _has_contents_in_sight(placed, change))
    if kind == XRD or kind in change.added_kinds:
        return True
    is_composed = any(kind in _composed_kinds(each) for each in change.before.of_kinds(XRD))
    if family := outside_family(placed.obj, is_composed):
        return not family.leaves_it(placed.obj, lambda key: getattr(change.before.find(key, placed), "obj", None))
    return stands_for_data(kind) or (kind.is_custom and asks_for_claims(placed))


def seems_to_have_data(placed: Placed, change: Comparison) -> bool:
    """For a kind that we do not know. It may be a Crossplane claim whose definition is kept elsewhere."""
    kind = placed.key.group_kind
    if not kind.is_custom or kind in READ_KINDS or only_describes(placed) or outside_family(placed.obj):
        return False
    # A claim is in the group of its composite resource, and by convention takes its settings as `parameters`.
    composed = (dig_as(dict, each.spec, "compositeTypeRef") or {} for each in change.before.of_kinds(_COMPOSITION))
    is_claim = isinstance(placed.spec.get("parameters"), dict) or kind.group in (Kind.of(e).group for e in composed)
    return is_claim or bool(_NAMES_A_STORE.fullmatch(kind.kind))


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
