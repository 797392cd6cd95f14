"""The objects in a Helm manifest.

Manifests reach megabytes and the gate reads them while Helm waits, so a document is parsed
only when its text could be the one asked for, and then only the fields that identify it.
"""

import contextlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from helmhold.model.base import Json, annotations_of, dig, dig_as, lazy
from helmhold.model.errors import BadInput
from helmhold.model.keys import CRD, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.names import HELM_RESOURCE_POLICY
from helmhold.model.yaml_on_demand import NotYaml, kubernetes_document

_SEPARATOR = re.compile(r"\n---")
_BULKY_FIELD = re.compile(r"\n(?:spec|data|stringData|binaryData|rules|status):.*(?:\n(?:[ \t\r#-].*|(?=\n)))*")
# In a quoted string these can spell any name, so a search of the text can miss what such a document has.
_ESCAPE = re.compile(r"\\[uUx\r\n]")
_NAMESPACE_FIELD = re.compile(r"""namespace["']?\s*:\s*["']?([^\s"',}]*)""")
# A group with a dot in it, or YAML that could hide one.
_DOTTED_GROUP = re.compile(r"""apiVersion["']?\s*:\s*(?:["']?[\w-]+\.|[*&!|>#])""")
_SECRET_REFERENCES = (("secret", "secretName"), ("secret", "name"), ("secretKeyRef", "name"), ("secretRef", "name"))
# Nearly every upgrade changes these lines, in nearly every document, and they say nothing about data.
_ROUTINE_LINE = re.compile(
    r"\n +(?:- )?(?:helm\.sh/chart|chart|app\.kubernetes\.io/version|checksum/[\w.-]+|image|replicas): [^\n]*"
)
_DEFINES_A_KIND = re.compile(r"\nkind: [\"']?CustomResourceDefinition")
_IDENTITY_FIELDS = ("\napiVersion:", "\nkind:", "\nmetadata:")


class BrokenManifest(BadInput):
    pass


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
    # The claims that its Pod template mounts and, if it has any claims, the Secrets that the template uses.
    mounts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()

    @classmethod
    def of(cls, body: Json, namespace: str = "") -> "ManifestObject":
        kind, spec = Kind.of(body), body.get("spec")
        name, namespace = dig(body, "metadata", "name") or "", dig(body, "metadata", "namespace") or namespace
        claims = ClaimPolicy.of(body) if kind == STATEFUL_SET else None
        mounts = _named(spec, ("persistentVolumeClaim", "claimName"))
        return cls(
            key=ObjectKey.at(kind, str(name), str(namespace)),
            kept=HELM_RESOURCE_POLICY in annotations_of(body),
            claims=claims,
            mounts=mounts,
            secrets=_named(spec, *_SECRET_REFERENCES) if mounts or (claims and claims.templates) else (),
        )

    def is_live(self, live: ObjectKey) -> bool:
        same_name = (self.key.name, self.key.group_kind) == (live.name, live.group_kind)
        return same_name and live.namespace in ("", self.key.namespace)


def holds_data(obj: ManifestObject, data_kinds: Collection[Kind]) -> bool:
    return obj.key.group_kind in data_kinds or bool(obj.claims and obj.claims.deleted_with_set)


