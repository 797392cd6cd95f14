"""Notices when protection is switched off or on for an object, for the audit log."""

from collections.abc import Iterator
from datetime import datetime

from helmhold.model.base import Json, annotations_of, created_at, dig, labels_of
from helmhold.model.events import SwitchChanged
from helmhold.model.keys import NAMESPACE, Kind, ObjectKey
from helmhold.model.names import BYPASS, PROTECT
from helmhold.model.policy import Protect


class OverrideTracker:
    """It remembers only the objects that have a switch on."""

    def __init__(self) -> None:
        self._on: dict[object, set[str]] = {}

    def changes(self, obj: Json, deleted: bool, now: datetime, identity: object = None) -> Iterator[SwitchChanged]:
        """`identity` joins objects that succeed each other, as a release's records do."""
        key = ObjectKey.of(obj)
        before, after = self._on.pop(identity or key, set()), _overrides_on(obj)
        if deleted:
            return
        if after:
            self._on[identity or key] = after
        for switch in sorted(after - before):
            writer, at = _last_write(obj, switch)
            yield SwitchChanged(about=key, switch=switch, on=True, writer=writer, at=at)
        for switch in sorted(before - after):
            yield SwitchChanged(about=key, switch=switch, on=False, at=now)


def _overrides_on(obj: Json) -> set[str]:
    labelled = Kind.of(obj) == NAMESPACE and labels_of(obj).get(BYPASS) == "true"
    states = {
        PROTECT: labels_of(obj).get(PROTECT) == Protect.NEVER,
        BYPASS: labelled or annotations_of(obj).get(BYPASS) == "true",
    }
    return {switch for switch, on in states.items() if on}


def _last_write(obj: Json, switch: str) -> tuple[str, datetime]:
    """From the object itself, so that finding the switch again after a restart gives the same entry."""
    for entry in dig(obj, "metadata", "managedFields") or ():
        owned = (dig(entry, "fieldsV1", "f:metadata", place, f"f:{switch}") for place in ("f:labels", "f:annotations"))
        if any(field is not None for field in owned) and entry.get("time"):
            return entry.get("manager", ""), datetime.fromisoformat(entry["time"])
    return "", created_at(obj)
