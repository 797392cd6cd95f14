"""A local stand-in for Slack: the Web API with its limits, signed clicks, and Socket Mode.

    with Slack() as slack:
        ...                                     # start helmhold with `slack.env` among its variables
        slack.fail(429, 500)                    # the next two API calls get these answers
        message = slack.await_message("prod shop/db", "Nothing was deleted")
        slack.send(slack.click(message, "Uninstall the release"), to=approve_url)
        slack.await_message("prod shop/db", "Done")

`slack.messages` are the messages as they stand now, `slack.updates` every edit, `slack.replies` what only one
person was shown, and `slack.violations` the calls that broke a size limit. A `Message` never changes, so clicking
one that was fetched earlier is a stale click. For Socket Mode use `slack.socket_env`, and `send` with no address.
`slack.webhook_url` takes CloudEvents into `slack.pages`.
"""

import asyncio
import hashlib
import hmac
import itertools
import json
import threading
import time
import uuid
from collections import Counter, deque
from dataclasses import dataclass, replace
from urllib.parse import urlencode

import urllib3
from aiohttp import web

from helmhold.sandbox.processes import wait_for
from tests.support.slack_limits import RateLimits, objects_in, size_problem, texts_in

TEAM, CHANNEL, GROUP = "T0TEAM", "C0ALERTS", "S0ONCALL"
APPROVER, SECOND_APPROVER, BYSTANDER = "U0APPROVER", "U0SECOND", "U0BYSTANDER"
BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-stand-in", "xapp-stand-in", "stand-in-signing-secret"


@dataclass(frozen=True)
class Message:
    channel: str
    ts: str
    fallback: str
    blocks: list
    thread: str | None = None

    @property
    def text(self):
        """What a reader sees, leaving out the buttons."""
        return "\n".join(texts_in([block for block in self.blocks if block["type"] != "actions"])) or self.fallback

    @property
    def buttons(self):
        return list(objects_in(self.blocks, "button"))

    @property
    def labels(self):
        return [button["text"]["text"] for button in self.buttons]


@dataclass(frozen=True)
class Reply:
    user: str
    text: str


