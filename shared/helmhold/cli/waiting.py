"""Waiting for helmhold to act on a Hold."""

import time
from collections.abc import Callable

from helmhold.adapters.holds import Holds
from helmhold.cli.output import warn
from helmhold.model.errors import Refused
from helmhold.model.hold import Hold

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


def await_hold(
    holds: Holds, hold: Hold, is_ready: Callable[[Hold], bool], seconds: float = 10, insist: bool = False
) -> Hold:
    """The Hold once it is ready, or as it stands when the time is up.

    With `insist` it says what the Hold is waiting for meanwhile, and running out of time is an error.
    """
    started, told = time.monotonic(), None
    while not is_ready(hold):
        if (waited := time.monotonic() - started) > seconds:
            if insist:
                raise Refused(f"Hold {hold.id} is still {hold.state(holds.now())} ({told or 'is helmhold running?'})")
            break
        time.sleep(min(max(_FIRST_PAUSE, waited / 20), _LONGEST_PAUSE))
        if not (latest := holds.get(hold.id)):
            raise Refused(f"Hold {hold.id} no longer exists")
        hold = latest
        if insist and hold.status.blocked and hold.status.blocked != told:
            warn(told := hold.status.blocked)
    return hold
