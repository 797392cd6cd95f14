"""Finds the objects that an upgrade dropped from a release, and did not delete.

Helm 3 only logs a delete that fails during an upgrade, as every one does while the gate is down. It never tries again.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from helmhold.adapters.kubernetes import ApiError, Kube
from helmhold.managers.base import Weakness
from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.case import Rule
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, CRD, EVENT, Kind, ObjectKey
from helmhold.model.names import HELM_HOOK, HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE, HELM_RESOURCE_POLICY, PROTECT
from helmhold.model.record import Record
from helmhold.model.text import listed
from helmhold.scan.survey import Survey

_APPLIED_BY_HELM = "app.kubernetes.io/managed-by=Helm"
_LISTS_AT_ONCE = 8


class AppliedByHelm(NamedTuple):
    objects: list[Json]
    # The kinds and API groups that could not be listed.
    unread: list[str]


# Returns the result of `list_applied_by_helm`, which may have been started earlier.
AwaitListing = Callable[[], AppliedByHelm]


def find_leftovers(survey: Survey, listing: AwaitListing | None = None) -> Iterator[tuple[History, Weakness]]:
    for obj in _awaited(survey, listing) if survey.histories else ():
        name = annotations_of(obj).get(HELM_RELEASE_NAME, "")
        # Releases of one name can share a namespace, with their records in different ones.
        named = [(history, _records(survey, history)) for history in survey.named(name)]
        home = annotations_of(obj).get(HELM_RELEASE_NAMESPACE)
        own = [(history, records) for history, records in named if records and records[0].namespace == home]
        if own and all(is_leftover(obj, records) and not _is_busy(history) for history, records in own):
            history = own[0][0]
            # The object and the records were listed at different moments, so an upgrade can have made or deleted it.
            if _is_still_newest(survey, history) and _is_still_live(survey, obj):
                yield history, _weakness(ObjectKey.of(obj), Kind.of(obj) in survey.policy.all_data_kinds)


def is_leftover(obj: Json, records: Sequence[Record]) -> bool:
    """`records` are the running revision and those after it, of the release that the object names."""
    key, annotations = ObjectKey.of(obj), annotations_of(obj)
    if HELM_HOOK in annotations or annotations.get(HELM_RESOURCE_POLICY) == "keep" or is_terminating(obj):
        return False
    # Controllers copy Helm's label and annotations to what they make.
    if dig(obj, "metadata", "ownerReferences") or key.group_kind == Kind("", "Endpoints"):
        return False
    # So do the tools that copy an object to another namespace, which is why a namespace is not compared.
    anywhere = key.model_copy(update={"namespace": ""})
    is_shipped = key.group_kind == CRD and any(record.ships_crd(key.name) for record in records)
    return not is_shipped and not any(record.manifest.find(anywhere) for record in records)


def list_applied_by_helm(kube: Kube) -> AppliedByHelm:
    """From the API server's memory, which spares etcd a read of every object. Each finding is confirmed live."""

    def objects_of(kind: Kind) -> Sequence[Json] | None:
        try:
            return kube.cached_metadata(kind, _APPLIED_BY_HELM)
        except ApiError:
            return None

    served, silent_groups = kube.listable_kinds()
    # Events are many, and no chart has any.
    kinds = [kind for kind in served if kind.kind != EVENT.kind]
    with ThreadPoolExecutor(_LISTS_AT_ONCE) as pool:
        found = dict(zip(kinds, pool.map(objects_of, kinds), strict=True))
    unread = [*sorted({kind.kind for kind, objects in found.items() if objects is None}), *silent_groups]
    return AppliedByHelm([obj for objects in found.values() for obj in objects or ()], unread)


def _awaited(survey: Survey, listing: AwaitListing | None) -> list[Json]:
    with survey.noting_gap("leftovers"):
        objects, unread = listing() if listing else list_applied_by_helm(survey.kube)
        if unread:
            survey.gaps[f"cannot look for leftovers among {listed(unread, 5)}"] = None
        return objects
    return []


def _records(survey: Survey, history: History) -> list[Record]:
    """A failed upgrade has made objects too. Empty if one of the records cannot be read."""

    def read() -> list[Record]:
        with survey.noting_gap(f"release {history.ref}"):
            heads = (head for head in history.heads if head.revision >= history.running.revision)
            records = [survey.records.read(head) for head in heads]
            for record in records:
                # A broken manifest shows only once it is parsed.
                record.manifest.objects()
            return records
        return []

    return survey.once(("since running", history.ref), read)


def _is_busy(history: History) -> bool:
    return history.newest.status.pending or history.being_removed


def _is_still_newest(survey: Survey, history: History) -> bool:
    newest = history.newest
    name = f"{newest.key.name.rpartition('.v')[0]}.v{newest.revision + 1}"
    return survey.metadata_if_allowed(newest.key.model_copy(update={"name": name})) is None


def _is_still_live(survey: Survey, obj: Json) -> bool:
    """Whoever may list an object but not get it has only the list to go by."""
    try:
        live = survey.kube.metadata(ObjectKey.of(obj))
    except ApiError:
        return True
    # Another release may have made it again, or adopted it.
    return live is not None and not is_terminating(live) and _identity(live) == _identity(obj)


def _identity(obj: Json) -> tuple[str | None, ...]:
    return dig(obj, "metadata", "uid"), *map(annotations_of(obj).get, (HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE))


def _weakness(key: ObjectKey, holds_data: bool) -> Weakness:
    resource = f"{key.kind.lower()}.{key.group}".rstrip(".")
    command = f"kubectl delete {resource} {key.name}" + (f" -n {key.namespace}" if key.namespace else "")
    fix = f"If it is meant to stay, annotate it {HELM_RESOURCE_POLICY}=keep. Otherwise: {command}"
    if holds_data:
        # No release has it any more, so the gate would ask nobody about that command.
        label = f" Label it {PROTECT}=always to guard it." if key.group_kind == CLAIM else ""
        fix = (
            f"It holds data.{label} If it is meant to stay, put it back in the chart. Back it up before you delete it."
        )
    return Weakness(
        Rule.LEFT_BEHIND,
        f"{key} is no longer in the release's manifest, but is still live. Helm will neither update nor delete it.",
        fix,
    )
