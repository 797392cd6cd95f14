"""A press of one of our buttons, and whether it counts."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from helmhold.alerts.targets import unpack
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput
from helmhold.model.events import Answered, Event
from helmhold.model.text import printable

# A signed request is accepted for this long. Socket Mode has no signature, so the click's own time is checked too.
_MAX_AGE = timedelta(minutes=5)


@dataclass(frozen=True)
class Click:
    team: str
    user: str
    user_name: str
    channel: str
    answer: Answer
    value: str
    block_ids: tuple[str, ...]
    at: datetime
    response_url: str
    # The id of the Enterprise Grid organisation, if there is one.
    organisation: str | None = None

    @property
    def id(self) -> str:
        return f"{self.user}@{self.at.timestamp()}"


def read_click(payload: Json) -> Click | None:
    """None for any other kind of interaction."""
    try:
        if payload["type"] != "block_actions":
            return None
        (action,) = payload["actions"]
        return Click(
            # An app that is installed for a whole organisation gets no team, so the user's own workspace stands in.
            team=str(dig(payload, "team", "id") or dig(payload, "user", "team_id")),
            organisation=dig_as(str, payload, "enterprise", "id"),
            user=str(payload["user"]["id"]),
            user_name=str(payload["user"].get("username", "")),
            channel=str(payload["channel"]["id"]),
            answer=Answer(action["action_id"]),
            value=str(action["value"]),
            block_ids=tuple(str(dig(block, "block_id")) for block in dig(payload, "message", "blocks") or ()),
            at=datetime.fromtimestamp(float(action["action_ts"]), UTC),
            response_url=str(payload.get("response_url", "")),
        )
    except (KeyError, TypeError, ValueError, OverflowError, OSError):
        raise BadInput("not a press of one of helmhold's buttons") from None


def click_objection(click: Click, is_approver: bool, now: datetime) -> str | None:
    if abs(now - click.at) > _MAX_AGE:
        return "the click took too long to arrive; press the button again"
    return None if is_approver else "you are not on helmhold's list of approvers"


def decisions(click: Click, now: datetime) -> list[Event]:
    # `at` is when the click arrived, not when it was made. A replay therefore looks like a second answer, which
    # remediate declines with a reply, and not like a redelivery, which it silently ignores.
    by = f"{printable(click.user_name)} ({click.user})" if click.user_name else click.user
    targets = unpack(click.value, click.block_ids)
    reply_to = {"channel": click.channel, "user": click.user, "listed": str(len(targets))}
    return [
        Event(cluster, Answered(hold=hold, question=question, answer=click.answer, by=by, at=now, reply_to=reply_to))
        for cluster, hold, question in targets
    ]


def declined_reply(cluster: str, answered: Answered, reason: str) -> str:
    listed = answered.reply_to.get("listed", "1")
    others = f" The same may be true of others among the {listed}: the message shows where each stands."
    return f"Nothing changed in {cluster}: {reason}.{'' if listed == '1' else others}"
