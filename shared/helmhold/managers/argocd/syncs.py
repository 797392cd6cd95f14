"""Makes a sync wait before it prunes, and then lets it go on or ends it.

The write that starts a sync does not say what it prunes. The status says so a moment later, when the sync may
already be running. So each sync starts with the option Prune=confirm, which stops it before its first prune and
costs nothing if it has none. Argo CD reads a running sync's options from its copy in `status.operationState`, and
helmhold lets the sync go on by taking the option out of that copy.
"""

from helmhold.managers.applier import Sync
from helmhold.managers.argocd.resources import REFUSED, key_of, listing, option, to_prune
from helmhold.model.base import Json, annotations_of, dig, dig_as, is_terminating
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged

_WAIT = "Prune=confirm"
_WAITING = "waiting for pruning confirmation of "
_REFRESH = "argocd.argoproj.io/refresh"
_CONFIRMED = "argocd.argoproj.io/deletion-approved"

# Our entry in the operation's `info`, which Argo CD shows beside the sync. It says how far the check has come.
NOTE = "helmhold"
_CHECKING = "Prunes wait until helmhold has checked that they lose no data."
_REFRESHING = "The status does not describe this sync, so helmhold has asked for a refresh."
_HELD = "Held, because it would lose data. Next: helmhold show "

# Argo CD writes an Application's status many times in each sync. The gate is asked about only these writes.
SEEN_BY_THE_GATE = (
    "(has(object.operation) && (has(oldObject.operation)"
    " ? (object.?status.?operationState.?message.orValue('')"
    f".startsWith('{_WAITING}') && object.operation.?info.orValue([]).exists(each, each.name == '{NOTE}'))"
    f" || object.?status.?operationState.?message.orValue('').contains('{REFUSED}')"
    " : object.operation.?sync.?prune.orValue(false) == true))"
)


def make_wait(before: Json, app: Json) -> Json | None:
    wanted = dig_as(dict, app, "operation", "sync") or {}
    options = wanted.get("syncOptions") or []
    prunes = wanted.get("prune") and not wanted.get("dryRun") and option("Prune", {}, options) != "false"
    if before.get("operation") or not prunes or note_of(app):
        return None
    # The first option of a name counts, and any that the user set comes back into force when ours is taken out.
    return {"operation": {"sync": {"syncOptions": [_WAIT, *options]}, **_noting(app, _CHECKING)}}


def state_of(app: Json) -> Sync:
    running = _running(app)
    if dig(running, "phase") != "Running":
        return Sync.NONE
    if REFUSED in str(running.get("message")):
        # It retries with the revision that it began with, and no newer one is synced until it has given up.
        is_newer = str(dig(app, "status", "reconciledAt") or "") > str(running.get("startedAt"))
        return Sync.OUTDATED if is_newer and not is_undecided(app) and not _is_described(app) else Sync.NONE
    if not _waits_for_us(app):
        return Sync.NONE
    return _state_of_waiting(app)


def _state_of_waiting(app: Json) -> Sync:
    note = note_of(app)
    # Argo CD puts a deletion off until the sync has ended.
    if is_terminating(app):
        return Sync.OUTDATED
    if _is_described(app) and _has_compared_its_destination(app):
        # One revision can render differently twice, as with values from a URL. The status is then the older of the two.
        is_stale = note == _CHECKING and _awaited(app).partition(" ")[0] not in map(_as_in_messages, to_prune(app))
        return Sync.UNCLEAR if is_stale else Sync.WAITING
    if is_undecided(app):
        return Sync.UNCLEAR
    if note.startswith(_HELD):
        return Sync.OUTDATED
    if note == _CHECKING or _REFRESH in annotations_of(app):
        return Sync.UNCLEAR
    # A person can sync to a revision that the status never describes, as in a rollback.
    return Sync.OUTDATED if dig(app, "operation", "initiatedBy", "automated") else Sync.WAITING


def is_undecided(app: Json) -> bool:
    """The source could not be rendered, or the spec has changed since it was."""
    # With the source hydrator, the spec has no source of its own.
    wanted, compared = _sources(app.get("spec")), _sources(dig(app, "status", "sync", "comparedTo"))
    return not _has_compared_its_destination(app) or wanted not in ([None], compared)


def _has_compared_its_destination(app: Json) -> bool:
    """A running sync keeps its source, but follows the spec's destination."""
    compared = dig(app, "status", "sync")
    places = [dig(each, "destination", "namespace") or "" for each in (dig(compared, "comparedTo"), app.get("spec"))]
    return dig(compared, "status") in ("Synced", "OutOfSync") and places[0] == places[1]


