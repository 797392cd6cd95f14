"""Shortens a function's cold start, which is mostly imports."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def quick_start() -> Iterator[None]:
    """Imports make many objects and next to no garbage, so collecting in between only costs time."""
    gc.disable()
    try:
        yield
    finally:
        # This also keeps the server's forked worker from copying every page that a collection would visit.
        gc.freeze()
        gc.enable()
