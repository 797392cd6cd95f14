"""Finds the release that has taken another's place under the same deployer."""

import contextlib

from helmhold.adapters.records import RecordGone
from helmhold.model.keys import ReleaseRef
from helmhold.releases.pure.state import ReleaseState, deployment_of
from helmhold.releases.reader import ClusterReader


def successor_of(reader: ClusterReader, state: ReleaseState) -> ReleaseRef | None:
    """It looks at the releases that share the name or the namespace, because any other would mean reading them all."""
    ref, own = state.history.ref, deployment_of(state.newest)
    near = (*reader.records.find(ref.storage_namespace), *reader.records.find("", ref.name)) if own else ()
    for other in near:
        with contextlib.suppress(RecordGone):
            is_later = other.ref != ref and other.installed and other.newest.created >= state.history.newest.created
            if is_later and deployment_of(reader.record(other.newest)) == own:
                return other.ref
    return None
