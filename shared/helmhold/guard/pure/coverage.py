"""Where the webhooks, as the cluster has them now, guard less than everything."""

from collections.abc import Iterator, Mapping, Sequence

from helmhold.model.base import Json, labels_of
from helmhold.model.keys import ObjectKey
from helmhold.model.selectors import requirements, selects
from helmhold.model.text import listed


def gaps(live: Mapping[str, Json], wanted: Mapping[str, Json], namespaces: Sequence[Json]) -> Iterator[str]:
    """`live` and `wanted` are webhooks by name. AKS and Gardener edit them, and helmhold does not edit them back."""
    selectors = [each.get("namespaceSelector") for each in live.values()]
    left_out = [
        ObjectKey.of(each).name for each in namespaces if not all(selects(s, labels_of(each)) for s in selectors)
    ]
    if left_out:
        yield f"not guarded: namespace {listed(left_out, 20)}"
    both = {name: (live[name], ours) for name, ours in wanted.items() if name in live}
    changes = {
        "removed": [name for name in wanted if name not in live],
        "changed to fail open": [
            name
            for name, (now, ours) in both.items()
            if (now["failurePolicy"], ours["failurePolicy"]) == ("Ignore", "Fail")
        ],
        "given a shorter timeout": [
            name for name, (now, ours) in both.items() if now["timeoutSeconds"] < ours["timeoutSeconds"]
        ],
        "narrowed to fewer objects": [
            name
            for name, (now, ours) in both.items()
            if len(requirements(now.get("objectSelector"))) > len(requirements(ours.get("objectSelector")))
            or len(now.get("matchConditions", ())) > len(ours["matchConditions"])
        ],
    }
    yield from (f"{change}: {listed(names)}" for change, names in changes.items() if names)
