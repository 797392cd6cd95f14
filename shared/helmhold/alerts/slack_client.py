"""Slack's Web API. Errors name the method and Slack's code, and never quote a request."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry import HttpResponse
from slack_sdk.http_retry.builtin_handlers import (
    ConnectionErrorRetryHandler,
    RateLimitErrorRetryHandler,
    ServerErrorRetryHandler,
)

from helmhold.alerts.message import Message, escaped
from helmhold.model.errors import BadInput, HelmholdError

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_LONGEST_SLEEP_SECONDS = 3
_PASSING = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_UNREACHABLE = (SlackClientError, OSError, HTTPException, ValueError)


class SlackRefused(BadInput):
    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method}: {code}")
        self.code = code


class _ShortWaits(RateLimitErrorRetryHandler):
    """Limits the wait after a rate limit.

    The library would sleep for all of Retry-After, and our event would time out.
    """

    def _can_retry(self, *, response: HttpResponse | None = None, **rest: Any) -> bool:
        brief = response is not None and _retry_after(response.headers) <= _LONGEST_SLEEP_SECONDS
        return brief and super()._can_retry(response=response, **rest)


class Slack:
    def __init__(self, token: str, api_url: str, clock: Callable[[], float] = time.monotonic) -> None:
        retries = [ConnectionErrorRetryHandler(), _ShortWaits(2), ServerErrorRetryHandler(2)]
        self._client = WebClient(token, api_url, _TIMEOUT_SECONDS, retry_handlers=retries)
        self._clock = clock
        self._not_before: dict[str, float] = {}

    def post(self, channel: str, message: Message, thread: str | None = None) -> tuple[str, str]:
        """Returns the channel's id and the message's timestamp. A post in a thread shows in the channel too."""
        with self._calling("chat.postMessage"):
            posted = self._client.chat_postMessage(
                channel=channel,
                text=message.text,
                blocks=message.blocks,
                thread_ts=thread,
                reply_broadcast=thread is not None,
                mrkdwn=False,
                parse="none",
                unfurl_links=False,
                unfurl_media=False,
            )
        return posted["channel"], posted["ts"]

    def update(self, channel: str, ts: str, message: Message) -> None:
        with self._calling("chat.update"):
            self._client.chat_update(channel=channel, ts=ts, text=message.text, blocks=message.blocks, parse="none")

    def tell(self, channel: str, user: str, message: Message) -> None:
        with self._calling("chat.postEphemeral"):
            self._client.chat_postEphemeral(channel=channel, user=user, text=message.text, blocks=message.blocks)

    def members(self, group: str, workspace: str) -> frozenset[str]:
        """Slack needs the workspace with an organisation-wide token, and ignores it with any other."""
        with self._calling("usergroups.users.list"):
            return frozenset(self._client.usergroups_users_list(usergroup=group, team_id=workspace)["users"])

    @contextlib.contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        if (wait := self._not_before.get(method, 0) - self._clock()) > 0:
            raise HelmholdError(f"Slack wants no {method} for another {wait:.0f} s")
        try:
            yield
        except SlackApiError as error:
            response = error.response
            if response.status_code == 429:
                self._not_before[method] = self._clock() + _retry_after(response.headers)
            code = str(response.get("error")) if response.status_code == 200 else f"HTTP {response.status_code}"
            # If the body is not JSON, the library makes up an error code that quotes it, so only real codes are passed
            # on.
            if code.isidentifier() and code not in _PASSING:
                raise SlackRefused(method, code) from None
            raise HelmholdError(f"Slack could not take {method}: {code[:40]}") from None
        except _UNREACHABLE as error:
            raise HelmholdError(f"cannot reach Slack for {method} ({type(error).__name__})") from None


def respond(api_url: str, response_url: str, text: str) -> None:
    """Tell the person who clicked, and nobody else. It needs no token, and a failure is only logged."""
    try:
        if not is_slacks(api_url, response_url):
            log.warning("not replying to a click: its response_url is not on the host of HELMHOLD_SLACK_API_URL")
            return
        client = WebhookClient(response_url, _TIMEOUT_SECONDS)
        status = client.send(text=escaped(text), response_type="ephemeral", replace_original=False).status_code
        if status != 200:
            log.warning("Slack did not take the reply to a click: HTTP %s", status)
    except _UNREACHABLE as error:
        log.warning("cannot reach Slack to reply to a click (%s)", type(error).__name__)


def is_slacks(api_url: str, url: str) -> bool:
    """Slack's API is at slack.com, and its response URLs are at hooks.slack.com."""
    api, other = urlsplit(api_url), urlsplit(url)
    return other.scheme == api.scheme and other.netloc in (api.netloc, f"hooks.{api.netloc}")


def _retry_after(headers: Any) -> int:
    # A retry handler gets a list of values, and an error gets the value.
    found = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
    text = found if isinstance(found, str) else found[0]
    return int(text) if text.isdecimal() else 1
