"""Two revisions of a release, and the objects in which they differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from helmhold.model.base import Json, dig_as, lazy
from helmhold.model.keys import ObjectKey
from helmhold.model.manifest import Manifest

Bodies = dict[ObjectKey, Json]
# These run to completion, so they keep no data open.
_BATCH = "batch"


@dataclass(frozen=True)
class Upgrade:
    old: Manifest
    new: Manifest

    def before(self, *words: str) -> Bodies:
        """The objects that the upgrade changes or drops, of those whose text has one of these words."""
        return bodies_in(self._differing[0], *words)

    def after(self, *words: str) -> Bodies:
        """The objects that it changes or adds, likewise."""
        return bodies_in(self._differing[1], *words)

    @lazy
    def _differing(self) -> tuple[Manifest, Manifest]:
        return self.old.differences(self.new)


def bodies_in(manifest: Manifest, *words: str) -> Bodies:
    found = {}
    for body in manifest.bodies_mentioning(words):
        name, namespace = dig_as(str, body, "metadata", "name"), dig_as(str, body, "metadata", "namespace")
        metadata = {"name": name, "namespace": namespace or manifest.namespace}
        found[ObjectKey.of(body | {"metadata": metadata})] = body
    return found


def keeps_running(key: ObjectKey) -> bool:
    return key.group != _BATCH


def mappings_at(value: Any, *path: str) -> list[Json]:
    """A list of mappings. No API server has validated a manifest yet, so anything else counts as absent."""
    return [each for each in dig_as(list, value, *path) or () if isinstance(each, dict)]


def mappings_within(value: Any) -> Iterator[Json]:
    """Every mapping at any depth, since kinds differ in where they keep things."""
    waiting, seen = [value], set()
    while waiting:
        # YAML's aliases can make a small document a huge tree.
        if isinstance(each := waiting.pop(), dict | list) and id(each) not in seen:
            seen.add(id(each))
            waiting += each.values() if isinstance(each, dict) else each
            if isinstance(each, dict):
                yield each


def scalars_within(value: Any) -> Iterator[str]:
    for mapping in mappings_within({"": value}):
        for each in mapping.values():
            items = each if isinstance(each, list) else [each]
            yield from (str(item) for item in items if isinstance(item, str | int | float))


def pod_spec(body: Json) -> Json:
    return next((each for each in mappings_within(body.get("spec")) if mappings_at(each, "containers")), {})
