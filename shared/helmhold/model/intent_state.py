"""What helmhold notes about an Intent in a cluster: who wrote it, what it was used for, and how it stands."""

from enum import StrEnum
from typing import Self

from pydantic import AwareDatetime, ValidationError

from helmhold.model.base import Json, Model, annotations_of, dig, digest
from helmhold.model.case import ObjectRef, Release
from helmhold.model.errors import BadInput
from helmhold.model.intent import Intent, IntentAction
from helmhold.model.keys import INTENT, ObjectKey
from helmhold.model.names import INTENT_USES, WRITTEN


class Writing(Model):
    """The gate's note on an Intent, which it makes when the spec is written."""

    # The `intent_id` of that spec.
    of: str
    by: str
    # Those of the writer's groups that the policy names as approvers.
    groups: tuple[str, ...] = ()
    at: AwareDatetime
    # The `install_id` of each release that it named then. A manager of several clusters has one in each.
    installs: tuple[str, ...] = ()

    @classmethod
    def on(cls, obj: Json) -> Self | None:
        try:
            return cls.model_validate_json(annotations_of(obj).get(WRITTEN, ""))
        except ValidationError:
            return None


class WrittenIntent(Model):
    """An Intent that the gate has admitted."""

    intent: Intent
    writing: Writing
    # The Hold that its status says it has answered.
    answered: str | None = None

    @classmethod
    def of(cls, obj: Json) -> Self | None:
        try:
            intent, writing = Intent.of(obj), Writing.on(obj)
        except BadInput:
            return None
        if not writing or writing.of != intent_id(intent):
            return None
        is_current = dig(obj, "status", "observedGeneration") == dig(obj, "metadata", "generation")
        return cls(intent=intent, writing=writing, answered=dig(obj, "status", "hold") if is_current else None)

    @property
    def key(self) -> ObjectKey:
        return ObjectKey.at(INTENT, self.intent.name, self.intent.namespace)


class IntentUse(Model):
    """An Intent's yes, as noted on the Hold that got it. The Hold outlives the Intent and its namespace."""

    key: ObjectKey
    # The `of` and the `at` of its Writing.
    intent: str
    written: AwareDatetime
    expires: AwareDatetime
    round: int
    at: AwareDatetime
    install: str
    # What the Hold takes from that install.
    action: IntentAction
    named: tuple[str, ...] = ()


class IntentUses(Model):
    uses: tuple[IntentUse, ...] = ()

    @classmethod
    def on(cls, hold: Json) -> tuple[IntentUse, ...]:
        try:
            return cls.model_validate_json(annotations_of(hold).get(INTENT_USES, "{}")).uses
        except ValidationError:
            return ()


class IntentState(StrEnum):
    WAITING = "waiting"
    USED = "used"
    # It can never be used: its time is up, or the install that it was written for is not there.
    EXPIRED = "expired"


class IntentStatus(Model):
    state: IntentState
    message: str
    writer: str | None = None
    hold: str | None = None
    observed_generation: int = 0


def intent_id(intent: Intent) -> str:
    """The same when it is deleted and applied again, also under another name or with another reason."""
    spec = intent.spec
    meaning = (spec.release, intent.release_namespace, spec.action, sorted(spec.named), spec.expires.timestamp())
    return digest(intent.namespace, *meaning)


def stand_in_for(ref: ObjectRef) -> Release:
    """An object that no release has. Like a remote release it has no records here, and is known by one object's UID."""
    return Release(name=ref.name, namespace=ref.namespace, storage_namespace=ref.namespace, manager=ref, remote="none")


def install_id(release: Release) -> str:
    """The same through every upgrade, and another after a reinstall. A remote release is known only by its manager."""
    if release.remote:
        return digest(str(release.ref), release.namespace, release.manager and release.manager.uid)
    return digest(str(release.ref), release.installed_at and release.installed_at.timestamp())
