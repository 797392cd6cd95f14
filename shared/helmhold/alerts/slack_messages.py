"""How a page reads on a phone: where and what, whether anything is lost, the stakes, who tried, the fix."""

import math
from collections.abc import Iterable, Sequence
from datetime import timedelta

from helmhold.alerts import slack_blocks as blocks
from helmhold.alerts.alert import NO_VOLUME_DATA
from helmhold.alerts.consequences import KEEP_THE_REST, UNDO
from helmhold.alerts.message import Message, clip, escaped
from helmhold.alerts.pages import FEW, full_name, row_names, targets_of
from helmhold.alerts.quorums import AGREED, TAKES
from helmhold.alerts.slack_blocks import MAX_SECTION
from helmhold.alerts.targets import MAX_CARRIERS, pack
from helmhold.alerts.updates import LOST, AlertUpdate
from helmhold.model.base import Json
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.text import counted, rough_duration

_FIRST = ("At stake", "In use", "Who", "What")
# How many different lines of each kind a message about many things shows.
_SHARED_FACTS = {
    "At stake": 5,
    "In use": 2,
    "Who": 2,
    "What": 1,
    "Rename": 1,
    "Last seen": 1,
    "Fix": 1,
    "Undo": 1,
    "Blocked": 1,
    "Remote": 1,
    AGREED: 2,
    TAKES: 1,
    "Answer": 2,
}
_LONG_FACTS = ("Fix", "Undo", "In use", "Rename")
# The safe answers come first, where a thumb lands.
_BUTTON_ORDER = (Answer.MIGRATE, Answer.REJECT, Answer.RESUME, Answer.HAND_OVER, Answer.APPROVE, Answer.UNDO)
# `migrate` has none, because its button has to say which release gets the data.
_MIXED_LABELS = {
    Answer.APPROVE: "Delete what is at stake",
    Answer.REJECT: "Keep everything",
    Answer.RESUME: "Unpause to fix forward",
    Answer.HAND_OVER: "Remove the managers, keep the releases",
    Answer.UNDO: UNDO,
}


def page_message(rows: Sequence[AlertUpdate]) -> Message:
    rows = sorted(rows, key=_reading_order)
    title, headline = _title(rows), _headline(rows)
    body = _one(rows[0]) if len(rows) == 1 else _few(rows) if len(rows) <= FEW else _many(rows)
    text = escaped(f"{title}. {headline}")
    return Message(text, [blocks.header(title), blocks.section([headline]), *body, *_footer(rows)])


def reminder_message(waiting: Sequence[AlertUpdate], waited: timedelta) -> Message:
    return blocks.plain_message(
        f"{_title(waiting)} is still unanswered after {rough_duration(waited)}, and stays held."
    )


def smaller(message: Message) -> Message | None:
    """What to try when Slack refuses a message's blocks: first without buttons, then one line."""
    note = "Slack refused the full alert: answer with the CLI, starting from `helmhold holds`."
    if any(block["type"] == "actions" for block in message.blocks):
        kept = ({k: v for k, v in b.items() if k != "block_id"} for b in message.blocks if b["type"] != "actions")
        return Message(message.text, [*kept, blocks.footer([note])])
    return Message(f"{message.text} {note}", []) if message.blocks else None


def _reading_order(row: AlertUpdate) -> tuple[bool, bool, str, str, str]:
    # The buttons of a long list answer its first status, and an open question comes before an Undo.
    return not row.needs_person, not _offers(row).keys() - {Answer.UNDO}, row.status, row.cluster, row.subject


def _title(rows: Sequence[AlertUpdate]) -> str:
    clusters, subjects, first = {row.cluster for row in rows}, {row.subject for row in rows}, rows[0]
    where = clip(first.cluster, 50) if len(clusters) == 1 else counted(len(clusters), "cluster")
    what = clip(first.subject, 65) if len(subjects) == 1 else counted(len(subjects), "release")
    return f"{where} {what}".rstrip() + f": {first.rule}"


def _headline(rows: Sequence[AlertUpdate]) -> str:
    if len({row.alert.headline for row in rows}) == 1:
        return clip(rows[0].alert.headline, 600)
    statuses = sorted(_by_status(rows).items(), key=lambda each: each[0] != LOST)
    return "; ".join(f"{len(members)} {status}" for status, members in statuses) + "."


def _one(row: AlertUpdate) -> list[Json]:
    facts = row.alert.facts
    stakes, in_use, who, what = (
        [f"{label}: {clip(text, 400)}" for name, text in facts if name == label] for label in _FIRST
    )
    fix = [f"Fix: {clip(text, 1500)}" for label, text in facts if label == "Fix"]
    rest = [f"{label}: {clip(text, 500)}" for label, text in facts if label not in (*_FIRST, "Fix")]
    sections = [blocks.section(lines) for lines in (stakes + in_use, who + what + fix) if lines]
    return [*sections, *_buttons([row]), *([blocks.section(rest)] if rest else [])]


def _few(rows: Sequence[AlertUpdate]) -> list[Json]:
    made = []
    for row in rows:
        lines = [f"{full_name(row)} ({row.status})", clip(row.alert.headline, 200), *_shared_facts([row])]
        made += [{"type": "divider"}, blocks.section(lines, 1900), *_buttons([row])]
    lead = next(iter(_by_status(rows).values()))
    if len(lead) > 1 and (bulk := _buttons(lead)):
        made += [{"type": "divider"}, blocks.section([f"For the {len(lead)} that are {lead[0].status}:"]), *bulk]
    return made


