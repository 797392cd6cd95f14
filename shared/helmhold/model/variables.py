"""Flux's `${variable}` substitution, and what it leaves unresolved."""

import base64
import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from helmhold.model.base import Json, dig, digest
from helmhold.model.keys import CONFIG_MAP, SECRET, Kind

_SUBSTITUTION = re.compile(r"(?<!\$)\$\{(\w+)(?:(:?[=-])([^${}]*))?\}")
_UNRESOLVED = re.compile(r"(?<!\$)\$\{[^${}]*\}|\{\{[^{}]*\}\}|ENC\[[^\[\]]*\]")
_NAME = re.compile(r"\$\{#?(\w+)")
_MAX_VALUE = 4096


@dataclass
class Variables:
    known: dict[str, str] = field(default_factory=dict)
    # A digest for each variable whose value is in a Secret. Those are never filled in, so they cannot be printed.
    secret: dict[str, str] = field(default_factory=dict)
    # The sources that were not seen. With none, a variable that nothing sets takes its default.
    unseen: list[str] = field(default_factory=list)

    def add(self, source: Json) -> None:
        self.set(plain_data(source), secret=Kind.of(source) != CONFIG_MAP or "sops" in source)

    def set(self, values: Mapping[str, Any], secret: bool = False) -> None:
        for name, value in values.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if secret or len(text) > _MAX_VALUE:
                self.known.pop(name, None)
                self.secret[name] = digest(text)
            else:
                self.secret.pop(name, None)
                self.known[name] = text

    def hidden(self, names: Iterable[str]) -> dict[str, str]:
        """For each variable that is not filled in, a digest of its secret value or of where it may come from."""
        elsewhere = digest(*self.unseen) if self.unseen else ""
        return {name: found for name in names if name not in self.known and (found := self.secret.get(name, elsewhere))}

    def filled_in(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.filled_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled_in(item) for item in value]
        if not isinstance(value, str) or "${" not in value:
            return value
        text = _SUBSTITUTION.sub(self._value_of, value)
        # Flux substitutes in the YAML text, so a switch comes out as a boolean.
        return {"true": True, "false": False}.get(text, text)

    def _value_of(self, match: re.Match[str]) -> str:
        name, has_default, default = match.groups()
        if name in self.known:
            return self.known[name] or default or ""
        return default if has_default and not self.unseen and name not in self.secret else match[0]


def unresolved(value: Any) -> list[str]:
    """The variables, template actions and encrypted strings in a value, in order."""
    return _UNRESOLVED.findall(value if isinstance(value, str) else str(value))


def variable_names(value: Any) -> set[str]:
    return set(_NAME.findall(str(value)))


def opts_out(obj: Json) -> bool:
    switch = "kustomize.toolkit.fluxcd.io/substitute"
    return any(dig(obj, "metadata", part, switch) == "disabled" for part in ("labels", "annotations"))


def plain_data(obj: Json) -> Json:
    """The entries of a ConfigMap or Secret. One that is encrypted stays as it is."""
    data = dict(obj.get("data") or {})
    for key in data if Kind.of(obj) == SECRET else ():
        with contextlib.suppress(ValueError):
            data[key] = base64.b64decode("".join(str(data[key]).split()), validate=True).decode()
    return data | (obj.get("stringData") or {})
