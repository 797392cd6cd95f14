"""Takes a rewind point while Helm's request waits."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Literal

from helmhold.adapters.deadlines import seconds_left
from helmhold.adapters.kubernetes import Conflict, Kube
from helmhold.model.base import Json, annotations_of, dig, is_terminating
from helmhold.model.errors import HelmholdError
from helmhold.model.history import History
from helmhold.model.keys import VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT, ObjectKey
from helmhold.model.names import REWIND_POINT, SELECTED_NODE
from helmhold.model.policy import Protection
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.points import Cut, RewindOccasion
from helmhold.rewind.storage import Candidate, candidates

_POLL_SECONDS = 0.1
# Of the webhook's time, this much is left for recording the point and for the reply.
_SECONDS_TO_RECORD = 1.5
# The CSI sidecar first tries a failed call again after a second.
_SECONDS_FOR_A_RETRY = 1.8
_ASKED_OF_A_VOLUME = ("accessModes", "volumeMode", "storageClassName", "volumeAttributesClassName")


class NoPoint(HelmholdError):
    """The message is a clause that says why. It quotes nothing that the driver said."""


def cuts_for(
    reader: ClusterReader, history: History, protection: Protection, before: Literal["upgrade", "removal"], id: str
) -> list[tuple[Cut, str]]:
    """Each with its snapshot class. Empty if none of the release's volumes can have a snapshot."""
    running = reader.record(history.running)
    able = [(each, each.choice.name) for each in candidates(reader, running) if each.choice.name]
    occasion = RewindOccasion(
        id=id,
        before=before,
        release=history.ref,
        namespace=running.namespace,
        revision=history.newest.revision,
        record=history.newest.uid,
        running=history.running.revision,
        at=reader.now,
        seconds=int(protection.keep_volumes_for.total_seconds()),
        volumes=len(able),
        has_approvers=bool(protection.quorums),
    )
    return [(_cut_of(each, occasion), snapshot_class) for each, snapshot_class in able]


def _cut_of(candidate: Candidate, occasion: RewindOccasion) -> Cut:
    claim = candidate.claim
    return Cut(
        occasion=occasion,
        claim=ObjectKey.of(claim),
        size=candidate.volume["spec"]["capacity"]["storage"],
        spec={name: claim["spec"][name] for name in _ASKED_OF_A_VOLUME if name in claim["spec"]},
        node=annotations_of(claim).get(SELECTED_NODE),
    )


def take_point(kube: Kube, cuts: Sequence[tuple[Cut, str]], has_begun: Callable[[], bool]) -> None:
    """Raises unless every cut came before the operation began. The same cuts, asked for again, take no new snapshot."""
    gives_up = time.monotonic() + (seconds_left() or 0) - _SECONDS_TO_RECORD
    for cut, snapshot_class in cuts:
        with contextlib.suppress(Conflict):
            kube.create(cut.request(snapshot_class))
    taken = _await_cuts(kube, [cut for cut, _ in cuts], gives_up)
    # The API server may have stopped waiting for us. The order of these two reads shows it, where no clock could.
    if has_begun():
        raise NoPoint("the upgrade began before the storage system had taken it")
    for cut, content in taken:
        # A removal that is tried again may find more or fewer claims than when it first asked.
        noted = cut.model_copy(update={"occasion": cut.occasion.model_copy(update={"volumes": len(taken)})})
        kube.patch(content, {"metadata": noted.noting(), "spec": {"deletionPolicy": "Retain"}})


def _await_cuts(kube: Kube, cuts: Sequence[Cut], gives_up: float) -> list[tuple[Cut, ObjectKey]]:
    """Each as it was first asked for, with its content."""
    selector, homes = f"{REWIND_POINT}={cuts[0].occasion.id}", {cut.claim.namespace for cut in cuts}
    while True:
        live = {ObjectKey.of(obj): obj for home in homes for obj in kube.list(VOLUME_SNAPSHOT, home, selector)}
        taken = [found for cut in cuts if (found := _taken(live.get(cut.snapshot, {})))]
        if len(taken) == len(cuts):
            return taken
        if failed := [cut.claim for cut in cuts if _has_failed(live.get(cut.snapshot, {}))]:
            gives_up = min(gives_up, time.monotonic() + _SECONDS_FOR_A_RETRY)
        if time.monotonic() > gives_up:
            late = "the storage system took longer than the API server waits"
            raise NoPoint(f"the CSI driver failed to take one of {failed[0]}" if failed else late)
        time.sleep(_POLL_SECONDS)


def _taken(snapshot: Json) -> tuple[Cut, ObjectKey] | None:
    """The point in time is fixed once it has a creation time. `readyToUse` can follow minutes later."""
    content = dig(snapshot, "status", "boundVolumeSnapshotContentName")
    if not (content and dig(snapshot, "status", "creationTime")) or is_terminating(snapshot):
        return None
    return (noted, ObjectKey.at(VOLUME_SNAPSHOT_CONTENT, content)) if (noted := Cut.of(snapshot)) else None


def _has_failed(snapshot: Json) -> bool:
    """The controller also reports its own write conflicts as errors, and gets past those at once."""
    return "rpc error" in (dig(snapshot, "status", "error", "message") or "")
