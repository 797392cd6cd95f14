"""Posts or edits one Slack message. If Slack refuses, it tries a smaller message, a new one or the default channel."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from helmhold.alerts.message import Message
from helmhold.alerts.pages import Page, Posted
from helmhold.alerts.routes import Route, channel_for
from helmhold.alerts.slack_client import Slack, SlackRefused
from helmhold.alerts.slack_messages import page_message, reminder_message, smaller
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import digest

log = logging.getLogger(__name__)

_CHANNEL_CLOSED = {"channel_not_found", "not_in_channel", "is_archived", "restricted_action"}
_MESSAGE_CLOSED = {"message_not_found", "edit_window_closed", "cant_update_message", *_CHANNEL_CLOSED}
_BLOCKS_REFUSED = {"invalid_blocks", "msg_blocks_too_long"}


class Poster:
    def __init__(self, slack: Slack, channel: str, routes: Sequence[Route], remind_after: timedelta) -> None:
        self._slack = slack
        self._channel = channel
        self._routes = routes
        self._remind_after = remind_after

    def channel_for(self, update: AlertUpdate) -> str:
        return channel_for(self._routes, self._channel, update.cluster, update.namespace)

    def prepare(self, page: Page) -> bool:
        """Does nothing, because Slack chooses a message's id."""
        return False

    def show(self, page: Page) -> bool:
        """Bring the page's message up to date, and note that in the page. Returns True if it posted a new message."""
        message, before = page_message(list(page.rows.values())), page.posted
        if page.shown == (shown := digest(message)):
            return False
        self._put_what_fits(page, message)
        page.shown = shown
        return page.posted != before

    def remind(self, page: Page, now: datetime) -> bool:
        due, _ = page.reminders(self._remind_after, now)
        if not (page.posted and page.waiting and due > page.reminded):
            return False
        try:
            self._slack.post(page.posted.channel, reminder_message(page.waiting, now - page.started), page.posted.ts)
        except SlackRefused as refusal:
            log.warning("%s; skipping a reminder", refusal)
        page.reminded = due
        return True

    def next_look(self, page: Page, now: datetime) -> datetime:
        return page.reminders(self._remind_after, now)[1]

    def _put_what_fits(self, page: Page, message: Message) -> None:
        # Slack does not say how it measures a message's total size, so we shrink the message until it is accepted.
        try:
            self._put(page, message)
        except SlackRefused as refusal:
            if refusal.code not in _BLOCKS_REFUSED or not (less := smaller(message)):
                raise
            log.warning("%s; sending a smaller message", refusal)
            self._put_what_fits(page, less)

    def _put(self, page: Page, message: Message) -> None:
        if page.posted:
            try:
                self._slack.update(*page.posted, message)
                return
            except SlackRefused as refusal:
                if refusal.code not in _MESSAGE_CLOSED:
                    raise
                log.warning("%s; posting a new message", refusal)
        channel = self.channel_for(next(iter(page.rows.values())))
        try:
            page.posted = Posted(*self._slack.post(channel, message))
        except SlackRefused as refusal:
            if refusal.code not in _CHANNEL_CLOSED or channel == self._channel:
                raise
            log.warning("%s; posting to %s instead of %s", refusal, self._channel, channel)
            page.posted = Posted(*self._slack.post(self._channel, message))
