"""What the package's metadata says of this installation."""

from functools import cache


@cache
def version() -> str:
    # This is imported late, because it is slow to load and most commands never ask.
    from importlib import metadata

    try:
        return metadata.version("helmhold")
    except metadata.PackageNotFoundError:
        return "unknown"


def published_runbook() -> str | None:
    """The release workflow notes the address in its own repository. A build from source has none."""
    from importlib import metadata

    own = next(iter(metadata.distributions(name="helmhold")), None)
    links = (each.partition(", ") for each in (own.metadata.get_all("Project-URL") if own else None) or ())
    return next((str(url) for label, _, url in links if label == "Runbook"), None)
