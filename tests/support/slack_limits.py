"""The size and rate limits that the Slack stand-in enforces."""

import math
import time

# Calls a second, and the burst that is let through. Slack publishes the rates, and not the bursts.
_RATES = {
    "chat.postMessage": (1, 5),
    "chat.update": (50 / 60, 25),
    "chat.postEphemeral": (100 / 60, 25),
    "usergroups.users.list": (20 / 60, 10),
}
_DIALOG = {"title": 100, "text": 300, "confirm": 30, "deny": 30}


class RateLimits:
    def __init__(self):
        # A test that moves helmhold's clock sets this to the same clock.
        self.clock = time.monotonic
        self._buckets = {}

    def wait(self, method, channel):
        """Zero if the call may go ahead, or else the value of Retry-After."""
        if method not in _RATES:
            return 0
        (rate, burst), now = _RATES[method], self.clock()
        key = (method, channel if method == "chat.postMessage" else None)
        tokens, then = self._buckets.get(key, (burst, now))
        tokens = min(burst, tokens + (now - then) * rate)
        self._buckets[key] = (tokens - 1 if tokens >= 1 else tokens, now)
        return 0 if tokens >= 1 else math.ceil((1 - tokens) / rate)


def objects_in(value, *types):
    if isinstance(value, dict):
        if value.get("type") in types:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from objects_in(each, *types)


def texts_in(value):
    return [each["text"] for each in objects_in(value, "plain_text", "mrkdwn")]


def size_problem(text, blocks):
    """Slack's error code and the reason for it, or None."""
    if len(text) > 4000:
        return "msg_too_long", "text"
    # Undocumented: https://github.com/slackapi/bolt-js/issues/2509
    if sum(map(len, texts_in(blocks))) > 12_000:
        return "msg_blocks_too_long", "the text of all blocks"
    for what, value, limit in _measures(blocks):
        if not 0 < len(value) <= limit:
            return "invalid_blocks", f"{what} has length {len(value)}"
    ids = [[block["block_id"] for block in blocks if "block_id" in block]]
    ids += [[button["action_id"] for button in objects_in(block, "button")] for block in blocks]
    return ("invalid_blocks", "an id is repeated") if any(len(set(each)) < len(each) for each in ids) else None


def _measures(blocks):
    if blocks:
        yield "blocks", blocks, 50
    for text in texts_in(blocks):
        yield "text", text, 3000
    for block in blocks:
        if "block_id" in block:
            yield "block_id", block["block_id"], 255
        if block["type"] == "header":
            yield "header", block["text"]["text"], 150
        if "elements" in block:
            yield block["type"], block["elements"], 25 if block["type"] == "actions" else 10
    for button in objects_in(blocks, "button"):
        yield "button text", button["text"]["text"], 75
        yield "button value", button["value"], 2000
        yield "action_id", button["action_id"], 255
        for part, limit in _DIALOG.items() if "confirm" in button else ():
            yield f"dialog {part}", button["confirm"][part]["text"], limit
