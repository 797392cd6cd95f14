"""The changes to values that may lose data, going by convention alone, for a release whose chart cannot be rendered."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from helmhold.charts.values import REST, Table, overlaid, read_tables
from helmhold.check.changes.outcomes import Impact, Loses, unchecked, unknown
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.shapes import data_within
from helmhold.check.model.variables import unresolved
from helmhold.model.base import Json, dig
from helmhold.model.errors import BadInput
from helmhold.model.intent import IntentAction
from helmhold.model.keys import CLAIM
from helmhold.model.text import listed
from helmhold.upgrades.change import mappings_within

ValuePath = tuple[str, ...]

RELEASE_NAME = re.compile(r"\{\{-?\s*\$?\.Release\.Name\s*-?\}\}")

# Charts name these switches after the Kubernetes feature that they turn on, which holds no data and is no subchart.
_FEATURES = frozenset(
    {"autoscaling", "hostPort", "httpRoute", "ingress", "networkPolicy", "podDisruptionBudget", "podMonitor"}
    | {"prometheusRule", "rbac", "route", "service", "serviceAccount", "serviceMonitor"}
    | {"livenessProbe", "readinessProbe", "startupProbe", "podSecurityContext", "containerSecurityContext"}
)
# A subchart can have one of these names, but it is not where a release keeps its data.
_STATELESS = re.compile(
    r"metrics|monitor|exporter|collector|dashboard|webhook|ingress|gateway|tls|debug|test|pdb", re.IGNORECASE
)
_PERSISTENCE = re.compile(r"persisten|pvc$|volumeClaim", re.IGNORECASE)
_STORAGE = re.compile(r"persisten|pvc$|volumeClaim|storage$", re.IGNORECASE)
_SWITCHES = ("enabled", "create", "install", "deploy")
# At any depth, switching off something with one of these names takes data with it.
_HOLDS_DATA = re.compile(
    r"persisten\w*|\w*pvc|\w*volumeClaim\w*|data\w*Storage|(?:install|create)?crds?|database|postgres\w*|mysql|mariadb"
    r"|mongo\w*|redis|valkey|minio|kafka|rabbitmq|elasticsearch|opensearch|clickhouse|cassandra|zookeeper|etcd",
    re.IGNORECASE,
)
_MAJOR = re.compile(r"(?<![\w.])v?(\d+)\.[\dx*]")
_DESCRIBES_CLAIM = ("size", "capacity", "accessMode", "accessModes")
_NAMES_CLAIM = ("existingClaim", "existingClaimName", "claimName")
_OTHER_VOLUMES = ("emptydir", "ephemeral", "hostpath", "nfs", "configmap", "secret", "custom", "image")
_COMPARE = "Compare what the chart renders on both sides. For Flux and Argo CD, pass it with --chart."


class _Hint(NamedTuple):
    path: ValuePath
    # This completes "whether that".
    effect: str
    claim: str | None = None


def by_convention(
    before: object,
    after: object,
    new: Placed,
    release: str,
    locate: Callable[[ValuePath], Location],
    subcharts: Collection[str] = (),
) -> Iterator[Impact]:
    """`subcharts` are the keys that hold the values of a dependency, which has switches of its own."""
    if before == after:
        return
    hints = list(_storage_hints(before, after, release, subcharts))
    inner = ((name, *path) for name in subcharts for path in _flipped_switches(dig(before, name), dig(after, name)))
    for path in (*_flipped_switches(before, after), *inner):
        if any(each.path[: len(path) - 1] == path[:-1] for each in hints):
            continue
        is_off = dig(after, *path) is False or (dig(before, *path) is True and dig(after, *path) is None)
        if is_off and not _STATELESS.search(".".join(path[-2:])):
            hints.append(_Hint(path, "removes a subchart with its data"))
        else:
            yield unchecked(_question(new, _Hint(path, "switches a subchart")), _COMPARE, locate(path))
    for path in _stores_switched_off(before, after):
        if not any(path[: len(each.path) - 1] == each.path[:-1] for each in hints):
            hints.append(_Hint(path, "removes something with data"))
    if gone := tuple(sorted(data_within(before) - data_within(after))) if not hints else ():
        message = f"The values of {new.key} no longer have {listed(gone)}, which the chart may have made from them."
        yield unknown(message, _COMPARE, locate(("",)), Loses(IntentAction.DROP, gone))
    for hint in hints:
        name = hint.claim or _likely_claim(release, hint.path[1:] if hint.path[0] in subcharts else hint.path)
        loses = Loses(IntentAction.DROP, (f"{CLAIM.kind}/{name}",), is_guess=not hint.claim)
        yield unknown(_question(new, hint), _COMPARE, locate(hint.path), loses)


def new_major(versions: Iterable[object], values: object, new: Placed, release: str, at: Location) -> Iterator[Impact]:
    """A chart's authors keep the changes that rename or drop a claim for a major version."""
    was, now = (_MAJOR.findall(str(each))[:1] for each in versions)
    if not (was and now) or was == now:
        return
    # An operator names the claims of a template under `…Spec`, whatever the chart's version.
    own = (path for path, table in _tables_in_use(values) if _asks_for_claim(path, table))
    if not (path := next((path for path in own if not any(part.endswith("Spec") for part in path)), None)):
        return
    message = f"{new.key} gets another major version. Only the chart can tell whether {'.'.join(path)} keeps its claim."
    yield unknown(message, _COMPARE, at, Loses(IntentAction.DROP, (f"{CLAIM.kind}/{release}",), is_guess=True))


