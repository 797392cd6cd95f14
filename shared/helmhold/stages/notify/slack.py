"""Slack as an outlet, with or without the store."""

import logging
from functools import partial

from helmhold.adapters.slack import Slack
from helmhold.adapters.store import Store, StoreError
from helmhold.model.base import digest
from helmhold.model.events import AnswerDeclined
from helmhold.rules.clicks import declined_reply
from helmhold.rules.news import News
from helmhold.rules.slack_blocks import plain_message
from helmhold.stages.notify import state
from helmhold.stages.notify.attempts import attempt_all
from helmhold.stages.notify.board import Board
from helmhold.stages.notify.once import Once, Said
from helmhold.stages.notify.poster import Poster

log = logging.getLogger(__name__)


class SlackOutlet:
    def __init__(self, slack: Slack, poster: Poster, store: Store, spare: Store, clock: state.Clock) -> None:
        """`spare` is in memory. While the store is down, alerts still fold and update, within each process."""
        self._slack = slack
        self._board, self._spare_board = Board(store, poster, clock), Board(spare, poster, clock)
        # Not what the spare board has posted: if Slack is down too, the news is still in its inbox.
        self._told_to_spare: set[tuple[str, str]] = set()
        self._replies = Once(store)

    def tell(self, news: News) -> None:
        # A message that was posted during an outage is kept up to date after it, and not posted again.
        if on_spare := (news.cause, news.key) in self._told_to_spare:
            self._spare_board.tell(news)
        try:
            if not on_spare or self._board.knows(news):
                self._board.tell(news)
        except StoreError as error:
            log.warning("%s", error)
            if not on_spare:
                self._told_to_spare.add((news.cause, news.key))
                self._spare_board.tell(news)

    def flush(self, eager: bool) -> None:
        attempt_all(partial(board.flush, eager) for board in (self._spare_board, self._board))

    def decline(self, cluster: str, declined: AnswerDeclined) -> None:
        """One reply to a click, however many Holds it named."""
        answered = declined.answered
        channel, user = answered.reply_to.get("channel"), answered.reply_to.get("user")
        if channel and user:
            message = plain_message(declined_reply(cluster, answered, declined.reason))
            key = digest("reply", user, answered.at.timestamp())
            self._replies.say(key, Said(), partial(self._slack.tell, channel, user, message))
