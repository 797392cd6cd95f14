"""The kinds that `check` reads, gathered from every manager."""

import re
from collections.abc import Collection

from helmhold.charts.documents import FieldPath
from helmhold.check.managers import k3s, sveltos
from helmhold.check.managers.argocd import changes as argocd
from helmhold.check.managers.flux import changes as flux
from helmhold.check.model.shapes import (
    COMMON_SPECS,
    FLUX_KUSTOMIZATION,
    METADATA,
    USERS,
    misfit,
    stands_for_data,
)
from helmhold.model.base import Json
from helmhold.model.keys import CRD, NAMESPACE, STORAGE_CLASS, VOLUME, Kind

_RULES = (flux.RULES, k3s.RULES, sveltos.RULES, argocd.RULES)
_SPECS = COMMON_SPECS | {kind: spec for rules in _RULES for kind, spec in rules.specs.items()}


class _ReadKinds(frozenset[Kind]):
    """The kinds that stand for data outside the cluster are too many to list, and are told by their group."""

    def __contains__(self, kind: object) -> bool:
        return super().__contains__(kind) or (isinstance(kind, Kind) and stands_for_data(kind))


READ_KINDS = _ReadKinds(_SPECS)
MANAGER_KINDS = tuple(kind for rules in _RULES for kind in rules.release_kinds)
# Losing or changing one of these can uninstall a release.
CARRIERS = (*MANAGER_KINDS, FLUX_KUSTOMIZATION)
CLUSTER_SCOPED = (NAMESPACE, VOLUME, CRD, STORAGE_CLASS, *(kind for rules in _RULES for kind in rules.cluster_scoped))
JUDGES = {kind: judge for rules in _RULES for kind, judge in rules.judges.items()}
CHART_USES = {kind: use for rules in _RULES for kind, use in rules.charts.items()}
APPLYING = {kind: applying for rules in _RULES for kind, applying in rules.applying.items()}
EXPANDERS = {kind: expand for rules in _RULES for kind, expand in rules.expanders.items()}


_ABOUT_DATA = re.compile(r"claim|storage|persisten|composition|LoadBalancer", re.IGNORECASE)


def is_followed(kind: Kind) -> bool:
    """Beside the kinds that always matter, any workload, Service or custom resource may turn out to."""
    return kind in READ_KINDS or kind in USERS or kind.is_custom


def may_matter(obj: Json, patch: object = None) -> bool:
    """If not, a step that we cannot follow on this object is no reason for doubt."""
    return Kind.of(obj) in READ_KINDS or bool(_ABOUT_DATA.search(f"{obj}{patch}"))


def kinds_to_list(in_manifests: Collection[Kind]) -> list[Kind]:
    return [kind for rules in _RULES for kind in rules.kinds_to_list(in_manifests)]


def shape_problem(obj: Json) -> tuple[FieldPath, str] | None:
    """The first field of an object that has the wrong type."""
    return misfit(obj, {"metadata": METADATA, "spec": _SPECS.get(Kind.of(obj), {}), "data": dict, "stringData": dict})