def _many(rows: Sequence[AlertUpdate]) -> list[Json]:
    """The names under each status. The buttons answer the first of those lists, and stand right above it."""
    names = dict(zip((row.key for row in rows), row_names(rows), strict=True))
    made = [blocks.section(facts, 2000)] if (facts := _shared_facts(rows)) else []
    for index, (status, members) in enumerate(_by_status(rows).items()):
        heading = f"{status.capitalize()} ({len(members)})."
        if len(members) < len(rows) and len({row.alert.headline for row in members}) == 1:
            heading += f" {clip(members[0].alert.headline, 90)}"
        buttons = _buttons(members) if index == 0 else []
        carriers = pack(targets_of(members)).carriers if buttons else []
        listed = [names[row.key] for row in members]
        if buttons:
            made += [*buttons, *_listing(f"{heading} The buttons answer exactly these:", listed, carriers)]
        else:
            made += _listing(heading, listed, [])
    return made


def _listing(heading: str, names: Sequence[str], carriers: Sequence[str]) -> list[Json]:
    """At least one block for each carrier."""
    size = math.ceil(len(names) / max(1, len(carriers)))
    parts, count = [f"{heading}\n"], 0
    for name in names:
        if count == size or len(parts[-1]) + len(name) + 2 > MAX_SECTION:
            parts, count = [*parts, ""], 0
        parts[-1] += f", {name}" if count else name
        count += 1
    made = [blocks.section([part]) for part in parts]
    made += [{"type": "divider"} for _ in range(len(carriers) - len(made))]
    for block, carrier in zip(made, carriers, strict=False):
        block["block_id"] = carrier
    return made


def _shared_facts(rows: Sequence[AlertUpdate]) -> list[str]:
    total = sum(row.data_objects for row in rows)
    lines = [f"At stake: {counted(total, 'data object')} in all"] if total and len(rows) > 1 else []
    for label, limit in _SHARED_FACTS.items():
        texts = list(dict.fromkeys(text for row in rows for name, text in row.alert.facts if name == label))
        shown = [f"{label}: {clip(text, 400 if label in _LONG_FACTS else 150)}" for text in texts[:limit]]
        if len(texts) > limit:
            shown[-1] += f" (and {len(texts) - limit} more)"
        lines += shown
    return lines


def _buttons(rows: Sequence[AlertUpdate]) -> list[Json]:
    """One button for each answer that all of these rows can take."""
    offers = [_offers(row) for row in rows]
    packed, buttons = pack(targets_of(rows)), []
    for answer in (answer for answer in _BUTTON_ORDER if all(answer in offered for offered in offers)):
        labels = {offered[answer] for offered in offers}
        mixed = KEEP_THE_REST if KEEP_THE_REST in labels else _MIXED_LABELS.get(answer)
        if not (label := labels.pop() if len(labels) == 1 else mixed):
            continue
        label = f"{clip(label, 60)} (all {len(rows)})" if len(rows) > 1 else label
        buttons.append(blocks.button(answer, label, packed.value, _warning(rows, answer)))
    return [blocks.actions(buttons)] if buttons and len(packed.carriers) <= MAX_CARRIERS else []


def _offers(row: AlertUpdate) -> dict[Answer, str]:
    if row.question and row.question.can_be_undone:
        return {Answer.UNDO: UNDO}
    takes = row.question.answers if row.question else ()
    return {choice.answer: choice.consequence for choice in row.alert.choices if choice.answer in takes}


def _warning(rows: Sequence[AlertUpdate], answer: Answer) -> str:
    if answer == Answer.UNDO:
        return (
            f"{_title(rows)}. This brings back what was removed, on its old volumes, and replaces nothing. "
            "If a part cannot come back, you are shown the plan and asked again."
        )
    if all(row.rule in (Rule.UNDO, Rule.REWIND) for row in rows):
        return f"{_title(rows)}. helmhold carries out the plan in this message."
    if answer == Answer.MIGRATE:
        return (
            f"{_offers(rows[0])[answer]}. {_title(rows)}. Pods restart if names change. "
            "`helmhold migrate ID --dry-run` shows the plan first."
        )
    if answer == Answer.RESUME:
        note = max((row.question.resume_warning for row in rows if row.question), default="")
        return note and f"{_title(rows)}. {note}"
    if answer == Answer.HAND_OVER:
        note = next((row.question.hand_over_warning for row in rows if row.question), "")
        return f"{_title(rows)}. {note or 'Nothing will manage what is kept.'}"
    total = sum(row.data_objects for row in rows)
    loss = f"{counted(total, 'data object')} at stake. " if total else ""
    outlooks = {row.question.undo for row in rows if row.question}
    in_use = next((f"{row.question.in_use} " for row in rows if row.question and row.question.in_use), "")
    if not all(outlooks):
        return f"{in_use}{_title(rows)}. {loss}This cannot be undone. {NO_VOLUME_DATA}"
    # The dialog takes 300 characters, and what cannot come back matters more than the title above it.
    outlook = outlooks.pop() if len(outlooks) == 1 else "What can be undone differs; `helmhold show` says it for each."
    if "Cannot come back" in outlook:
        return f"{outlook} {in_use}{_title(rows)}. {loss}"
    return f"{in_use}{outlook} {_title(rows)}. {loss}"


def _footer(rows: Sequence[AlertUpdate]) -> list[Json]:
    # Apart from the facts, so that no cut to fit can take it away.
    lines = [f"Snapshots hold Helm history and objects. {NO_VOLUME_DATA}"] if rows[0].subject else []
    if holds := [row.question.hold for row in rows if row.question]:
        lines.append(f"In a terminal: helmhold show {holds[0]}" if len(holds) == 1 else "One by one: helmhold holds")
    return [blocks.footer(lines)] if lines else []


def _by_status(rows: Iterable[AlertUpdate]) -> dict[str, list[AlertUpdate]]:
    found: dict[str, list[AlertUpdate]] = {}
    for row in rows:
        found.setdefault(row.status, []).append(row)
    return found
