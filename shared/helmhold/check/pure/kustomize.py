"""The part of `kustomize build` that decides which releases there are, and what they are called."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from helmhold.check.pure.files import Files, folders_above, is_kustomization
from helmhold.check.pure.kinds import CLUSTER_SCOPED
from helmhold.check.pure.patching import edited, patched, with_replacement
from helmhold.model.base import Json, dig, digest
from helmhold.model.documents import Document, Malformed
from helmhold.model.errors import BadInput
from helmhold.model.keys import CONFIG_MAP, NAMESPACE, SECRET
from helmhold.model.placed import Edit, Location, Origin, Placed
from helmhold.model.tree import joined, parent

MAX_OVERLAYS = 64
MAX_OBJECTS = 500_000

# Steps that can rewrite any field, and that we do not run.
_NOT_RUN = ("transformers", "vars")
_REMOTE = re.compile(r"://|\?|^[\w-]+@|^github\.com[/:]")


class Builder:
    def __init__(self, files: Files) -> None:
        self.files = files
        self._built: dict[str, list[Placed]] = {}
        self._members: dict[str, list[str]] = {}
        self._open: list[str] = []
        self._work = 0

    def build(self, path: str) -> list[Placed]:
        """Build a file, a folder with a kustomization.yaml, or a folder for which Flux would generate one."""
        if path not in self._built:
            if self.files.tree.entries(path) is None:
                self._built[path] = [Placed(origin.document.body, origin) for origin in self.files.objects(path)]
            else:
                self._built[path] = self._build_folder(path, [])
        self._spend(len(self._built[path]))
        return self._built[path]

    def members(self, folder: str) -> list[str]:
        """What Flux applies from a folder with no kustomization.yaml: all of it, but each overlay as a whole."""
        if folder not in self._members:
            found = []
            for path in self.files.manifests_under(folder):
                inside = folders_above(path)
                overlays = [each for each in inside[: inside.index(folder)] if self.files.kustomization(each)]
                found.append(overlays[-1] if overlays else path)
            self._members[folder] = list(dict.fromkeys(found))
        return self._members[folder]

    def references(self, folder: str) -> list[str]:
        """The files and folders that a folder's build reads manifests or patches from."""
        if not (origin := self.files.kustomization(folder)):
            return self.members(folder)
        body = origin.document.body
        names = [name for field in ("resources", "bases", "components") for name in body.get(field) or ()]
        return [joined(folder, name) for name in (*names, *(path for _, path, _, _ in _patches(body) if path))]

    def customised(self, objects: list[Placed], settings: Json, folder: str, origin: Origin, *at: str) -> list[Placed]:
        """Apply the fields that a kustomization.yaml and a Flux Kustomization share.

        `at` is the path to those fields.
        """
        for index, name in enumerate(settings.get("components") or ()):
            if self._exists(joined(folder, name), name, origin.at(*at, "components", index), origin):
                objects = self._build_folder(joined(folder, name), objects)
        for place, path, inline, target in _patches(settings):
            for patch, file, location in self._read_patch(folder, path, inline, origin, origin.at(*at, *place)):
                objects = patched(objects, patch, target, file, location)
        for field in ("namespace", "targetNamespace", "namePrefix", "nameSuffix"):
            if value := settings.get(field):
                location = origin.at(*at, field)
                objects = _renamed(objects, field, value, origin.path, location)
        return objects

    def _build_folder(self, folder: str, objects: list[Placed]) -> list[Placed]:
        """`objects` are what a component starts with."""
        if folder in self._open or len(self._open) >= MAX_OVERLAYS:
            problem = "includes itself" if folder in self._open else f"is more than {MAX_OVERLAYS} overlays deep"
            raise BadInput(f"the kustomization in {self.files.tree.described(folder)} {problem}")
        self._spend(1 + len(objects))
        self._open.append(folder)
        try:
            if origin := self.files.kustomization(folder):
                return self._kustomized(origin, list(objects))
            return [*objects, *(placed for member in self.members(folder) for placed in self.build(member))]
        finally:
            self._open.pop()

    def _kustomized(self, origin: Origin, objects: list[Placed]) -> list[Placed]:
        folder, body = parent(origin.path), origin.document.body
        for field in ("resources", "bases"):
            for index, name in enumerate(body.get(field) or ()):
                path, location = joined(folder, name), origin.at(field, index)
                if self._exists(path, name, location, origin):
                    listed = Edit(origin.path, location, {})
                    objects += [replace(placed, edits=(*placed.edits, listed)) for placed in self.build(path)]
        objects = self.customised(self._generated(objects, origin), body, folder, origin)
        labels = {k: v for entry in body.get("labels") or () for k, v in (entry.get("pairs") or {}).items()}
        metadata = {"labels": labels | (body.get("commonLabels") or {}), "annotations": body.get("commonAnnotations")}
        if metadata := {field: value for field, value in metadata.items() if value}:
            objects = [edited(placed, {"metadata": metadata}, origin.path, origin.at()) for placed in objects]
        for field in (field for field in _NOT_RUN if body.get(field)):
            objects = _marked(objects, field, self._with_files(folder, body[field]))
        for index, entry in enumerate(body.get("replacements") or ()):
            for found, file, at in self._read_patch(
                folder, entry.get("path"), entry, origin, origin.at("replacements", index)
            ):
                for each in found if isinstance(found, list) else [found]:
                    objects = with_replacement(objects, each, file, at) or _marked(objects, "replacements", str(each))
        return objects

    def _exists(self, path: str, name: str, location: Location, origin: Origin) -> bool:
        tree = self.files.tree
        if not name.startswith("/") and (tree.entries(path) is not None or self._is_file(path)):
            return True
        if not _REMOTE.search(name):
            self.files.missing.add((origin.path, name))
        self.files.note(
            origin.path, location.line or 1, "lists a resource that is remote or missing", name, hides_all=False
        )
        return False

    def _is_file(self, path: str) -> bool:
        return path.rpartition("/")[2] in (self.files.tree.entries(parent(path)) or ()) and not is_kustomization(path)

    def _read_patch(
        self, folder: str, name: str, inline: Any, origin: Origin, at: Location
    ) -> Iterator[tuple[Any, str, Location]]:
        if not name and not isinstance(inline, str):
            yield inline, origin.path, at
            return
        path = joined(folder, name) if name else origin.path
        if name and not self._exists(path, name, at, origin):
            return
        text = (self.files.text(path) or "") if name else inline
        try:
            documents = self.files.documents(text)
        except Malformed as error:
            error.line = error.line if name else at.line or 1
            self.files.reject(path, error, text)
            return
        for document in documents:
            yield document.body, path, Location(self.files.tree.shown(path), document.locate()[0]) if name else at

    def _generated(self, objects: list[Placed], origin: Origin) -> list[Placed]:
        """Generate ConfigMaps and Secrets without kustomize's hash suffix.

        Kustomize adds the same suffix to the references, so the names match without it.
        """
        for field, kind in (("configMapGenerator", CONFIG_MAP), ("secretGenerator", SECRET)):
            for index, entry in enumerate(origin.document.body.get(field) or ()):
                data, paths = self._generator_data(parent(origin.path), entry)
                if kind == SECRET:
                    data = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
                at, name = origin.at(field, index), entry.get("name") or ""
                metadata = {"name": name} | ({"namespace": entry["namespace"]} if entry.get("namespace") else {})
                old = next((p for p in objects if (p.key.group_kind, p.key.name) == (kind, name)), None)
                if old and entry.get("behavior") in ("merge", "replace"):
                    objects, metadata = [placed for placed in objects if placed is not old], old.obj["metadata"]
                    data = (old.obj.get("data") or {}) | data if entry["behavior"] == "merge" else data
                obj = {"apiVersion": "v1", "kind": kind.kind, "metadata": metadata, "data": data}
                made_at = replace(origin, document=Document(obj, None, (at.line or 1) - 1))
                edits = (
                    Edit(path, Location(self.files.tree.shown(path), 1), {"data": {key: True}})
                    for key, path in paths.items()
                )
                objects = [*objects, Placed(obj, made_at, tuple(edits))]
        return objects

    def _generator_data(self, folder: str, entry: Json) -> tuple[dict[str, str], dict[str, str]]:
        """The data, and the file that each key comes from."""
        paths = {}
        for source in entry.get("files") or ():
            key, _, name = source.rpartition("=")
            paths[key or name.rpartition("/")[2]] = joined(folder, name)
        env_files = (self.files.text(joined(folder, name)) or "" for name in entry.get("envs") or ())
        lines = [*(line for text in env_files for line in text.splitlines()), *(entry.get("literals") or ())]
        pairs = (line.partition("=") for line in lines if "=" in line and not line.startswith("#"))
        data = {key.strip(): value.strip("\"'") for key, _, value in pairs}
        return data | {key: text for key, path in paths.items() if (text := self.files.text(path)) is not None}, paths

    def _with_files(self, folder: str, entries: Any) -> list[Any]:
        """A step's entries, with the content of a file in place of its name."""
        listed = entries if isinstance(entries, list) else [entries]
        names = (entry if isinstance(entry, str) else dig(entry, "path") for entry in listed)
        return [
            (isinstance(name, str) and self.files.text(joined(folder, name))) or str(entry)
            for name, entry in zip(names, listed, strict=True)
        ]

    def _spend(self, objects: int) -> None:
        self._work += objects
        if self._work > MAX_OBJECTS:
            raise BadInput(f"the overlays expand to more than {MAX_OBJECTS:,} objects")


