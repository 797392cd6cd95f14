"""What a subchart brings: read from its files without rendering them, or from a stored manifest."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import yaml

from helmhold.charts.chart import Chart
from helmhold.charts.documents import MAX_DEPTH, split_documents
from helmhold.charts.subcharts import SubchartPath
from helmhold.model.keys import CRD, STATEFUL_SET, Kind
from helmhold.model.manifest import Manifest, ManifestObject, holds_data
from helmhold.model.yamltext import KubernetesLoader

_SOURCE = re.compile(r"^# Source: [^/\n]+/((?:charts/[^/\n]+/)*)templates/", re.MULTILINE)
_KIND = re.compile(r"""^( *)(?:\{ *)?["']?kind["']? *: *["']?(\w*)""", re.MULTILINE)
_HOOK = re.compile(r"""^[ "']*helm\.sh/hook["']? *:""", re.MULTILINE)
_KEEP = re.compile(r"""^[ "']*helm\.sh/resource-policy["']? *: *["']?keep\b""", re.MULTILINE)
_CLAIMS_GO = re.compile(r"""whenDeleted["']? *: *["']?Delete""")
_BLOCK = re.compile(r"\{\{-?\s*(if|with|range|end)\b")
_CONTENT = re.compile(r"^[ \t]*[^\s#]", re.MULTILINE)


@dataclass(frozen=True)
class Item:
    """An object, or a template that may render one."""

    label: str
    is_data: bool = False
    kept: bool = False
    is_crd: bool = False


def crd_names(chart: Chart) -> list[str]:
    """The CRDs in the chart's own crds/ folder. A file that names none is given by its path."""
    names: list[str] = []
    for path, text in chart.crds.items():
        found = [_identity(piece) for _, piece in split_documents(text) if CRD.kind in piece]
        names += [name if kind == CRD.kind and name else path for kind, name in found]
    return list(dict.fromkeys(names))


def _identity(text: str) -> tuple[str, str]:
    """The kind and name. CRDs reach megabytes, so parsing stops once both are known."""
    found: dict[tuple[str | None, ...], str] = {}
    # For each open collection, the key whose value comes next. A list has no keys, and counts as "".
    keys: list[str | None] = []
    try:
        for event in iter(KubernetesLoader(text).get_event, None):
            if isinstance(event, yaml.CollectionStartEvent):
                keys.append(None if isinstance(event, yaml.MappingStartEvent) else "")
            elif isinstance(event, yaml.ScalarEvent) and keys[-1:] == [None]:
                keys[-1] = event.value or " "
            elif isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                if isinstance(event, yaml.CollectionEndEvent):
                    keys.pop()
                elif isinstance(event, yaml.ScalarEvent) and keys in (["kind"], ["metadata", "name"]):
                    found[tuple(keys)] = event.value
                if keys and keys[-1]:
                    keys[-1] = None
            if len(found) == 2 or len(keys) > MAX_DEPTH:
                break
    except yaml.YAMLError:
        return "", ""
    return found.get(("kind",), ""), found.get(("metadata", "name"), "")


def template_items(chart: Chart, folder: str, data_kinds: Collection[Kind]) -> Iterator[Item]:
    """The objects that the templates may render. Hooks are left out, because they are not part of the release."""
    for path, text in chart.templates.items():
        if path.rpartition("/")[2].startswith("_") or path.endswith("NOTES.txt"):
            continue
        pieces = [piece for _, piece in split_documents(text)]
        if not _KIND.search(text) and _CONTENT.search(text):
            yield Item(f"whatever {folder}{path} renders")
        for piece in pieces:
            kinds = _KIND.findall(piece)
            margin = min((indent for indent, _ in kinds), default="")
            # An indented `kind` beside no apiVersion is a reference, such as a roleRef.
            if _always_has(piece, _HOOK) or (margin and "apiVersion" not in piece):
                continue
            for kind in dict.fromkeys(kind for indent, kind in kinds if indent == margin):
                is_listed = any(
                    each.kind == kind and (not each.is_custom or each.group in piece) for each in data_kinds
                )
                is_data = is_listed or (kind == STATEFUL_SET.kind and bool(_CLAIMS_GO.search(piece)))
                label = f"{kind} ({folder}{path})" if kind else f"whatever {folder}{path} renders"
                yield Item(label, is_data, _always_has(piece, _KEEP), kind == CRD.kind)


def _always_has(text: str, annotation: re.Pattern[str]) -> bool:
    """Whether the annotation is there, and under no condition of its own."""
    if not (found := annotation.search(text)):
        return False
    blocks = _BLOCK.findall(text, max(0, text.find("metadata:")), found.start())
    return 2 * blocks.count("end") >= len(blocks)


def documents_by_subchart(manifest: Manifest) -> dict[SubchartPath, list[str]]:
    """Group a manifest by Helm's `# Source:` comments.

    The result is empty if a post-renderer has dropped them, as Flux's does before 2.8.
    """
    found: dict[SubchartPath, list[str]] = {}
    for text in manifest.documents:
        if source := _SOURCE.search(text):
            found.setdefault(tuple(source[1].split("/")[1::2]), []).append(text)
    return found


def objects_in(documents: Iterable[str], namespace: str) -> list[ManifestObject]:
    return Manifest("\n---".join(documents), namespace).objects()


def object_items(objects: Iterable[ManifestObject], data_kinds: Collection[Kind]) -> list[Item]:
    return [
        Item(f"{obj.key.kind} {obj.key.name}", holds_data(obj, data_kinds), obj.kept, obj.key.group_kind == CRD)
        for obj in objects
    ]
