"""A release's records, and what their statuses say together."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import takewhile

from helmhold.model.base import Json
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
    def anchor(self) -> RecordHead:
        """The record that a case is pinned to, because a retry that fails leaves it in place.

        It is the running one or, with none deployed, the first of the attempts that have failed in a row.
        """
        if self.deployed or self.status_before_mark == Status.DEPLOYED:
            return self.running
        failed = takewhile(lambda head: head.status == Status.FAILED, reversed(self.heads[:-1]))
        return [self.newest, *failed][-1]

    def last_good_before(self, revision: int) -> RecordHead | None:
        """The newest earlier revision that was once deployed."""
        good = (head for head in reversed(self.heads) if head.status in (Status.DEPLOYED, Status.SUPERSEDED))
        return next((head for head in good if head.revision < revision), None)

    def continues(self, records: Collection[str]) -> bool:
        """Whether the records with these UIDs prove that no uninstall has come since they were seen.

        Dates cannot: Sveltos retries a failed upgrade as `install --replace`, which starts them afresh
        and leaves the running record `deployed`.
        """
        current = (self.newest, self.anchor, *(head for head in self.heads if head.status == Status.DEPLOYED))
        return any(head.uid in records for head in current)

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


def histories(heads: Iterable[RecordHead]) -> list[History]:
    """Group records by release. The two storage drivers do not see each other's records."""
    groups: dict[tuple[ReleaseRef, str], list[RecordHead]] = defaultdict(list)
    for head in heads:
        groups[head.ref, head.key.kind].append(head)
    return [History(tuple(sorted(group, key=lambda head: head.revision))) for group in groups.values()]


def history_in(records: Iterable[Json]) -> History:
    """Of whole records, which are all of one release."""
    return histories(head for record in records if (head := RecordHead.of(record)))[0]
