"""The changes to values that may lose data, going by convention alone, for a release whose chart cannot be rendered."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from helmhold.charts.values import REST, Table, overlaid, read_tables
from helmhold.check.changes.outcomes import Concern, Impact, Loses, unchecked, unknown
from helmhold.check.changes.storage_values import (
    PERSISTENCE,
    STORAGE,
    ValuePath,
    as_service,
    asks_for_claim,
    balancers,
    is_other_storage,
    named_claims,
    shows_data,
    tables_in_use,
)
from helmhold.check.model.forecast import NOT_RENDERED_RULE, Outlook
from helmhold.check.model.placed import Location, Placed
from helmhold.check.model.shapes import data_within
from helmhold.check.model.variables import unresolved
from helmhold.model.base import Json, dig
from helmhold.model.errors import BadInput
from helmhold.model.intent import IntentAction
from helmhold.model.keys import CLAIM, SERVICE
from helmhold.model.report import Severity
from helmhold.model.text import listed
from helmhold.upgrades.addresses import is_balancer
from helmhold.upgrades.change import mappings_within

# Charts name these switches after the Kubernetes feature that they turn on, which holds no data and is no subchart.
_FEATURES = frozenset(
    {"autoscaling", "hostPort", "httpRoute", "ingress", "networkPolicy", "podDisruptionBudget", "podMonitor"}
    | {"volumePermissions"}
    | {"prometheusRule", "rbac", "route", "service", "serviceAccount", "serviceMonitor"}
    | {"livenessProbe", "readinessProbe", "startupProbe", "podSecurityContext", "containerSecurityContext"}
)
# A subchart can have one of these names, but it is not where a release keeps its data.
_STATELESS = re.compile(
    r"metrics|monitor|exporter|collector|dashboard|webhook|ingress|gateway|tls|debug|test|pdb", re.IGNORECASE
)
# What is beneath one of these only watches a store, whatever it is called.
_WATCHES = re.compile(r"metrics|monitor|exporter|collector|dashboard", re.IGNORECASE)
_SWITCHES = ("enabled", "create", "install", "deploy")
# At any depth, switching off something with one of these names takes data with it.
_HOLDS_DATA = re.compile(
    r"persisten\w*|\w*pvc|\w*volumeClaim\w*|data\w*Storage|(?:install|create)?crds?|database|postgres\w*|mysql|mariadb"
    r"|mongo\w*|redis|valkey|minio|kafka|rabbitmq|elasticsearch|opensearch|clickhouse|cassandra|zookeeper|etcd",
    re.IGNORECASE,
)
# The last word of a switch's name, as in `keepData`, `useStatefulSet` and `disk.enabled`.
_KEEPS = re.compile(
    r"(?:^|_|(?=(?-i:[A-Z])))(?:storage|disks?|volumes?|data|stateful(?:set)?|durable|persist\w*|claims?|db)$", re.I
)
# These do something with data, as in `sendUsageData` and `migrateDb`.
_ACTS = re.compile(r"(?:send|collect|share|log|load|seed|init|migrate|check|wait)[A-Z_]")
# Whoever has switched one of these on probably had to, so that leaving it out switches it off.
_IS_OPT_IN = re.compile(r"persist|stateful", re.IGNORECASE)
_DISABLES = re.compile(r"disabled?_?", re.IGNORECASE)
_FORGETS = re.compile(r"(?:use)?(?:ephemeral(?:Storage)?|emptyDir|inMemory|stateless|tmpfs)", re.IGNORECASE)
# Under any key, another value in place of one of these takes the claim away, or gives it another name.
_LAYOUTS = (
    ("statefulset", "sts"),
    ("pvc", "persistentvolumeclaim", "persistent", "persistent-claim", "dynamic"),
    *((word,) for word in ("standalone", "replication", "replicaset", "distributed", "singlebinary", "simplescalable")),
)
# These make no claim unless their values ask for one.
_ASKS_FIRST = ("grafana",)
_MAJOR = re.compile(r"(?<![\w.])v?(\d+)\.[\dx*]")
_COMPARE = "Compare what the chart renders on both sides. For Flux and Argo CD, pass it with --chart."


class _Hint(NamedTuple):
    path: ValuePath
    # This completes "whether that".
    effect: str
    claim: str | None = None
    kind: str = CLAIM.kind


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
        if is_off and path[-2] not in _ASKS_FIRST and not _STATELESS.search(".".join(path[-2:])):
            hints.append(_Hint(path, "removes a subchart with its data"))
        else:
            yield unchecked(_question(new, _Hint(path, "switches a subchart")), _COMPARE, locate(path))
    edits = [each for each in _edits(before, after) if not _is_stateless(each[0])]
    for path in (path for path, was, now in edits if _ends_storage(path, was, now)):
        if not any(path[: len(each.path) - 1] == each.path[:-1] for each in hints):
            hints.append(_Hint(path, "removes something with data"))
    hints += _address_hints(before, after)
    # A value's name is not quoted here, because it can be anything, and may come from a Secret.
    switched = (path for path, was, now in edits if now is False and was is True and not _FEATURES.intersection(path))
    if not hints and (other := next((path for path in switched if path[1:] != ("enabled",)), None)):
        yield _not_rendered(f"The values of {new.key} switch something off.", locate(other))
    if gone := tuple(sorted(data_within(before) - data_within(after))) if not hints else ():
        message = f"The values of {new.key} no longer have {listed(gone)}, which the chart may have made from them."
        yield unknown(message, _COMPARE, locate(("",)), Loses(IntentAction.DROP, gone))
    for hint in hints:
        name = hint.claim or _likely_claim(release, hint.path[1:] if hint.path[0] in subcharts else hint.path)
        loses = Loses(IntentAction.DROP, (f"{hint.kind}/{name}",), is_guess=not hint.claim)
        yield unknown(_question(new, hint), _COMPARE, locate(hint.path), loses)


def new_major(versions: Iterable[object], values: object, new: Placed, release: str, at: Location) -> Iterator[Impact]:
    """A chart's authors keep the changes that rename or drop a claim for a major version."""
    first, second = map(str, versions)
    if first == second:
        return
    # An operator names the claims of a template under `…Spec`, whatever the chart's version.
    own = (path for path, table in tables_in_use(values) if asks_for_claim(path, table))
    if not (path := next((path for path in own if not any(part.endswith("Spec") for part in path)), None)):
        return
    was, now = _MAJOR.findall(first)[:1], _MAJOR.findall(second)[:1]
    if not (was and now) or was == now:
        yield _not_rendered(f"{new.key} asks for a claim in {'.'.join(path)}, and its chart's version changes.", at)
        return
    message = f"{new.key} gets another major version. Only the chart can tell whether {'.'.join(path)} keeps its claim."
    yield unknown(message, _COMPARE, at, Loses(IntentAction.DROP, (f"{CLAIM.kind}/{release}",), is_guess=True))


