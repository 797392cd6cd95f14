"""The ConfigMaps and Secrets that a manager takes values from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from helmhold.check.changes.outcomes import Impact, changed_at, unchecked
from helmhold.check.changes.sides import Comparison, Side
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import SECRET_MAKERS
from helmhold.check.model.variables import plain_data, variable_names
from helmhold.model.base import Json
from helmhold.model.keys import SECRET, ObjectKey


@dataclass(frozen=True)
class Input:
    key: ObjectKey
    # The object itself, or the one that makes it.
    placed: Placed | None

    @property
    def is_readable(self) -> bool:
        return self.placed is not None and self.placed.key.kind == self.key.kind and "sops" not in self.placed.obj

    def content(self, entry: str | None) -> Any:
        if not self.placed or self.placed.key.kind != self.key.kind:
            return self.placed and self.placed.spec
        data = plain_data(self.placed.obj)
        content = data.get(entry) if entry else data
        return content, {name: self.placed.hidden.get(name) for name in variable_names(content)}


def find_input(key: ObjectKey, near: Placed, side: Side) -> Input:
    makers = [ObjectKey.at(kind, key.name, key.namespace) for kind in SECRET_MAKERS if key.group_kind == SECRET]
    return Input(key, next(filter(None, (side.find(each, near) for each in (key, *makers))), None))


def input_outcomes(
    keys: Iterable[tuple[ObjectKey, str | None]], old: Placed, new: Placed, change: Comparison
) -> list[Impact]:
    """For each object, with the entry of it that is used, that differs between the sides."""
    outcomes = []
    for key, entry in keys:
        was, now = find_input(key, old, change.before), find_input(key, new, change.after)
        if was.content(entry) == now.content(entry):
            continue
        both = [each.placed for each in (now, was) if each.placed]
        at = changed_at(both[-1], both[0], ("data",), ("stringData",), ("spec",))
        if was.is_readable and now.is_readable:
            outcome = Impact(Outlook.UPGRADE, f"The values in {key} change.", at)
        elif all(each.is_readable or not each.placed for each in (was, now)):
            outcome = Impact(
                Outlook.UPGRADE, f"{key}, which has values, is {'added' if now.placed else 'removed'}.", at
            )
        else:
            message = f"{new.key} takes values from {key}, which is encrypted or made in the cluster, and may change."
            outcome = unchecked(message, "Review the change in the clear, or check decrypted copies.", at)
        outcomes.append(replace(outcome, paths=frozenset(path for placed in both for path in placed.trail)))
    return outcomes


def differing(before: Json, after: Json, fields: Iterable[str]) -> list[str]:
    return [field for field in fields if (before.get(field) or None) != (after.get(field) or None)]
