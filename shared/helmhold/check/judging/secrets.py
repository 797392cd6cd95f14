"""The Secrets in plain manifests that go, or lose a key, while something with data still needs them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from helmhold.check.changes import removal
from helmhold.check.changes.outcomes import Concern, Impact, dropping
from helmhold.check.changes.sides import Comparison, together
from helmhold.check.changes.storage_values import RELEASE_NAME
from helmhold.check.changes.switches import values_in
from helmhold.check.judging.parting import asks_for_claims
from helmhold.check.judging.rendered import Renderer
from helmhold.check.managers.kinds import CHART_USES, MANAGER_KINDS
from helmhold.check.model.forecast import Outlook
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed
from helmhold.check.model.shapes import SECRET_MAKERS, WORKLOADS
from helmhold.check.model.variables import unresolved
from helmhold.model.base import Json, dig, dig_as, lazy
from helmhold.model.case import Rule
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.report import Severity
from helmhold.upgrades.change import mappings_at, mappings_within, scalars_within
from helmhold.upgrades.secrets import is_named_as_key, uses_of

# These Secrets open no data, or are read by the manager itself, which stops if one is missing.
_OPENS_NOTHING = re.compile(r"tls|ingress|cert|pull|valuesSecrets|authSecret$|dockerRegistry", re.IGNORECASE)
_OWNS_SECRETS = re.compile(r"(?<!Push)Secret$|PasswordItem$")
_MAKES_SECRETS = re.compile(rf"{_OWNS_SECRETS.pattern}|SecretProviderClass|(?:Password|Credentials?|Certificate|User)$")
_NAMES_TARGET = re.compile(r"destination|managed|secretTemplates|[sS]ecretName$")
# Under --live, the keys that anything else has written stay.
_APPLIES = re.compile(r"kustomize-controller|argocd|kubectl")
_FIX = "Put it back. To drop it, take it out of what uses it in the same change."
_KEEP_NAME = "Set disableNameSuffixHash. By default, kustomize adds the hash only to the workloads of the same build."
_CREATES = ("Owner", "Orphan")


class LostSecrets:
    def __init__(self, change: Comparison, renderer: Renderer) -> None:
        self._change, self._renderer = change, renderer

    def all(self) -> Iterator[tuple[Placed, Impact]]:
        for old in (each for each in self._change.before.objects if _OWNS_SECRETS.search(each.key.kind)):
            new = None if old in self._change.crossed else self._change.successor(old)
            if new and _outline(new) == _outline(old):
                continue
            stays = not new and (_policy(old) != "Owner" or removal.not_deleted(old, self._change))
            if not stays and (outcome := self._lost(old)):
                yield old, outcome

    def _lost(self, old: Placed) -> Impact | None:
        # Kustomize renames a Secret together with the references to it, which our model leaves as they are written.
        names = _names(old)
        left = self._change.successor(old) if old in self._change.crossed else None
        near = [each for each in self._beside(old.key.namespace) if together(each, old) and each is not left]
        heirs = [each for each in near if self._makes(each, names)]
        if _policy(old) in _CREATES and not any(_policy(each) in _CREATES for each in heirs):
            heirs = []
        is_hashed = heirs and not old.is_hashed and all(each.is_hashed for each in heirs)
        for user in near:
            if not (used := {entry for name in names for entry in self._entries_used(user, name)}):
                continue
            fix = _FIX
            if not heirs:
                how = "is deleted, and is a Secret that"
            elif is_hashed and (user.key.group_kind not in WORKLOADS or user.applier is not heirs[0].applier):
                how, fix = "gets a hash after the name that", _KEEP_NAME
            elif _loses_key(old, heirs, user, used):
                how = "loses a key that"
            else:
                continue
            message = f"{old.key} {how} {user.key} still uses. Without that, it may not be able to open its data."
            at = heirs[0].at() if heirs else old.at()
            concern = Concern(Rule.DATA_DELETED, Severity.CRITICAL, message, fix, at, dropping([old.key]))
            paths = frozenset(old.trail.union(*(each.trail for each in heirs)))
            return Impact(Outlook.NO_CHANGE, message, at, (concern,), paths)
        return None

    def _beside(self, namespace: str) -> Sequence[Placed]:
        if namespace == UNSET_NAMESPACE:
            return self._change.after.objects
        return [*self._by_namespace[namespace], *self._by_namespace[UNSET_NAMESPACE]]

    @lazy
    def _by_namespace(self) -> dict[str, list[Placed]]:
        found = defaultdict(list)
        for placed in self._change.after.objects:
            for namespace in _homes(placed):
                found[namespace].append(placed)
        return found

    def _makes(self, placed: Placed, names: set[str]) -> bool:
        is_new = not self._change.predecessor(placed)
        if placed.key.group_kind in (SECRET, *SECRET_MAKERS):
            # A password that is drawn anew is not the one that the data knows.
            draws = (dig(each, "generatorRef", "kind") == "Password" for each in mappings_within(placed.spec))
            return bool(names & _names(placed)) and not (is_new and any(draws))
        if not is_new:
            return bool(_OWNS_SECRETS.search(placed.key.kind) and names & _names(placed))
        # Many other operators make Secrets, and one that arrives with the same name is taken to replace this one.
        if not _MAKES_SECRETS.search(placed.key.kind):
            return False
        return bool(names & {placed.key.name, *scalars_within(placed.spec)})

    def _entries_used(self, user: Placed, name: str) -> list[str | None]:
        """None stands for all of them."""
        kind = user.key.group_kind
        if kind not in MANAGER_KINDS:
            return _used_by([user.obj], name) if kind in WORKLOADS or kind.is_custom else []
        rendering = CHART_USES[kind].rendering(user, self._change.after, self._change) if kind in CHART_USES else None
        if rendering and rendering.chart and (bodies := self._renderer.objects(rendering)) is not None:
            makes_it = any((each.get("kind"), dig(each, "metadata", "name")) == (SECRET.kind, name) for each in bodies)
            return [] if makes_it else _used_by(bodies, name)
        # A chart that is not at hand is taken to have data.
        values = _values_as_text(user) + ([rendering.values.readable or rendering.values.table] if rendering else [])

        def is_it(text: object) -> bool:
            return RELEASE_NAME.sub(lambda _: rendering.name if rendering else user.key.name, str(text)) == name

        references = (dig_as(dict, each, "secretKeyRef") or {} for each in mappings_within(values))
        by_entry: list[str | None] = [str(each.get("key")) for each in references if is_it(each.get("name"))]
        return by_entry + [None] * any(map(is_it, _secrets_named(values)))


def _loses_key(old: Placed, heirs: list[Placed], user: Placed, used: set[str | None]) -> bool:
    if None in map(_entries, heirs):
        return False
    kept, had = {entry for each in heirs for entry in _entries(each) or ()}, _entries(old)
    gone = (set(filter(None, used)) if had is None else had) - kept
    if None not in used:
        return bool(used & gone)
    # Where all entries are handed over, one opens the data if the user selects it, or if it is named as a key.
    selected = {
        str(v) for each in mappings_within(user.spec) for k, v in each.items() if str(k).lower().endswith("key")
    }
    return bool(gone & (used | selected)) or (_holds_values(old) and any(map(is_named_as_key, gone)))


def _used_by(bodies: list[Json], name: str) -> list[str | None]:
    """By the gate's rules: a workload with claims uses it, or an operator's resource with claims names it."""
    found = ((ManifestObject.of(body), body) for body in bodies)
    users = {obj.key: body for obj, body in found if obj.secrets or _is_for_operator(obj.key, body)}
    holders = {ObjectKey.at(SECRET, name, key.namespace) for key in users}
    return [use.entry for holder in holders for use in uses_of(holder, users)]


def _is_for_operator(key: ObjectKey, body: Json) -> bool:
    return key.group_kind.is_custom and asks_for_claims(Placed(body))


def _homes(placed: Placed) -> set[str]:
    """Where its workloads run."""
    entries = mappings_at(placed.spec, "helmCharts")
    targets = placed.spec.get("targetNamespace"), dig(placed.spec, "destination", "namespace")
    named = (
        (*targets, *(each.get("releaseNamespace") for each in entries))
        if placed.key.group_kind in MANAGER_KINDS
        else ()
    )
    return {str(each) for each in named if each} or {placed.key.namespace}


def _outline(secret: Placed) -> object:
    return _names(secret), _entries(secret), secret.is_hashed


def _names(secret: Placed) -> set[str]:
    """What the Secret may be called. Each operator has a field of its own for that."""
    names = {secret.key.name, *(name for name, _ in secret.former)}
    if secret.key.group_kind in (SECRET, *SECRET_MAKERS):
        return {target} if (target := dig_as(str, secret.spec, "target", "name")) else names
    parts = [part for field, part in secret.spec.items() if _NAMES_TARGET.search(field)]
    named = (each.get("secretName") or each.get("name") for each in mappings_within(parts))
    return {each for each in (*parts, *named) if isinstance(each, str)} or names


def _policy(secret: Placed) -> str:
    """An ExternalSecret takes its Secret with it only as the `Owner`."""
    return dig_as(str, secret.spec, "target", "creationPolicy") or "Owner"


def _holds_values(secret: Placed) -> bool:
    """An ExternalSecret only copies them from a store, where they stay."""
    return secret.key.group_kind == SECRET or "encryptedData" in secret.spec


def _entries(secret: Placed) -> set[str] | None:
    """None where the files do not show them all."""
    entries = _entries_written(secret)
    if entries is None or any(map(unresolved, entries)):
        return None
    writes = mappings_at(secret.obj, "metadata", "managedFields")
    others = (each for each in writes if not _APPLIES.match(str(each.get("manager"))))
    foreign = {name.removeprefix("f:") for each in others for name in dig_as(dict, each, "fieldsV1", "f:data") or ()}
    # SOPS keeps its own notes among the lines of an env file.
    return {name for name in entries - foreign if not name.startswith("sops_")}


def _entries_written(secret: Placed) -> set[str] | None:
    spec = secret.spec
    if _holds_values(secret):
        parts = (secret.obj.get("data"), secret.obj.get("stringData"), dig(spec, "template", "data"))
        return {str(name) for each in (*parts, spec.get("encryptedData")) if isinstance(each, dict) for name in each}
    template = dig_as(dict, spec, "target", "template") or {}
    if secret.key.group_kind not in SECRET_MAKERS or template.get("templateFrom"):
        return None
    written = set(dig_as(dict, template, "data") or ())
    if written and template.get("mergePolicy") != "Merge":
        return written
    return None if spec.get("dataFrom") else written | {str(e.get("secretKey")) for e in mappings_at(spec, "data")}


def _values_as_text(manager: Placed) -> list[object]:
    texts = (each.get(field) for each in mappings_within(manager.spec) for field in ("values", "valuesContent"))
    return [values_in(text) for text in texts if text] + [e.get("valuesObject") for e in mappings_within(manager.spec)]


def _secrets_named(value: Any, is_about_secret: bool = False) -> Iterator[str]:
    """The strings under keys such as `existingSecret`, and those in a volume of the type `secret`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "secretKeyRef" and not _OPENS_NOTHING.search(str(key)):
                is_volume = key == "name" and value.get("type") == "secret"
                yield from _secrets_named(item, is_about_secret or is_volume or "secret" in str(key).lower())
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_named(item, is_about_secret)
    elif is_about_secret and isinstance(value, str):
        yield value
