"""What a release's values say of its storage and its addresses, going by convention alone."""

import re
from collections.abc import Iterator
from typing import Any

from helmhold.model.base import Json, dig, dig_as
from helmhold.upgrades.addresses import may_lose_address

ValuePath = tuple[str, ...]

RELEASE_NAME = re.compile(r"\{\{-?\s*\$?\.Release\.Name\s*-?\}\}")

PERSISTENCE = re.compile(r"persisten|pvc$|volumeClaim", re.IGNORECASE)
STORAGE = re.compile(r"persisten|pvc$|volumeClaim|storage$", re.IGNORECASE)
_DESCRIBES_CLAIM = ("size", "capacity", "accessMode", "accessModes")
_NAMES_CLAIM = ("existingClaim", "existingClaimName", "claimName")
_OTHER_VOLUMES = ("emptydir", "ephemeral", "hostpath", "nfs", "configmap", "secret", "custom", "image")
_SIZE_KEY = re.compile(r"(?:disk|volume|storage|data|pvc)?(?:size|capacity)|storage|disk", re.IGNORECASE)
_DISK_SIZE = re.compile(r"[\d.]+[GT]i")
_SCRATCH = re.compile(r"memory|shm|cache|buffer|heap|emptyDir|ephemeral|tmp|limits|quota", re.IGNORECASE)


def tables_in_use(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Json]]:
    """Every table that is not switched off. In a path, an item of a list goes by its name."""
    if isinstance(value, list):
        for item in value:
            yield from tables_in_use(item, (*path, str(dig(item, "name") or dig(item, "metadata", "name") or "*")))
    elif isinstance(value, dict) and value.get("enabled") is not False:
        yield path, value
        for key, item in value.items():
            yield from tables_in_use(item, (*path, str(key)))


def is_other_storage(table: Json) -> bool:
    return any(map(table.get, _NAMES_CLAIM)) or str(table.get("type")).lower() in _OTHER_VOLUMES


def asks_for_claim(path: ValuePath, table: Json) -> bool:
    if is_other_storage(table):
        return False
    if not any(map(STORAGE.search, path)):
        # Whatever the chart calls it, a size in gigabytes that is not for scratch space is that of a claim.
        sizes = (str(value) for key, value in table.items() if _SIZE_KEY.fullmatch(str(key)))
        return bool(path) and any(map(_DISK_SIZE.fullmatch, sizes)) and not any(map(_SCRATCH.search, path))
    is_switched_on = table.get("enabled") is True and any(map(PERSISTENCE.search, path[-2:]))
    return (
        is_switched_on or any(map(table.get, _DESCRIBES_CLAIM)) or bool(dig(table, "resources", "requests", "storage"))
    )


def named_claims(tables: dict[ValuePath, Json], release: str) -> dict[str, ValuePath]:
    return {
        RELEASE_NAME.sub(lambda _: release, table[key]): (*path, key)
        for path, table in tables.items()
        for key in _NAMES_CLAIM
        if table.get(key) and isinstance(table[key], str)
    }


def shows_data(values: object) -> bool:
    tables = dict(tables_in_use(values))
    return any(asks_for_claim(*each) for each in tables.items()) or bool(named_claims(tables, ""))


def balancers(tables: dict[ValuePath, Json]) -> list[ValuePath]:
    """The Services whose address is neither pinned nor reserved. Charts name these values as a Service's fields."""
    return [path for path, table in tables.items() if path[-1:] != ("spec",) and may_lose_address(as_service(table))]


def as_service(table: Json) -> Json:
    spec = {"type": table.get("serviceType")} | table | (dig_as(dict, table, "spec") or {})
    return {"metadata": dig_as(dict, table, "metadata") or table, "spec": spec}