def _patches(settings: Json) -> Iterator[tuple[tuple[str, int], str, Any, Json | None]]:
    """Each patch: where it is listed, its file or its text, and its target."""
    for field in ("patchesStrategicMerge", "patches", "patchesJson6902"):
        for index, entry in enumerate(settings.get(field) or ()):
            if isinstance(entry, str):
                yield (field, index), "" if "\n" in entry else entry, entry, None
            elif field == "patchesStrategicMerge":
                yield (field, index), "", entry, None
            else:
                yield (field, index), entry.get("path") or "", entry.get("patch"), entry.get("target")


def _marked(objects: list[Placed], field: str, content: object) -> list[Placed]:
    """Note on the objects that they pass through a build step that we do not run."""
    step = f"kustomize's {field}"
    return [replace(p, hidden={**p.hidden, step: digest(p.hidden.get(step), content)}) for p in objects]


def _renamed(objects: list[Placed], field: str, value: str, path: str, at: Location) -> list[Placed]:
    def changes(placed: Placed) -> Json:
        kind, name = placed.key.group_kind, placed.key.name
        if field in ("namePrefix", "nameSuffix"):
            # A ConfigMap or Secret keeps its name here, for the same reason that it gets no hash.
            keeps = kind in (NAMESPACE, CONFIG_MAP, SECRET)
            return {} if keeps else {"name": value + name if field == "namePrefix" else name + value}
        return {"name": value} if kind == NAMESPACE else {} if kind in CLUSTER_SCOPED else {"namespace": value}

    return [edited(p, {"metadata": metadata}, path, at) if (metadata := changes(p)) else p for p in objects]
