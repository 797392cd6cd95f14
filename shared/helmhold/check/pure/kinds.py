"""The kinds that `check` reads, gathered from every manager."""

from collections.abc import Collection

from helmhold.managers import MANAGERS
from helmhold.model.base import Json
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.documents import FieldPath
from helmhold.model.keys import NAMESPACE, STATEFUL_SET, VOLUME, Kind
from helmhold.model.shapes import COMMON_SPECS, FLUX_KUSTOMIZATION, METADATA, misfit

_RULES = {kind: rules for kind, manager in MANAGERS.items() if (rules := manager.change_rules())}
_SPECS = COMMON_SPECS | {kind: spec for rules in _RULES.values() for kind, spec in rules.specs.items()}

READ_KINDS = frozenset(_SPECS)
MANAGER_KINDS = tuple(kind for rules in _RULES.values() for kind in rules.release_kinds)
# Losing or changing one of these can uninstall a release.
CARRIERS = (*MANAGER_KINDS, FLUX_KUSTOMIZATION)
# Besides claims and Namespaces, these are what keeps data among plain manifests.
HOLDER_KINDS = (STATEFUL_SET, VOLUME, *DATABASE_KINDS)
CLUSTER_SCOPED = (NAMESPACE, *(kind for rules in _RULES.values() for kind in rules.cluster_scoped))
JUDGES = {kind: judge for rules in _RULES.values() for kind, judge in rules.judges.items()}
CHART_USES = {kind: rules.charts for kind, rules in _RULES.items() if rules.charts}
APPLYING = {kind: applying for rules in _RULES.values() for kind, applying in rules.applying.items()}
EXPANDERS = {kind: expand for rules in _RULES.values() for kind, expand in rules.expanders.items()}


def kinds_to_list(in_manifests: Collection[Kind]) -> list[Kind]:
    return [kind for rules in _RULES.values() for kind in rules.kinds_to_list(in_manifests)]


def shape_problem(obj: Json) -> tuple[FieldPath, str] | None:
    """The first field of an object that has the wrong type."""
    return misfit(obj, {"metadata": METADATA, "spec": _SPECS[Kind.of(obj)], "data": dict, "stringData": dict})
