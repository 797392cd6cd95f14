"""What `undo` cannot bring back after an operation."""

from datetime import timedelta

from helmhold.model.case import Case, Operation, Rule
from helmhold.model.keys import CLAIM, CRD, VOLUME
from helmhold.model.stakes import EVERY, DataObject, Fate, Harm, Lost, Stakes


def irreversible(case: Case, stakes: Stakes, keep: timedelta) -> list[str]:
    """Each as a phrase that follows "cannot come back:". None means that it can be fully undone."""
    destroyed = [item for item in stakes.data if item.fate == Fate.DESTROYED]
    kinds = {item.key.group_kind for item in destroyed}
    operated = any(
        item.key.group_kind.is_custom or (item.key.group_kind == CRD and item.instances != 0) for item in destroyed
    )
    wiped = any(item.harm == Harm.WIPED and item.reclaim_policy for item in destroyed)
    # A Hold that helmhold approves itself waits for the snapshot of such a namespace. A person's yes does not.
    may_go_unsaved = case.rule == Rule.NAMESPACE_DELETED and not (case.local_releases or case.automatic)
    reasons = {
        "the data on the volume": case.operation == Operation.UPDATE,
        "the data on the volumes, because keepVolumesFor is 0s": wiped and not keep,
        "the address of the LoadBalancer": any(item.lost == Lost.ADDRESS for item in stakes.data),
        "what the delete hooks do": stakes.delete_hooks,
        "the volumes whose driver is being removed": any(is_served_volumes(item) for item in stakes.data),
        "what an operator deletes outside the cluster, such as in a cloud": operated,
        "anything in another cluster": any(release.remote for release in case.releases),
        "the objects that only the unreadable record lists": stakes.unreadable,
        "anything but claims, because there is no snapshot": not case.local_releases and kinds - {CLAIM, VOLUME},
        "the rest of the namespace, if it cannot be saved just before the delete": may_go_unsaved,
    }
    return [reason for reason, applies in reasons.items() if applies]


def is_served_volumes(item: DataObject) -> bool:
    return item.key.group_kind == VOLUME and item.key.name.startswith(EVERY)
