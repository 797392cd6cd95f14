"""Finds a cluster and the credentials for it."""

import contextlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigMerger, list_kube_config_contexts, load_kube_config

from helmhold.model.errors import BadInput
from helmhold.model.yamltext import yaml_problem


@dataclass(frozen=True)
class Connection:
    # The kubeconfig context, or "in-cluster".
    context: str
    configuration: Configuration


def _default_paths() -> str:
    return os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def context_names() -> list[str]:
    try:
        # The library's own listing fails on a kubeconfig that has no current context.
        contexts = KubeConfigMerger(_default_paths()).config["contexts"]  # type: ignore[no-untyped-call]
        return [context["name"] for context in contexts]
    except (ConfigException, yaml.YAMLError, OSError, TypeError) as error:
        raise BadInput(f"cannot read the contexts in {_default_paths()} ({type(error).__name__})") from None


def connect(context: str | None = None, kubeconfig: str | None = None) -> Connection:
    """Look where kubectl looks: the named file, KUBECONFIG, ~/.kube/config, then the Pod's ServiceAccount."""
    paths = kubeconfig or _default_paths()
    configuration = Configuration()
    try:
        if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            configuration.host = ""  # The library's default is http://localhost.
            with _login_failures_raised():
                # Without persist_config=False, a refreshed token would be written to the user's file.
                load_kube_config(paths, context, configuration, persist_config=False)  # type: ignore[no-untyped-call]
            if not configuration.host:
                raise ConfigException("the context's cluster has no server")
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


@contextlib.contextmanager
def _login_failures_raised() -> Iterator[None]:
    """When a login plugin fails, the library tells the root logger and carries on as an anonymous user."""
    failures: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            failures.append(" ".join(record.getMessage().split()))
        return record.levelno < logging.ERROR

    logging.root.addFilter(intercept)
    try:
        yield
    finally:
        logging.root.removeFilter(intercept)
    if failures:
        raise ConfigException(f"its login plugin failed: {failures[0]}")
