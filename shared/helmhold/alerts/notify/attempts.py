"""One outlet, channel or cluster that fails must not keep back the others."""

import logging
from collections.abc import Callable, Iterable

from helmhold.model.errors import BadInput, HelmholdError

log = logging.getLogger(__name__)


def attempt_all(steps: Iterable[Callable[[], object]]) -> None:
    """Run every step, then raise one of the failures. A retryable one is preferred, so that the event is retried."""
    failures: dict[str, HelmholdError] = {}
    for step in steps:
        try:
            step()
        except HelmholdError as error:
            failures[str(error)] = error
    if failures:
        first, *others = sorted(failures.values(), key=lambda error: isinstance(error, BadInput))
        for other in others:
            log.warning("notify: %s", other)
        raise first
