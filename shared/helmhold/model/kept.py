"""A kept volume: one whose reclaim policy helmhold has set to Retain, so that its claim's deletion can be undone.

All of its state is in one annotation on the volume, so it survives restarts and needs no store.
"""

import json
from typing import Literal, Self

from pydantic import AwareDatetime, ValidationError

from helmhold.model.base import Json, Model, annotations_of, dig
from helmhold.model.case import ObjectRef
from helmhold.model.keys import ReleaseRef
from helmhold.model.names import KEPT
from helmhold.model.quorum import Quorum


class Ending(Model):
    # Action.EXPIRY or Action.PURGE.
    action: str
    at: AwareDatetime
    by: str | None = None


class KeptVolume(Model):
    format: Literal[1] = 1
    volume: str
    size: str | None = None
    # The reclaim policy to go back to.
    was: str
    claim: ObjectRef
    # The release whose data it is, if any, and the namespace of that release's objects.
    release: ReleaseRef | None = None
    release_namespace: str | None = None
    # The Hold that approved the deletion, and the user who made it.
    hold: str | None = None
    by: str
    kept_at: AwareDatetime
    seconds: int
    # Set once the claim is really gone.
    until: AwareDatetime | None = None
    # When its time was found to be up. It is freed a moment later.
    expired_at: AwareDatetime | None = None
    ending: Ending | None = None
    # Since when `undo` or `migrate` has had it. Its time does not run out meanwhile.
    undoing_since: AwareDatetime | None = None
    # The claim that they have it for, as NAMESPACE/NAME.
    reserved_for: str | None = None
    # The Hold whose migration has it.
    moved_by: str | None = None
    # `undo --replace` took its claim away, to make room for an older volume.
    displaced: bool = False
    # Its claim went in the clean-up of an install or upgrade that failed.
    leftover: bool | None = None
    # The volume that had this disk until its object was deleted.
    copy_of: str | None = None
    # Whose word a purge takes. The admission policy `helmhold-kept-volumes` relies on this being the last field.
    quorums: tuple[Quorum, ...] | None = None

    @classmethod
    def of(cls, volume: Json) -> Self | None:
        """None also for an annotation that cannot be read, so that such a volume is never freed."""
        try:
            kept = cls.model_validate_json(annotations_of(volume).get(KEPT, ""))
        except ValidationError:
            return None
        return kept if kept.volume == dig(volume, "metadata", "name") else None

    def is_as_we_left_it(self, volume: Json) -> bool:
        """For a volume under Retain. Whoever rebinds it, or rescues it after it was freed, relies on that Retain."""
        reference = dig(volume, "spec", "claimRef") or {}
        if self.ending:
            return False
        if reference.get("uid") == self.claim.uid:
            return True
        named = f"{reference.get('namespace')}/{reference.get('name')}"
        return self.undoing_since is not None and self.reserved_for in (None, named)

    def is_of(self, name: str, namespace: str) -> bool:
        """Whether it is booked to that release."""
        if not self.release:
            return False
        return self.release.name == name and namespace in (self.release.home, self.release_namespace)

    def goes_by(self, name: str, namespace: str) -> bool:
        """Whether that is its claim's name, or its own."""
        return namespace == self.claim.namespace and name in (self.claim.name, self.volume)

    def annotating(self, **changes: object) -> Json:
        """A merge patch that stores this with these changes."""
        text = json.dumps(self.model_copy(update=changes).to_json())
        return {"metadata": {"labels": {KEPT: "true"}, "annotations": {KEPT: text}}}
