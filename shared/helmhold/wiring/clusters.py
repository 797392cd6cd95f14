"""A client for a cluster. `scan` needs no other part, and importing the rest would be a tenth of its time."""

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.settings import Settings


def kube(settings: Settings) -> Kube:
    return Kube(connect(settings.context))
