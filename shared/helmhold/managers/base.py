"""What every manager module provides. A manager is whatever drives Helm from a Kubernetes object."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from helmhold.managers.hand_over import HandOver, kustomization_named_by
from helmhold.managers.pausing import PauseSwitch
from helmhold.model.base import Json, annotations_of, dig, digest
from helmhold.model.case import ObjectRef, Rule
from helmhold.model.keys import Kind, ObjectKey, Related, ReleaseRef
from helmhold.model.names import HELM_RESOURCE_POLICY, PAUSED, PROTECT
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.report import Severity

Lookup = Callable[[ObjectKey], Json | None]

# Once Helm has left a claim behind, no release guards it.
KEEP_IN_CHART = (
    f"Have the chart render the annotation {HELM_RESOURCE_POLICY}: keep on it, and upgrade. Give a claim the label "
    f"{PROTECT}: always too, so that it is still guarded after its release has gone."
)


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
    # The fix for a mismatch that has stood for a long time, when there is no recent change to revert.
    dormant_fix: str = ""
    # Set where it does not uninstall, but prunes these objects in a sync that this user asked for.
    prunes: tuple[ObjectKey, ...] = ()
    requester: str = ""


@dataclass(frozen=True)
class Weakness:
    """Something for `scan` to report."""

    rule: Rule
    message: str
    fix: str
    severity: Severity = Severity.WARNING
    # Which of a manager's releases, where it has several.
    release: Installed | None = None


@dataclass(frozen=True)
class Orphan:
    """A release that its manager has left behind."""

    ref: ReleaseRef
    message: str


class Manager(ABC):
    """What only some managers can do is in `roles`."""

    kind: ClassVar[Kind]
    plural: ClassVar[str]
    pause: ClassVar[PauseSwitch]
    hand_over: ClassVar[HandOver] = HandOver()
    # The fields that may be published in events, as dotted paths. Lists are looked through.
    public_fields: ClassVar[tuple[str, ...]]
    # Without one, any write to the object can set its status.
    has_status_subresource: ClassVar[bool] = True
    # A CEL expression for the writes that the gate must see, besides changes of the spec and of our pause.
    also_sees: ClassVar[str] = ""
    # How its controller shows in a request: by the start of its user name, or by its field manager.
    user_prefixes: ClassVar[tuple[str, ...]] = ()
    field_managers: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def installed(self, obj: Json) -> list[Installed]: ...

    def claims(self, obj: Json) -> set[ReleaseRef]:
        """The releases in this cluster that the object manages, or is about to adopt."""
        return {release.ref for release in self.installed(obj) if not release.remote}

    def related(self, obj: Json) -> list[ObjectKey]:
        """Other objects that the answers below depend on."""
        return []

    @abstractmethod
    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        """What the object, as it stands, will have uninstalled."""

    @abstractmethod
    def uninstalls_when_deleted(self, obj: Json, related: Related) -> bool:
        """Leaving our own pause aside."""

    def deletion_hint(self, obj: Json) -> tuple[str, str]:
        """What usually deletes such an object, and how to undo that."""
        if not (source := kustomization_named_by(obj)):
            return "", ""
        return f"It comes from {source}, which prunes what leaves Git.", "Put it back in Git, or hand over."

    def spec_hash(self, obj: Json) -> str:
        """Changes with any edit of the spec other than the pause."""
        spec = apply_merge_patch(obj, self.pause.fields(False, obj)).get("spec")
        return digest(dig(obj, "metadata", "uid"), spec)

    def public_view(self, obj: Json) -> Json:
        identity = ("apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.deletionTimestamp")
        view: Json = _select(obj, [path.split(".") for path in (*identity, *self.public_fields)])
        switches = (PAUSED, *annotations_of(self.pause.fields(True, obj)))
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
        return self.manager.pause.is_set(self.obj)

    @property
    def paused_by_us(self) -> bool:
        return self.manager.pause.is_ours(self.obj)


def object_ref(obj: Json) -> ObjectRef:
    return ObjectRef.of(obj).model_copy(update={"uid": dig(obj, "metadata", "uid") or ""})


def _select(value: Any, paths: list[list[str]]) -> Any:
    if isinstance(value, list):
        return [_select(item, paths) for item in value]
    if not isinstance(value, dict):
        return value
    keys = dict.fromkeys(path[0] for path in paths if path and path[0] in value)
    return {key: _select(value[key], [path[1:] for path in paths if path[:1] == [key]]) for key in keys}
