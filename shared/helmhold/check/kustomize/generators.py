"""Kustomize's ConfigMap and Secret generators.

The names get no hash suffix. Kustomize adds the same suffix to the references, so they match without it.
"""

import base64
from dataclasses import replace

from helmhold.charts.documents import Document
from helmhold.check.kustomize.patching import Doubt, has_been_called
from helmhold.check.manifests.files import Files
from helmhold.check.model.placed import Edit, Location, Origin, Placed
from helmhold.check.model.tree import joined
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import CONFIG_MAP, SECRET
from helmhold.model.patches import merged

GENERATORS = {"configMapGenerator": CONFIG_MAP, "secretGenerator": SECRET}
# This stands for the keys of a file that is not in the tree. It reads as a variable, so it may be any key.
_UNSEEN_KEYS = "${unseen keys}"


def generated(objects: list[Placed], files: Files, folder: str, origin: Origin, doubt: Doubt) -> list[Placed]:
    body = origin.document.body
    for field, kind in GENERATORS.items():
        for index, entry in enumerate(body.get(field) or ()):
            data, paths = _data(files, folder, entry)
            if kind == SECRET:
                data = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
            obj: Json = {"apiVersion": "v1", "kind": kind.kind, "metadata": _metadata(entry, body), "data": data}
            old = next((p for p in objects if p.obj["kind"] == kind.kind and has_been_called(p, obj)), None)
            if (old is not None) != (entry.get("behavior") in ("merge", "replace")) or entry.get("env"):
                doubt(f"a {field} that does not fit the objects beneath it")
            if old:
                objects = [placed for placed in objects if placed is not old]
                names = {
                    part: old.obj["metadata"][part] for part in ("name", "namespace") if part in old.obj["metadata"]
                }
                obj["metadata"] = merged(old.obj["metadata"], obj["metadata"] | names)
                obj["data"] = (old.obj.get("data") or {}) | data if entry.get("behavior") == "merge" else data
            made_at = replace(origin, document=Document(obj, None, (origin.at(field, index).line or 1) - 1))
            edits = (
                Edit(files.home(path), Location(files.tree.shown(path), 1), {"data": {key: True}})
                for key, path in paths.items()
            )
            options = body.get("generatorOptions"), entry.get("options")
            is_hashed = not any(dig(each, "disableNameSuffixHash") for each in options) and (not old or old.is_hashed)
            former = old.former if old else ()
            objects = [*objects, Placed(obj, made_at, tuple(edits), former=former, is_hashed=is_hashed)]
    return objects


def _metadata(entry: Json, body: Json) -> Json:
    metadata = {"name": entry.get("name") or ""} | ({"namespace": entry["namespace"]} if entry.get("namespace") else {})
    for part in ("labels", "annotations"):
        if pairs := (dig_as(dict, body, "generatorOptions", part) or {}) | (dig_as(dict, entry, "options", part) or {}):
            metadata[part] = pairs
    return metadata


def _data(files: Files, folder: str, entry: Json) -> tuple[dict[str, str], dict[str, str]]:
    """The data, and the file that each key comes from."""
    paths: dict[str, str] = {}
    data: dict[str, str] = {}
    for name in entry.get("envs") or ():
        text = files.text(joined(folder, name))
        lines = (line.lstrip() for line in (_UNSEEN_KEYS if text is None else text).splitlines())
        data |= dict(line.partition("=")[::2] for line in lines if line and not line.startswith("#"))
    for key, _, value in (literal.partition("=") for literal in entry.get("literals") or ()):
        # Only a literal loses its quotes. In an env file they are part of the value.
        data[key] = value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
    for source in entry.get("files") or ():
        key, _, name = source.rpartition("=")
        paths[key or name.rpartition("/")[2]] = joined(folder, name)
    for key, path in paths.items():
        text = files.text(path)
        data |= {_UNSEEN_KEYS: ""} if text is None else {key: text}
    return data, paths
