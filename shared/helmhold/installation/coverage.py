"""Where the webhooks, as the cluster has them now, guard less than everything."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from helmhold.model.base import Json, dig, labels_of
from helmhold.model.keys import ObjectKey
from helmhold.model.selectors import requirements, selects
from helmhold.model.text import listed

OBJECT_WEBHOOK = "objects.helmhold.dev"


def _requests(webhook: Json) -> object:
    """What decides which requests it gets. The API server fills in each rule's scope."""
    rules = [{"scope": "*"} | rule for rule in webhook.get("rules") or ()]
    return rules, webhook.get("matchConditions"), requirements(webhook.get("objectSelector"))


# Each takes the live webhook and ours.
_CHANGES: dict[str, Callable[[Json, Json], bool]] = {
    "changed to fail open": lambda live, ours: (live["failurePolicy"], ours["failurePolicy"]) == ("Ignore", "Fail"),
    "given a shorter timeout": lambda live, ours: live["timeoutSeconds"] < ours["timeoutSeconds"],
    "asked about other requests than this version's": lambda live, ours: _requests(live) != _requests(ours),
}


def gaps(live: Mapping[str, Json], wanted: Mapping[str, Json], namespaces: Sequence[Json]) -> Iterator[str]:
    """`live` and `wanted` are webhooks by name. AKS and Gardener edit them, and helmhold does not edit them back."""
    selectors = [each.get("namespaceSelector") for each in live.values()]
    # The chart always leaves out its own namespace, in which there is nothing else.
    own = {dig(each, "clientConfig", "service", "namespace") for each in live.values()}
    left_out = {
        ObjectKey.of(each).name for each in namespaces if not all(selects(s, labels_of(each)) for s in selectors)
    }
    if left_out - own:
        yield f"not guarded: namespace {listed(sorted(left_out - own), 20)}"
    if missing := [name for name in wanted if name not in live]:
        yield f"missing: {listed(missing)}"
    for change, applies in _CHANGES.items():
        if names := [name for name, ours in wanted.items() if name in live and applies(live[name], ours)]:
            yield f"{change}: {listed(names)}"
