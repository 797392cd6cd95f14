"""The mode that a cluster reports in its heartbeat."""

from helmhold.model.policy import Mode, Policy

MIXED = "mixed"


def mode_of(policy: Policy, cluster: str) -> str:
    """`mixed` if the policy's rules put only a part of the cluster in observe mode."""
    if policy.mode == Mode.OBSERVE:
        return Mode.OBSERVE
    modes = set()
    for rule in policy.rules:
        if rule.is_for_cluster(cluster):
            modes.add(rule.mode)
            # The first rule that matches decides, so nothing gets past one that matches the whole cluster.
            if "*" in rule.namespaces and not (rule.labels or rule.releases or rule.requesters):
                break
    else:
        modes.add(Mode.ENFORCE)
    return modes.pop() if len(modes) == 1 else MIXED
