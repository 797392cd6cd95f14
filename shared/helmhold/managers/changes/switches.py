"""The changes to values that may drop data, going by convention alone, for a release whose chart is not at hand."""

from collections.abc import Iterator

from helmhold.managers.changes.outcomes import Outcome, unknown
from helmhold.model.base import dig
from helmhold.model.placed import Location, Placed

# Charts name these switches after the Kubernetes feature that they turn on, which holds no data and is no subchart.
_FEATURES = frozenset(
    {"autoscaling", "hostPort", "httpRoute", "ingress", "networkPolicy", "podDisruptionBudget", "podMonitor"}
    | {"prometheusRule", "rbac", "route", "service", "serviceAccount", "serviceMonitor"}
    | {"livenessProbe", "readinessProbe", "startupProbe", "podSecurityContext", "containerSecurityContext"}
)


def may_switch(new: Placed, switch: tuple[str, ...], at: Location) -> Outcome:
    effect = "drops a claim" if "persistence" in switch else "switches a subchart"
    message = f"{new.key} changes {'.'.join(switch)}. Only the chart can tell whether that {effect}."
    return unknown(message, "Pass the chart with --chart.", at)


def flipped_switch(before: object, after: object) -> tuple[str, ...] | None:
    """By convention a subchart's condition is `<name>.enabled`."""
    first, second = (values if isinstance(values, dict) else {} for values in (before, after))
    tags = (tag for values in (first, second) if isinstance(values.get("tags"), dict) for tag in values["tags"])
    paths = [*((name, "enabled") for name in first | second if name not in _FEATURES), *(("tags", tag) for tag in tags)]
    flipped = ((str(a), str(b)) for a, b in paths if dig(first, a, b) != dig(second, a, b))
    return next(flipped, None) or next(_storage_switched_off(first, second), None)


def _storage_switched_off(before: object, after: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Charts put `persistence.enabled` at any depth, and many have it on by default."""
    for key, value in after.items() if isinstance(after, dict) else ():
        if (earlier := dig(before, key)) != value:
            if key == "enabled" and value is False and "persistence" in path:
                yield (*path, key)
            yield from _storage_switched_off(earlier, value, (*path, str(key)))