def _not_rendered(change: str, at: Location) -> Impact:
    message = f"{change} Nothing in that points to a loss, but without the chart its effect on data was not checked."
    return Impact(Outlook.UPGRADE, change, at, (Concern(NOT_RENDERED_RULE, Severity.WARNING, message, _COMPARE, at),))


def is_stateless_rewrite(subchart: str, before: Table, after: Table) -> bool:
    """Whether a subchart gives way to values that spell out the containers, and neither side has any storage."""
    heirs = {name: values for name, values in after.items() if name not in before}
    is_spelled_out = any("containers" in table for _, table in tables_in_use(heirs))
    had_data = shows_data(before.get(subchart)) or _HOLDS_DATA.search(subchart)
    return is_spelled_out and not had_data and not shows_data(heirs)


def _is_stateless(path: ValuePath) -> bool:
    return any(map(_STATELESS.search, path[-2:])) or any(map(_WATCHES.search, path))


def _edits(before: object, after: object, path: ValuePath = ()) -> Iterator[tuple[ValuePath, object, object]]:
    """Each value that is set anew or left out, outside the tables that were switched off, with what it was."""
    if before == after:
        return
    if not isinstance(after, dict):
        yield from [(path, before, after)] if path else ()
    elif dig(before, "enabled") is not False:
        for key in (before if isinstance(before, dict) else {}) | after:
            yield from _edits(dig(before, key), after.get(key), (*path, str(key)))


