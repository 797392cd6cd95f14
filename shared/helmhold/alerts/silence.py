"""When a cluster counts as silent."""

import shlex
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from helmhold.alerts.alert import Alert
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import digest

SILENCE = "silence"
# This is longer than Pub/Sub keeps a message, so that a late tick cannot bring a retired cluster back.
_REMEMBER_RETIRED = timedelta(days=32)


class Sign(IntEnum):
    """What a heartbeat file says about its cluster. Of two files with the same time, the higher value counts."""

    HEARD = 0
    # The silence that began at this time has been announced.
    SILENT = 1
    RETIRED = 2


class Mark(NamedTuple):
    at: datetime
    sign: Sign


class SilenceReview(NamedTuple):
    # These silences were announced, and the newest heartbeat has ended them.
    ended: list[Mark]
    fell_silent: bool
    obsolete: list[Mark]


def is_overdue(heard: datetime, silent_after: timedelta, now: datetime) -> bool:
    """A limit of zero turns the check off."""
    return bool(silent_after) and now - heard > silent_after


def review(marks: Sequence[Mark], silent_after: timedelta, now: datetime) -> SilenceReview:
    """Decide from one cluster's heartbeat files what to announce, and which files to delete."""
    *earlier, newest = sorted(marks)
    forgotten = newest.sign == Sign.RETIRED and now - newest.at > _REMEMBER_RETIRED
    return SilenceReview(
        ended=[mark for mark in earlier if mark.sign == Sign.SILENT],
        fell_silent=newest.sign == Sign.HEARD and is_overdue(newest.at, silent_after, now),
        obsolete=[*earlier, newest] if forgotten else earlier,
    )


def silence_update(cluster: str, since: datetime, ended_by: Mark | None = None) -> AlertUpdate:
    facts: tuple[tuple[str, str], ...] = ()
    if ended_by is None:
        status, headline = "silent", "No heartbeat. Holds there may go unannounced, and answers may not arrive."
        fix = f"Run `helmhold doctor` against it. If it is gone for good: helmhold retire {shlex.quote(cluster)}"
        facts = (("Last seen", f"{since:%Y-%m-%d %H:%M} UTC"), ("Fix", fix))
    elif ended_by.sign == Sign.RETIRED:
        status, headline = "retired", "Retired: no heartbeat is expected any more."
    else:
        status, headline = "back", "The heartbeat is back."
    return AlertUpdate(
        key=digest("silence", cluster, since),
        rank=(int(ended_by is not None),),
        gist=status,
        cause=SILENCE,
        cluster=cluster,
        rule="cluster-silent",
        status=status,
        alert=Alert(f"{cluster}: cluster-silent ({status})", headline, facts),
        needs_person=ended_by is None,
        old=ended_by is not None,
    )
