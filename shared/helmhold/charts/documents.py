"""The YAML documents of a file that anyone may have written, each with its lines."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.resolver import Resolver

from helmhold.model.base import lazy
from helmhold.model.yamltext import KubernetesLoader, given_twice, unquoted

MAX_DEPTH = 100
# With aliases expanded.
MAX_NODES = 250_000
# How many values aliases may add to all the documents that are read together.
MAX_ALIASED = 1_000_000
# Go's YAML, and so Helm and kubectl, refuse a document that is more than 99% aliases.
_MAX_ALIASED_PER_VALUE = 99

FieldPath = tuple[str | int, ...]

# YAML allows these at the left margin nowhere but between documents, so a file can be cut without parsing it.
# kubectl silently drops a document that follows `...` with no `---`. That is left whole, for the parser to refuse.
_BOUNDARY = re.compile(
    r"^\ufeff?(?:---(?=[\s#]|$)|\.\.\.(?=(?:\s|#.*)*+(?:^---|^%|^\.\.\.|^\ufeff|\Z)))[ \t]*|^\ufeff", re.MULTILINE
)
_OPENING = re.compile(r"\s*(?=\{)")
_OBJECTS_IN_A_ROW = re.compile(r"\}\s*\{")
_TEMPLATE = re.compile(r"\{[{%]|<%|#\{")
_TEMPLATE_LINE = re.compile(r"^[ \t]*(?:\{[{%#]|<%|%\{)", re.MULTILINE)
_SURROGATES = re.compile(r"(?<!\\)(?:\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2})+")
_STRING = Resolver.DEFAULT_SCALAR_TAG
_LINE_ENDS = "its lines must end in LF or CRLF"


class Malformed(Exception):
    def __init__(self, line: int, problem: str, templated: bool = False) -> None:
        super().__init__(problem)
        self.line = line
        self.problem = problem
        # What is wrong with it is a template's syntax.
        self.templated = templated


class PastLimit(Malformed):
    pass


class _Loader(KubernetesLoader):
    """PyYAML builds values in Python, and most of a check's time would go there."""

    def value_of(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.tag == _STRING else self.construct_object(node, deep=True)
        if not isinstance(node, yaml.MappingNode):
            return [self.value_of(item) for item in node.value]
        self.flatten_mapping(node)
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a string", problem_mark=key.start_mark)
        return {key.value: self.value_of(value) for key, value in node.value}


@dataclass(frozen=True, eq=False)
class Document:
    body: Any = field(repr=False)
    node: yaml.Node | None = field(repr=False)
    # How many lines of the file come before the text that the node's marks count in.
    offset: int = 0
    # How many of its values come from aliases.
    aliased: int = 0

    def locate(self, path: FieldPath = ()) -> tuple[int, bool]:
        """The line of a field or, with False, of as much of its path as there is."""
        node = self.node
        line = node.start_mark.line if node else 0
        for part in path:
            if not (step := _child(node, part)):
                return self.offset + line + 1, False
            line, node = step[0].start_mark.line, step[1]
        return self.offset + line + 1, True

    @lazy
    def blanks(self) -> list[tuple[str, ...]]:
        """The keys outside lists that have nothing at all after them, not even `null`."""
        return list(_blanks(self.node, ()))

    def items(self) -> Iterator["Document"]:
        """Itself or, of a `kind: List` or a bare array, what it holds."""
        is_list = isinstance(self.body, dict) and str(self.body.get("kind")).endswith("List")
        bodies = self.body.get("items") if is_list else self.body
        if not isinstance(bodies, list):
            yield self
            return
        holder = step[1] if (step := _child(self.node, "items")) else self.node
        for index, body in enumerate(bodies):
            step = _child(holder, index)
            yield from Document(body, step[1] if step else self.node, self.offset).items()


class AliasBudget:
    """A limit for each document alone would let many small ones fill the memory."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, document: Document) -> None:
        self._spent += document.aliased
        if document.aliased and self._spent > MAX_ALIASED:
            problem = f"the aliases in the documents up to here expand to more than {MAX_ALIASED:,} values"
            raise PastLimit(document.locate()[0], problem)


def split_documents(text: str) -> Iterator[tuple[int, str]]:
    """Each document's text, after the number of lines that precede it."""
    offset = 0
    for section in _BOUNDARY.split(text):
        for piece in _json_objects(section) if _OBJECTS_IN_A_ROW.search(section) else (section,):
            yield offset, piece
            offset += piece.count("\n")


def _json_objects(text: str) -> Iterator[str]:
    """kubectl reads JSON objects that follow one another, as `jq '.items[]'` prints them. Other text stays whole."""
    start, decoder = 0, json.JSONDecoder()
    with contextlib.suppress(ValueError, RecursionError):
        while opening := _OPENING.match(text, start):
            end = decoder.raw_decode(text, opening.end())[1]
            if not _OPENING.match(text, end):
                break
            yield text[start:end]
            start = end
    yield text[start:]


def parse_document(text: str) -> Document:
    """Raises Malformed, with a line within the text and a problem that quotes no value."""
    if text.lstrip().startswith(("{", "[")):
        # JSON spells an emoji as two escapes, which YAML refuses.
        text = _SURROGATES.sub(lambda match: json.loads(f'"{match[0]}"'), text)
        # Tabs may stand anywhere in JSON, and in YAML only inside the brackets.
        text = text.replace("\t", " ", text[: len(text) - len(text.lstrip())].count("\t")).rstrip()
    loader = _Loader(text)
    try:
        # Each level of nesting takes one of these signs, so most manifests can go the quick way.
        is_plain = "&" not in text and sum(map(text.count, ":-?[{")) <= MAX_DEPTH and len(text) <= MAX_NODES
        node, aliased = (loader.get_single_node(), 0) if is_plain else _composed(loader)
        _check_keys(node)
        return Document(loader.value_of(node) if node else None, node, aliased=aliased)
    except yaml.MarkedYAMLError as error:
        if error.problem == "but found another document":
            raise Malformed(1, _LINE_ENDS) from None
        lines = text.split("\n")
        marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark] or [0]
        templated = _TEMPLATE_LINE.search("\n".join(lines[: marks[0] + 1])) or any(
            _TEMPLATE.search(lines[line]) for line in marks
        )
        # An unclosed quote or bracket is noticed only at the end, which is not where to look.
        line = marks[-1] if not "".join(lines[marks[0] :]).strip() else marks[0]
        raise Malformed(line + 1, unquoted(error), bool(templated)) from None
    except yaml.reader.ReaderError as error:
        raise Malformed(text.encode()[: error.position].count(b"\n") + 1, error.reason) from None
    except (yaml.YAMLError, ValueError, KeyError, IndexError, AttributeError):
        raise Malformed(1, "a value in the document that starts here does not fit its type or tag") from None
    finally:
        loader.dispose()


