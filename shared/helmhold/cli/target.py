"""Every command that changes something starts here, so that a person in the wrong cluster sees it in time."""

from typing import Annotated

import typer

from helmhold.adapters.kubeconfig import Connection, connect
from helmhold.adapters.kubernetes import Kube
from helmhold.cli.output import warn
from helmhold.model.errors import BadInput
from helmhold.settings import Settings

Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Its namespace. Default: the context's.")]


def name_cluster(name: str, where: str) -> None:
    """On stderr, which leaves stdout to the result."""
    warn(f"Cluster: {name} ({where})")


def named_connection(settings: Settings) -> Connection:
    connection = connect(settings.context)
    impersonated = f", as {connection.acts_as}" if connection.acts_as else ""
    name_cluster(connection.context, connection.cluster.server + impersonated)
    return connection


def cluster_to_change(settings: Settings) -> Kube:
    return Kube(named_connection(settings))


def chosen_namespace(kube: Kube, given: str | None) -> str:
    if given is None:
        warn(f"Namespace: {kube.namespace}")
        return kube.namespace
    if not given:
        # Most likely a shell variable that was never set.
        raise BadInput("--namespace is empty")
    return given
