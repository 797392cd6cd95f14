"""What an Application's status has compared with the cluster, which need not be its spec or what a sync applies."""

from helmhold.model.base import Json, dig


def is_undecided(app: Json) -> bool:
    return is_behind(app) or not is_rendered(app)


def is_rendered(app: Json) -> bool:
    return dig(app, "status", "sync", "status") in ("Synced", "OutOfSync")


def is_behind(app: Json) -> bool:
    """The spec has changed since the last comparison, so the next one is on its way."""
    # With the source hydrator, the spec has no source of its own.
    return not has_its_destination(app) or _sources(app.get("spec")) not in ([None], _sources(_compared_to(app)))


def has_its_destination(app: Json) -> bool:
    """A running sync keeps its source, but follows the spec's destination."""
    compared, wanted = (dig(each, "destination", "namespace") or "" for each in (_compared_to(app), app.get("spec")))
    return bool(compared == wanted)


def has_the_synced_source(app: Json) -> bool:
    return _sources(_synced(app)) == _sources(_compared_to(app))


def revisions(app: Json) -> tuple[str, str]:
    """What the running or last sync applies, and what the status compares."""
    return _revisions(_synced(app)), _revisions(dig(app, "status", "sync"))


def describes_last_sync(app: Json) -> bool:
    synced, compared = revisions(app)
    return synced == compared and has_the_synced_source(app)


def _synced(app: Json) -> object:
    return dig(app, "status", "operationState", "syncResult")


def _compared_to(app: Json) -> object:
    return dig(app, "status", "sync", "comparedTo")


def _sources(holder: object) -> object:
    return _as_copied(dig(holder, "sources") or [dig(holder, "source")])


def _revisions(holder: object) -> str:
    return ",".join(map(str, dig(holder, "revisions") or [dig(holder, "revision")]))


def _as_copied(value: object, in_values: bool = False) -> object:
    """The spec is as its author wrote it, and Argo CD leaves empty fields out of its copies.

    Among a chart's values, `false` is a setting like any other. There the copies lack only the nulls.
    """
    if isinstance(value, list):
        return [_as_copied(each, in_values) for each in value]
    if not isinstance(value, dict):
        return value
    fields = ((key, _as_copied(each, in_values or key == "valuesObject")) for key, each in value.items())
    return {key: each for key, each in fields if each or (in_values and each not in (None, {}))}
