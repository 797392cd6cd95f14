"""Data that is asked about although no release has it: what is outside the cluster, and a database from Git."""

from helmhold.adapters.holds import Holds
from helmhold.model.base import Json, created_at, dig, is_terminating, labels_of
from helmhold.model.case import Rule
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.decision import Answer
from helmhold.model.gitops import has_gitops_mark, is_gitops_account
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.keys import CRD, HOLD, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject, holds_data
from helmhold.model.names import CLEANERS, SERVICE_ACCOUNT
from helmhold.model.outside import COMPOSED, Maker, home_namespace, is_beneath_in_azure, makers_of, roots_of
from helmhold.model.policy import NO_RELEASE
from helmhold.model.stakes import DataObject
from helmhold.releases.outside import destroys_outside, family_in, outside_in
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import Guardian
from helmhold.releases.state import protection_in


def guards_itself(reader: ClusterReader, obj: Json, user: str) -> bool:
    return destroys_outside(reader, obj) or _is_database_from_git(reader, obj, user)


def self_guarding_in(reader: ClusterReader, namespace: Json, user: str) -> list[Json]:
    """What a namespace's deletion takes that guards itself. Git's namespace has only Git's databases."""
    name, served = ObjectKey.of(namespace).name, reader.once("served kinds", reader.kube.served_kinds)
    kinds = sorted(kind for kind in (*DATABASE_KINDS, *reader.policy.added_kinds) if kind.is_custom and kind in served)
    databases = [obj for kind in kinds if served[kind].namespaced for obj in reader.readable(kind, name)]
    from_git = [obj for obj in databases if has_gitops_mark(namespace) or _is_database_from_git(reader, obj, user)]
    return [*outside_in(reader, name)[0], *(obj for obj in from_git if not is_terminating(obj))]


def own_guardian(reader: ClusterReader, obj: Json) -> Guardian:
    home = home_namespace(obj)
    namespaces = [reader.namespace(home)] if home else []
    return Guardian(protection_in(reader.policy, reader.cluster.name, home, [labels_of(obj)], namespaces, NO_RELEASE))


def _is_database_from_git(reader: ClusterReader, obj: Json, user: str) -> bool:
    """Keeping its volumes is not enough: the controller would start an empty database in its place."""
    kind = Kind.of(obj)
    if not (kind.is_custom or kind == STATEFUL_SET):
        return False
    # Operators copy the labels of their resource to what they make.
    is_made = any(each.get("controller") for each in dig(obj, "metadata", "ownerReferences") or ())
    is_from_git = is_gitops_account(user) or (has_gitops_mark(obj) and not is_made)
    return is_from_git and holds_data(ManifestObject.of(obj), reader.policy.all_data_kinds)


def is_routine_cleanup(reader: ClusterReader, obj: Json, user: str) -> bool:
    """Whether a controller deletes what was made for an object that lives on, or whose own deletion was agreed to."""
    if not (user in CLEANERS or user.startswith(SERVICE_ACCOUNT)) or is_gitops_account(user):
        return False
    makers = makers_of(obj)
    if any(_is_replaced_for(reader, maker, user) or _is_going_with_consent(reader, maker) for maker in makers):
        return True
    holds = reader.once(HOLD, Holds(reader.kube).all)
    return any(_agrees_to_cleanup(reader, hold, obj, makers) for hold in holds)


def _is_replaced_for(reader: ClusterReader, maker: Maker, user: str) -> bool:
    """Kubernetes does not record who made an object, so only Crossplane's account can be told from a CI job's."""
    live = _live(reader, maker) if maker.controls and user not in CLEANERS else None
    if not live or is_terminating(live):
        return False
    return family_in(reader, maker.key.group_kind) is not COMPOSED or "crossplane" in user


def _is_going_with_consent(reader: ClusterReader, maker: Maker) -> bool:
    """The gate was asked before such an object began to terminate, and no Hold need have come of it."""
    if not is_terminating(_live(reader, maker) or {}):
        return False
    return destroys_outside(reader, reader.get(maker.key) or {})


def _live(reader: ClusterReader, maker: Maker) -> Json | None:
    live = reader.metadata_if_allowed(maker.key)
    return live if live and maker.uid in (None, live["metadata"]["uid"]) else None


def _agrees_to_cleanup(reader: ClusterReader, hold: Hold, obj: Json, makers: list[Maker]) -> bool:
    if not hold.decision or hold.answer != Answer.APPROVE or hold.spec.rule == Rule.RECORD_DELETED:
        return False
    if hold.state(reader.now) not in (State.APPROVED, State.DONE) or created_at(obj) > hold.decision.at:
        return False
    return any(_takes_along(reader, hold, item, obj, makers) for item in hold.spec.all_stakes.data)


def _takes_along(reader: ClusterReader, hold: Hold, shown: DataObject, obj: Json, makers: list[Maker]) -> bool:
    key, kind = shown.key, Kind.of(obj)
    if key.group_kind == CRD:
        # A chart's delete hook can remove the instances before Helm gets to their CRD, as Longhorn's does.
        return hold.approves(reader.now) and key.name == f"{reader.kube.resource(kind).plural}.{kind.group}"
    is_maker = any(each.uid == shown.uid if each.uid else each.key == key for each in makers)
    family = family_in(reader, key.group_kind)
    is_root = family is COMPOSED and (key.namespace, key.name) in roots_of(obj)
    is_ancestor = family is family_in(reader, kind) and is_beneath_in_azure(obj, key)
    return (is_maker or is_root or is_ancestor) and _is_going(reader, Maker(key, shown.uid))


def _is_going(reader: ClusterReader, maker: Maker) -> bool:
    live = _live(reader, maker)
    return is_terminating(live) if live else maker.key not in reader.forbidden
