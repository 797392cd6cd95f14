"""How an Intent stands, for `kubectl get intents`."""

from collections.abc import Collection, Sequence
from datetime import datetime

from helmhold.holds.intents import has_outlived_its_hold, spent_uses
from helmhold.model.hold import Hold
from helmhold.model.intent_state import IntentState, IntentStatus, WrittenIntent
from helmhold.model.text import printable


def status_of(
    written: WrittenIntent | None, installs: Collection[str], used_by: Sequence[Hold], now: datetime
) -> IntentStatus:
    """`installs` are those that have the release's name now, and `used_by` the Holds that have had any Intent's yes."""
    if not written:
        return IntentStatus(state=IntentState.EXPIRED, message="helmhold did not see who wrote it. Apply it again.")
    writer, intent = printable(written.writing.by), written.intent
    release = f"release{' or object' if intent.spec.own_kinds else ''} {intent.release_namespace}/{intent.spec.release}"
    spent = sorted(spent_uses(written, used_by, now), key=lambda each: each[1].at)
    first = next((hold.id for hold, _ in spent), None)
    if hold := written.answered if has_outlived_its_hold(written, used_by) else first:
        return IntentStatus(state=IntentState.USED, message=f"It answered Hold {hold}.", writer=writer, hold=hold)
    if intent.has_expired(now):
        state, message = IntentState.EXPIRED, "Its time ran out."
    elif not written.writing.installs:
        state, message = IntentState.EXPIRED, f"There was no {release} when it was written."
    elif set(installs).isdisjoint(written.writing.installs):
        state, message = IntentState.EXPIRED, f"The install of {release} that it was written for has gone."
    else:
        state, message = IntentState.WAITING, f"It answers when the change to {release} is attempted."
    return IntentStatus(state=state, message=message, writer=writer)
