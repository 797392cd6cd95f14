"""Which old values of which Secrets `undo` takes. Every sequence of old Secrets here has the oldest first."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from helmhold.model.base import Json, annotations_of, created_at, dig, is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.names import UNDONE
from helmhold.model.patches import merged
from helmhold.snapshots.old_secret import OldSecret, values_of, version_of

# One `kubectl apply` or one sync writes its Secrets within this time. It only groups what a person is then shown.
_ONE_COMMAND = timedelta(minutes=1)
_ROUNDS_OF_A_ROTATION = 3

LiveSecrets = Mapping[ObjectKey, Json]


@dataclass
class Recovery:
    # Each with only the values that are to go back, unless the Secret itself is gone.
    secrets: list[Json] = field(default_factory=list, repr=False)
    used: list[OldSecret] = field(default_factory=list)
    # Those with a value that has been replaced, and whose replacement stays.
    passed_over: list[OldSecret] = field(default_factory=list)


def really_lost(olds: Sequence[OldSecret], live: LiveSecrets) -> list[OldSecret]:
    """The gate saves before it knows whether the write is stored. One that was refused left the Secret as it was."""

    def was_stored(old: OldSecret, later: Sequence[OldSecret]) -> bool:
        now = live.get(old.key)
        states = [each.secret for each in later if each.key == old.key] + ([now] if now else [])
        if old.deleted:
            return not any(dig(each, "metadata", "uid") == old.uid and not is_terminating(each) for each in states)
        return not any(version_of(each) == old.version for each in states)

    ordinary = [old for old in olds if not old.set_aside and not _is_a_finished_hook(old)]
    return [old for number, old in enumerate(ordinary) if was_stored(old, ordinary[number + 1 :])]


def _is_a_finished_hook(old: OldSecret) -> bool:
    policy = annotations_of(old.secret).get("helm.sh/hook-delete-policy", "")
    return old.deleted and "hook-succeeded" in policy


def recovery(olds: Sequence[OldSecret], live: LiveSecrets, may_replace_since: datetime | None) -> Recovery:
    """Every value that is missing goes back, because it is in nobody's way.

    One that was replaced may have been rotated on purpose, so only one operation's are taken, and with no time, none.
    """
    live = {key: secret for key, secret in live.items() if not is_terminating(secret)}
    latest = {(old.key, name): old for old in olds for name in old.lost}
    missing, replaced = {}, {}
    for (key, name), old in latest.items():
        if (value := values_of(live.get(key)).get(name)) is None:
            missing[key, name] = old
        elif value != old.lost[name]:
            replaced[key, name] = old
    recent = [old for old in olds if may_replace_since and old.taken_at >= may_replace_since]
    # An undo that is run again must not go on to the rotation that it passed over the first time.
    for undone in _times_undone(live):
        recent = [old for old in recent if old.taken_at > undone]
    stamp = {"metadata": {"annotations": {UNDONE: olds[-1].taken_at.isoformat()}}} if olds else {}
    operation = _operation_to_take_back(recent, list(missing.values()), list(replaced.values()))
    taken = missing | {place: old for place, old in replaced.items() if old in operation}
    found = Recovery(used=[old for old in olds if old in taken.values()])
    found.passed_over = [old for old in olds if old in replaced.values() and old not in operation]
    for key in dict.fromkeys(key for key, _ in taken):
        newest = [old for old in olds if old.key == key][-1].secret
        values = {name: old.lost[name] for (of, name), old in taken.items() if of == key}
        found.secrets.append(merged(newest, stamp) | {"data": values if key in live else newest["data"] | values})
    return found


def _times_undone(live: LiveSecrets) -> Iterator[datetime]:
    for secret in live.values():
        with contextlib.suppress(ValueError):
            yield datetime.fromisoformat(annotations_of(secret).get(UNDONE, "")).astimezone(UTC)


def _operation_to_take_back(
    olds: Sequence[OldSecret], missing: Sequence[OldSecret], replaced: Sequence[OldSecret]
) -> list[OldSecret]:
    """The one that left something missing or else the last, in which a rotation's rounds count only if nothing does."""
    if missing:
        last = max(missing, key=lambda old: old.taken_at)
        return [old for old in olds if old == last or (last.during and old.during == last.during)]
    rounds = Counter((old.key, old.pattern) for old in olds if not old.during)
    unusual = [old for old in olds if old.during or rounds[old.key, old.pattern] < _ROUNDS_OF_A_ROTATION]
    for candidates in (unusual, olds):
        operation = [old for old in candidates if _is_same_operation(old, candidates[-1])]
        if any(old in replaced for old in operation):
            return operation
    return []


def _is_same_operation(old: OldSecret, last: OldSecret) -> bool:
    if old.during or last.during:
        return old.during == last.during
    return old.by == last.by and last.taken_at - old.taken_at <= _ONE_COMMAND


@dataclass(frozen=True)
class Period:
    """Around the loss of a release or of a volume."""

    snapshot_at: datetime
    loss_at: datetime
    # When the next snapshot was taken. What is deleted after it belongs to a later life of the release.
    ends: datetime | None = None


def as_at_the_loss(
    saved: Mapping[ObjectKey, Json], olds: Sequence[OldSecret], live: LiveSecrets, period: Period
) -> Iterator[Json]:
    """The Secrets of which more is known than the release's snapshot has, which can be months older than the loss."""
    olds = [old for old in olds if old.taken_at >= period.snapshot_at]
    # Of an uninstall that nobody was asked about, only its deletes tell the time.
    loss_at = max([period.loss_at, *[old.taken_at for old in olds if old.deleted and old.during][:1]])
    for key in dict.fromkeys(old.key for old in olds):
        since = [old for old in olds if old.key == key and not was_rotated_by_a_delete(old, olds, live, loss_at)]
        deletions = [old for old in since if old.deleted and (not period.ends or old.taken_at < period.ends)]
        if not deletions and key not in saved:
            continue
        # The uninstall's own delete is the last one that counts. A reinstall's can follow before any snapshot does.
        by_helm = [old for old in deletions if old.during]
        afterwards = [old for old in since if old.during or old.taken_at >= loss_at]
        newest = live.get(key) or [old for old in olds if old.key == key][-1].secret
        then = next((old.secret for old in (*by_helm[:1], *deletions[-1:], *afterwards[:1])), newest)
        # Once it has been back, what has happened to it since is no part of this loss.
        yield newest if any(_is_copy(old.secret, then) for old in since) else then


def was_rotated_by_a_delete(old: OldSecret, olds: Sequence[OldSecret], live: LiveSecrets, before: datetime) -> bool:
    """Somebody deleted the Secret, and had made it anew by that time."""
    later = [each.secret for each in olds if each.key == old.key and each.taken_at > old.taken_at]
    successor = next(iter(later), live.get(old.key))
    if not old.deleted or old.during or not successor or dig(successor, "metadata", "uid") == old.uid:
        return False
    return old.taken_at < before and created_at(successor) <= before


def _is_copy(secret: Json, original: Json) -> bool:
    is_another = dig(secret, "metadata", "uid") != dig(original, "metadata", "uid")
    return is_another and values_of(original).items() <= values_of(secret).items()