class Manifest:
    def __init__(self, text: str, namespace: str) -> None:
        self.documents = _SEPARATOR.split("\n" + text)
        self.namespace = namespace
        # Set once a document has turned out not to be YAML.
        self.is_broken = False
        self._parsed: dict[str, list[ManifestObject]] = {}
        # Only the short-lived results of `differences` remember whole objects, which take much memory.
        self._bodies: dict[str, list[Json]] | None = None
        self._whole = self

    @classmethod
    def of_parsed(cls, objects: Iterable[tuple[Json, ManifestObject]], namespace: str) -> "Manifest":
        """For objects that never were YAML, each with what has been made of it."""
        manifest = cls("", namespace)
        manifest._parsed = {json.dumps(body, default=str): [obj] for body, obj in objects}
        manifest.documents = list(manifest._parsed)
        return manifest

    def objects(self) -> list[ManifestObject]:
        return list(self._parse(self.documents))

    def of_kinds(self, kinds: Collection[Kind], *, unless_in: object = None) -> list[ManifestObject]:
        """Objects of these kinds, less the documents that another manifest has to the letter."""
        unchanged = self._also_in(unless_in)
        candidates = (text for text in self._mentioning(kinds) if text not in unchanged)
        return [obj for obj in self._parse(candidates) if obj.key.group_kind in kinds]

    def custom_resources(self, *, unless_in: object = None) -> list[ManifestObject]:
        unchanged = self._also_in(unless_in)
        changed = (text for text in self.documents if text not in unchanged)
        candidates = (text for text in changed if _DOTTED_GROUP.search(text) or text in self._escaped)
        return [obj for obj in self._parse(candidates) if obj.key.group_kind.is_custom]

    def _also_in(self, other: object) -> set[str]:
        return set(other.documents) if isinstance(other, Manifest) and other.namespace == self.namespace else set()

    def find(self, live: ObjectKey) -> ManifestObject | None:
        escaped, name, kind = self._escaped, live.name, live.kind
        candidates = (text for text in self.documents if (name in text and kind in text) or text in escaped)
        return next((obj for obj in self._parse(candidates) if obj.is_live(live)), None)

    def may_mention(self, word: str) -> bool:
        return bool(self._escaped) or any(word in text for text in self.documents)

    def mounting_claims(self) -> list[ManifestObject]:
        candidates = (text for text in self.documents if "claimName" in text or text in self._escaped)
        return [obj for obj in self._parse(candidates) if obj.mounts]

    def namespaces(self) -> set[str]:
        own = {self.namespace}
        naming_another = (
            text for text in self.documents if text in self._escaped or set(_NAMESPACE_FIELD.findall(text)) - own
        )
        return own | {obj.key.namespace for obj in self._parse(naming_another)}

    def bodies(self, kinds: Collection[Kind] | None = None) -> list[Json]:
        """Whole objects, of these kinds or of all, for putting them back."""
        texts = self.documents if kinds is None else self._mentioning(kinds)
        return [body for text in texts for body in _flatten(_load(text)) if kinds is None or Kind.of(body) in kinds]

    def differences(self, other: "Manifest") -> tuple["Manifest", "Manifest"]:
        """Of each of the two, the documents that the other lacks, apart from versions, images and replicas."""
        if self.namespace != other.namespace:
            return self._part(self.documents), other._part(other.documents)
        same = set(self.documents) & set(other.documents)
        ours, theirs = (
            {_ROUTINE_LINE.sub("", text).strip(): text for text in each.documents if text not in same}
            for each in (self, other)
        )
        return (
            self._part(text for gist, text in ours.items() if gist not in theirs),
            other._part(text for gist, text in theirs.items() if gist not in ours),
        )

    def bodies_mentioning(self, words: Collection[str]) -> Iterator[Json]:
        """Whole objects whose text may have one of the words. CRDs are left out: their schemas have every word."""
        known = {} if self._bodies is None else self._bodies
        for text in self.documents:
            if (text in self._escaped or any(word in text for word in words)) and not _DEFINES_A_KIND.search(text):
                if text not in known:
                    try:
                        known[text] = list(_flatten(_load(text)))
                    except BrokenManifest:
                        self._whole.is_broken = True
                        raise
                yield from known[text]

    @lazy
    def readable_documents(self) -> list[str]:
        readable = []
        for text in self.documents:
            with contextlib.suppress(BrokenManifest):
                _load(text)
                _load_identity(text)
                readable.append(text)
        return readable

    def _part(self, documents: Iterable[str]) -> "Manifest":
        part = Manifest("", self.namespace)
        part.documents, part._bodies, part._whole = list(documents), {}, self
        return part

    def _parse(self, documents: Iterable[str]) -> Iterator[ManifestObject]:
        for text in documents:
            if text not in self._parsed:
                try:
                    bodies = _flatten(_load_identity(text))
                except BrokenManifest:
                    self.is_broken = True
                    raise
                self._parsed[text] = [ManifestObject.of(body, self.namespace) for body in bodies]
            yield from self._parsed[text]

    @lazy
    def _escaped(self) -> set[str]:
        return {text for text in self.documents if "\\" in text and _ESCAPE.search(text)}

    def _mentioning(self, kinds: Collection[Kind]) -> list[str]:
        words = _words_for(frozenset(kinds))
        # Most of the words are in no document, and one search of the whole says so much sooner than one of each.
        whole = "\n".join(self.documents)
        present = [pattern for word, pattern in words.items() if word in whole and pattern.search(whole)]
        found = self._escaped | {text for pattern in present for text in self.documents if pattern.search(text)}
        return [text for text in self.documents if text in found] if found else []


@lru_cache(256)
def _words_for(kinds: frozenset[Kind]) -> dict[str, re.Pattern[str]]:
    """Each with a pattern for the whole word, because every PersistentVolumeClaim begins like a PersistentVolume."""
    # A custom kind's group is rarer than its name, which can be as common as "Cluster".
    words = {kind.group if kind.is_custom else kind.kind for kind in kinds}
    return {word: re.compile(rf"{re.escape(word)}(?![A-Za-z])") for word in words}


def _named(spec: object, *references: tuple[str, str]) -> tuple[str, ...]:
    """The names that such references give anywhere in a spec, since kinds differ in where the Pod template is."""
    found, waiting, seen = [], [spec], set()
    while waiting:
        # YAML's aliases can make a small document a huge tree.
        if not isinstance(value := waiting.pop(), dict | list) or id(value) in seen:
            continue
        seen.add(id(value))
        found += [name for path in references if (name := dig_as(str, value, *path))]
        waiting += value.values() if isinstance(value, dict) else value
    return tuple(dict.fromkeys(found))


def _load_identity(text: str) -> Any:
    brief = _load_brief(text)
    may_have_claims = "volumeClaimTemplates" in text or "claimName" in text
    # A CRD's schema can mention both, and is the largest thing in most manifests.
    return _load(text) if may_have_claims and dig(brief, "kind") != CRD.kind else brief


def _load_brief(text: str) -> Any:
    brief = _BULKY_FIELD.sub("", text)
    # Quoted text and flow style may go on at the left margin. The cut then takes one of these, or uncovers a second.
    if any(brief.count(field) != 1 for field in _IDENTITY_FIELDS):
        return _load(text)
    try:
        return kubernetes_document(brief)
    except NotYaml:
        # The metadata may use an anchor from a field that was cut.
        return _load(text)


def _load(text: str) -> Any:
    if text.startswith("{"):
        # This comes from `of_parsed`. JSON spells an emoji as two escapes, which YAML refuses.
        return json.loads(text)
    try:
        return kubernetes_document(text)
    except NotYaml as error:
        raise BrokenManifest(f"a document in the release's manifest is not YAML ({error})") from None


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
