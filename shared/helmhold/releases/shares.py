"""The one answer to "who guards this?".

A removal takes shares: each piece of data, with every guardian that has a claim on it. Only `merge` turns several
protections into one. It looks at no name and at no order, and a further guardian can only strengthen its result.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from helmhold.model.case import Case, Release
from helmhold.model.keys import ObjectKey
from helmhold.model.names import PROTECT
from helmhold.model.policy import Mode, Protect, Protection, SnapshotVolumes
from helmhold.model.quorum import combined
from helmhold.model.stakes import Tie

_WEAKEST_FIRST = (Protect.NEVER, Protect.UNDO, Protect.DEFAULT, Protect.ALWAYS)
# These make data a release's own. A release that only mounts a claim may be a bystander.
OWNING_TIES = (Tie.LISTED, Tie.TEMPLATED, Tie.OWNED, Tie.SERVED)


def merge(protections: Iterable[Protection]) -> Protection:
    """Field by field: enforce over observe, the stricter `protect`, the longest keep, the first page, every quorum."""
    given = list(protections)
    # `never` adds nothing, so its mode and its keep must not count either.
    guarding = [each for each in given if each.protect != Protect.NEVER]
    if not guarding:
        source = min((each.source for each in given), default="having no guardian")
        return Protection(protect=Protect.NEVER, source=source, keep_volumes_for=timedelta())
    protect = max((each.protect for each in guarding), key=_WEAKEST_FIRST.index)
    return Protection(
        protect=protect,
        mode=Mode.ENFORCE if any(each.mode == Mode.ENFORCE for each in guarding) else Mode.OBSERVE,
        source=min(each.source for each in guarding if each.protect == protect),
        keep_volumes_for=max(each.keep_volumes_for for each in guarding),
        page_after=min(each.page_after for each in guarding),
        snapshot_volumes=max((each.snapshot_volumes for each in guarding), key=list(SnapshotVolumes).index),
        quorums=combined(*(each.quorums for each in guarding)),
        depends_on_requester=any(each.depends_on_requester for each in guarding),
    )


def of_removal(releases: Iterable[Protection], volumes: Iterable[Sequence[Protection]]) -> Protection:
    """For one operation that takes these releases, and volumes that each have these guardians.

    Each volume is kept for the longest time that its own guardians give. The operation as a whole can be undone only
    until the first of them is wiped, so that is the keep which a Hold may promise and `protect: undo` may rely on.
    """
    of_volumes = [merge(guardians) for guardians in volumes]
    whole = merge([*releases, *of_volumes])
    keeps = (each.keep_volumes_for for each in of_volumes if each.is_enforced)
    return whole.model_copy(update={"keep_volumes_for": min(keeps, default=whole.keep_volumes_for)})


@dataclass(frozen=True)
class Guardian:
    """A release, a label, a manager's mark or an earlier Hold that has a claim on a piece of data."""

    protection: Protection
    release: Release | None = None
    tie: Tie | None = None
    # The manager whose mark is on the data.
    marked_by: ObjectKey | None = None
    # It stands in for an owner, and so yields to a release that has the data as its own: a namespace's label yields
    # to the release's, a mark to the manifest, and an earlier Hold to the release that has adopted the data since.
    is_stand_in: bool = False
    # The release's uninstall has been let through.
    is_leaving: bool = False
    # The Hold that approved the release's removal.
    approval: str | None = None
    # The data exists only because of this release's install or upgrade, which failed minutes ago.
    is_fresh_leftover: bool = False
    # Only a name suggests the tie, so this guardian adds to the others and stands in for none of them.
    is_guess: bool = False

    @property
    def is_owner(self) -> bool:
        return self.tie in OWNING_TIES and not self.is_guess

    @property
    def is_cleaning_up(self) -> bool:
        """An uninstall that takes a release's own data, and needed no approval, is that of a failed install."""
        return self.is_fresh_leftover or (self.is_leaving and not self.approval and self.tie in OWNING_TIES)


@dataclass(frozen=True)
class Share:
    """One piece of data, with all its guardians."""

    guardians: Sequence[Guardian]

    @property
    def asking(self) -> list[Guardian]:
        """Those with a say in its deletion. A release that is leaving has had its say."""
        staying = [each for each in self.guardians if not each.is_leaving]
        return _ranked(staying, has_owner=any(each.is_owner for each in staying))

    @property
    def keeping(self) -> list[Guardian]:
        """Those with a say in how long its volume is kept. A failed install takes that from nobody."""
        return _ranked(self.guardians, any(each.is_owner and not each.is_cleaning_up for each in self.guardians))

    @property
    def booked_to(self) -> Guardian | None:
        """`undo` of the removed release must find the volume, and `purge` of a bystander must not."""
        releases = (each for each in self.keeping if each.release and (each.is_owner or each.protection.is_enforced))
        return min(releases, key=lambda each: each.is_cleaning_up, default=None)


def releases_given(cases: Iterable[Case], claim: ObjectKey) -> list[Release]:
    """The releases that a Hold's cases give the claim to."""
    found: list[Release] = []
    for case in cases:
        for item in (item for item in case.stakes.data if item.key == claim and not case.only_sweeps_up(item)):
            named = (each for each in case.releases if each.ref == item.release)
            found += named if item.release else (each for each in case.releases if each.namespace == claim.namespace)
    return found


def is_guarded_by_label(of_claim: Mapping[str, str], of_namespace: Mapping[str, str]) -> bool:
    """For a claim that no release has. Its own `never` takes it out of its namespace's `always`."""
    own = of_claim.get(PROTECT)
    return own == Protect.ALWAYS or (own != Protect.NEVER and of_namespace.get(PROTECT) == Protect.ALWAYS)


def tie_rank(tie: Tie | None) -> int:
    """The strongest tie has the lowest rank."""
    return list(Tie).index(tie) if tie else len(Tie)


def _ranked(guardians: Sequence[Guardian], has_owner: bool) -> list[Guardian]:
    """The closest first."""

    def closeness(each: Guardian) -> tuple[int, bool, bool, str]:
        # The name only keeps the choice between equals the same from one request to the next.
        return tie_rank(each.tie), each.is_guess, not each.approval, str(each.release or "")

    return sorted((each for each in guardians if not (has_owner and each.is_stand_in)), key=closeness)
