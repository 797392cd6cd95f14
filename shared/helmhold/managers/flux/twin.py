"""What two HelmReleases have in common when one is the other under a new name or in a new namespace."""

import re
from collections.abc import Sequence

from helmhold.managers.flux.kustomization import kustomization_of
from helmhold.managers.flux.target import spec_target
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.keys import ObjectKey
from helmhold.model.names import FIELD_MANAGER, HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE

# These only say what the release's objects are called.
_OVERRIDES = ("nameOverride", "fullnameOverride", "namespaceOverride")
# Only such a value may follow a rename. The name of a database or of a user says whose data it is.
_NAMES_AN_OBJECT = re.compile(r"(secret|configmap|account)(name|ref|keyref)?$|namespace$|labels$", re.IGNORECASE)


def has_same_chart(one: Json, other: Json) -> bool:
    """The version is left out, because the same commit can upgrade the chart."""
    (chart, source), (other_chart, other_source) = _chart(one), _chart(other)
    if not source or (chart, source.get("kind")) != (other_chart, other_source.get("kind")):
        return False
    homes = ObjectKey.of(one).namespace, ObjectKey.of(other).namespace
    places = source.get("namespace") or homes[0], other_source.get("namespace") or homes[1]
    # A source that lies beside its HelmRelease moves to the new namespace with it.
    return source.get("name") == other_source.get("name") and (places[0] == places[1] or places == homes)


def has_same_maker(one: Json, other: Json) -> bool:
    """All Kustomizations share one field manager, and so do all Helm releases. So it counts only without those."""
    appliers = _applier(one), _applier(other)
    return appliers[0] == appliers[1] if any(appliers) else bool(_writers(one) & _writers(other))


def has_same_values(one: Json, other: Json) -> bool:
    """But for names. Only their values tell two databases of one chart apart."""
    digests = {dig(next(iter(dig(obj, "status", "history") or ()), None), "configDigest") for obj in (one, other)}
    # Flux's digest includes what `valuesFrom` names, which can have been renamed too.
    if len(digests) == 1 and None not in digests:
        return True
    sources, other_sources = (dig(obj, "spec", "valuesFrom") or [] for obj in (one, other))
    values, other_values = (dig(obj, "spec", "values") or {} for obj in (one, other))
    renames = list(zip(_names(one), _names(other), strict=True))
    return sources == other_sources and _are_alike(values, other_values, renames, False)


def _names(obj: Json) -> tuple[str, ...]:
    own, target = ObjectKey.of(obj), spec_target(obj)
    return own.name, own.namespace, target.name, target.namespace


def _are_alike(one: object, other: object, renames: Sequence[tuple[str, str]], is_a_name: bool) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(
            _are_alike(one.get(key), other.get(key), renames, is_a_name or bool(_NAMES_AN_OBJECT.search(key)))
            for key in {*one, *other} - {*_OVERRIDES}
        )
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return all(_are_alike(item, its, renames, is_a_name) for item, its in zip(one, other, strict=True))
    if is_a_name and isinstance(one, str):
        return other in (one, *(re.sub(rf"\b{re.escape(was)}\b", now, one) for was, now in renames))
    return one == other


def _chart(obj: Json) -> tuple[str | None, Json]:
    template = dig(obj, "spec", "chart", "spec")
    return dig(template, "chart"), dig(obj, "spec", "chartRef") or dig(template, "sourceRef") or {}


def _applier(obj: Json) -> str:
    noted = annotations_of(obj)
    release = HELM_RELEASE_NAME in noted and f"{noted.get(HELM_RELEASE_NAMESPACE)}/{noted[HELM_RELEASE_NAME]}"
    return str(kustomization_of(obj) or release or "")


def _writers(obj: Json) -> set[str]:
    """Whoever only suspends a HelmRelease has not made it."""
    return {
        entry.get("manager")
        for entry in dig(obj, "metadata", "managedFields") or ()
        if {"f:chart", "f:chartRef"} & {*(dig(entry, "fieldsV1", "f:spec") or ())}
    } - {FIELD_MANAGER}