def _stores_switched_off(before: object, after: object, path: ValuePath = ()) -> Iterator[ValuePath]:
    """Such as `app.postgresql.enabled`, `pvc.create` and `installCRDs`."""
    if path and after is False and before is not False and not _STATELESS.search(".".join(path)):
        name = path[-2] if len(path) > 1 and path[-1] in _SWITCHES else path[-1]
        # Storage is often on by default. Its usual switch is judged with the rest of its table.
        was_on = path[-1] != "enabled" if _PERSISTENCE.search(name) else before is True
        if was_on and _HOLDS_DATA.fullmatch(name):
            yield path
    elif isinstance(after, dict) and before != after and dig(before, "enabled") is not False:
        for key, value in after.items():
            yield from _stores_switched_off(dig(before, key), value, (*path, str(key)))


def _is_remounted(was: Json, now: Json) -> bool:
    """However the chart nests a claim's mounts: one has another folder, or none is where it was. A sidecar's may go."""

    def folders(table: Json) -> dict[str, object]:
        mounts = ((each.get("mountPath") or each.get("path"), each.get("subPath")) for each in mappings_within(table))
        return {str(path): folder or "" for path, folder in mounts if path}

    before, after = folders(was), folders(now)
    kept = before.keys() & after.keys()
    is_moved = any(before[path] != after[path] for path in kept) if kept else bool(before and after)
    return is_moved or (was.get("subPath") or "") != (now.get("subPath") or "")


def _question(new: Placed, hint: _Hint) -> str:
    return f"{new.key} changes {'.'.join(hint.path)}. Only the chart can tell whether that {hint.effect}."


def _storage_hints(before: object, after: object, release: str, subcharts: Collection[str]) -> Iterator[_Hint]:
    was, now = dict(_tables_in_use(before)), dict(_tables_in_use(after))
    dropped = _outermost([*_claims_dropped(was, now), *_defaults_dropped(before, after)])
    yield from (_Hint(path, "drops a claim") for path in dropped)
    mounted = _named_claims(now, release)
    for claim, path in _named_claims(was, release).items():
        if claim not in mounted:
            yield _Hint(path, "starts a workload without its claim", None if unresolved(claim) else claim)
    own = [path for path, table in was.items() if _asks_for_claim(path, table)]
    for path in (*own, *(path[:-1] for path in _named_claims(was, release).values())):
        if path in now and path not in dropped and _is_remounted(was[path], now[path]):
            yield _Hint(path, "makes a workload look for its data in another folder")
    for top in ((), *((name,) for name in subcharts)):
        if not dropped and any(path[: len(top)] == top for path in own):
            for name in _renaming(dig(before, *top), dig(after, *top)):
                yield _Hint((*top, name), "renames a claim, which replaces it with an empty one")


def values_in(*texts: object) -> Table:
    """k3s and Sveltos take values as text. A template that is not YAML sets nothing that we can see."""
    merged: Table = {}
    for text in texts:
        try:
            for table in [text] if isinstance(text, dict) else read_tables(str(text or ""), "values"):
                merged = overlaid(merged, table)
        except BadInput:
            continue
    return merged


