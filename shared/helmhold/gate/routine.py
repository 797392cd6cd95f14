"""Which deletes of data are everyday work, for which keeping the volume is enough and nobody is asked."""

from dataclasses import dataclass
from enum import Enum, auto

from helmhold.model.keys import CLAIM
from helmhold.model.policy import Protect, Protection
from helmhold.model.stakes import Harm, Stakes


class Occasion(Enum):
    """How the delete comes about."""

    # An upgrade is about to scale down a StatefulSet with `whenScaled: Delete`.
    WILL_SCALE_DOWN = auto()
    # Such a set has scaled down, and the garbage collector deletes the claim of a Pod that is gone.
    SCALED_DOWN = auto()
    # A service account deletes something that no release made, and whose owner stays.
    BY_ITS_CONTROLLER = auto()
    # A controller deletes what it made outside the cluster, for an owner that stays or whose deletion was agreed to.
    CLEANS_UP = auto()
    DIRECT = auto()


@dataclass(frozen=True)
class Circumstances:
    occasion: Occasion
    # Another replica has a claim for the same purpose, which is staying and can be used.
    has_other_copy: bool = False
    # A workload or a custom resource keeps its state on the claim. Of a tenant's claim we know no such thing.
    is_a_databases: bool = False

    @property
    def is_last_copy(self) -> bool:
        return self.is_a_databases and not self.has_other_copy


def why_routine(found: Circumstances, protection: Protection, stakes: Stakes) -> str | None:
    """The reason to let it through with no question, or None if it has to be judged like any other delete."""
    # In these cases the work is half done already, and a refusal would leave a replica or an owner stuck.
    if found.occasion == Occasion.CLEANS_UP:
        return "a controller cleans up what it made for another object"
    if found.occasion == Occasion.SCALED_DOWN:
        return "its StatefulSet has scaled down, with whenScaled: Delete"
    if found.occasion == Occasion.BY_ITS_CONTROLLER and found.has_other_copy:
        return "its controller replaces one replica, and others remain"
    # From here on a refusal comes first and breaks nothing, so whoever wants to be asked is asked.
    wipes = any(item.key.group_kind == CLAIM and item.volume and item.harm == Harm.WIPED for item in stakes.data)
    if stakes.unreadable or (wipes and not protection.keep_volumes_for):
        return None
    if protection.protect == Protect.ALWAYS or protection.quorums:
        return None
    if found.occasion == Occasion.WILL_SCALE_DOWN:
        return "it scales down a StatefulSet, with whenScaled: Delete"
    if found.occasion == Occasion.BY_ITS_CONTROLLER:
        return "its controller deletes it, and its owner stays"
    return "it is one replica's claim, and others remain" if found.has_other_copy else None
