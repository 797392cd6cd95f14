"""Builds a client for a cluster. It has its own module so that `scan` starts without importing the other parts."""

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Kube
from helmhold.settings import Settings


def kube(settings: Settings) -> Kube:
    return Kube(connect(settings.context))
