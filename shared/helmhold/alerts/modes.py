"""The alert for a change between enforce mode and observe mode."""

from datetime import datetime

from helmhold.alerts.alert import Alert
from helmhold.alerts.updates import DAY, AlertUpdate
from helmhold.model.base import digest
from helmhold.model.events import ModeChanged
from helmhold.model.policy import Mode

MODE_CHANGED = "mode-changed"
_HEADLINES = {
    Mode.OBSERVE: "Protection is off. helmhold is in observe mode, where it reports uninstalls and stops none.",
    Mode.ENFORCE: "Protection is on. helmhold has gone from observe mode to enforce mode.",
}


def mode_update(cluster: str, change: ModeChanged, now: datetime) -> AlertUpdate | None:
    """None for an old change, which every restart finds again."""
    if now - change.at > DAY:
        return None
    facts = [("By", change.by), ("Gate", change.gate), ("At", f"{change.at:%Y-%m-%d %H:%M} UTC")]
    if change.mode == Mode.OBSERVE:
        facts.append(("Fix", "If this was not meant, stop that process and restart the one that enforces."))
    return AlertUpdate(
        key=digest("mode", cluster, change.at),
        cause=digest("mode", change.mode),
        cluster=cluster,
        rule=MODE_CHANGED,
        rank=(int(change.at.timestamp() * 1000),),
        status=change.mode,
        alert=Alert(f"{cluster}: mode-changed ({change.mode})", _HEADLINES[change.mode], tuple(facts)),
    )
