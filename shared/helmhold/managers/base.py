"""What every manager module provides. A manager is whatever drives Helm from a Kubernetes object."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from helmhold.model.base import Json, annotations_of, dig, digest
from helmhold.model.case import ObjectRef, Rule
from helmhold.model.history import History
from helmhold.model.keys import Kind, ObjectKey, ReleaseRef
from helmhold.model.names import PAUSED, REQUESTED_BY

# The objects that a manager asked for with `related`. One that does not exist is left out.
Related = Mapping[ObjectKey, Json]


@dataclass(frozen=True)
class Installed:
    """A release that a manager has installed."""

    ref: ReleaseRef
    # None where only the Helm record can tell.
    namespace: str | None = None
    chart: str | None = None
    # How the manager names the other cluster that has the records.
    remote: str | None = None


@dataclass(frozen=True)
class Risk:
    """Why a manager, left to run, uninstalls a release."""

    rule: Rule
    release: Installed
    message: str
    fix: str
    target: str = ""
    # Only a hint: good enough to explain an uninstall that is under way, not to pause for.
    certain: bool = True


@dataclass(frozen=True)
class Orphan:
    """A release that its manager has left behind."""

    ref: ReleaseRef
    message: str


@dataclass(frozen=True)
class Patch:
    key: ObjectKey
    merge: Json


@dataclass(frozen=True)
class Delete:
    key: ObjectKey


@dataclass(frozen=True)
class Wait:
    reason: str


HandOverStep = Patch | Delete | Wait


class Manager(ABC):
    kind: ClassVar[Kind]
    plural: ClassVar[str]
    # The fields that may be published in events, as dotted paths. Lists are looked through.
    public_fields: ClassVar[tuple[str, ...]]
    # Whether deleting a paused object drops the release instead of waiting to uninstall it.
    pause_skips_uninstall: ClassVar[bool] = False

    @abstractmethod
    def installed(self, obj: Json) -> list[Installed]: ...

    def claims(self, obj: Json) -> set[ReleaseRef]:
        """The releases in this cluster that the object manages, or is about to adopt."""
        return {release.ref for release in self.installed(obj) if not release.remote}

    def is_acting(self, obj: Json, user: str, record_writer: str) -> bool:
        """Whether a write to a Helm record comes from this object's controller."""
        return False

    def related(self, obj: Json) -> list[ObjectKey]:
        """Other objects that the answers below depend on."""
        return []

    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        """What the object, as it stands, will have uninstalled."""
        return []

    def explain_uninstall(self, obj: Json, installed: Installed, related: Related, failed: bool) -> Risk | None:
        """Why the controller itself is uninstalling, when `risks` shows nothing."""
        return None

    def orphans(self, before: Json, after: Json | None) -> list[Orphan]:
        """The releases that a change, or with no `after` a deletion, leaves without a manager."""
        return []

    @abstractmethod
    def uninstalls_when_deleted(self, obj: Json) -> bool:
        """Leaving our own pause aside."""

    @abstractmethod
    def is_paused(self, obj: Json) -> bool: ...

    @abstractmethod
    def pause_fields(self, paused: bool, obj: Json) -> Json:
        """A merge patch that sets or clears the manager's own pause switch."""

    def owner_claims_pause(self, obj: Json, field_manager: str) -> bool:
        """Whether this write sets the pause switch on purpose."""
        return False

    def pause_reach(self, obj: Json) -> str:
        """What else the pause stops, where that is more than this release."""
        return ""

    def resume_blocker(self, obj: Json, related: Related, history: History | None) -> str | None:
        """Why lifting the pause now would start an uninstall."""
        return None

    def hand_over_related(self, obj: Json) -> list[ObjectKey]:
        return []

    @abstractmethod
    def hand_over_step(self, obj: Json, related: Related) -> HandOverStep:
        """The next step to remove the paused object without its release."""

    def recreated_by(self, obj: Json) -> str | None:
        """What will put the object back after a hand-over."""
        labels = dig(obj, "metadata", "labels") or {}
        if name := labels.get("kustomize.toolkit.fluxcd.io/name"):
            source = f"Kustomization {labels.get('kustomize.toolkit.fluxcd.io/namespace')}/{name}"
            return f"{source} recreates this {self.kind.kind} for as long as it is in Git. Remove it there too."
        return None

    def is_paused_by_us(self, obj: Json) -> bool:
        return PAUSED in annotations_of(obj) and self.is_paused(obj)

    def pause_patch(self, obj: Json, release: str, requester: str) -> Json:
        ours = {"metadata": {"annotations": {PAUSED: release, REQUESTED_BY: requester}}}
        return merged(self.pause_fields(True, obj), ours)

    def lift_patch(self, obj: Json) -> Json:
        return merged(self.pause_fields(False, obj), disown_pause_patch())

    def spec_hash(self, obj: Json) -> str:
        """Changes with any edit of the spec other than the pause."""
        spec = apply_merge_patch(obj, self.pause_fields(False, obj)).get("spec")
        return digest(dig(obj, "metadata", "uid"), spec)

    def public_view(self, obj: Json) -> Json:
        identity = ("apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.deletionTimestamp")
        view: Json = _select(obj, [path.split(".") for path in (*identity, *self.public_fields)])
        switches = (PAUSED, *annotations_of(self.pause_fields(True, obj)))
        annotations = {name: value for name, value in annotations_of(obj).items() if name in switches}
        return merged(view, {"metadata": {"annotations": annotations}})


@dataclass(frozen=True)
class Managed:
    """A manager object together with what was read to understand it."""

    manager: Manager
    obj: Json = field(repr=False)
    installed: Sequence[Installed]
    related: Related = field(repr=False)

    @property
    def ref(self) -> ObjectRef:
        return object_ref(self.obj)

    @property
    def risks(self) -> list[Risk]:
        return self.manager.risks(self.obj, self.installed, self.related)

    @property
    def paused(self) -> bool:
        return self.manager.is_paused(self.obj)

    @property
    def paused_by_us(self) -> bool:
        return self.manager.is_paused_by_us(self.obj)


def object_ref(obj: Json) -> ObjectRef:
    return ObjectRef.of(obj).model_copy(update={"uid": dig(obj, "metadata", "uid") or ""})


def disown_pause_patch() -> Json:
    return {"metadata": {"annotations": {PAUSED: None, REQUESTED_BY: None}}}


def merged(first: Json, second: Json) -> Json:
    """Two merge patches as one."""
    both = {key for key in second if isinstance(first.get(key), dict) and isinstance(second[key], dict)}
    return first | second | {key: merged(first[key], second[key]) for key in both}


def apply_merge_patch(obj: Json, patch: Json) -> Json:
    result = dict(obj)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply_merge_patch(obj.get(key) or {}, value) if isinstance(value, dict) else value
    return result


def _select(value: Any, paths: list[list[str]]) -> Any:
    if isinstance(value, list):
        return [_select(item, paths) for item in value]
    if not isinstance(value, dict):
        return value
    keys = dict.fromkeys(path[0] for path in paths if path and path[0] in value)
    return {key: _select(value[key], [path[1:] for path in paths if path[:1] == [key]]) for key in keys}