@dataclass
class _Subtree:
    node: yaml.Node
    # With aliases expanded.
    size: int = 1
    height: int = 0


def _composed(loader: _Loader) -> tuple[yaml.Node | None, int]:
    """In place of the C composer, which recurses without limit, and refuses an anchor that is defined again.

    YAML allows that, and people write `&port` in one container after another. Also returns how many values
    the aliases add.
    """
    top = _Subtree(yaml.SequenceNode("", []))
    opened, count, written = [top], 0, 0
    anchors: dict[str | None, _Subtree] = {}
    for event in iter(loader.get_event, None):
        mark: Any = event.start_mark
        if isinstance(event, yaml.CollectionEndEvent):
            done = opened.pop()
            if isinstance(done.node, yaml.MappingNode):
                done.node.value = list(zip(done.node.value[::2], done.node.value[1::2], strict=True))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise yaml.MarkedYAMLError(problem="an alias has no anchor", problem_mark=mark)
            done = anchors[event.anchor]
            # An alias inside its own anchor expands for ever.
            count += MAX_NODES if any(each is done for each in opened) else done.size
        elif isinstance(event, yaml.NodeEvent):
            done = anchors[event.anchor] = _started(event, mark, loader)
            count, written = count + done.size, written + done.size
        else:
            continue
        line = mark.line + 1
        if len(opened) - 1 + done.height > MAX_DEPTH:
            raise PastLimit(line, f"it is nested more than {MAX_DEPTH} levels deep")
        if count > MAX_NODES:
            raise PastLimit(line, f"the document has more than {MAX_NODES:,} values, with aliases expanded")
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(done)
        else:
            holder = opened[-1]
            holder.node.value.append(done.node)
            holder.size, holder.height = holder.size + done.size, max(holder.height, done.height + 1)
    if len(top.node.value) > 1:
        raise Malformed(top.node.value[1].start_mark.line + 1, _LINE_ENDS)
    if count - written > max(1000, _MAX_ALIASED_PER_VALUE * written):
        raise PastLimit(top.node.value[0].start_mark.line + 1, "more than 99% of the document's values are aliases")
    return next(iter(top.node.value), None), count - written


def _started(event: Any, mark: yaml.Mark, loader: _Loader) -> _Subtree:
    if isinstance(event, yaml.ScalarEvent):
        tag = loader.resolve(yaml.ScalarNode, event.value, event.implicit) if event.tag in (None, "!") else event.tag
        # A long string weighs more, or aliases of it would expand without limit.
        return _Subtree(yaml.ScalarNode(tag, event.value, mark), 1 + len(event.value) // 256)
    kind = yaml.MappingNode if isinstance(event, yaml.MappingStartEvent) else yaml.SequenceNode
    return _Subtree(kind("", [], mark), height=1)


def _check_keys(node: yaml.Node | None, levels: int = 2) -> None:
    """A missing `---` would otherwise read as one object deleted. Deeper down, the last key wins, as in Helm."""
    if not isinstance(node, yaml.MappingNode):
        return
    seen = set()
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise given_twice(key)
            seen.add(key.value)
            if levels > 1 and key.value in ("metadata", "spec"):
                _check_keys(value, levels - 1)


def _blanks(node: yaml.Node | None, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _blanks(value, (*path, key.value))
    elif isinstance(node, yaml.ScalarNode) and not node.value and node.tag != _STRING:
        yield path


def _child(node: yaml.Node | None, part: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """The node that marks the child's line, and the child."""
    if isinstance(node, yaml.MappingNode):
        return next(((key, value) for key, value in reversed(node.value) if key.value == part), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
        return node.value[part], node.value[part]
    return None
