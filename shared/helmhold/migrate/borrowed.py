"""A migration moves only the release's own Secrets. This checks the others, such as a chart's `existingSecret`."""

from collections.abc import Iterator, Mapping

from helmhold.migrate.outline import TIED_TO_NAMES
from helmhold.model.base import Json, dig
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Outline
from helmhold.model.text import listed


def keys_left_behind(old: Outline, new: Outline, live: Mapping[ObjectKey, Json]) -> Iterator[str]:
    """A readiness probe need not log in, so a database also becomes Ready with a password that does not open it."""
    successors = [key for key in new.borrowed if key not in old.borrowed]
    for key in old.borrowed:
        secret = live.get(key)
        if not secret or key in new.borrowed or secret.get("type") in TIED_TO_NAMES:
            continue
        # Whatever made it, such as an ExternalSecret of the chart, makes its successor only during the install.
        if dig(secret, "metadata", "ownerReferences") and any(each not in live for each in successors):
            continue
        if not successors:
            yield f"The data's workload reads {key}, and the new one would not. Make that change after the move."
        elif lacking := min((_lacking(secret, live.get(each)) for each in successors), key=len):
            yield (
                f"The data's workload reads {key}, and the new one would read {listed(list(map(str, successors)))} "
                f"without the same {listed(lacking)}. Copy those values there first."
            )


def _lacking(secret: Json, successor: Json | None) -> list[str]:
    return sorted(name for name, value in (secret.get("data") or {}).items() if dig(successor, "data", name) != value)
