"""Reads YAML as Kubernetes tools do."""

from typing import Any

import yaml

# Go's YAML keeps dates and a bare `=` as strings. PyYAML would convert the one and reject the other.
_KEPT_AS_TEXT = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")


class KubernetesLoader(yaml.CSafeLoader):
    pass


for _tag in _KEPT_AS_TEXT:
    KubernetesLoader.add_constructor(_tag, lambda loader, node: node.value)


def load_yaml(text: str | bytes) -> Any:
    return yaml.load(text, KubernetesLoader)


def load_yaml_documents(text: str | bytes) -> list[Any]:
    """Every document that is not empty."""
    return [document for document in yaml.load_all(text, KubernetesLoader) if document is not None]


def yaml_problem(error: yaml.YAMLError) -> str:
    """One line that says where and what, without quoting the text."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]
