"""A time by which all the requests that one piece of work makes have to be over."""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

from helmhold.model.errors import HelmholdError

_ENDS: ContextVar[float | None] = ContextVar("deadline", default=None)


class OutOfTime(HelmholdError):
    def __init__(self) -> None:
        super().__init__("the API server did not answer helmhold in time")


@contextlib.contextmanager
def deadline(ends: float) -> Iterator[None]:
    """`ends` is on the monotonic clock."""
    token = _ENDS.set(ends)
    try:
        yield
    finally:
        _ENDS.reset(token)


def seconds_left(after_waiting: float = 0) -> float | None:
    """None outside a deadline. Raises if no time would be left."""
    if (ends := _ENDS.get()) is None:
        return None
    if (left := ends - time.monotonic() - after_waiting) <= 0:
        raise OutOfTime
    return left
