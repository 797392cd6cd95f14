"""Observe mode opens no Hold, and a Hold is what ties a claim to the release that has left it.

So the gate notes that on the claim's volume. Otherwise the second step of a removal would go unreported.
"""

import contextlib
import logging
from collections.abc import Mapping

from pydantic import ValidationError

from helmhold.model.base import Json, Model, annotations_of, dig, labels_of
from helmhold.model.case import Case, Release
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import CLAIM, VOLUME, ObjectKey
from helmhold.model.names import LEFT_BY
from helmhold.model.stakes import Fate
from helmhold.releases.reader import ClusterReader
from helmhold.releases.shares import releases_given

log = logging.getLogger(__name__)


class LeftBy(Model):
    # A volume can be bound to another claim later.
    claim_uid: str
    release: Release
    # Those of the release's labels that the policy's rules select by. They go with its records and its manager.
    labels: Mapping[str, str] = {}


def note_what_is_left(reader: ClusterReader, case: Case) -> None:
    """For an operation that enforce mode would have held. A failure must not stop it."""
    left = (item for item in case.stakes.data if item.key.group_kind == CLAIM and item.fate == Fate.CUT_OFF)
    try:
        for item in left:
            if item.volume and item.uid and (releases := releases_given([case], item.key)):
                left_by = LeftBy(claim_uid=item.uid, release=releases[0], labels=_selected_by(reader, releases[0]))
                note = left_by.model_dump_json(by_alias=True, exclude_none=True)
                reader.kube.patch(ObjectKey.at(VOLUME, item.volume), {"metadata": {"annotations": {LEFT_BY: note}}})
    except HelmholdError as error:
        log.warning("gate: could not note which claims %s leaves: %s", case.subject, error)


def _selected_by(reader: ClusterReader, release: Release) -> dict[str, str]:
    if not (history := reader.history(release.ref)):
        return {}
    own = [history.newest.labels, *(labels_of(managed.obj) for managed in reader.state(history).managers)]
    named = (pair for rule in reader.policy.rules for pair in rule.labels.items())
    return {key: value for key, value in named if any(labels.get(key) == value for labels in own)}


def release_that_left(reader: ClusterReader, claim: Json) -> LeftBy | None:
    name = dig(claim, "spec", "volumeName") if reader.policy.observes_anything else None
    volume = reader.get(ObjectKey.at(VOLUME, name)) if name else None
    with contextlib.suppress(ValidationError):
        note = LeftBy.model_validate_json(annotations_of(volume or {}).get(LEFT_BY, ""))
        return note if note.claim_uid == dig(claim, "metadata", "uid") else None
    return None
