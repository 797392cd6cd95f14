"""Reads YAML as Kubernetes tools do."""

from itertools import islice
from typing import Any

import yaml
from yaml.composer import Composer, ComposerError

_MAX_VALUES = 250_000


class KubernetesLoader(yaml.CSafeLoader):
    def construct_as_written(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node)
        return self.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


# Go's YAML keeps dates as strings, and ignores the tags that it does not know. To PyYAML a bare
# `=` or `<<` has such a tag.
KubernetesLoader.add_constructor("tag:yaml.org,2002:timestamp", KubernetesLoader.construct_as_written)
KubernetesLoader.add_constructor(None, KubernetesLoader.construct_as_written)


class _UniqueKeyLoader(KubernetesLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


class _ReanchoringComposer(Composer):
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[attr-defined]
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


def load_yaml(text: str | bytes, loader: type[KubernetesLoader] = KubernetesLoader) -> Any:
    _check_size(text)
    try:
        return yaml.load(text, loader)
    except ComposerError as error:
        if "duplicate anchor" not in str(error.context):
            raise
    # YAML lets an anchor be defined again, as `&port` is in one container after another. The quick composer does not.
    patient = type("Reanchoring", (_ReanchoringComposer, loader), {"__init__": loader.__init__, "anchors": {}})
    try:
        return yaml.load(text, patient)
    except RecursionError:
        raise yaml.YAMLError("it is nested too deeply") from None


def _check_size(text: str | bytes) -> None:
    """Composing takes half a kilobyte for each value. Going through the parser's events takes none."""
    if len(text) > _MAX_VALUES and any(islice(yaml.parse(text, KubernetesLoader), _MAX_VALUES, None)):
        raise yaml.YAMLError(f"it has more than {_MAX_VALUES:,} values")


def load_yaml_documents(text: str | bytes, *, unique_keys: bool = False) -> list[Any]:
    """Every document that is not empty. Without `unique_keys`, the last of a repeated key wins."""
    loader = _UniqueKeyLoader if unique_keys else KubernetesLoader
    return [document for document in yaml.load_all(text, loader) if document is not None]


def yaml_problem(error: yaml.YAMLError) -> str:
    """One line that says where and what, without quoting the text."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]
