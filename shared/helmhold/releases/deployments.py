"""Finds the releases that take one another's place under the same deployer."""

import contextlib
from collections.abc import Iterator

from helmhold.adapters.records import RecordGone
from helmhold.model.history import History
from helmhold.model.keys import ReleaseRef
from helmhold.model.record import Record
from helmhold.releases.reader import ClusterReader
from helmhold.releases.state import ReleaseState, deployment_id


def successor_of(reader: ClusterReader, state: ReleaseState) -> ReleaseRef | None:
    """It only changes what a Hold says, which is not worth reading every release for."""
    others = _other_releases(reader, state.newest, state.history.ref, may_read_all=False)
    return next((other.ref for other in others if other.newest.created >= state.history.newest.created), None)


def predecessor_of(reader: ClusterReader, new: Record, ref: ReleaseRef) -> History | None:
    return next(_other_releases(reader, new, ref, may_read_all=True), None)


def _other_releases(reader: ClusterReader, record: Record, ref: ReleaseRef, may_read_all: bool) -> Iterator[History]:
    if not (own := deployment_id(record)):
        return
    # Each is a namespace and a name, and an empty one matches any.
    searches = [(ref.storage_namespace, ""), ("", ref.name)]
    if reader.cluster.index.is_following:
        searches += [(place.storage_namespace, place.name) for place in reader.cluster.index.deployed_as(own)]
    elif may_read_all:
        searches.append(("", ""))
    for other in (history for search in searches for history in reader.records.find(*search)):
        with contextlib.suppress(RecordGone):
            if other.ref != ref and other.installed and deployment_id(reader.record(other.newest)) == own:
                yield other
