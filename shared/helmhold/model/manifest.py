"""The objects in a Helm manifest.

Manifests reach megabytes and the gate reads them while Helm waits, so a document is parsed
only when its text could be the one asked for, and then only the fields that identify it.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from helmhold.model.base import Json, annotations_of, dig, dig_as
from helmhold.model.errors import BadInput
from helmhold.model.keys import STATEFUL_SET, Kind, ObjectKey
from helmhold.model.names import HELM_RESOURCE_POLICY
from helmhold.model.yamltext import load_yaml, yaml_problem

_SEPARATOR = re.compile(r"\n---")
_BULKY_FIELD = re.compile(r"\n(?:spec|data|stringData|binaryData|rules|status):.*(?:\n(?:[ \t\r#-].*|(?=\n)))*")
_IDENTITY_FIELDS = ("\napiVersion:", "\nkind:", "\nmetadata:")


@dataclass(frozen=True)
class ClaimPolicy:
    """What a StatefulSet does with the claims made from its templates."""

    templates: tuple[str, ...]
    replicas: int | None
    first_ordinal: int
    deleted_with_set: bool
    deleted_on_scale_down: bool

    @classmethod
    def of(cls, stateful_set: Json) -> "ClaimPolicy":
        # A failed revision's record can hold what the API server rejected, such as a quoted number.
        spec = stateful_set.get("spec")
        retention = dig_as(dict, spec, "persistentVolumeClaimRetentionPolicy") or {}
        claims = dig_as(list, spec, "volumeClaimTemplates") or ()
        templates = tuple(str(dig(claim, "metadata", "name")) for claim in claims)
        return cls(
            templates=templates,
            replicas=dig_as(int, spec, "replicas"),
            first_ordinal=dig_as(int, spec, "ordinals", "start") or 0,
            deleted_with_set=bool(templates) and retention.get("whenDeleted") == "Delete",
            deleted_on_scale_down=bool(templates) and retention.get("whenScaled") == "Delete",
        )

    def ordinal_of(self, claim: str, set_name: str) -> int | None:
        """The replica that a claim of this name belongs to, if it is one of the set's."""
        prefix, _, ordinal = claim.rpartition("-")
        made_here = any(prefix == f"{template}-{set_name}" for template in self.templates)
        return int(ordinal) if made_here and ordinal.isdecimal() else None


@dataclass(frozen=True)
class ManifestObject:
    # A manifest does not say which kinds are cluster-scoped, so every key has a namespace here.
    key: ObjectKey
    # Uninstall spares an object whose stored manifest has any resource policy.
    kept: bool
    claims: ClaimPolicy | None

    def is_live(self, live: ObjectKey) -> bool:
        same_name = (self.key.name, self.key.group_kind) == (live.name, live.group_kind)
        return same_name and live.namespace in ("", self.key.namespace)


def holds_data(obj: ManifestObject, data_kinds: Collection[Kind]) -> bool:
    return obj.key.group_kind in data_kinds or bool(obj.claims and obj.claims.deleted_with_set)


class Manifest:
    def __init__(self, text: str, namespace: str) -> None:
        self.documents = _SEPARATOR.split("\n" + text)
        self.namespace = namespace
        self._parsed: dict[str, list[ManifestObject]] = {}

    def objects(self) -> list[ManifestObject]:
        return list(self._parse(self.documents))

    def of_kinds(self, kinds: Collection[Kind], *, unless_in: object = None) -> list[ManifestObject]:
        """Objects of these kinds, less the documents that another manifest has to the letter."""
        unchanged = (
            set(unless_in.documents)
            if isinstance(unless_in, Manifest) and unless_in.namespace == self.namespace
            else ()
        )
        candidates = (
            text for text in self.documents if text not in unchanged and any(kind.kind in text for kind in kinds)
        )
        return [obj for obj in self._parse(candidates) if obj.key.group_kind in kinds]

    def find(self, live: ObjectKey) -> ManifestObject | None:
        candidates = (text for text in self.documents if live.name in text and live.kind in text)
        return next((obj for obj in self._parse(candidates) if obj.is_live(live)), None)

    def may_mention(self, word: str) -> bool:
        return any(word in text for text in self.documents)

    def bodies(self, kinds: Collection[Kind]) -> list[Json]:
        """Whole objects, for putting them back."""
        candidates = (text for text in self.documents if any(kind.kind in text for kind in kinds))
        return [body for text in candidates for body in _flatten(_load(text)) if Kind.of(body) in kinds]

    def _parse(self, documents: Iterable[str]) -> Iterator[ManifestObject]:
        for text in documents:
            if text not in self._parsed:
                self._parsed[text] = [self._describe(body) for body in _flatten(_load_identity(text))]
            yield from self._parsed[text]

    def _describe(self, body: Json) -> ManifestObject:
        kind = Kind.of(body)
        namespace = str(dig(body, "metadata", "namespace") or self.namespace)
        return ManifestObject(
            key=ObjectKey.at(kind, str(dig(body, "metadata", "name") or ""), namespace),
            kept=HELM_RESOURCE_POLICY in annotations_of(body),
            claims=ClaimPolicy.of(body) if kind == STATEFUL_SET else None,
        )


def _load_identity(text: str) -> Any:
    if STATEFUL_SET.kind in text and "volumeClaimTemplates" in text:
        return _load(text)
    brief = _BULKY_FIELD.sub("", text)
    # Quoted text and flow style may go on at the left margin. The cut then takes one of these, or uncovers a second.
    if any(brief.count(field) != 1 for field in _IDENTITY_FIELDS):
        return _load(text)
    try:
        return load_yaml(brief)
    except yaml.YAMLError:
        # The metadata may use an anchor from a field that was cut.
        return _load(text)


def _load(text: str) -> Any:
    try:
        return load_yaml(text)
    except yaml.YAMLError as error:
        raise BadInput(f"a document in the release's manifest is not YAML ({yaml_problem(error)})") from None


def _flatten(document: Any) -> Iterator[Json]:
    if not isinstance(document, dict) or "kind" not in document:
        return
    if not (str(document["kind"]).endswith("List") and isinstance(document.get("items"), list)):
        yield document
        return
    for item in document["items"]:
        for body in _flatten(item):
            # Helm reads the resource policy from the top of a document only.
            annotations = {k: v for k, v in annotations_of(body).items() if k != HELM_RESOURCE_POLICY}
            metadata = (dig_as(dict, body, "metadata") or {}) | {"annotations": annotations | annotations_of(document)}
            yield body | {"metadata": metadata}
