"""For how long the volume of a deleted claim is kept. Whether it is kept never depends on recognising the claim."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from helmhold.model.base import Json, dig, labels_of
from helmhold.model.policy import Protection
from helmhold.releases.shares import Share, merge
from helmhold.volumes.disks import disk_created_at

_SHORTEST = timedelta(minutes=10)
# Velero fills a new volume itself, so its claims name no source.
_RESTORED = "velero.io/restore-name"


@dataclass(frozen=True)
class Terms:
    protection: Protection
    reason: str

    @property
    def duration(self) -> timedelta:
        return self.protection.keep_volumes_for if self.protection.is_enforced else timedelta()


def age_of_data(volume: Json, claim: Json, now: datetime) -> timedelta:
    """The bytes of a clone, a restore or a volume that is only now created are older, and nothing says by how much."""
    if not dig(volume, "metadata", "creationTimestamp"):
        return timedelta.max
    has_source = dig(claim, "spec", "dataSource") or dig(claim, "spec", "dataSourceRef")
    return timedelta.max if has_source or _RESTORED in labels_of(claim) else now - disk_created_at(volume)


def terms_for(share: Share, by_itself: Protection, age: timedelta) -> Terms:
    """`by_itself` is what the policy says of the claim alone. `age` is the volume's: a new claim can adopt an old one.

    Going by the age has no cliff and needs no setting. Last year's database gets the full time, and the scratch disk
    of a CI job is soon freed.
    """
    guardians = share.keeping
    in_full = [each.protection for each in guardians if not each.is_cleaning_up]
    by_age = [each.protection for each in guardians if each.is_cleaning_up]
    # Only a release that certainly has the claim as its own can switch keeping off for it.
    if not any(each.is_owner for each in guardians):
        by_age.append(by_itself)
    whole = merge([*in_full, *(_at_most(each, max(age, _SHORTEST)) for each in by_age)])
    terms = Terms(whole, "it is kept for as long as it had existed")
    if not terms.duration:
        return replace(terms, reason="the policy keeps no volume of this claim")
    return replace(terms, reason="it is protected data") if merge(in_full).is_enforced else terms


def _at_most(protection: Protection, limit: timedelta) -> Protection:
    return protection.model_copy(update={"keep_volumes_for": min(protection.keep_volumes_for, limit)})
