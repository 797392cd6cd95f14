"""Puts old values back into a Secret that is there, and leaves the keys that were added since."""

from dataclasses import dataclass, field

from helmhold.managers.base import object_ref
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.keys import ObjectKey
from helmhold.model.names import UNDONE
from helmhold.model.patches import merged
from helmhold.model.text import listed
from helmhold.writing.bodies import as_new
from helmhold.writing.restarts import restart_mark
from helmhold.writing.steps import Change, Create, Remove, Step


@dataclass(frozen=True)
class SecretRepair:
    saved: Json = field(repr=False)
    live: Json = field(repr=False)

    @property
    def differing(self) -> Json:
        old = self.saved.get("data") or {}
        return {name: value for name, value in old.items() if dig(self.live, "data", name) != value}

    @property
    def conflict(self) -> str | None:
        if not self._overwritten and not self.live.get("immutable"):
            return None
        state = "has other values" if is_same_object(self.live, self.saved) else "exists again, with other values"
        return f"{ObjectKey.of(self.live)} {state} for {listed(self._overwritten or sorted(self.differing))}"

    def steps(self, restarts_readers: bool) -> list[Step]:
        live, key = self.live, ObjectKey.of(self.live)
        patch: Json = {"data": self.differing}
        if undone := annotations_of(self.saved).get(UNDONE):
            patch["metadata"] = {"annotations": {UNDONE: undone}}
        if restarts_readers:
            patch = merged(patch, restart_mark(live, self.differing))
        if live.get("immutable"):
            return [
                Remove(f"delete {key}", object_ref(live), live["metadata"]["resourceVersion"], displaces=live),
                Create(f"create {key}", merged(as_new(live), patch)),
            ]
        displaced = live if self._overwritten else None
        steps: list[Step] = [Change(f"put the old values back into {key}", live, patch, displaces=displaced)]
        # With us as the manager of a value, the next server-side apply that changes it would conflict.
        if managers := dig(live, "metadata", "managedFields"):
            as_before = {"metadata": {"managedFields": managers}}
            steps.append(Change(f"give {key} its field managers", live, as_before, may_fail=True))
        return steps

    @property
    def _overwritten(self) -> list[str]:
        """Only such a value is in the way."""
        return sorted(name for name in self.differing if dig(self.live, "data", name))


def is_same_object(live: Json, saved: Json | None) -> bool:
    return bool(live["metadata"]["uid"] == dig(saved, "metadata", "uid"))
