"""Sends alerts to Slack, and goes on doing so while the store is down."""

import logging
from functools import partial

from helmhold.adapters.slack import Slack
from helmhold.adapters.store import Store, StoreError
from helmhold.alerts.notify import state
from helmhold.alerts.notify.attempts import attempt_all
from helmhold.alerts.notify.once import Once, Said
from helmhold.alerts.notify.poster import Poster
from helmhold.alerts.notify.slack_sync import SlackSync
from helmhold.alerts.pure.clicks import declined_reply
from helmhold.alerts.pure.slack_blocks import plain_message
from helmhold.alerts.pure.updates import AlertUpdate
from helmhold.model.base import digest
from helmhold.model.events import AnswerDeclined

log = logging.getLogger(__name__)


class SlackOutlet:
    def __init__(self, slack: Slack, poster: Poster, store: Store, spare: Store, clock: state.Clock) -> None:
        """`spare` is an in-memory store. While the real one is down, each process groups and edits its alerts there."""
        self._slack = slack
        self._sync, self._spare_sync = SlackSync(store, poster, clock), SlackSync(spare, poster, clock)
        # These are the alerts that were given to the spare, posted or not. If Slack is down too, they still wait in the
        # spare's inbox.
        self._told_to_spare: set[tuple[str, str]] = set()
        self._replies = Once(store)

    def tell(self, update: AlertUpdate) -> None:
        # A message that was posted during an outage is kept up to date after it, and not posted again.
        if on_spare := (update.cause, update.key) in self._told_to_spare:
            self._spare_sync.tell(update)
        try:
            if not on_spare or self._sync.knows(update):
                self._sync.tell(update)
        except StoreError as error:
            log.warning("%s", error)
            if not on_spare:
                self._told_to_spare.add((update.cause, update.key))
                self._spare_sync.tell(update)

    def flush(self, eager: bool) -> None:
        attempt_all(partial(sync.flush, eager) for sync in (self._spare_sync, self._sync))

    def decline(self, cluster: str, declined: AnswerDeclined) -> None:
        """Tell the person who clicked that their answer changed nothing, once however many Holds the click named."""
        answered = declined.answered
        channel, user = answered.reply_to.get("channel"), answered.reply_to.get("user")
        if channel and user:
            message = plain_message(declined_reply(cluster, answered, declined.reason))
            key = digest("reply", user, answered.at.timestamp())
            self._replies.say(key, Said(), partial(self._slack.tell, channel, user, message))
