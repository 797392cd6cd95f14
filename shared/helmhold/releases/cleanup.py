"""Tells the clean-up of a fresh failure from the loss of something that has been in use."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from helmhold.model.base import Json, created_at
from helmhold.model.case import Rule
from helmhold.model.outside import is_adopted
from helmhold.model.record import Record, RecordHead
from helmhold.releases.state import ReleaseState


def made_by_fresh_attempt(
    objects: Iterable[Json], head: RecordHead, record: Record, now: datetime, window: timedelta
) -> bool:
    """Whether the attempt in this record began minutes ago, and none of the objects is older.

    A "failed install" can be a database whose `--wait` timed out last year, or that adopted old claims.
    """
    # A restored record is new to the API server, so its own time counts too.
    began = min(head.created, record.last_deployed or head.created)
    return now - began <= window and all(created_at(obj) >= head.created and not is_adopted(obj) for obj in objects)


def is_failed_install_cleanup(
    state: ReleaseState, rule: Rule, data: Iterable[Json], now: datetime, window: timedelta
) -> bool:
    # Flux remediates a failed test of a first install, although the record says `deployed`.
    failed_its_tests = rule == Rule.UNINSTALL_ON_FAILURE and not state.failed and state.newest.is_install
    if state.ever_ran and not failed_its_tests:
        return False
    began = state.installed_at or now
    first = state.history.newest if state.newest.is_install else state.history.heads[0]
    return now - began <= window and made_by_fresh_attempt(data, first, state.newest, now, window)
