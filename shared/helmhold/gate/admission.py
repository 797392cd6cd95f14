"""The API server's question to the gate, and the answer."""

import base64
import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from helmhold.model.base import Json, Model, dig, first_problem
from helmhold.model.errors import BadInput
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.text import printable
from helmhold.releases.contents import Contents

# The API server accepts objects of up to 3 MiB, and a review can carry two.
MAX_REVIEW_BYTES = 8 * 2**20


class _User(Model):
    username: str = "unknown"
    uid: str | None = None
    groups: tuple[str, ...] | None = None
    extra: Json | None = Field(None, repr=False)


class _Metadata(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Annotated[str, AfterValidator(datetime.fromisoformat)] | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    managed_fields: list[Json] | None = None


class AdmissionRequest(Model):
    uid: str
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    user_info: _User = _User()
    new: Json | None = Field(None, alias="object", repr=False)
    old: Json | None = Field(None, alias="oldObject", repr=False)
    options: Json | None = None
    dry_run: bool = False

    @model_validator(mode="after")
    def _has_an_object(self) -> Self:
        if not isinstance(dig(self.obj, "metadata"), dict):
            raise ValueError("the request carries no object")
        for obj in filter(None, (self.new, self.old)):
            _Metadata.model_validate(obj.get("metadata"))
        return self

    @property
    def obj(self) -> Json:
        """The object in question. A collection delete names it nowhere else."""
        return (self.old if self.operation == "DELETE" else self.new) or {}

    @property
    def user(self) -> str:
        return self.user_info.username

    @property
    def orphans_dependents(self) -> bool:
        """As with `kubectl delete --cascade=orphan`."""
        return dig(self.options, "propagationPolicy") == "Orphan" or dig(self.options, "orphanDependents") is True

    @property
    def has_preconditions(self) -> bool:
        """Our own deletes and the garbage collector's have the field, even if it is empty. Helm's do not."""
        return dig(self.options, "preconditions") is not None

    @property
    def field_manager(self) -> str:
        return dig(self.options, "fieldManager") or ""


class _Review(Model):
    request: AdmissionRequest


def parse_review(body: bytes) -> AdmissionRequest:
    try:
        return _Review.model_validate_json(body).request
    except ValidationError as error:
        raise BadInput(f"not an AdmissionReview ({first_problem(error)})") from None


@dataclass(frozen=True)
class Reply:
    refusal: str | None = None
    warnings: tuple[str, ...] = ()
    json_patch: tuple[Json, ...] = ()
    # The name of the rule that decided, and the id of the Hold that a refusal belongs to.
    rule: str = field(default="", compare=False)
    hold: str | None = field(default=None, compare=False)
    # Makes the refusal a 429, which Helm, kubectl and controllers send again by themselves after this many seconds.
    retry_after: int = 0

    def review(self, uid: str) -> Json:
        # The API server drops a warning that has control characters.
        response: Json = {
            "uid": uid,
            "allowed": not self.refusal,
            "warnings": list(map(printable, self.warnings)),
        }
        if self.refusal:
            # On a 409 or a 422, a Kustomization with `force` deletes the object and creates it again.
            response["status"] = {"code": 403, "reason": "Forbidden", "message": printable(self.refusal)}
            if self.retry_after:
                details = {"retryAfterSeconds": self.retry_after}
                response["status"] |= {"code": 429, "reason": "TooManyRequests", "details": details}
            if self.hold:
                named = {"group": HOLD.group, "kind": HOLD.kind, "name": self.hold}
                response["status"]["details"] = response["status"].get("details", {}) | named
        elif self.json_patch:
            patch = base64.b64encode(json.dumps(self.json_patch).encode()).decode()
            response |= {"patchType": "JSONPatch", "patch": patch}
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


ADMIT = Reply()


def removal_includes(contents: Contents, request: AdmissionRequest) -> bool:
    """Whether removing the release would make this request: the delete of an object, or the creation of a hook."""
    key = ObjectKey.of(request.obj)
    if request.operation == "DELETE":
        found = contents.manifest.find(key)
        return found is not None and not found.kept
    generated = key.model_copy(update={"name": ""}) if dig(request.obj, "metadata", "generateName") else key
    return any(contents.delete_hooks.find(candidate) for candidate in (key, generated))
