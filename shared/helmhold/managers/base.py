"""What every manager module provides. A manager is whatever drives Helm from a Kubernetes object."""

import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from helmhold.model.base import Json, annotations_of, dig, digest, is_terminating, labels_of
from helmhold.model.case import ObjectRef, Rule
from helmhold.model.history import History
from helmhold.model.keys import Kind, ObjectKey, ReleaseRef
from helmhold.model.migration import Destination
from helmhold.model.names import FIELD_MANAGER, HELM_RELEASE_NAME, PAUSED, REQUESTED_BY
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.record import Record, RecordHead
from helmhold.model.referral import KubeconfigRef
from helmhold.model.report import Severity

if TYPE_CHECKING:
    from helmhold.charts.toggles import UpgradePreview
    from helmhold.managers.changes.rules import ChangeRules

# The objects that a manager asked for with `related`. One that does not exist is left out.
Related = Mapping[ObjectKey, Json]
Lookup = Callable[[ObjectKey], Json | None]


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


@dataclass(frozen=True)
class Patch:
    key: ObjectKey
    merge: Json


@dataclass(frozen=True)
class Delete:
    key: ObjectKey
    if_version: str | None = None


@dataclass(frozen=True)
class Wait:
    reason: str


HandOverStep = Patch | Delete | Wait


class Manager(ABC):
    kind: ClassVar[Kind]
    plural: ClassVar[str]
    # The fields that may be published in events, as dotted paths. Lists are looked through.
    public_fields: ClassVar[tuple[str, ...]]
    # The manager's own word for it.
    paused_word: ClassVar[str] = "paused"
    # Whether deleting a paused object drops the release instead of waiting to uninstall it.
    pause_skips_uninstall: ClassVar[bool] = False
    # Whether a Hold pauses it. Otherwise only a hand-over and `undo` do.
    pauses_for_holds: ClassVar[bool] = True
    # Without one, any write to the object can set its status.
    has_status_subresource: ClassVar[bool] = True
    # A CEL expression for the writes that the gate must see, besides changes of the spec and of our pause.
    also_sees: ClassVar[str] = ""
    # How its controller shows in a request: by the start of its user name, or by its field manager.
    user_prefixes: ClassVar[tuple[str, ...]] = ()
    field_managers: ClassVar[tuple[str, ...]] = ()
    # A change to one of these public fields says that an upgrade may be coming.
    upgrade_signs: ClassVar[tuple[tuple[str, ...], ...]] = ()
    # The causes for which its uninstall deletes nothing, and so goes on to purge the records even when refused.
    misdirected_uninstalls: ClassVar[tuple[Rule, ...]] = ()

    # Whether `migrate` can carry out its changes of target, and whether such a change uninstalls the old release.
    can_migrate: ClassVar[bool] = False
    retarget_uninstalls: ClassVar[bool] = True
    # Whether its status says which release it has installed.
    remembers_in_status: ClassVar[bool] = False

    @abstractmethod
    def installed(self, obj: Json) -> list[Installed]: ...

    def claims(self, obj: Json) -> set[ReleaseRef]:
        """The releases in this cluster that the object manages, or is about to adopt."""
        return {release.ref for release in self.installed(obj) if not release.remote}

    def is_acting(self, obj: Json, user: str, record_writer: str) -> bool:
        """Whether a write to a Helm record comes from this object's controller."""
        return False

    def kubeconfig(self, obj: Json, related: Related) -> KubeconfigRef | None:
        """For releases in another cluster. None unless the controller's credentials for it are in a Secret."""
        return None

    def related(self, obj: Json) -> list[ObjectKey]:
        """Other objects that the answers below depend on."""
        return []

    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        """What the object, as it stands, will have uninstalled."""
        return []

    def needs_a_look(self, view: Json) -> bool:
        """Whether the public view hints at a risk that only the whole object shows."""
        return False

    def explain_uninstall(self, obj: Json, installed: Installed, related: Related, failed: bool) -> Risk | None:
        """Why the controller itself is uninstalling, when `risks` shows nothing."""
        return None

    def weaknesses(self, obj: Json, related: Related) -> Iterable[Weakness]:
        """Settings that turn a failure into an uninstall, or that do not do what they seem to."""
        return ()

    def chart_source(self, obj: Json, related: Related) -> Json | None:
        """The object whose artifact is the chart that the manager will use next."""
        return None

    def preview_upgrade(self, obj: Json, lookup: Lookup, running: Record, body: Json) -> "UpgradePreview | None":
        """The coming upgrade, if it may switch a subchart. `body` is the whole of the running record."""
        return None

    def change_rules(self) -> "ChangeRules | None":
        """What `check` needs. Import it inside this method, because the functions' cold start must not pay for it."""
        return None

    def left_its_trace(self, head: RecordHead, body: bytes) -> bool:
        """Whether a record was written by this kind of manager."""
        return False

    def orphans(self, before: Json, after: Json | None) -> list[Orphan]:
        """The releases that a change, or with no `after` a deletion, leaves without a manager."""
        return []

    @abstractmethod
    def uninstalls_when_deleted(self, obj: Json, related: Related) -> bool:
        """Leaving our own pause aside."""

    def applier_of(self, obj: Json) -> ObjectKey | None:
        """The object of this tool that applies `obj` from Git and prunes it. `obj` can be of any kind."""
        return None

    def has_stopped_pruning(self, applier: Json, obj: Json, requester: str) -> bool:
        """Whether the refused delete was the applier's prune, and the object has since come back to Git."""
        return False

    def deletion_hint(self, obj: Json) -> tuple[str, str]:
        """What usually deletes such an object, and how to undo that."""
        if not (source := _kustomization(obj)):
            return "", ""
        return f"It comes from {source}, which prunes what leaves Git.", "Put it back in Git, or hand over."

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

    def destination(self, obj: Json) -> Destination | None:
        """Where the spec wants the release."""
        return None

    def migration_blocker(self, obj: Json) -> str | None:
        """Why this object's release cannot be migrated, although others of its kind can."""
        return None

    def status_for_migration(self, saved: Json, keeps_release: bool, obj: Json) -> Json:
        """The status with which the manager acts on its spec with no uninstall. It either forgets the old release or,
        with `keeps_release`, finds that release's records at the destination."""
        return saved

    def is_ready(self, obj: Json) -> bool:
        """For a manager that reports nothing, a deployed Helm record has to do."""
        return True

    def hand_over_related(self, obj: Json) -> list[ObjectKey]:
        return []

    def hand_over_step(self, obj: Json, related: Related) -> HandOverStep:
        """The next step to remove the paused object without its release."""
        return self.deletion_step(obj)

    def deletion_step(self, obj: Json) -> Delete | Wait:
        key = ObjectKey.of(obj)
        return Wait(f"waiting for the finalizers of {key}") if is_terminating(obj) else Delete(key)

    def hand_over_note(self, obj: Json) -> str:
        """What to know before a hand-over, above all what will put the object back."""
        if source := _kustomization(obj):
            return f"{source} recreates this {self.kind.kind} for as long as it is in Git. Remove it there too."
        if release := annotations_of(obj).get(HELM_RELEASE_NAME):
            return f"Helm release {release} recreates this {self.kind.kind} at its next upgrade."
        return ""

    def is_paused_by_us(self, obj: Json) -> bool:
        return PAUSED in annotations_of(obj) and self.is_paused(obj)

    def pause_patch(self, obj: Json, release: str, requester: str) -> Json:
        ours = {"metadata": {"annotations": {PAUSED: release, REQUESTED_BY: requester}}}
        return merged(self.pause_fields(True, obj), ours)

    def lift_patch(self, obj: Json) -> Json:
        return merged(self.pause_fields(False, obj), disown_pause_patch())

    def lift_command(self, obj: Json) -> str:
        key, patch = ObjectKey.of(obj), json.dumps(self.lift_patch(obj), separators=(",", ":"))
        resource = f"{self.plural}.{self.kind.group}"
        return shlex.join(("kubectl", "-n", key.namespace, "patch", resource, key.name, "--type=merge", "-p", patch))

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


