"""Adds to a deletion all that pruners, such as Flux's Kustomizations, go on to delete because of it."""

from collections.abc import Callable
from dataclasses import replace

from helmhold.gate.attempts.parts import as_deletion, part_of
from helmhold.gate.verdict import Attempt
from helmhold.managers import HELM_MANAGERS, MANAGERS, PRUNERS
from helmhold.model.base import Json, labels_of
from helmhold.model.case import Release, Rule
from helmhold.model.keys import CRD, NAMESPACE, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.outside import family_of
from helmhold.model.stakes import Stakes
from helmhold.model.text import listed
from helmhold.releases.cascades import cascade_of
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import Guardian
from helmhold.releases.state import protection_in


def with_cascade(
    reader: ClusterReader, obj: Json, user: str, alone: Callable[[Json], Attempt | None]
) -> Attempt | None:
    """`alone` describes the delete of one object, leaving pruners aside."""
    own, taken = alone(obj), cascade_of(reader, obj)
    found = {
        ObjectKey.of(each): attempt
        for each in (obj, *taken)
        if (attempt := _remote_part(reader, each, user) or (None if each is obj else alone(each)))
    }
    if not found:
        return own
    # A namespace's attempt already has those of the managers in it.
    namespaces = {key.name for key in (ObjectKey.of(obj), *found) if key.group_kind == NAMESPACE}
    further = [
        part for key, part in found.items() if not (key.group_kind in HELM_MANAGERS and key.namespace in namespaces)
    ]
    steps = tuple(key for key in map(ObjectKey.of, taken) if key in found or key.group_kind in PRUNERS)
    rule, message, fix = _explanation(obj, own, found)
    attempt = as_deletion(obj, [*([own] if own else []), *further], rule, message, fix=fix)
    if not attempt:
        return None
    at_stake = attempt.case.stakes.model_copy(update={"cascade": steps})
    return replace(attempt, case=attempt.case.model_copy(update={"stakes": at_stake}))


def _explanation(obj: Json, own: Attempt | None, found: dict[ObjectKey, Attempt]) -> tuple[Rule, str, str]:
    key = ObjectKey.of(obj)
    # The worst come first, because the list is cut short.
    worst_first = sorted(found, key=lambda each: (not found[each].case.stakes.keys, str(each)))
    named = listed([_named(each) for each in worst_first])
    if pruner := PRUNERS.get(key.group_kind):
        why, fix = pruner.deletion_hint(obj)
        return Rule.MANAGER_DELETED, f"Deleting {key} prunes all that it applied, including {named}. {why}".strip(), fix
    start = own.case.message if own else f"{key} is being deleted."
    rule = Rule.CRD_DELETED if key.group_kind == CRD else Rule.NAMESPACE_DELETED
    kinds = listed([f"{kind.kind}s" for kind in PRUNERS])
    return rule, f"{start} The {kinds} that go with it prune {named}.", own.case.fix if own else ""


def _named(key: ObjectKey) -> str:
    """A pruner has a part of its own only if its objects cannot be read from here."""
    return f"what {key} has in another cluster" if key.group_kind in PRUNERS else str(key)


def _remote_part(reader: ClusterReader, obj: Json, user: str) -> Attempt | None:
    """Of the objects in another cluster only the kinds are known, so the pruner stands in as their one release."""
    key, pruner = ObjectKey.of(obj), PRUNERS.get(Kind.of(obj))
    if not pruner or not (remote := pruner.other_cluster(obj)):
        return None
    leading_to_data = {NAMESPACE, STATEFUL_SET, *MANAGERS, *PRUNERS, *reader.policy.all_data_kinds}
    kinds = {each.group_kind for each in pruner.listed_for_deletion(obj)}
    if not any(kind in leading_to_data or family_of(kind) for kind in kinds):
        return None
    home, cluster = reader.namespace(key.namespace), reader.cluster.name
    protection = protection_in(reader.policy, cluster, key.namespace, [labels_of(obj)], [home], key.name)
    release = Release(name=key.name, namespace=key.namespace, storage_namespace=key.namespace, remote=remote)
    return part_of(Guardian(protection, release), Stakes(), cluster, user)
