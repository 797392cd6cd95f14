"""What a cluster says about itself in each heartbeat."""

from fnmatch import fnmatchcase

from helmhold.model.base import Model
from helmhold.model.policy import Mode, Policy

MIXED = "mixed"


class ClusterStatus(Model):
    # This is text, and not a Mode, so that a newer cluster's heartbeat is never dropped for a mode that we do not know.
    mode: str
    version: str
    open_holds: int
    kept_volumes: int
    kept_bytes: int


def mode_of(policy: Policy, cluster: str) -> str:
    """`mixed` if the policy's rules put only a part of the cluster in observe mode."""
    if policy.mode == Mode.OBSERVE:
        return Mode.OBSERVE
    modes = set()
    for rule in policy.rules:
        if any(fnmatchcase(cluster, pattern) for pattern in rule.clusters):
            modes.add(rule.mode)
            # The first rule that matches decides, so nothing gets past one that matches the whole cluster.
            if "*" in rule.namespaces and not rule.labels:
                break
    else:
        modes.add(Mode.ENFORCE)
    return modes.pop() if len(modes) == 1 else MIXED
