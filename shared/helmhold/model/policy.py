"""Which releases are protected, and how."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StringConstraints,
    ValidationError,
    field_validator,
)

from helmhold.model.base import Model, first_problem
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.errors import BadInput
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, VOLUME, Kind
from helmhold.model.names import PROTECT
from helmhold.model.text import TooLong, parse_duration
from helmhold.model.yamltext import load_yaml_documents, yaml_problem

MAX_POLICY_BYTES = 2**16
KEEP_VOLUMES_FOR = timedelta(hours=72)
_LONGEST_KEEP = timedelta(days=3650)


class Mode(StrEnum):
    ENFORCE = "enforce"
    OBSERVE = "observe"


class Protect(StrEnum):
    ALWAYS = "always"
    DEFAULT = "default"
    # What can be fully undone passes with no question.
    UNDO = "undo"
    NEVER = "never"


LABEL_VALUES = (Protect.ALWAYS, Protect.UNDO, Protect.NEVER)


def _duration(value: object) -> timedelta:
    try:
        return value if isinstance(value, timedelta) else parse_duration(value if isinstance(value, str) else "")
    except BadInput as error:
        raise ValueError(
            str(error) if isinstance(error, TooLong) else "write a duration like 90s, 30m, 2h or 1d"
        ) from None


Duration = Annotated[
    timedelta, BeforeValidator(_duration), PlainSerializer(lambda span: f"{span.total_seconds():.0f}s")
]


def _within_reason(span: timedelta) -> timedelta:
    if span > _LONGEST_KEEP:
        raise ValueError(f"it can be {_LONGEST_KEEP.days}d at most")
    return span


KeepDuration = Annotated[Duration, AfterValidator(_within_reason)]


class PolicyRule(Model):
    """Applies where everything that it names matches."""

    model_config = ConfigDict(extra="forbid")

    clusters: tuple[str, ...] = ("*",)
    namespaces: tuple[str, ...] = ("*",)
    labels: Mapping[str, str] = {}
    protect: Protect = Protect.DEFAULT
    mode: Mode = Mode.ENFORCE
    keep_volumes_for: KeepDuration | None = None

    def matches(self, cluster: str, namespace: str, labels: Sequence[Mapping[str, str]]) -> bool:
        return (
            any(fnmatchcase(cluster, pattern) for pattern in self.clusters)
            and any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)
            and all(any(found.get(key) == value for found in labels) for key, value in self.labels.items())
        )


class Protection(Model):
    protect: Protect = Protect.DEFAULT
    mode: Mode = Mode.ENFORCE
    source: str = "the default"
    keep_volumes_for: timedelta = KEEP_VOLUMES_FOR


class Policy(Model):
    # A misspelt key must not leave a release less protected than its owner thinks.
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    mode: Mode = Mode.ENFORCE
    data_kinds: tuple[Annotated[str, StringConstraints(pattern=r"^([a-z0-9.-]+/)?[A-Z][A-Za-z0-9]*$")], ...] = ()
    cleanup_window: Duration = timedelta(minutes=30)
    approval_lasts: Duration = timedelta(hours=1)
    keep_volumes_for: KeepDuration = KEEP_VOLUMES_FOR
    rules: tuple[PolicyRule, ...] = ()

    @field_validator("data_kinds", "rules", mode="before")
    @classmethod
    def _commented_out(cls, value: object) -> object:
        # Not for a rule's selectors, where leaving one out matches everything.
        return () if value is None else value

    @cached_property
    def added_kinds(self) -> frozenset[Kind]:
        return frozenset(Kind(*name.rpartition("/")[::2]) for name in self.data_kinds)

    @cached_property
    def all_data_kinds(self) -> frozenset[Kind]:
        """The kinds that always hold data. A StatefulSet does only when its claims go with it."""
        return self.added_kinds | {CLAIM, VOLUME, NAMESPACE, CRD, *DATABASE_KINDS}

    def protection(self, cluster: str, namespace: str, labels: Sequence[Mapping[str, str]]) -> Protection:
        """`labels` are those of the manager, the release and the namespaces, most specific first."""
        rules = enumerate(self.rules, start=1)
        number, rule = next(((n, r) for n, r in rules if r.matches(cluster, namespace, labels)), (0, PolicyRule()))
        mode = Mode.OBSERVE if Mode.OBSERVE in (self.mode, rule.mode) else Mode.ENFORCE
        keep = self.keep_volumes_for if rule.keep_volumes_for is None else rule.keep_volumes_for
        protect, source = rule.protect, f"policy rule {number}" if number else "the default"
        if label := next((found[PROTECT] for found in labels if found.get(PROTECT) in LABEL_VALUES), None):
            protect, source = Protect(label), f"the label {PROTECT}"
        return Protection(protect=protect, mode=mode, source=source, keep_volumes_for=keep)


def parse_policy(content: bytes, origin: str) -> Policy:
    if len(content) > MAX_POLICY_BYTES:
        raise BadInput(f"policy file {origin} is larger than {MAX_POLICY_BYTES // 1024} KiB")
    try:
        documents = load_yaml_documents(content, unique_keys=True)
        if len(documents) > 1:
            raise BadInput(f"policy file {origin} has {len(documents)} documents, and a policy is one")
        return Policy.model_validate(documents[0] if documents else {})
    except yaml.YAMLError as error:
        raise BadInput(f"policy file {origin} is not YAML: {yaml_problem(error)}") from None
    except ValidationError as error:
        problem = first_problem(error).replace("a valid tuple", "a list, such as [a, b]")
        raise BadInput(f"policy file {origin}: {problem}") from None
