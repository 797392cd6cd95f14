"""The files of one kustomize build, made safe to hand to the real tool.

Kustomize fetches any path that looks like a URL, and with the load restrictions off, as Flux runs it, reads any
absolute one. So it never sees the repository: it gets a copy of the files that the build names. Whatever can name a
file is written again from what we parsed, so that the two parsers cannot disagree about it.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from helmhold.charts.documents import Malformed
from helmhold.check.manifests.files import KUSTOMIZATION_NAMES, Files, is_kustomization
from helmhold.check.model.tree import joined
from helmhold.model.base import Json, dig, dig_as, digest

ORIGIN = "config.kubernetes.io/origin"
LISTS = ("resources", "bases", "components")
PLUGINS = ("generators", "transformers", "validators")

_REMOTE = re.compile(r"://|\?|^[^/]*[@:]|^github\.com/", re.IGNORECASE)
_FETCHED = ("https://", "http://", "ssh://", "git@", "github.com/")
_MAX_DEPTH = 64
_MAX_PLUGIN_ENTRIES = 1000
_NEEDS_HELM = ("helmCharts", "helmChartInflationGenerator", "helmGlobals")
_KNOWN_FIELDS = {
    *("apiVersion", "kind", "metadata", "namespace", "namePrefix", "nameSuffix", "labels", "commonLabels"),
    *("commonAnnotations", "patches", "patchesStrategicMerge", "patchesJson6902", "images", "imageTags", "replicas"),
    *("replacements", "vars", "sortOptions", "crds", "openapi", "configurations", "buildMetadata"),
    *("configMapGenerator", "secretGenerator", "generatorOptions", *LISTS, *PLUGINS),
}
# The fields that name files, in a kustomization and in each of the built-in plugins that only read and write objects.
_DATA_FILES = (("files",), ("envs",), ("env",))
_KUSTOMIZATION_FILES = (
    *((field, "path") for field in ("patches", "patchesJson6902", "replacements", "openapi")),
    *((field,) for field in ("patchesStrategicMerge", "crds", "configurations")),
    *((field, *inner) for field in ("configMapGenerator", "secretGenerator") for inner in _DATA_FILES),
)
_PLUGIN_FILES = (("path",), ("paths",), ("targetFilePath",), ("replacements", "path"), *_DATA_FILES)
_TRANSFORMERS = (
    *("Annotations", "Hash", "ImageTag", "Label", "Namespace", "Patch", "PatchJson6902", "PatchStrategicMerge"),
    *("Prefix", "PrefixSuffix", "Replacement", "ReplicaCount", "Suffix", "ValueAdd"),
)
_BUILT_IN = ("ConfigMapGenerator", "SecretGenerator", *(f"{name}Transformer" for name in _TRANSFORMERS))


def is_remote(name: str) -> bool:
    return bool(_REMOTE.search(name))


def unknown_fields(body: Json) -> list[str]:
    return [field for field in body if field not in _KNOWN_FIELDS]


class StagedBuild:
    """`body` stands for the kustomization.yaml in `folder`. Remote resources are left out, unless it may `fetch`."""

    def __init__(self, files: Files, folder: str, body: Json, fetch: bool) -> None:
        self.folder = folder
        self.fetch = fetch
        self.contents: dict[str, bytes] = {}
        # The files with no object of a kind that we read. They may have a say in any object.
        self.settings: set[str] = set()
        # Why the real tool must not run this build. It completes "because".
        self.refusal = ""
        self._files = files
        self._plugin_entries = 0
        self._written: dict[str, bytes] = {}
        self._kustomization(folder, body | {"buildMetadata": ["originAnnotations"]}, 0)
        # A file of the repository may have the same name as one of ours.
        self.contents |= self._written

    @property
    def digest(self) -> str:
        """This changes whenever the result of the build may."""
        return digest(self.folder, sorted(self.contents.items()))

    def _refuse(self, why: str) -> None:
        self.refusal = self.refusal or why

    def _kustomization(self, folder: str, body: Json, depth: int) -> None:
        path = joined(folder, KUSTOMIZATION_NAMES[0])
        self.contents[path] = b""
        for field in unknown_fields(body):
            self._refuse("it would run Helm" if field in _NEEDS_HELM else "it has a field that kustomize does not know")
        if patches := body.get("patchesStrategicMerge"):
            body = body | {"patchesStrategicMerge": [self._as_file(folder, patch) for patch in patches]}
        for name in _named(body, _KUSTOMIZATION_FILES):
            self._copy(folder, name)
        # A chart that is inflated here takes values from files, and may itself be in the repository.
        for name in _named(body, (("helmCharts", "valuesFile"), ("helmCharts", "additionalValuesFiles"))):
            self._copy(folder, name)
        if body.get("helmCharts"):
            home = joined(folder, dig_as(str, body, "helmGlobals", "chartHome") or "charts")
            for chart in _named(body, (("helmCharts", "name"),)):
                for file in self._files.tree.walk(joined(home, chart)):
                    self.contents.setdefault(file, self._files.content(file) or b"")
        safe = body | {
            field: [kept for name in body[field] if (kept := self._resource(folder, name, depth))]
            for field in LISTS
            if body.get(field)
        }
        for field in (field for field in PLUGINS if body.get(field)):
            safe[field] = [self._as_file(folder, each) for name in body[field] for each in self._plugins(folder, name)]
        # Our own builds have no hash suffixes either, and one side of a change may be ours.
        safe["generatorOptions"] = (dig_as(dict, body, "generatorOptions") or {}) | {"disableNameSuffixHash": True}
        self.contents[path] = self._rewritten(safe)
        if origin := self._files.kustomization(folder):
            self.settings.add(origin.path)

    def _resource(self, folder: str, name: str, depth: int) -> str | None:
        """What to list in its place. An entry that leads nowhere is left out, and reported by our own build."""
        path = joined(folder, name)
        if name.startswith("/") or is_kustomization(path) or depth > _MAX_DEPTH:
            return None
        if self._files.tree.entries(path) is not None:
            if not (origin := self._files.kustomization(path)):
                return None
            if joined(path, KUSTOMIZATION_NAMES[0]) not in self.contents:
                self._kustomization(path, origin.document.body, depth + 1)
        elif (content := self._files.content(path)) is not None:
            self.contents[path] = content
            if not self._files.objects(path):
                self.settings.add(self._files.home(path))
        else:
            return name if self.fetch and name.lower().startswith(_FETCHED) else None
        # With this prefix no name can pass for a URL.
        return f"./{posixpath.normpath(name)}"

    def _copy(self, folder: str, name: str) -> bool:
        path = joined(folder, name)
        if is_remote(name) or name.startswith("/") or is_kustomization(path):
            self._refuse("it names a URL, an absolute path or a kustomization.yaml as a file to read")
            return False
        if path not in self.contents:
            if (content := self._files.content(path)) is None:
                # Kustomize would look for it outside the copy, if the path leads there.
                self._refuse("a file that it names is missing")
                return False
            self.contents[path] = content
            self.settings.add(self._files.home(path))
        return True

    def _as_file(self, folder: str, entry: Any) -> str:
        """Kustomize takes an inline entry for a path if it cannot parse it, so it gets none."""
        if isinstance(entry, str) and not is_inline(entry):
            return entry
        name = f"inline-{digest(entry)}.yaml"
        self._written[joined(folder, name)] = content = (
            entry.encode() if isinstance(entry, str) else self._rewritten(entry)
        )
        self.contents[joined(folder, name)] = content
        return name

    def _rewritten(self, value: Any) -> bytes:
        text = json.dumps(value, ensure_ascii=False, default=str)
        # Kustomize writes a plugin's configuration out again, and could then read this as a merge.
        if '"<<":' in text:
            self._refuse("it has a quoted merge key")
        return text.encode(errors="replace")

    def _plugins(self, folder: str, name: str) -> Iterator[Json]:
        for config in self._configs(folder, name, 0):
            # An annotation makes a function of any configuration.
            is_function = "/function" in str(dig(config, "metadata"))
            if is_function or dig(config, "apiVersion") != "builtin" or dig(config, "kind") not in _BUILT_IN:
                self._refuse("it would run a plugin")
            for file in _named(config, _PLUGIN_FILES):
                self._copy(folder, file)
            yield config

    def _configs(self, folder: str, name: str, depth: int) -> Iterator[Any]:
        """An entry is a plugin's configuration, a file of them, or a folder that lists such files."""
        path = joined(folder, name)
        self._plugin_entries += 1
        if self._plugin_entries > _MAX_PLUGIN_ENTRIES:
            self._refuse(f"it lists more than {_MAX_PLUGIN_ENTRIES:,} plugins")
        elif not is_inline(name) and self._files.tree.entries(path) is not None:
            origin = self._files.kustomization(path)
            body: Json = origin.document.body if origin else {"missing": True}
            if body.keys() - {"apiVersion", "kind", "resources"} or depth > 2:
                self._refuse("the configuration of a plugin is itself kustomized")
                self.contents[joined(path, KUSTOMIZATION_NAMES[0])] = self._rewritten(body)
            for inner in (body.get("resources") or ()) if depth <= 2 else ():
                yield from self._configs(path, inner, depth + 1)
        elif is_inline(name) or self._copy(folder, name):
            try:
                text = name if is_inline(name) else self._files.text(path) or ""
                yield from (document.body for document in self._files.documents(text))
            except Malformed:
                self._refuse("the configuration of a plugin is malformed")


def is_inline(entry: str) -> bool:
    return "\n" in entry or entry.startswith("{")


def _named(body: Any, fields: tuple[tuple[str, ...], ...]) -> Iterator[str]:
    for field in fields:
        for name in _strings_at(body, field):
            if field[-1] == "files":
                yield name.partition("=")[2] or name
            elif name:
                yield name


def _strings_at(value: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _strings_at(item, path)
    elif isinstance(value, dict) and path:
        # Go matches the names of fields whatever their case.
        for key in (key for key in value if str(key).casefold() == path[0].casefold()):
            yield from _strings_at(value[key], path[1:])
    elif isinstance(value, str) and not path:
        yield value
