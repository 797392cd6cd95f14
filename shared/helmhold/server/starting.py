"""Shortens a function's cold start, which is mostly imports."""

import contextlib
import gc
import os
from collections.abc import Iterator


@contextlib.contextmanager
def quick_start() -> Iterator[None]:
    """Imports make many objects and next to no garbage, so collecting in between only costs time."""
    # Pydantic would otherwise read the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()
    try:
        yield
    finally:
        # This also keeps the server's forked worker from copying every page that a collection would visit.
        gc.freeze()
        gc.enable()
