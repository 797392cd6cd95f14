"""Which of a release's snapshots may go."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.model.snapshot import SnapshotName


@dataclass(frozen=True)
class Retention:
    """A snapshot goes only when it is past both limits."""

    newest: int = 10
    age: timedelta = timedelta(days=30)


def expired_snapshots(
    names: Sequence[SnapshotName], last_good: SnapshotName, held: Collection[str], retention: Retention, now: datetime
) -> list[SnapshotName]:
    """`last_good` is a verified snapshot of a deployed revision, and `held` has the ids that open Holds name."""
    older = sorted(names)[: max(0, len(names) - retention.newest)]
    return [name for name in older if now - name.taken_at > retention.age and name != last_good and name.id not in held]