def may_hide_prunes(app: Json) -> bool:
    """A sync reports its prunes when an attempt ends, and each retry erases that report."""
    last = dig_as(dict, app, "status", "operationState") or {}
    message, prunes = str(last.get("message")), dig(app if app.get("operation") else last, "operation", "sync", "prune")
    if REFUSED in message:
        # The count goes up when a retry is planned, so a running sync's first report comes with a count of 1.
        return bool(prunes) and last.get("retryCount", 0) > (1 if last.get("phase") == "Running" else 0)
    return bool(prunes and app.get("operation")) and not message.startswith(_WAITING)


def has_moved_on(app: Json) -> bool:
    """Whether the source has changed since the last sync, which has ended."""
    return not _describes(app, dig(app, "status", "operationState"))


def is_selected(app: Json, key: ObjectKey) -> bool:
    """A person can sync only some of the objects."""
    chosen = None if dig(app, "operation", "initiatedBy", "automated") else dig(app, "operation", "sync", "resources")
    return not chosen or any(key_of(each) in (key, key.model_copy(update={"namespace": ""})) for each in chosen)


def waits_undescribed(app: Json) -> bool:
    return state_of(app) == Sync.WAITING and not _is_described(app)


def only_prunes(app: Json) -> tuple[ObjectKey, ...] | None:
    """What a waiting sync prunes, if its message names one object and so proves that there is no other."""
    # The message counts the prunes of one wave only.
    has_waves = any(each.get("syncWave") for each in dig_as(list, app, "status", "resources") or ())
    if has_waves or " " in (named := _awaited(app)):
        return None
    return tuple(key for key in listing(app).objects if _as_in_messages(key) == named)


def _awaited(app: Json) -> str:
    """Such as "/Secret/password and 2 more resources"."""
    return str(_running(app).get("message")).removeprefix(_WAITING)


def _as_in_messages(key: ObjectKey) -> str:
    return f"{key.group}/{key.kind}/{key.name}"


def clarify(app: Json) -> Json | None:
    """A sync that a person starts can be of a commit that Argo CD has not compared yet."""
    if is_undecided(app) or note_of(app) != _CHECKING:
        return None
    return {"metadata": {"annotations": {_REFRESH: "normal"}}, "operation": _noting(app, _REFRESHING)}


def hold(before: Json, app: Json, hold_id: str) -> Json:
    """Argo CD's own confirmation would set the sync going too, so it is left as it was."""
    patch: Json = {}
    if annotations_of(app).get(_CONFIRMED) != (earlier := annotations_of(before).get(_CONFIRMED)):
        patch = {"metadata": {"annotations": {_CONFIRMED: earlier}}}
    if _is_described(app) and note_of(app) != _HELD + hold_id:
        noted = _noting(app, _HELD + hold_id)
        patch = merged(patch, {"operation": noted, "status": {"operationState": {"operation": noted}}})
    return patch


def release(app: Json) -> Json:
    users_own = _options(app)[1:]
    return {"status": {"operationState": {"operation": {"sync": {"syncOptions": users_own or None}}}}}


def end() -> Json:
    return {"status": {"operationState": {"phase": "Terminating"}}}


def note_of(app: Json) -> str:
    return next((str(each.get("value")) for each in _info(app) if each.get("name") == NOTE), "")


def _noting(app: Json, text: str) -> Json:
    return {"info": [*(each for each in _info(app) if each.get("name") != NOTE), {"name": NOTE, "value": text}]}


def _info(app: Json) -> list[Json]:
    return dig_as(list, app, "operation", "info") or []


def _options(holder: Json) -> list[str]:
    return dig_as(list, holder, "operation", "sync", "syncOptions") or []


def _running(app: Json) -> Json:
    return (dig_as(dict, app, "status", "operationState") if app.get("operation") else None) or {}


def _waits_for_us(app: Json) -> bool:
    running = _running(app)
    return (
        bool(note_of(app)) and _options(running) == _options(app) and str(running.get("message")).startswith(_WAITING)
    )


def _is_described(app: Json) -> bool:
    return _describes(app, _running(app))


def _describes(app: Json, operation_state: object) -> bool:
    """Whether the status compares the very revision and source that this sync applies."""
    applied, compared = dig(operation_state, "syncResult"), dig(app, "status", "sync")
    same_source = _sources(applied) == _sources(dig(compared, "comparedTo"))
    return same_source and _revisions(applied) == _revisions(compared)


def _sources(holder: object) -> object:
    return _without_empties(dig(holder, "sources") or [dig(holder, "source")])


def _revisions(holder: object) -> object:
    return dig(holder, "revisions") or [dig(holder, "revision")]


def _without_empties(value: object) -> object:
    """The spec is as its author wrote it, and Argo CD leaves empty fields out of its copies."""
    if isinstance(value, list):
        return list(map(_without_empties, value))
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _without_empties(each))}
    return value
