"""Whether a Secret is one that a release has or uses."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from helmhold.model.base import Json, dig, lazy
from helmhold.model.keys import SECRET, Kind, ObjectKey
from helmhold.model.manifest import BrokenManifest, Manifest
from helmhold.model.record import UnreadableRecord, record_body
from helmhold.writing.bodies import is_owned_by


class SecretUsers:
    def __init__(self, release: str, namespace: str, objects: Sequence[Json], workloads: Sequence[Json]) -> None:
        """`objects` are the release's. `workloads` are anybody's, since a live one can use more than its manifest."""
        self._release, self._namespace = release, namespace
        self._keys = {self._key(obj) for obj in objects}
        self._objects = [*objects, *(obj for obj in workloads if self._key(obj) in self._keys or self._made(obj))]

    @property
    def namespaces(self) -> set[str]:
        return {self._namespace, *(key.namespace for key in self._keys)}

    def names(self, key: ObjectKey) -> bool:
        return key in self._named

    def include(self, secret: Json) -> bool:
        return self.names(ObjectKey.of(secret)) or self._made(secret)

    @lazy
    def _named(self) -> set[ObjectKey]:
        used = (
            ObjectKey.at(SECRET, name, self._key(obj).namespace) for obj in self._objects for name in secrets_in(obj)
        )
        return {*used, *self._keys}

    def _made(self, obj: Json) -> bool:
        """By Helm for this release, or by the operator of one of its objects."""
        references, namespace = dig(obj, "metadata", "ownerReferences") or (), ObjectKey.of(obj).namespace
        owners = {ObjectKey.at(Kind.of(each), each["name"], namespace) for each in references}
        return is_owned_by(obj, self._release, self._namespace) or bool(owners & self._keys)

    def _key(self, obj: Json) -> ObjectKey:
        key = ObjectKey.of(obj)
        return key.model_copy(update={"namespace": key.namespace or self._namespace})


def objects_in_records(records: Sequence[Json]) -> Iterator[Json]:
    """Of every revision, and with the hooks, in which charts like to generate their passwords."""
    for record in records:
        with contextlib.suppress(UnreadableRecord, BrokenManifest):
            body = record_body(record)
            texts = (body.get("manifest"), *(dig(hook, "manifest") for hook in body.get("hooks") or ()))
            yield from Manifest("\n---\n".join(filter(None, texts)), "").bodies()


def secrets_in(obj: Json) -> set[str]:
    """Kinds differ in how they name a Secret, but it is in a field with that word, or in the `name` just below one."""
    found, seen = set(), set()
    waiting: list[tuple[object, bool]] = [({k: v for k, v in obj.items() if k not in ("metadata", "status")}, False)]
    while waiting:
        value, is_reference = waiting.pop()
        if isinstance(value, str) and is_reference:
            found.add(value)
        # YAML's aliases can make a small document a huge tree.
        elif isinstance(value, dict | list) and (id(value), is_reference) not in seen:
            seen.add((id(value), is_reference))
            waiting += _below(value, is_reference)
    return found


def _below(value: Json | list[object], is_reference: bool) -> Iterable[tuple[object, bool]]:
    if isinstance(value, list):
        return [(each, is_reference) for each in value]
    return [(each, "secret" in str(name).lower() or (is_reference and name == "name")) for name, each in value.items()]
