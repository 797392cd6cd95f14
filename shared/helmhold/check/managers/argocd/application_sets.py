"""The Applications that an ApplicationSet generates, as far as a repository shows them."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from helmhold.check.changes.rules import Expansion
from helmhold.check.managers.argocd.sources import sources_of
from helmhold.check.model.tree import Tree, joined, matching
from helmhold.check.model.variables import unresolved
from helmhold.check.model.versions import gist_of
from helmhold.managers.argocd.resources import APPLICATION
from helmhold.model.base import Json, dig, dig_as, digest
from helmhold.model.keys import Kind

APPLICATION_SET = Kind(APPLICATION.group, "ApplicationSet")

_FINALIZER = "resources-finalizer.argocd.argoproj.io"
_ACTION = re.compile(r"\{\{([^{}]*)\}\}")
_SEGMENT = re.compile(r"index \.path\.segments (\d+)")
_MAX_APPLICATIONS = 10_000

Parameters = Mapping[str, str]


def expand(application_set: Json, tree: Tree) -> Expansion:
    """A generator that we cannot run gives one Application, with the template's actions left in it."""
    spec = application_set.get("spec") or {}
    apps: list[Json] = []
    unknown: list[object] = []
    marks: list[str] = []
    for generator in spec.get("generators") or ():
        found = _parameters(generator, tree)
        if found is None or len(apps) + len(found) > _MAX_APPLICATIONS:
            unknown.append((generator, digest(files := _contents(tree, list(_git_paths(generator))))))
            # A file generator takes its parameters from the files. To the others, only a file's presence matters.
            has_files = "'files'" in str(generator)
            marks += [gist_of(generator), *(gist_of(path, has_files and content) for path, content in files)]
            found = [{}]
        apps += [_application(application_set, parameters) for parameters in found]
    if patch := spec.get("templatePatch"):
        unknown.append((patch, spec.get("generators")))
        marks.append(gist_of(patch))
    if patterns := sorted({path for app in apps for path in _templated_paths(app)}):
        unknown.append((patterns, digest(files := _contents(tree, patterns))))
        marks += [path for path, _ in files]
    return Expansion(apps, unknown or None, marks)


def _parameters(generator: Json, tree: Tree) -> list[Parameters] | None:
    if generator.keys() == {"list"} and (dig_as(dict, generator, "list") or {}).keys() == {"elements"}:
        return [dict(_flattened(each)) for each in dig_as(list, generator, "list", "elements") or ()]
    git = dig_as(dict, generator, "git") or {}
    if generator.keys() != {"git"} or git.keys() - {"repoURL", "revision", "directories", "requeueAfterSeconds"}:
        return None
    entries = dig_as(list, git, "directories") or ()
    found = [(dig(each, "exclude") is True, set(matching(tree, str(dig(each, "path"))))) for each in entries]
    included, excluded = ({path for flag, paths in found if flag == side for path in paths} for side in (False, True))
    folders = [
        path for path in sorted(included - excluded) if tree.entries(path) is not None and "/." not in f"/{path}"
    ]
    # If no folder matches at all, the generator reads another repository.
    return [_of_folder(path) for path in folders] if included else None


def _of_folder(path: str) -> Parameters:
    parts = path.split("/")
    normalized = re.sub(r"[^a-z0-9.-]", "-", parts[-1].lower()).strip("-.")
    names = {"path": path, "path.path": path, "path.basename": parts[-1], "path.basenameNormalized": normalized}
    return names | {f"path[{index}]": part for index, part in enumerate(parts)}


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    elif not isinstance(value, list):
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _application(application_set: Json, parameters: Parameters) -> Json:
    spec = application_set["spec"]
    template = _filled(spec.get("template") or {}, parameters)
    metadata = (template.get("metadata") or {}) | {"namespace": dig(application_set, "metadata", "namespace")}
    app = {"apiVersion": application_set["apiVersion"], "kind": APPLICATION.kind, "metadata": metadata}
    if not metadata.get("finalizers") and dig(spec, "syncPolicy", "preserveResourcesOnDeletion") is not True:
        metadata["finalizers"] = [_FINALIZER]
    return app | {"spec": template.get("spec") or {}}


def _filled(value: Any, parameters: Parameters) -> Any:
    def parameter(action: re.Match[str]) -> str:
        name = _SEGMENT.sub(r"path[\1]", action[1].strip()).removeprefix(".")
        return parameters.get(name, action[0])

    if isinstance(value, dict):
        return {key: _filled(item, parameters) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, parameters) for item in value]
    return _ACTION.sub(parameter, value) if isinstance(value, str) else value


def _git_paths(value: Any) -> Iterator[str]:
    """What the Git generators anywhere inside a generator look for."""
    for entry in (*(dig_as(list, value, "git", "files") or ()), *(dig_as(list, value, "git", "directories") or ())):
        yield str(dig(entry, "path"))
    for kind in ("matrix", "merge"):
        for inner in dig_as(list, value, kind, "generators") or ():
            yield from _git_paths(inner)


def _templated_paths(app: Json) -> Iterator[str]:
    for _, source in sources_of(app):
        folder = str(dig(source, "path") or ".")
        names = map(str, dig_as(list, source, "helm", "valueFiles") or ())
        files = (name.partition("/")[2] if name.startswith(("$", "/")) else joined(folder, name) for name in names)
        yield from (_ACTION.sub("*", path) for path in (folder, *files) if unresolved(path))


def _contents(tree: Tree, patterns: list[str]) -> list[tuple[str, bytes | None]]:
    """The files that match, or that are in a folder that does."""
    globs = [glob for each in patterns for glob in (joined(".", each), joined(".", each) + "/*")]
    paths = tree.walk(".", lambda folder: "/." not in f"/{folder}") if globs else ()
    return [(path, tree.read(path)) for path in paths if any(fnmatchcase(path, glob) for glob in globs)]
