"""A release's records, and what their statuses say together."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from helmhold.model.keys import ReleaseRef
from helmhold.model.record import RecordHead, Status


@dataclass(frozen=True)
class History:
    heads: tuple[RecordHead, ...]  # oldest first, never empty

    @property
    def ref(self) -> ReleaseRef:
        return self.newest.ref

    @property
    def newest(self) -> RecordHead:
        return self.heads[-1]

    @property
    def deployed(self) -> RecordHead | None:
        return next((head for head in reversed(self.heads) if head.status == Status.DEPLOYED), None)

    @property
    def running(self) -> RecordHead:
        """The revision that is really running, which is also the one an upgrade starts from.

        A failed record describes what was attempted.
        """
        return self.deployed or self.newest

    @property
    def installed(self) -> bool:
        return self.newest.status != Status.UNINSTALLED

    @property
    def marked_unseen(self) -> bool:
        """The mark was stored without the gate's consent."""
        return self.newest.status == Status.UNINSTALLING and not self.newest.admitted

    @property
    def being_removed(self) -> bool:
        """An uninstall that the gate let through has begun."""
        return self.newest.status == Status.UNINSTALLING and self.newest.admitted

    @property
    def status_before_mark(self) -> Status:
        """The newest record's status, looking through a mark, which overwrites it.

        Helm supersedes the previous revision only on success, so an older record that is still
        `deployed` means that the newest one failed.
        """
        if self.newest.status not in (Status.UNINSTALLING, Status.UNINSTALLED):
            return self.newest.status
        return Status.FAILED if self.deployed else Status.DEPLOYED

    def with_newest_status(self, status: Status) -> "History":
        return replace(self, heads=(*self.heads[:-1], self.newest.model_copy(update={"status": status})))


def histories(heads: Iterable[RecordHead]) -> list[History]:
    """Group records by release. The two storage drivers do not see each other's records."""
    groups: dict[tuple[ReleaseRef, str], list[RecordHead]] = defaultdict(list)
    for head in heads:
        groups[head.ref, head.key.kind].append(head)
    return [History(tuple(sorted(group, key=lambda head: head.revision))) for group in groups.values()]
