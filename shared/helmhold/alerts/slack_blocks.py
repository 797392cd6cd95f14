"""Block Kit pieces that stay within Slack's limits.

All text is `plain_text`, in which Slack parses no mentions, links or formatting. Names from a cluster can say anything.
"""

from collections.abc import Iterable

from helmhold.alerts.message import Message, clip, escaped
from helmhold.model.base import Json
from helmhold.model.decision import Answer

MAX_SECTION = 3000
_DIALOG_VERBS = {
    Answer.APPROVE: "Go ahead",
    Answer.HAND_OVER: "Hand over",
    Answer.MIGRATE: "Migrate",
    Answer.RESUME: "Unpause",
    Answer.UNDO: "Undo",
}


def plain_message(text: str) -> Message:
    return Message(escaped(text), [section([clip(text, MAX_SECTION)])])


def header(text: str) -> Json:
    return {"type": "header", "text": _plain(clip(text, 150))}


def section(lines: Iterable[str], limit: int = MAX_SECTION) -> Json:
    text = "\n".join(lines)
    return {"type": "section", "text": _plain(text if len(text) <= limit else f"{text[: limit - 1]}…")}


def footer(lines: Iterable[str]) -> Json:
    return {"type": "context", "elements": [_plain(clip(line, 250)) for line in lines]}


def actions(buttons: Iterable[Json]) -> Json:
    return {"type": "actions", "elements": list(buttons)}


def button(answer: Answer, label: str, value: str, warning: str) -> Json:
    """An answer that cannot be taken back has a `warning`, which is shown in a dialog."""
    made: Json = {"type": "button", "action_id": str(answer), "text": _plain(clip(label, 75)), "value": value}
    if warning and answer in _DIALOG_VERBS:
        made["confirm"] = {
            "title": _plain(f"{clip(label, 99)}?"),
            "text": _plain(clip(warning, 300)),
            "confirm": _plain(_DIALOG_VERBS[answer]),
            "deny": _plain("Cancel"),
            "style": "danger",
        }
    styles = {Answer.APPROVE: "danger", Answer.REJECT: "primary"}
    return made | {"style": styles[answer]} if answer in styles else made


def _plain(text: str) -> Json:
    # Otherwise the middle of system:serviceaccount:flux:x can turn into an emoji.
    return {"type": "plain_text", "text": text or " ", "emoji": False}
