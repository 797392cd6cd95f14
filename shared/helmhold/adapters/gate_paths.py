"""Follows and renews the secret paths of the webhooks. Any replica may write, because each write names what it read."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable

from helmhold.adapters.kubernetes import Conflict, Kube, NotFound
from helmhold.adapters.path_secret import accepted_digests, digest_of, listed_digests, registered_digests, upkeep
from helmhold.adapters.registration import live_webhooks, renew_path, set_accepted_paths
from helmhold.model.base import Json
from helmhold.model.errors import HelmholdError

log = logging.getLogger(__name__)

IsOurs = Callable[[Json], bool]

# Callers who do not know the path cannot make us read the webhooks more often than this.
_SECONDS_BETWEEN_READS = 0.25
_CHECKS_PER_OVERLAP = 6


class AcceptedPaths:
    """What the webhook configurations said when they were last read.

    A process that has no thread to call `read` gives `good_for`, the seconds after which a request reads them again.
    """

    def __init__(self, kube: Kube, is_ours: IsOurs, good_for: float = math.inf) -> None:
        self._kube = kube
        self._is_ours = is_ours
        self._good_for = good_for
        self._digests: frozenset[str] = frozenset()
        self._read_began = -math.inf
        self._reading = threading.RLock()

    def knows(self, path: str) -> bool:
        """Never blocks."""
        return digest_of(path) in self._digests

    def accepts(self, path: str) -> bool:
        """Another replica may just have registered the path, so a no rests on a read that began after the question."""
        asked = time.monotonic()
        if self.knows(path) and asked - self._read_began < self._good_for:
            return True
        with self._reading:
            if self._read_began <= asked:
                time.sleep(max(0, self._read_began + _SECONDS_BETWEEN_READS - time.monotonic()))
                try:
                    self.read()
                except HelmholdError as error:
                    log.warning("gate: cannot read which path is registered: %s", error)
        return self.knows(path)

    def read(self) -> list[Json]:
        """Returns the configurations that lead to this gate."""
        with self._reading:
            self._read_began = time.monotonic()
            configurations = live_webhooks(self._kube)
            self._digests = frozenset().union(*(accepted_digests(each, self._is_ours(each)) for each in configurations))
        return [each for each in configurations if self._is_ours(each)]


class PathRenewal:
    """A failed call shows the path to whoever made the request, so no path stays in use for long."""

    def __init__(self, kube: Kube, accepted: AcceptedPaths, lifetime: float, overlap: float) -> None:
        self._kube = kube
        self._accepted = accepted
        self._lifetime = lifetime
        self._overlap = overlap
        # For each kind of configuration: since when each digest has been registered (True) or only listed (False).
        self._since: dict[str, dict[tuple[str, bool], float]] = {}

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                for configuration in self._accepted.read():
                    # Another replica came first, or the webhooks were removed.
                    with contextlib.suppress(Conflict, NotFound):
                        self._tend(configuration)
            except Exception as error:
                log.warning("webhook path: %s", error, exc_info=not isinstance(error, HelmholdError))
            stopping.wait(self._overlap / _CHECKS_PER_OVERLAP)

    def _tend(self, configuration: Json) -> None:
        now, before = time.monotonic(), self._since.get(configuration["kind"], {})
        registered, listed = registered_digests(configuration), listed_digests(configuration)
        states = {(digest, digest in registered) for digest in (*registered, *listed)}
        since = self._since[configuration["kind"]] = {state: before.get(state, now) for state in states}
        due = upkeep(
            registered={digest: now - since[digest, True] for digest in registered},
            replaced={digest: now - since[digest, False] for digest in listed if digest not in registered},
            lifetime=self._lifetime,
            overlap=self._overlap,
        )
        if due.renew:
            renew_path(self._kube, configuration)
        elif due.retire:
            set_accepted_paths(self._kube, configuration, [digest for digest in listed if digest not in due.retire])
        else:
            return
        self._accepted.read()