class AnnotationPaused(Manager):
    """A manager that the presence of one annotation pauses, whatever its value."""

    pause_annotation: ClassVar[str]

    def is_paused(self, obj: Json) -> bool:
        return self.pause_annotation in annotations_of(obj)

    def pause_fields(self, paused: bool, obj: Json) -> Json:
        return {"metadata": {"annotations": {self.pause_annotation: FIELD_MANAGER if paused else None}}}

    def resume_blocker(self, obj: Json, related: Related, history: History | None) -> str | None:
        waiting = f"{ObjectKey.of(obj)} is being deleted, and would uninstall at once. Approve or hand over."
        return waiting if is_terminating(obj) else None

    def owner_claims_pause(self, obj: Json, field_manager: str) -> bool:
        return annotations_of(obj).get(self.pause_annotation, FIELD_MANAGER) != FIELD_MANAGER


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


def drop_finalizers(obj: Json, names: Sequence[str]) -> Patch | None:
    finalizers = dig(obj, "metadata", "finalizers") or []
    remaining = [name for name in finalizers if name not in names]
    metadata = {"finalizers": remaining, "resourceVersion": dig(obj, "metadata", "resourceVersion")}
    return None if remaining == finalizers else Patch(ObjectKey.of(obj), {"metadata": metadata})


def _kustomization(obj: Json) -> str | None:
    name, namespace = (labels_of(obj).get(f"kustomize.toolkit.fluxcd.io/{part}") for part in ("name", "namespace"))
    return f"Kustomization {namespace}/{name}" if name else None


def disown_pause_patch() -> Json:
    return {"metadata": {"annotations": {PAUSED: None, REQUESTED_BY: None}}}


def _select(value: Any, paths: list[list[str]]) -> Any:
    if isinstance(value, list):
        return [_select(item, paths) for item in value]
    if not isinstance(value, dict):
        return value
    keys = dict.fromkeys(path[0] for path in paths if path and path[0] in value)
    return {key: _select(value[key], [path[1:] for path in paths if path[:1] == [key]]) for key in keys}
