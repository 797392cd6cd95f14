"""When the replicas' shared serving certificate changes.

A new certificate is trusted before it is served, and the old one stays trusted until every replica
has stopped serving it, so that no request fails.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

# We wait this many check intervals for every API server to load a new CA bundle, and for every replica to switch.
_CHECKS_BEFORE_SWITCH = 6
_CHECKS_BEFORE_DISTRUST = 15


class Rotation(Enum):
    NOTHING = auto()
    # Clients already refuse the served certificate, so replacing it at once cannot break anything.
    REPLACE = auto()
    STAGE = auto()
    NOTE_TRUST = auto()
    FORGET_TRUST = auto()
    SWITCH = auto()
    DISTRUST_PREVIOUS = auto()


@dataclass(frozen=True)
class RotationFacts:
    expires: datetime
    names_our_hosts: bool = True
    has_next: bool = False
    has_previous: bool = False
    # Whether the webhooks have the whole bundle at this moment.
    trusted: bool = True
    # If there is a next certificate, this is when it was first seen trusted. Otherwise it is when we last switched.
    since: datetime | None = None


def next_rotation(facts: RotationFacts, now: datetime, lifetime: timedelta, check: timedelta) -> Rotation:
    if now >= facts.expires or not facts.names_our_hosts:
        return Rotation.REPLACE
    if facts.has_next:
        if not facts.trusted:
            return Rotation.FORGET_TRUST if facts.since else Rotation.NOTHING
        if not facts.since:
            return Rotation.NOTE_TRUST
        return Rotation.SWITCH if now >= facts.since + _CHECKS_BEFORE_SWITCH * check else Rotation.NOTHING
    if facts.has_previous:
        waited = not facts.since or now >= facts.since + _CHECKS_BEFORE_DISTRUST * check
        return Rotation.DISTRUST_PREVIOUS if waited else Rotation.NOTHING
    return Rotation.STAGE if facts.expires - now < lifetime / 3 else Rotation.NOTHING
