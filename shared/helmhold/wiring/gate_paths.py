"""How each kind of gate learns the secret path of its webhooks."""

import threading

from helmhold.adapters.gate_paths import AcceptedPaths, IsOurs, PathRenewal
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.settings import Settings

# An admission request may be waiting for the read.
_READ_SECONDS = 3


def renewed_paths(settings: Settings, is_ours: IsOurs, stopping: threading.Event) -> AcceptedPaths:
    """For a process that registers its own webhooks. It starts the thread that renews their path."""
    kube = _kube(settings)
    accepted = AcceptedPaths(kube, is_ours)
    renewal = PathRenewal(kube, accepted, settings.path_renewal_seconds, settings.path_overlap_seconds)
    threading.Thread(target=renewal.run, args=(stopping,), name="webhook-path", daemon=True).start()
    return accepted


def followed_paths(settings: Settings) -> AcceptedPaths:
    """For the function, which registers nothing, and gets no CPU between requests."""
    return AcceptedPaths(_kube(settings), is_ours=lambda _: False, good_for=settings.path_overlap_seconds)


def _kube(settings: Settings) -> Kube:
    return Kube(connect(settings.context), _READ_SECONDS, connections=2)
