"""The version of this installation."""

from functools import cache


@cache
def version() -> str:
    # This is imported late, because it is slow to load and most commands never ask.
    from importlib import metadata

    try:
        return metadata.version("helmhold")
    except metadata.PackageNotFoundError:
        return "unknown"
