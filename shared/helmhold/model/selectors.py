"""Label selectors, in both of their notations."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from helmhold.model.base import Json

_TERM = re.compile(r"(!?)\s*([^\s,!=()]+)\s*(?:(==|!=|=)\s*([^\s,]*)|(in|notin)\s*\(([^)]*)\))?")


class Requirement(NamedTuple):
    key: str
    # None asks only whether the label is there.
    values: frozenset[str] | None
    wanted: bool = True

    def is_met(self, labels: Mapping[str, Any]) -> bool:
        has_it = self.key in labels and (self.values is None or str(labels[self.key]) in self.values)
        return has_it == self.wanted

    def implies(self, other: "Requirement") -> bool:
        if (self.key, self.wanted) != (other.key, other.wanted):
            return False
        narrow, wide = (self.values, other.values) if self.wanted else (other.values, self.values)
        return wide is None or (narrow is not None and narrow <= wide)


def requirements(selector: Json | str | None) -> list[Requirement]:
    if isinstance(selector, str):
        return [
            Requirement(
                key,
                frozenset(each.strip() for each in (value + values).split(",")) if sign or word else None,
                not (negated or sign == "!=" or word == "notin"),
            )
            for negated, key, sign, value, word, values in _TERM.findall(selector)
        ]
    labels, expressions = (selector or {}).get("matchLabels") or {}, (selector or {}).get("matchExpressions") or ()
    return [
        *(Requirement(key, frozenset({str(value)})) for key, value in labels.items()),
        *(
            Requirement(
                term.get("key") or "",
                frozenset(map(str, term.get("values") or ())) if term.get("operator") in ("In", "NotIn") else None,
                term.get("operator") in ("In", "Exists"),
            )
            for term in expressions
        ),
    ]


def selects(selector: Json | str | None, labels: Mapping[str, Any]) -> bool:
    return all(requirement.is_met(labels) for requirement in requirements(selector))
