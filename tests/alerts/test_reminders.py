"""A Hold that is asked again starts its reminders afresh."""

from datetime import timedelta

from helmhold.adapters.store import Store
from helmhold.alerts.notify.once import Feed
from helmhold.alerts.updates import hold_update
from helmhold.model.hold import Refusal
from tests.support.builders import NOW, hold
from tests.support.table import situations

LATER = NOW + timedelta(days=3)
SECURED = {"round": 2, "pause": "not-needed", "snapshot": "abc"}


@situations(
    ("last_attempt", "status"),
    {
        "just reopened": (LATER, SECURED),
        "retried since": (LATER + timedelta(minutes=20), SECURED | {"openedAt": LATER}),
    },
)
def test_reminders_count_from_the_new_round(last_attempt, status):
    reopened = hold(answer=None, round=2, status=status, last_refusal=Refusal(at=last_attempt, by="deployer"))
    sent, now = [], LATER + timedelta(minutes=29)
    feed = Feed(
        "pager", Store("memory:///"), lambda _, reminder: sent.append(reminder), lambda: now, timedelta(minutes=30)
    )
    feed.tell(hold_update("prod", reopened, now))
    now += timedelta(minutes=2)
    feed.tell(hold_update("prod", reopened, now))
    assert sent == [0, 1]
