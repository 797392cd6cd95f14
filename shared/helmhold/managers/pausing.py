"""How a manager is stopped while a Hold waits, and how our pause is told from its owner's."""

import json
import shlex
from abc import ABC, abstractmethod
from typing import ClassVar

from helmhold.model.base import Json, annotations_of, is_terminating
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey, Related
from helmhold.model.names import FIELD_MANAGER, PAUSED, REQUESTED_BY
from helmhold.model.patches import merged


class PauseSwitch(ABC):
    # The manager's own word for it.
    word: ClassVar[str] = "paused"
    # Whether deleting a paused object drops the release instead of waiting to uninstall it.
    skips_uninstall: ClassVar[bool] = False
    # Whether a Hold pauses it. Otherwise only a hand-over and `undo` do.
    is_for_holds: ClassVar[bool] = True

    def __init__(self, plural: str) -> None:
        self._plural = plural

    @abstractmethod
    def is_set(self, obj: Json) -> bool: ...

    @abstractmethod
    def fields(self, paused: bool, obj: Json) -> Json:
        """A merge patch that sets or clears the manager's own pause switch."""

    @abstractmethod
    def is_claimed_by_owner(self, obj: Json, field_manager: str) -> bool:
        """Whether this write sets the pause switch on purpose."""

    def reach(self, obj: Json) -> str:
        """What else the pause stops, where that is more than this release."""
        return ""

    def resume_blocker(self, obj: Json, related: Related, history: History | None) -> str | None:
        """Why lifting the pause now would start an uninstall."""
        return None

    def is_ours(self, obj: Json) -> bool:
        return PAUSED in annotations_of(obj) and self.is_set(obj)

    def patch(self, obj: Json, release: str, requester: str) -> Json:
        ours = {"metadata": {"annotations": {PAUSED: release, REQUESTED_BY: requester}}}
        return merged(self.fields(True, obj), ours)

    def lift_patch(self, obj: Json) -> Json:
        return merged(self.fields(False, obj), disown_pause_patch())

    def lift_command(self, obj: Json) -> str:
        key = ObjectKey.of(obj)
        return shlex.join(("helmhold", "unpause", f"{key.kind.lower()}/{key.name}", "-n", key.namespace))

    def lift_with_kubectl(self, obj: Json) -> str:
        key, patch = ObjectKey.of(obj), json.dumps(self.lift_patch(obj), separators=(",", ":"))
        resource = f"{self._plural}.{key.group}"
        return shlex.join(("kubectl", "-n", key.namespace, "patch", resource, key.name, "--type=merge", "-p", patch))


class AnnotationSwitch(PauseSwitch):
    """The presence of one annotation pauses the manager, whatever its value."""

    annotation: ClassVar[str]

    def is_set(self, obj: Json) -> bool:
        return self.annotation in annotations_of(obj)

    def fields(self, paused: bool, obj: Json) -> Json:
        return {"metadata": {"annotations": {self.annotation: FIELD_MANAGER if paused else None}}}

    def resume_blocker(self, obj: Json, related: Related, history: History | None) -> str | None:
        waiting = f"{ObjectKey.of(obj)} is being deleted, and would uninstall at once. Approve or hand over."
        return waiting if is_terminating(obj) else None

    def is_claimed_by_owner(self, obj: Json, field_manager: str) -> bool:
        return annotations_of(obj).get(self.annotation, FIELD_MANAGER) != FIELD_MANAGER


def disown_pause_patch() -> Json:
    return {"metadata": {"annotations": {PAUSED: None, REQUESTED_BY: None}}}
