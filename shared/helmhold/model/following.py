"""When a watch counts as alive."""

from datetime import datetime, timedelta

_GOOD_FOR = timedelta(seconds=20)


def is_following(current_at: datetime, now: datetime) -> bool:
    return now - current_at < _GOOD_FOR
