"""Helm values, parts of which may be unknown."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from helmhold.charts.documents import AliasBudget, Malformed, PastLimit, parse_document, split_documents
from helmhold.model.errors import BadInput
from helmhold.model.yamltext import KubernetesLoader, load_yaml

Table = dict[Any, Any]

# The key of the Unknown that stands for every key that a table does not list.
REST = ...


@dataclass(frozen=True)
class Unknown:
    """A placeholder for a value that we cannot read. It could be anything, or be absent."""

    # A phrase that completes "it depends on". It quotes no value.
    reason: str
    # This is equal on both sides of a change if the unreadable source has not changed, which rules out a difference.
    identity: str = ""


@dataclass(frozen=True)
class Values:
    """The values given to a release. `Values(table)` will do for plain ones."""

    table: Table = field(repr=False)
    # What is left if the sources that cannot be read set nothing. None when all were read.
    readable: Table | None = field(default=None, repr=False)
    # If an upgrade carries earlier values over, this has the values without them. Otherwise it is None.
    fresh: "Values | None" = None
    # Files of the chart that take the place of its values.yaml.
    files: tuple[str, ...] = ()


def entry(table: Any, *path: str) -> Any:
    """The value at a path: Unknown if anything on the way is, and None if the path ends early."""
    for key in path:
        if not isinstance(table, dict):
            return table if isinstance(table, Unknown) else None
        table = table.get(key, table.get(REST))
    return table


def opened(value: Any) -> Any:
    """Turn an Unknown into a table of unknown keys, so that a known value can be set inside it."""
    return {REST: value} if isinstance(value, Unknown) else value


def overlaid(under: Table, over: Table) -> Table:
    """Tables merge, and all else is replaced. As in Go, a table that only one side has is shared, not copied."""
    result = {} if REST in over else dict(under)
    for key, value in over.items():
        below = opened(entry(under, key))
        result[key] = overlaid(below, value) if isinstance(value, dict) and isinstance(below, dict) else value
    return result


def resolved(value: Any) -> Any:
    """Values that Helm can be given. An unreadable source sets nothing, and an unknown value becomes a word."""
    if isinstance(value, dict):
        return {key: resolved(item) for key, item in value.items() if key is not REST}
    if isinstance(value, list):
        return [resolved(item) for item in value]
    return f"unknown-{value.identity}" if isinstance(value, Unknown) else value


class _TextLoader(KubernetesLoader):
    pass


for _tag in ("bool", "int", "float"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", KubernetesLoader.construct_as_written)


def read_tables(text: str, origin: str, *, as_text: bool = False) -> list[Table]:
    """The documents of a values file. With `as_text` scalars stay as written, so that version 1.10 is not 1.1."""
    tables, aliases = [], AliasBudget()
    for offset, piece in split_documents(text):
        try:
            _refuse_past_limits(piece, aliases)
            table = load_yaml(piece, _TextLoader if as_text else KubernetesLoader)
        except PastLimit as error:
            raise BadInput(f"{origin}, line {offset + error.line}: {error.problem}") from None
        except yaml.YAMLError as error:
            # The parser's message can quote a secret value, so only its position is reported.
            mark = getattr(error, "problem_mark", None)
            raise BadInput(f"{origin}, line {offset + (mark.line if mark else 0) + 1}: it is not YAML") from None
        if isinstance(table, dict):
            tables.append(table)
        elif table is not None:
            raise BadInput(f"{origin}, line {offset + 1}: the document must be a mapping")
    return tables


def _refuse_past_limits(text: str, aliases: AliasBudget) -> None:
    # Only the limits count here: Helm accepts a repeated key, which a manifest may not have.
    try:
        aliases.spend(parse_document(text))
    except Malformed as error:
        if isinstance(error, PastLimit):
            raise
