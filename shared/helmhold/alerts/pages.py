"""Decides which alerts share a Slack message.

A page is one message, with a row for each alert. A group is all the pages with the same cause and channel.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import BaseModel

from helmhold.alerts.message import clip
from helmhold.alerts.targets import MAX_CARRIERS, Target, pack
from helmhold.alerts.updates import DAY, LOST, AlertUpdate, reminders_due

# Up to this many rows, each is shown in full with its own buttons, and every change is shown at once.
FEW = 5
MAX_ROWS = 250
# Slack refuses blocks with more than about 12,000 characters of text in all.
_MAX_LIST_CHARACTERS = 8000
# Slack notifies nobody of an edit, so after this long without a new row, the next alert gets a new message.
FOLD_WINDOW = timedelta(minutes=10)
_KEEP_SETTLED, _KEEP_ANSWERABLE = 2 * DAY, 30 * DAY
_ASKED_AGAIN = "asked again"


class Posted(NamedTuple):
    channel: str
    ts: str


class Page(BaseModel):
    rows: dict[str, AlertUpdate] = {}
    started: datetime
    joined: datetime
    touched: datetime
    posted: Posted | None = None
    # A hash of the message that Slack has.
    shown: str = ""
    reminded: int = 0

    @property
    def waiting(self) -> list[AlertUpdate]:
        return [row for row in self.rows.values() if row.needs_person and row.question]

    def reminders(self, first_after: timedelta, now: datetime) -> tuple[int, datetime]:
        """How many reminders should have been sent by now, and when to check again."""
        if not first_after:
            return 0, now + DAY
        count, wait = reminders_due(now - self.started, first_after)
        return count, min(self.started + wait, now + DAY)


class Group(BaseModel):
    pages: list[Page] = []

    def page_of(self, key: str) -> Page | None:
        return next((page for page in reversed(self.pages) if key in page.rows), None)

    def take(self, update: AlertUpdate, now: datetime) -> None:
        """Put the update in its alert's row, unless that row already has a later one."""
        if page := self.page_of(update.key):
            page.touched, row = now, page.rows[update.key]
            if update.rank <= row.rank:
                return
            asked_again = update.question and row.question and update.question.round > row.question.round
            page.rows[update.key] = _superseded(row) if asked_again else update
            # Slack notifies nobody of an edit, so a new round or a late report of a loss goes on to get a new row.
            is_late_loss = update.status == LOST != row.status and now - page.joined > FOLD_WINDOW
            if update.is_follow_up or not (asked_again or is_late_loss):
                return
        elif update.old:
            return
        if not self.pages or why_not_on(self.pages[-1], update, now):
            self.pages.append(Page(started=now, joined=now, touched=now))
        page = self.pages[-1]
        page.rows[update.key] = update
        page.joined = page.touched = now

    def forget_old_pages(self, now: datetime) -> None:
        self.pages = [page for page in self.pages if now - page.touched < _keep_for(page)]

    def rest(self, changed: Collection[Page]) -> timedelta:
        """How long to collect updates before the next edit. A bigger group waits longer, which bounds the work."""
        if all(len(page.rows) <= FEW for page in changed):
            return timedelta()
        return timedelta(seconds=max(2, sum(len(page.rows) for page in self.pages) / 100))


def why_not_on(page: Page, update: AlertUpdate, now: datetime) -> str | None:
    if update.key in page.rows:
        return "the question is being asked again"
    if now - page.joined > FOLD_WINDOW:
        return "the message is too old for anyone to see an edit"
    rows = [*page.rows.values(), update]
    if update.needs_person and not any(row.needs_person for row in page.rows.values()):
        return "everything in the message is answered, so nobody is watching it"
    if len(rows) > MAX_ROWS or sum(len(name) + 2 for name in row_names(rows)) > _MAX_LIST_CHARACTERS:
        return "the message is full"
    # We leave room to spare, because the buttons' contents change and may then compress less well.
    if len(pack(targets_of(rows)).carriers) > MAX_CARRIERS - 4:
        return "a click could not carry the list"
    return None


def row_names(rows: Sequence[AlertUpdate]) -> list[str]:
    """What tells each row from the others."""
    if len({row.subject for row in rows}) == 1:
        return [clip(row.cluster, 120) for row in rows]
    one_cluster = len({row.cluster for row in rows}) == 1
    return [clip(row.subject, 120) if one_cluster else full_name(row) for row in rows]


def full_name(row: AlertUpdate) -> str:
    """Each part is cut by itself, so that a long cluster name cannot push out the release."""
    return f"{clip(row.cluster, 50)} {clip(row.subject, 65)}".rstrip()


def targets_of(rows: Sequence[AlertUpdate]) -> list[Target]:
    return [Target(row.cluster, row.question.hold, row.question.id) for row in rows if row.question]


def _superseded(row: AlertUpdate) -> AlertUpdate:
    if not row.alert.choices:
        return row
    alert = replace(row.alert, headline="There was a new attempt; a newer message asks about it.", choices=())
    return row.model_copy(update={"status": _ASKED_AGAIN, "alert": alert, "needs_person": False})


def _keep_for(page: Page) -> timedelta:
    unsettled = any(row.needs_person or row.alert.choices for row in page.rows.values())
    return _KEEP_ANSWERABLE if unsettled else _KEEP_SETTLED
