"""Which custom resources an upgrade parts from the claims that their operator made.

Operators share no schema for storage, but they use the same few words for it.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from helmhold.model.base import Json, dig, dig_as, labels_of
from helmhold.model.keys import STATEFUL_SET, Kind, ObjectKey
from helmhold.model.manifest import Manifest, ManifestObject
from helmhold.upgrades.change import Upgrade, bodies_in, mappings_within

_WORDS = ("torage", "laim", "ersisten", "pvc", "olume", "RabbitmqCluster")
_STORAGE_FIELD = re.compile(r"(storage|storageSpec|persistence|volume|volumeSpec|pvc)$|claim(Template|Spec|$)", re.I)
_CLAIM_FIELD = re.compile(r"claim|^pvc|^(size|storage|storageSize|capacity|storageClass(Name)?|accessModes)$", re.I)
_NOT_A_CLAIM = ("emptyDir", "ephemeral", "hostPath")
_MAX_VALUES = 20_000
# These operators copy the data to a new group of replicas before they remove an old one.
_MOVES_DATA_ITSELF = (
    Kind("elasticsearch.k8s.elastic.co", "Elasticsearch"),
    Kind("postgres-operator.crunchydata.com", "PostgresCluster"),
    Kind("pgv2.percona.com", "PerconaPGCluster"),
)
_RABBITMQ = Kind("rabbitmq.com", "RabbitmqCluster")

# For each field that asks for claims, by its path, the names that it gives them. The operator's default is "".
_Templates = dict[tuple[str, ...], set[str]]


class LostTemplate(NamedTuple):
    resource: ObjectKey
    is_deleted: bool
    # The names that the same field has afterwards, where it had left the name to the operator.
    spelled_out: frozenset[str]
    how: str

    def parts_from(self, claim: str) -> bool:
        return not any(claim.startswith(f"{name}-") for name in self.spelled_out)


def lost_templates(change: Upgrade) -> Iterator[LostTemplate]:
    before = {key: body for key, body in change.before(*_WORDS).items() if key.group_kind.is_custom}
    after = change.after(*(key.group for key in before)) if before else {}
    for key, body in before.items():
        old, new, named = _templates(key, body), _templates(key, after.get(key, {})), f"{key.kind} {key.name}"
        if old and key not in after:
            yield LostTemplate(key, True, frozenset(), f"{named}, whose operator made it, would be deleted")
            continue
        for path, names in old.items():
            if path not in new:
                yield LostTemplate(key, False, frozenset(), f"{named} would no longer ask its operator for it")
            elif gone := names - new[path]:
                spelled_out = frozenset(new[path] - names if gone == {""} else ())
                yield LostTemplate(key, False, spelled_out, f"{named} would ask its operator for another claim")


def resources_with_templates(manifest: Manifest) -> list[ObjectKey]:
    bodies = bodies_in(manifest, *_WORDS)
    return [key for key, body in bodies.items() if key.group_kind.is_custom and _templates(key, body)]


def claims_made_for(
    resource: ObjectKey, claims: Sequence[Json], workloads: Sequence[Json], owners: Mapping[ObjectKey, Collection[Any]]
) -> list[Json]:
    """`owners` has, for each of the live claims and workloads, where its ownerReferences lead."""
    its_own = [ManifestObject.of(each) for each in workloads if resource in owners[ObjectKey.of(each)]]

    def is_used(claim: ObjectKey) -> bool:
        sets = (each for each in its_own if each.key.group_kind == STATEFUL_SET)
        is_templated = any(e.claims and e.claims.ordinal_of(claim.name, e.key.name) is not None for e in sets)
        return is_templated or resource in owners[claim] or any(claim.name in each.mounts for each in its_own)

    if found := [claim for claim in claims if is_used(ObjectKey.of(claim))]:
        return found
    # Strimzi runs Pods with no StatefulSet and sets no owner on their claims. It names them after the resource.
    others = [ManifestObject.of(each) for each in workloads if not owners[ObjectKey.of(each)]]
    return [
        claim
        for claim in claims
        if f"-{resource.name}-" in f"-{(key := ObjectKey.of(claim)).name}-"
        and not owners[key]
        and labels_of(claim).get("app.kubernetes.io/managed-by") != "Helm"
        and not any(key.name in each.mounts for each in others)
    ]


def _templates(key: ObjectKey, body: Json) -> _Templates:
    # RabbitMQ's operator makes a claim unless it is told not to.
    if key.group_kind == _RABBITMQ and body:
        is_off = _is_zero(dig(body, "spec", "persistence", "storage"))
        return {} if is_off else {("persistence",): {""}}
    found: _Templates = {}
    defaults = (f"{key.kind.lower()}-{key.name}-db", f"{key.kind.lower()}-data")
    for path, value in _storage_fields(body.get("spec"), key.group_kind not in _MOVES_DATA_ITSELF):
        if _asks_for_claim(path[-1], value):
            found.setdefault(path, set()).update("" if name in defaults else name for name in _names(value))
    return found


def _storage_fields(spec: Any, by_name: bool) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The outermost fields that are about storage. In a path, an item of a list goes by its name."""
    waiting: list[tuple[tuple[str, ...], Any]] = [((), spec)]
    # YAML's aliases can make a small document a huge tree.
    for _ in range(_MAX_VALUES):
        if not waiting:
            return
        path, value = waiting.pop()
        if isinstance(value, list):
            waiting += [((*path, dig_as(str, each, "name") or "" if by_name else ""), each) for each in value]
        elif isinstance(value, dict) and value.get("enabled") is not False and value.get("ephemeral") in (None, False):
            # A Pod's volumes are compared as mounts.
            fields = ((str(name), each) for name, each in value.items() if name != "volumes" and each)
            for name, each in fields:
                if _STORAGE_FIELD.search(name) and isinstance(each, dict | list):
                    yield (*path, name), each
                elif isinstance(each, dict | list):
                    waiting.append(((*path, name), each))


def _asks_for_claim(field: str, value: Any) -> bool:
    if isinstance(value, dict):
        # The Prometheus operator prefers an emptyDir to the template beside it.
        has_stand_in = any(value.get(each) not in (None, False) for each in _NOT_A_CLAIM)
        is_off = value.get("enabled") is False or str(value.get("type")).lower() in ("ephemeral", "emptydir")
        if has_stand_in or is_off or _is_zero(value.get("size")):
            return False
    inner = (str(name) for each in mappings_within(value) for name, content in each.items() if content)
    return any(map(_CLAIM_FIELD.search, (*inner, "" if field == "storage" else field)))


def _names(value: Any) -> set[str]:
    names = set()
    for each in mappings_within(value):
        # Strimzi numbers its disks.
        given = (dig(each, "metadata", "name"), each.get("claimName"), each.get("existingClaim"), each.get("id"))
        is_named_template = "spec" in each and each.get("name")
        names |= {str(name) for name in (*given, is_named_template or None) if isinstance(name, str | int)} - {""}
    # With this, the Prometheus operator mounts the volume's root instead of a folder in it.
    suffix = "/" if dig(value, "disableMountSubPath") is True else ""
    return {name + suffix for name in names or {""}}


def _is_zero(size: object) -> bool:
    return isinstance(size, str | int) and re.fullmatch(r"0+[A-Za-z]*", str(size)) is not None
