"""Which keys an upgrade replaces with ones that the chart has drawn at random."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import CONFIG_MAP, SECRET, ObjectKey
from helmhold.upgrades.change import (
    Bodies,
    Upgrade,
    bodies_in,
    keeps_running,
    mappings_at,
    mappings_within,
    pod_spec,
    scalars_within,
)
from helmhold.upgrades.origins import Origins, decoded, has_certificate

# Outside a Secret, only its name tells a key from a value that is there to restart the Pods.
_NAMES_A_KEY = re.compile(r"key|secret|passw|passphrase|token|salt|pepper", re.IGNORECASE)
_NAMES_A_DIGEST = re.compile(r"checksum|hash|digest|sha\d", re.IGNORECASE)
_WHOLE_REFERENCES = ("secretRef", "configMapRef", "secret", "configMap")


@dataclass(frozen=True)
class _Replaced:
    holder: ObjectKey
    entry: str
    old: str = field(repr=False)
    new: str = field(repr=False)
    is_beside_certificate: bool = False


class SecretUse(NamedTuple):
    # The variable that gets the value. It is empty for files, and where every entry becomes a variable.
    variable: str
    holder: ObjectKey
    # None stands for all of them.
    entry: str | None


class DrawnKey(NamedTuple):
    # The object that has the key today.
    holder: ObjectKey
    entry: str


def drawn_keys(
    change: Upgrade, hooks: Bodies, live: Callable[[ObjectKey], Json | None], origins: Callable[[], Origins]
) -> list[DrawnKey]:
    """`hooks` are the Secrets that Helm makes anew for this upgrade. The facts are asked for only if they matter."""
    replaced = (*_in_holders(change, hooks, live), *_in_variables(change))
    drawn = (each for each in replaced if origins().drew(each.old, each.new, each.is_beside_certificate))
    return list(dict.fromkeys(DrawnKey(each.holder, each.entry) for each in drawn))


def _in_holders(change: Upgrade, hooks: Bodies, live: Callable[[ObjectKey], Json | None]) -> Iterator[_Replaced]:
    """In Secrets and ConfigMaps. The live value is what opens the data, whatever the last revision says."""
    after = {key: body for key, body in change.after(SECRET.kind, CONFIG_MAP.kind).items() if _is_holder(key)}
    before = change.before(*(key.name for key in after)) if after else {}
    for key, body in (after | hooks).items():
        old, new = _entries(key, before.get(key)), _entries(key, body)
        changed = {name: value for name, value in new.items() if old.get(name) != value}
        uses = uses_of(key, bodies_in(change.new, key.name)) if changed else []
        has_pair = body.get("type") == "kubernetes.io/tls" or any(map(has_certificate, changed.values()))
        for entry, value in changed.items():
            for use in (use for use in uses if use.entry in (None, entry)):
                for holder, name in ((key, entry), *_replaced_by(change, use, entry)):
                    if (current := _entries(holder, live(holder)).get(name)) is not None:
                        if current and current != value:
                            yield _Replaced(holder, name, current, value, has_pair)
                        break


def _replaced_by(change: Upgrade, use: SecretUse, entry: str) -> Iterator[tuple[ObjectKey, str]]:
    """Where the same variable or file came from before, as when a Secret is renamed."""
    remaining = {each for key, body in change.after("ecret").items() for each in _uses(key, body)}
    for key, body in change.before("ecret").items():
        for old in _uses(key, body):
            if old.variable == use.variable and old.holder.namespace == use.holder.namespace and old not in remaining:
                yield old.holder, old.entry if old.variable and old.entry else entry


def _in_variables(change: Upgrade) -> Iterator[_Replaced]:
    before = {key: found for key, body in change.before("env").items() if (found := _variables(key, body))}
    for key, body in change.after("env").items() if before else ():
        for name, value in _variables(key, body).items():
            if (old := before.get(key, {}).get(name)) and old != value:
                yield _Replaced(key, name[1], old, value)


def _variables(key: ObjectKey, body: Json) -> dict[tuple[str, str], str]:
    return {
        (str(container.get("name")), str(each.get("name"))): value
        for container in (mappings_at(pod_spec(body), "containers") if keeps_running(key) else ())
        for each in mappings_at(container, "env")
        if is_named_as_key(str(each.get("name"))) and (value := dig_as(str, each, "value"))
    }


def is_named_as_key(name: str) -> bool:
    return bool(_NAMES_A_KEY.search(name)) and not _NAMES_A_DIGEST.search(name)


def _is_holder(key: ObjectKey) -> bool:
    return key.group_kind in (SECRET, CONFIG_MAP)


def _entries(key: ObjectKey, body: Json | None) -> dict[str, str]:
    def texts(field: str) -> dict[str, str]:
        entries = (dig_as(dict, body, field) or {}).items()
        return {str(name): str(value) for name, value in entries if isinstance(value, str | int)}

    if key.group_kind == SECRET:
        return {name: decoded(value) for name, value in texts("data").items()} | texts("stringData")
    return {name: text if is_named_as_key(name) else _lines_with_keys(text) for name, text in texts("data").items()}


def _lines_with_keys(text: str) -> str:
    settings = ((line, re.split("[:=]", line, maxsplit=1)) for line in text.splitlines())
    return "\n".join(line for line, parts in settings if len(parts) == 2 and is_named_as_key(parts[0]))


def uses_of(holder: ObjectKey, users: Bodies) -> list[SecretUse]:
    uses = [use for key, body in users.items() for use in _uses(key, body) if use.holder == holder]
    # An operator has its own fields for naming a Secret.
    resources = (body for key, body in users.items() if key.group_kind.is_custom and key.namespace == holder.namespace)
    is_named = holder.group_kind == SECRET and any(holder.name in scalars_within(b.get("spec")) for b in resources)
    return uses or ([SecretUse("", holder, None)] if is_named else [])


def _uses(user: ObjectKey, body: Json) -> Iterator[SecretUse]:
    def holder(reference: str, target: Json) -> ObjectKey:
        name = dig_as(str, target, "secretName") or dig_as(str, target, "name") or ""
        return ObjectKey.at(SECRET if reference.startswith("secret") else CONFIG_MAP, name, user.namespace)

    for each in mappings_within(body.get("spec")) if keeps_running(user) else ():
        for reference in ("secretKeyRef", "configMapKeyRef"):
            if target := dig_as(dict, each, "valueFrom", reference):
                yield SecretUse(str(each.get("name")), holder(reference, target), str(dig(target, "key")))
        for reference in _WHOLE_REFERENCES:
            if target := dig_as(dict, each, reference):
                entries: list[str | None] = [str(item.get("key")) for item in mappings_at(target, "items")]
                yield from (SecretUse("", holder(reference, target), entry) for entry in entries or [None])