def _ends_storage(path: ValuePath, was: object, now: object) -> bool:
    """Such as `app.postgresql.enabled`, `pvc.create`, `installCRDs`, `ephemeral` and `kind: StatefulSet`."""
    if now is True and (prefix := _DISABLES.match(path[-1])):
        return _ends_storage((*path[:-1], path[-1][prefix.end() :] or "create"), None, False)
    name = path[-2] if len(path) > 1 and path[-1] in _SWITCHES else path[-1]
    if now is False or (now is None and was is True and path[-1] not in _SWITCHES and _IS_OPT_IN.search(name)):
        # Storage is often on by default. Its usual switch is judged with the rest of its table.
        was_on = path[-1] != "enabled" if PERSISTENCE.search(name) else was is True or bool(STORAGE.search(name))
        return was_on and bool(_HOLDS_DATA.fullmatch(name) or _KEEPS.search(name)) and not _ACTS.match(name)
    if now is True:
        return bool(_FORGETS.fullmatch(name))
    if name == "architecture" and None in (was, now):
        # The chart's default may be another one.
        return any(str(was or now).lower() in same for same in _LAYOUTS)
    if now is None:
        return str(was).lower() in _LAYOUTS[0]
    return isinstance(now, str) and any(str(was).lower() in same and now.lower() not in same for same in _LAYOUTS)


def _address_hints(before: object, after: object) -> Iterator[_Hint]:
    was, now = dict(tables_in_use(before)), dict(tables_in_use(after))
    for path in balancers(was):
        # With no type in the values, the chart's own default applies, which is rarely a LoadBalancer.
        if not is_balancer(as_service(now.get(path, {}))):
            field = "serviceType" if "serviceType" in was[path] else "type"
            yield _Hint((*path, field), "gives up a LoadBalancer's address", kind=SERVICE.kind)
        elif renamed := _renaming(before, after):
            yield _Hint((renamed[0],), "renames a LoadBalancer, which gives up its address", kind=SERVICE.kind)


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
    was, now = dict(tables_in_use(before)), dict(tables_in_use(after))
    dropped = _outermost([*_claims_dropped(was, now), *_defaults_dropped(before, after)])
    yield from (_Hint(path, "drops a claim") for path in dropped)
    mounted = named_claims(now, release)
    for claim, path in named_claims(was, release).items():
        if claim not in mounted:
            yield _Hint(path, "starts a workload without its claim", None if unresolved(claim) else claim)
    own = [path for path, table in was.items() if asks_for_claim(path, table)]
    for path in (*own, *(path[:-1] for path in named_claims(was, release).values())):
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


def _claims_dropped(was: dict[ValuePath, Json], now: dict[ValuePath, Json]) -> Iterator[ValuePath]:
    for path, table in was.items():
        if not asks_for_claim(path, table):
            continue
        if path not in now or is_other_storage(now[path]):
            yield path
        elif table.get("enabled") is True and PERSISTENCE.search(path[-1]) and _is_unset(now[path].get("enabled")):
            yield (*path, "enabled")


def _is_unset(switch: object) -> bool:
    return switch is None or bool(unresolved(switch))


def _defaults_dropped(before: object, after: object, path: ValuePath = ()) -> Iterator[ValuePath]:
    """Many charts make a claim by default, so the values before need not have asked for it."""
    if not isinstance(after, dict) or before == after or dig(before, "enabled") is False:
        return
    # A null takes the chart's default away.
    is_nulled = after.get("enabled", True) is None and not (
        isinstance(before, dict) and before.get("enabled", 1) is None
    )
    if (after.get("enabled") is False or is_nulled) and any(map(PERSISTENCE.search, path[-2:])):
        if not (isinstance(before, dict) and is_other_storage(before)):
            yield (*path, "enabled")
    elif path and PERSISTENCE.search(path[-1]) and is_other_storage(after):
        earlier = before if isinstance(before, dict) else {}
        if not is_other_storage(earlier) and earlier.get("enabled") == after.get("enabled"):
            yield path
    for key, value in after.items():
        yield from _defaults_dropped(dig(before, key), value, (*path, str(key)))


def _outermost(paths: list[ValuePath]) -> list[ValuePath]:
    found = dict.fromkeys(paths)
    return [path for path in found if not any(path[:end] in found for end in range(len(path)))]


def _likely_claim(release: str, path: ValuePath) -> str:
    """Charts name a claim after the release, and after the component or entry that asks for it."""
    words = (word for word in path if word.isalnum() and not re.search("enabled|Override|^spec$", word))
    return "-".join((release, *(word.lower() for word in words if not STORAGE.search(word))))