def flipped_switch(before: object, after: object) -> ValuePath | None:
    return next(_flipped_switches(before, after), None) or next(_defaults_dropped(before, after), None)


def _flipped_switches(before: object, after: object) -> Iterator[ValuePath]:
    """By convention a subchart's condition is `<name>.enabled`."""
    first, second = (values if isinstance(values, dict) else {} for values in (before, after))
    names = (name for name in first | second if name not in _FEATURES and name is not REST)
    tags = (tag for values in (first, second) if isinstance(values.get("tags"), dict) for tag in values["tags"])
    paths = dict.fromkeys([*((name, "enabled") for name in names), *(("tags", tag) for tag in tags)])
    return ((str(a), str(b)) for a, b in paths if dig(first, a, b) != dig(second, a, b))


def _renaming(before: object, after: object) -> list[str]:
    names = ["fullnameOverride"] if dig(after, "fullnameOverride") else ["fullnameOverride", "nameOverride"]
    return [name for name in names if (dig(before, name) or None) != (dig(after, name) or None)]


def _tables_in_use(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Json]]:
    """Every table that is not switched off. In a path, an item of a list goes by its name."""
    if isinstance(value, list):
        for item in value:
            yield from _tables_in_use(item, (*path, str(dig(item, "name") or dig(item, "metadata", "name") or "*")))
    elif isinstance(value, dict) and value.get("enabled") is not False:
        yield path, value
        for key, item in value.items():
            yield from _tables_in_use(item, (*path, str(key)))


def _is_other_storage(table: Json) -> bool:
    return any(map(table.get, _NAMES_CLAIM)) or str(table.get("type")).lower() in _OTHER_VOLUMES


def _asks_for_claim(path: ValuePath, table: Json) -> bool:
    if not any(map(_STORAGE.search, path)) or _is_other_storage(table):
        return False
    is_switched_on = table.get("enabled") is True and any(map(_PERSISTENCE.search, path[-2:]))
    return (
        is_switched_on or any(map(table.get, _DESCRIBES_CLAIM)) or bool(dig(table, "resources", "requests", "storage"))
    )


def _claims_dropped(was: dict[ValuePath, Json], now: dict[ValuePath, Json]) -> Iterator[ValuePath]:
    for path, table in was.items():
        if not _asks_for_claim(path, table):
            continue
        if path not in now or _is_other_storage(now[path]):
            yield path
        elif table.get("enabled") is True and "enabled" not in now[path] and _PERSISTENCE.search(path[-1]):
            yield (*path, "enabled")


def _defaults_dropped(before: object, after: object, path: ValuePath = ()) -> Iterator[ValuePath]:
    """Many charts make a claim by default, so the values before need not have asked for it."""
    if not isinstance(after, dict) or before == after or dig(before, "enabled") is False:
        return
    if after.get("enabled") is False and any(map(_PERSISTENCE.search, path[-2:])):
        if not (isinstance(before, dict) and _is_other_storage(before)):
            yield (*path, "enabled")
    elif path and _PERSISTENCE.search(path[-1]) and _is_other_storage(after):
        earlier = before if isinstance(before, dict) else {}
        if not _is_other_storage(earlier) and earlier.get("enabled") == after.get("enabled"):
            yield path
    for key, value in after.items():
        yield from _defaults_dropped(dig(before, key), value, (*path, str(key)))


def _outermost(paths: list[ValuePath]) -> list[ValuePath]:
    found = dict.fromkeys(paths)
    return [path for path in found if not any(path[:end] in found for end in range(len(path)))]


def _named_claims(tables: dict[ValuePath, Json], release: str) -> dict[str, ValuePath]:
    return {
        RELEASE_NAME.sub(lambda _: release, table[key]): (*path, key)
        for path, table in tables.items()
        for key in _NAMES_CLAIM
        if table.get(key) and isinstance(table[key], str)
    }


def _likely_claim(release: str, path: ValuePath) -> str:
    """Charts name a claim after the release, and after the component or entry that asks for it."""
    words = (word for word in path if word.isalnum() and not re.search("enabled|Override|^spec$", word))
    return "-".join((release, *(word.lower() for word in words if not _STORAGE.search(word))))
