"""Notes on an Intent who wrote it, and which install of the release it is for.

Whatever note a request brings is replaced. No field manager owns ours, so a GitOps tool sees no drift in it.
"""

import jsonpatch

from helmhold.gate.admission import AdmissionRequest, Reply
from helmhold.gate.attempts.requests import releases_named
from helmhold.model.base import annotations_of
from helmhold.model.case import Release
from helmhold.model.errors import BadInput
from helmhold.model.intent import Intent
from helmhold.model.intent_state import Writing, WrittenIntent, install_id, intent_id
from helmhold.model.keys import INTENT, SECRET, Kind, ObjectKey
from helmhold.model.names import WRITTEN
from helmhold.model.patches import apply_merge_patch
from helmhold.releases.reader import ClusterReader

_RULE = "intent-written"


def writes_an_intent(request: AdmissionRequest) -> bool:
    return request.operation in ("CREATE", "UPDATE") and Kind.of(request.obj) == INTENT


def sign(reader: ClusterReader, request: AdmissionRequest) -> Reply:
    try:
        intent = Intent.of(request.obj)
    except BadInput:
        # The schema is checked after this webhook, and says what is wrong.
        return _with_note(request, None)
    stored = WrittenIntent.of(request.old) if request.old else None
    if stored and stored.intent == intent:
        return _with_note(request, annotations_of(request.old or {})[WRITTEN])
    found = releases_named(reader, intent)
    allowed = [release for release in found if _may_speak_for(reader, request, intent, release)]
    name = f"{intent.release_namespace}/{intent.spec.release}"
    if not allowed and (found or not _may_speak_there(reader, request, intent)):
        return Reply(
            f"helmhold: {request.user} may not delete release {name}, so this Intent cannot name it", rule=_RULE
        )
    approvers = {name for rule in reader.policy.rules for name in rule.approvers or ()}
    writing = Writing(
        of=intent_id(intent),
        by=request.user,
        groups=tuple(sorted(approvers.intersection(request.user_info.groups or ()))),
        at=reader.now,
        installs=tuple(map(install_id, allowed)),
    )
    # None of these is refused, because an Intent that is left in Git must not stop the rest from being applied.
    warnings = [] if allowed else [f"helmhold: there is no release {name}, so this Intent allows nothing"]
    warnings += ["helmhold: this Intent has expired, so it allows nothing"] if intent.has_expired(reader.now) else []
    return _with_note(request, writing.model_dump_json(by_alias=True), *warnings)


def _may_speak_for(reader: ClusterReader, request: AdmissionRequest, intent: Intent, release: Release) -> bool:
    """A namespace in another cluster has nothing to do with the one of the same name here."""
    manager = release.manager
    homes = [
        *([manager.namespace] if manager else []),
        *([] if release.remote else [release.namespace, release.ref.home]),
    ]
    if intent.namespace in homes:
        return True
    has_records = not (release.remote or release.ref.listed_in)
    removers = [*([ObjectKey.at(SECRET, "", release.ref.home)] if has_records else []), *([manager] if manager else [])]
    return any(reader.kube.would_let(request.user_info.to_json(), "delete", key) for key in removers)


def _may_speak_there(reader: ClusterReader, request: AdmissionRequest, intent: Intent) -> bool:
    records = ObjectKey.at(SECRET, "", intent.release_namespace)
    is_own = intent.release_namespace == intent.namespace
    return is_own or reader.kube.would_let(request.user_info.to_json(), "delete", records)


def _with_note(request: AdmissionRequest, note: str | None, *warnings: str) -> Reply:
    noted = apply_merge_patch(request.obj, {"metadata": {"annotations": {WRITTEN: note}}})
    return Reply(warnings=warnings, json_patch=tuple(jsonpatch.make_patch(request.obj, noted)), rule=_RULE)
