"""Which releases would get no rewind point, and why. For `doctor` and `scan`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from helmhold.model.base import Model
from helmhold.model.errors import HelmholdError
from helmhold.model.history import History
from helmhold.model.text import listed
from helmhold.releases.reader import ClusterReader, despite_broken_manifests
from helmhold.rewind.risk import why_unwanted
from helmhold.rewind.storage import SNAPSHOT_CLASS, candidates


class Uncovered(Model):
    namespace: str
    release: str
    # Completes "it gets no snapshot, because".
    reason: str


def uncovered(reader: ClusterReader, histories: Iterable[History], cluster: str) -> Iterator[Uncovered]:
    """Of those with bound claims. What cannot be read is a reason and no error, because snapshots are optional."""
    for history in histories:
        try:
            yield from despite_broken_manifests(partial(_of_release, reader, history, cluster))
        except HelmholdError as error:
            yield Uncovered(namespace=history.ref.home, release=history.ref.name, reason=f"not checked: {error}")


def _of_release(reader: ClusterReader, history: History, cluster: str) -> list[Uncovered]:
    record = reader.record(history.running)
    if not (claims := list(candidates(reader, record))):
        return []
    if not reader.all_of(SNAPSHOT_CLASS):
        reasons = ["the cluster has no VolumeSnapshotClass"]
    elif why := why_unwanted(reader.state(history).protection(reader.policy, cluster)):
        reasons = [why]
    else:
        lacking = (each for each in claims if not each.choice.name)
        reasons = [f"for claim {each.claim['metadata']['name']}, {each.choice.why_none}" for each in lacking]
    return [Uncovered(namespace=record.namespace, release=history.ref.name, reason=reason) for reason in reasons]


def summary(found: Sequence[Uncovered]) -> list[str]:
    """One sentence for each reason, so that a cluster with no snapshot support takes one line."""
    by_reason: dict[str, list[str]] = {}
    for each in found:
        by_reason.setdefault(each.reason, []).append(f"{each.namespace}/{each.release}")
    return [f"{listed(sorted(names), 5)}: {reason}." for reason, names in sorted(by_reason.items())]
