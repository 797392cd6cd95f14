"""Finds a cluster and the credentials for it."""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import list_kube_config_contexts, load_kube_config

from helmhold.model.errors import BadInput
from helmhold.model.yamltext import yaml_problem


@dataclass(frozen=True)
class Connection:
    # The kubeconfig context, or "in-cluster".
    context: str
    configuration: Configuration


def connect(context: str | None = None, kubeconfig: str | None = None) -> Connection:
    """Look where kubectl looks: the named file, KUBECONFIG, ~/.kube/config, then the Pod's ServiceAccount."""
    paths = kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    configuration = Configuration()
    try:
        if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            # Without persist_config=False, a refreshed token would be written to the user's file.
            load_kube_config(paths, context, configuration, persist_config=False)  # type: ignore[no-untyped-call]
            name = context or list_kube_config_contexts(paths)[1]["name"]  # type: ignore[no-untyped-call]
            return Connection(name, configuration)
        if kubeconfig or context or "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise BadInput(f"no kubeconfig at {paths}; set KUBECONFIG")
        load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        return Connection("in-cluster", configuration)
    except yaml.YAMLError as error:
        raise BadInput(f"kubeconfig {paths} is not YAML: {yaml_problem(error)}") from None
    except (ConfigException, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise BadInput(f"cannot use kubeconfig {paths}: {error}") from None
