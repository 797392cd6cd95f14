"""The alert about messages that a fleet's hub or agent has given up on."""

from datetime import datetime

from helmhold.alerts.alert import Alert
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import digest, hour_of
from helmhold.model.events import SetAside, Topic

_RULE = "message-set-aside"
_LOST_ANSWER = "An answer from Slack did not reach its Hold. If the Hold still waits, answer again."
_LOST_NOTICE = "An alert or an audit entry may be missing. An open Hold is reported again by itself."


def set_aside_update(cluster: str, aside: SetAside, at: datetime) -> AlertUpdate:
    """One alert an hour for each cluster and topic, because what fails once usually fails many times."""
    facts = (
        ("What", aside.reason),
        ("Fix", f"Read message {aside.sequence} of the NATS stream {aside.stream}, and any that follow it."),
    )
    headline = _LOST_ANSWER if aside.came_on == Topic.DECISIONS else _LOST_NOTICE
    return AlertUpdate(
        key=digest(_RULE, cluster, aside.came_on == Topic.DECISIONS, hour_of(at)),
        cause=_RULE,
        cluster=cluster,
        rule=_RULE,
        status="nothing to answer",
        alert=Alert(f"{cluster}: {_RULE}", headline, facts),
    )
