"""Flux's `${variable}` substitution, and what it leaves unresolved."""

import base64
import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from helmhold.charts.documents import Malformed, parse_document
from helmhold.check.model.substitution import MAX_VALUE, substituted
from helmhold.model.base import Json, dig, digest
from helmhold.model.keys import CONFIG_MAP, SECRET, Kind

_UNRESOLVED = re.compile(r"(?<!\$)\$\{[^${}]*\}|\{\{[^{}]*\}\}|ENC\[[^\[\]]*\]")
_NAME = re.compile(r"\$\{#?(\w+)")
# Kustomize writes a string without quotes, unless it has one of these in it.
_NEEDS_QUOTES = re.compile(r"""^[\s#,\[\]{}&*!|>'"%@`]|^[-?:]\s|:(?:\s|$)|\s#|\s$|\n""")


@dataclass
class Variables:
    known: dict[str, str] = field(default_factory=dict)
    # A digest for each variable whose value is in a Secret. Those are never filled in, so they cannot be printed.
    secret: dict[str, str] = field(default_factory=dict)
    # The sources that were not seen. With none, a variable that nothing sets takes its default.
    unseen: list[str] = field(default_factory=list)
    # The files that its sources come from.
    paths: set[str] = field(default_factory=set)
    # The hidden variables of the Kustomization itself, which its inline values can hand down.
    inherited: Mapping[str, str] = field(default_factory=dict)

    def add(self, source: Json) -> None:
        self.set(plain_data(source), secret=Kind.of(source) != CONFIG_MAP or "sops" in source)

    def set(self, values: Mapping[str, Any], secret: bool = False) -> None:
        for name, value in values.items():
            text = str(value).lower() if isinstance(value, bool) else str(value).replace("\n", "")
            if secret or len(text) > MAX_VALUE:
                self.known.pop(name, None)
                self.secret[name] = digest(text)
            else:
                self.secret.pop(name, None)
                self.known[name] = text

    def hidden(self, names: Iterable[str]) -> dict[str, str]:
        """For each variable that is not filled in, a digest of its secret value or of where it may come from."""
        elsewhere = digest(*self.unseen) if self.unseen else ""
        hidden = {}
        for name in names:
            if name not in self.known:
                hidden[name] = self.secret.get(name, elsewhere)
            elif inner := {each: self.inherited.get(each, "") for each in variable_names(self.known[name])}:
                hidden |= inner | {name: digest(self.known[name], inner)}
        return {name: found for name, found in hidden.items() if found}

    def filled_in(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {substituted(str(key), self._value_of): self.filled_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled_in(item) for item in value]
        if not isinstance(value, str) or "$" not in value or (text := substituted(value, self._value_of)) == value:
            return value
        return text if _NEEDS_QUOTES.search(value) or "${" in text else _read_again(text)

    def _value_of(self, name: str, has_default: bool) -> str | None:
        """A variable that nothing sets fails the build in Flux 2.9, and is empty before. We leave it unresolved."""
        if name in self.known:
            return self.known[name]
        return "" if has_default and not self.unseen and name not in self.secret else None


def _read_again(text: str) -> Any:
    """Flux substitutes in the YAML text, so a number comes out as a number, and quotes in a value are taken off."""
    try:
        return text if "*" in text else parse_document(f"value: {text}").body["value"]
    except Malformed:
        return text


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
