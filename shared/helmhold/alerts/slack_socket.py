"""Socket Mode: clicks arrive over a WebSocket that we open, so nothing has to be reachable from outside."""

import logging
import threading
from collections.abc import Callable
from http.client import HTTPException

from slack_sdk import WebClient
from slack_sdk.errors import SlackClientError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from helmhold.model.base import Json
from helmhold.model.errors import HelmholdError

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 60


def listen(app_token: str, api_url: str, on_interaction: Callable[[Json], None], stop: threading.Event) -> None:
    """Blocks until `stop` is set."""

    def receive(client: BaseSocketModeClient, request: SocketModeRequest) -> None:
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        try:
            if request.type == "interactive":
                on_interaction(request.payload)
        except HelmholdError as error:
            log.warning("approve: %s", error)

    client = SocketModeClient(app_token, web_client=WebClient(base_url=api_url, timeout=10), concurrency=4)
    client.socket_mode_request_listeners.append(receive)
    try:
        _connect(client, stop)
        stop.wait()
    finally:
        client.close()


def _connect(client: SocketModeClient, stop: threading.Event) -> None:
    """The library reconnects by itself, but only once it has had a connection."""
    pause = 0.5
    while not stop.is_set():
        try:
            client.connect()
            return
        except (SlackClientError, OSError, HTTPException, ValueError, KeyError) as error:
            log.warning("cannot open Socket Mode (%s), so Slack's buttons do not work yet", type(error).__name__)
        stop.wait(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