class Slack:
    def __init__(self):
        self.updates, self.replies, self.violations, self.pages, self.acknowledged = [], [], [], [], []
        self.calls, self.throttled = Counter(), Counter()
        self.group_members = []
        self.missing_channels = set()
        self.webhook_status = 200
        self.rates = RateLimits()
        self._messages, self._faults, self._sockets = {}, deque(), []
        self._stamps = itertools.count(1)
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        app = web.Application()
        app.router.add_post("/api/{method}", self._api)
        app.router.add_post("/actions/{user}", self._response_url)
        app.router.add_post("/webhook/{key}", self._webhook)
        app.router.add_get("/link", self._socket)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.webhook_url = f"{self.url}/webhook/stand-in-routing-key"
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def env(self):
        return {
            "HELMHOLD_SLACK_API_URL": f"{self.url}/api/",
            "HELMHOLD_SLACK_BOT_TOKEN": BOT_TOKEN,
            "HELMHOLD_SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "HELMHOLD_SLACK_TEAM": TEAM,
            "HELMHOLD_SLACK_CHANNEL": CHANNEL,
            "HELMHOLD_SLACK_APPROVERS": f"{APPROVER},{SECOND_APPROVER}",
        }

    @property
    def socket_env(self):
        return self.env | {"HELMHOLD_SLACK_APP_TOKEN": APP_TOKEN}

    @property
    def messages(self):
        return list(self._messages.values())

    def find(self, *parts):
        return [message for message in self.messages if all(part in message.text for part in parts)]

    def await_message(self, *parts, timeout=90):
        return wait_for(lambda: self.find(*parts), f"a Slack message with {parts}", timeout)[-1]

    def await_reply(self, part, timeout=90):
        return wait_for(lambda: [each for each in self.replies if part in each.text], f"the reply {part!r}", timeout)[
            -1
        ]

    def delete(self, message):
        del self._messages[message.channel, message.ts]

    def fail(self, *answers, retry_after=1):
        """Answer the next API calls with these HTTP statuses or Slack error codes."""
        self._faults.extend((answer, retry_after) for answer in answers)

    def click(self, message, label, user=APPROVER, team=TEAM, beside=""):
        """The payload for the first button with `label` in its name, after the first block that says `beside`."""
        blocks = itertools.dropwhile(lambda block: beside not in "".join(texts_in(block)), message.blocks)
        found = [(b, e) for b in blocks for e in objects_in(b, "button") if label in e["text"]["text"]]
        assert found, f"no button {label!r} among {message.labels}"
        (block, button), now = found[0], self._messages.get((message.channel, message.ts), message)
        action = {key: button[key] for key in ("type", "action_id", "text", "value")}
        return {
            "type": "block_actions",
            "team": {"id": team},
            "user": {"id": user, "username": user.lower(), "team_id": team},
            "channel": {"id": message.channel},
            "container": {"type": "message", "channel_id": message.channel, "message_ts": message.ts},
            # The worst case: the button is the one that was seen, and the message is as it stands now.
            "message": {"type": "message", "ts": now.ts, "text": now.fallback, "blocks": now.blocks},
            "trigger_id": uuid.uuid4().hex,
            "response_url": f"{self.url}/actions/{user}",
            "actions": [action | {"block_id": block.get("block_id", "auto"), "action_ts": f"{time.time():.6f}"}],
        }

    def sign(self, payload, secret=SIGNING_SECRET, age=0):
        """The body and headers of the request, signed without the library under test."""
        body, stamp = urlencode({"payload": json.dumps(payload)}), str(int(time.time() - age))
        signature = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256).hexdigest()
        return body, {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={signature}",
        }

    def send(self, payload, to=None, **signing):
        """Deliver a click, and return the HTTP status. Sending a payload twice is a replay."""
        if to:
            body, headers = self.sign(payload, **signing)
            return urllib3.request("POST", to, body=body, headers=headers, retries=False, timeout=30).status
        envelope = {"type": "interactive", "envelope_id": uuid.uuid4().hex, "payload": payload}
        self._run(self.await_socket().send_json(envelope))
        wait_for(lambda: envelope["envelope_id"] in self.acknowledged, "the acknowledgement", 30)
        return 200

    def await_socket(self, number=1):
        """Wait for the app's first connection, or a later one, and return the newest."""
        return wait_for(lambda: self._sockets[number - 1 :], "a Socket Mode connection", 90)[-1]

    def refresh_socket(self):
        """Ask the app to connect again, as Slack does every few hours."""
        socket, count = self.await_socket(), len(self._sockets)
        self._run(socket.send_json({"type": "disconnect", "reason": "refresh_requested"}))
        self.await_socket(count + 1)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _api(self, request):
        method = request.match_info["method"]
        args = await request.json() if request.content_type == "application/json" else dict(await request.post())
        self.calls[method] += 1
        fault, wait = self._faults.popleft() if self._faults else (None, 0)
        if not fault and (wait := self.rates.wait(method, args.get("channel"))):
            self.throttled[method] += 1
            fault = 429
        if fault == 429:
            return web.json_response(_error("ratelimited"), status=429, headers={"Retry-After": str(wait)})
        if isinstance(fault, int):
            return web.Response(status=fault, text="<html>Server Error</html>")
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers.get("Authorization") != f"Bearer {token}":
            fault = "invalid_auth"
        return web.json_response(_error(fault) if fault else self._call(method, args))

    def _call(self, method, args):
        channel, text, blocks = args.get("channel"), args.get("text", ""), args.get("blocks")
        if channel in self.missing_channels:
            return _error("channel_not_found")
        if method.startswith("chat.") and (problem := size_problem(text, blocks or [])):
            self.violations.append(problem)
            return _error(problem[0])
        match method:
            case "chat.postMessage":
                # Slack takes a channel's name here, and only its id in later calls.
                channel = f"C0{channel[1:].upper()}" if channel.startswith("#") else channel
                ts = f"1700000000.{next(self._stamps):06}"
                self._messages[channel, ts] = Message(channel, ts, text, blocks or [], args.get("thread_ts"))
                return {"ok": True, "channel": channel, "ts": ts}
            case "chat.update":
                if not (old := self._messages.get((channel, args["ts"]))):
                    return _error("message_not_found")
                new = replace(old, fallback=text, blocks=old.blocks if blocks is None else blocks)
                self._messages[channel, old.ts] = new
                self.updates.append(new)
                return {"ok": True, "channel": channel, "ts": old.ts}
            case "chat.postEphemeral":
                self.replies.append(Reply(args["user"], "\n".join(texts_in(blocks or [])) or text))
                return {"ok": True}
            case "usergroups.users.list" if not args.get("team_id"):
                # As with an organisation-wide token.
                return _error("missing_argument")
            case "usergroups.users.list":
                return (
                    {"ok": True, "users": self.group_members}
                    if args["usergroup"] == GROUP
                    else _error("no_such_subteam")
                )
            case "apps.connections.open":
                return {"ok": True, "url": f"{self.url.replace('http', 'ws')}/link?ticket={uuid.uuid4().hex}"}
        return _error("unknown_method")

    async def _response_url(self, request):
        body = await request.json()
        if body.get("replace_original") is not False or body.get("response_type") != "ephemeral":
            self.violations.append(("replaced_original", "a reply would replace the alert, or be shown to everyone"))
        self.replies.append(Reply(request.match_info["user"], body["text"]))
        return web.Response(text="ok")

    async def _webhook(self, request):
        if self.webhook_status == 200 and request.content_type == "application/cloudevents+json":
            self.pages.append(await request.json())
        return web.Response(status=self.webhook_status)

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self._sockets.append(socket)
        async for frame in socket:
            if frame.type == web.WSMsgType.TEXT:
                self.acknowledged.append(frame.json()["envelope_id"])
        return socket


def _error(code):
    return {"ok": False, "error": code}
