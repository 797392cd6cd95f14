"""Sends alerts to Slack, and goes on doing so while the store is down."""

from functools import partial

from helmhold.adapters.store import StateStore
from helmhold.alerts.clicks import declined_reply
from helmhold.alerts.notify import state
from helmhold.alerts.notify.folding import Folded, Folding
from helmhold.alerts.notify.once import Once, Said
from helmhold.alerts.notify.poster import Poster
from helmhold.alerts.slack_blocks import plain_message
from helmhold.alerts.slack_client import Slack
from helmhold.model.base import digest
from helmhold.model.events import AnswerDeclined


class SlackOutlet(Folded):
    def __init__(
        self, slack: Slack, poster: Poster, store: StateStore, spare: StateStore, clock: state.Clock, contended: bool
    ) -> None:
        """`spare` is an in-memory store. While the real one is down, each process groups and edits its alerts there."""
        super().__init__(Folding(store, poster, clock), Folding(spare, poster, clock))
        self._slack = slack
        self._replies = Once(store, contended)

    def decline(self, cluster: str, declined: AnswerDeclined) -> None:
        """Tell the person who clicked that their answer changed nothing, once however many Holds the click named."""
        answered = declined.answered
        channel, user = answered.reply_to.get("channel"), answered.reply_to.get("user")
        if channel and user:
            message = plain_message(declined_reply(cluster, answered, declined.reason))
            key = digest("reply", user, answered.at.timestamp())
            self._replies.say(key, Said(), partial(self._slack.tell, channel, user, message))
