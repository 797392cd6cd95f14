"""A migration moves only the release's own Secrets. This checks the others, such as a chart's `existingSecret`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from helmhold.migrate.outline import TIED_TO_NAMES
from helmhold.migrate.stash import stashed_borrowed
from helmhold.model.base import Json, dig
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Outline, SecretMove
from helmhold.model.text import listed
from helmhold.releases.ties import Owners

# A registry's token opens no data, and some last only for hours.
_OPEN_NO_DATA = (*TIED_TO_NAMES, "kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")


class Uncarried(NamedTuple):
    text: str
    # Otherwise the values are only absent, and an operator may still write them.
    is_final: bool


def keys_left_behind(old: Outline, new: Outline, live: Mapping[ObjectKey, Json]) -> Iterator[str]:
    """A readiness probe need not log in, so a database also becomes Ready with a password that does not open it."""
    successors = [key for key in new.borrowed if key not in old.borrowed]
    for key in old.borrowed:
        secret = live.get(key)
        if not secret or key in new.borrowed or secret.get("type") in _OPEN_NO_DATA:
            continue
        # Whatever made it, such as an ExternalSecret of the chart, makes its successor only during the install.
        # `keys_not_carried` compares that one.
        if dig(secret, "metadata", "ownerReferences") and any(each not in live for each in successors):
            continue
        if not successors:
            yield f"The data's workload reads {key}, and the new one would not. Make that change after the move."
        elif lacking := min((_lacking(secret.get("data") or {}, live.get(each)) for each in successors), key=len):
            yield (
                f"The data's workload reads {key}, and the new one would read {listed(list(map(str, successors)))} "
                f"without the same {listed(lacking)}. Copy those values there first."
            )


def to_compare(
    old: Outline, new: Outline, live: Mapping[ObjectKey, Json], owners_of: Callable[[Json], Owners]
) -> tuple[SecretMove, ...]:
    """An operator can write any of them during the install, even one that keeps its name."""
    successors = [key for key in new.borrowed if key not in old.borrowed]
    keys = [key for key in old.borrowed if key in live and live[key].get("type") not in _OPEN_NO_DATA]
    moved = (*old.objects, *new.objects)
    keys = [key for key in keys if key not in new.borrowed or not _is_made_elsewhere(owners_of(live[key]), moved)]
    return tuple(
        SecretMove(old=key, new=each) for key in keys for each in ([key] if key in new.borrowed else successors)
    )


def _is_made_elsewhere(owners: Owners, moved: Sequence[ObjectKey]) -> bool:
    """The move does not touch what makes it, so a new value is a rotation that the old release would have had too."""
    return bool(owners.keys) and not owners.dead_ends and set(owners.keys).isdisjoint(moved)


def keys_not_carried(
    moves: Sequence[SecretMove], stash: Json | None, live: Mapping[ObjectKey, Json]
) -> Iterator[Uncarried]:
    """They are not repaired, because their operator would write its own values again at its next refresh."""
    for key in dict.fromkeys(move.old for move in moves):
        values, heirs = stashed_borrowed(stash, key), [move.new for move in moves if move.old == key]
        lacking = {heir: _lacking(values, live.get(heir)) for heir in heirs}
        if not all(lacking.values()):
            continue
        drawn = [heir for heir in heirs if any(dig(live.get(heir), "data", name) for name in lacking[heir])]
        heir = min(drawn or heirs, key=lambda each: len(lacking[each]))
        text = f"{heir} does not have the {listed(lacking[heir])} that the data was used with, from {key}"
        yield Uncarried(text, is_final=bool(drawn) and all(dig(live.get(each), "data") for each in heirs))


def _lacking(values: Json, successor: Json | None) -> list[str]:
    return sorted(name for name, value in values.items() if dig(successor, "data", name) != value)
