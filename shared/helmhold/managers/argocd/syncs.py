"""Makes a sync wait before it prunes, and then lets it go on or ends it.

The write that starts a sync does not say what it prunes. The status says so a moment later, when the sync may
already be running. So each sync starts with the option Prune=confirm, which stops it before its first prune and
costs nothing if it has none. Argo CD reads a running sync's options from its copy in `status.operationState`, and
helmhold lets the sync go on by taking the option out of that copy.

A prune that waits also keeps the rest of its wave from being applied, and the Intent that allows it can be among
that. So the copy is narrowed for a moment to the Intents, their Namespaces and the prunes, with the prunes last. They
keep the sync from ending, and nothing else is applied ahead of its turn.
"""

from helmhold.managers.applier import Sync
from helmhold.managers.argocd import comparisons
from helmhold.managers.argocd.resources import REFUSED, key_of, listing, option, resources, to_prune
from helmhold.model.base import Json, annotations_of, dig, dig_as, is_terminating
from helmhold.model.keys import INTENT, NAMESPACE, ObjectKey
from helmhold.model.patches import merged

_WAIT = "Prune=confirm"
_LAST = "PruneLast=true"
_WAITING = "waiting for pruning confirmation of "
_REFRESH = "argocd.argoproj.io/refresh"
_CONFIRMED = "argocd.argoproj.io/deletion-approved"

# Our entry in the operation's `info`, which Argo CD shows beside the sync. It says how far the check has come.
NOTE = "helmhold"
_CHECKING = "Prunes wait until helmhold has checked that they lose no data."
_REFRESHING = "The status does not describe this sync, so helmhold has asked for a refresh."
_HELD = "Held, because it would lose data. Next: helmhold show "
# A second entry, for when commits arrive during the sync.
_SAME_PRUNES = "helmhold: same prunes"
# A third, for when an Intent needs something else of its commit.
_OWN_ORDER = "helmhold: own order"


def _is_noted(obj: str) -> str:
    return f"{obj}.?operation.?info.orValue([]).exists(each, each.name == '{NOTE}')"


_MESSAGE = "object.?status.?operationState.?message.orValue('')"
_MAY_NEED_A_PATCH = (
    f"{_MESSAGE}.startsWith('{_WAITING}')",
    *(f"{each}.?status.?operationState.?finishedAt.hasValue()" for each in ("object", "oldObject")),
    *(f"object.?status.?sync.?{field} != oldObject.?status.?sync.?{field}" for field in ("revision", "revisions")),
)
_ENDS_NARROWED = (
    f"!has(object.operation) && {_is_noted('oldObject')}"
    " && object.?status.?operationState.?operation.?sync.?resources != oldObject.?operation.?sync.?resources"
)
# Argo CD writes an Application's status many times in each sync. The gate is asked about only these writes.
SEEN_BY_THE_GATE = (
    f"(({_ENDS_NARROWED}) || has(object.operation) && ({_MESSAGE}.contains('{REFUSED}') || ({_is_noted('object')}"
    f" ? {' || '.join(_MAY_NEED_A_PATCH)}"
    " : object.operation.?sync.?prune.orValue(false) == true"
    f" && (!has(oldObject.operation) || {_is_noted('oldObject')}))))"
)


def make_wait(before: Json, app: Json) -> Json | None:
    if not app.get("operation"):
        return _go_on_with_the_rest(before, app)
    if note_of(app):
        return _widen_for_a_retry(app) or _wait_in_a_retry(before, app) or _note_same_prunes(before, app)
    wanted, options = dig_as(dict, app, "operation", "sync") or {}, _options(app)
    if not wanted.get("prune") or wanted.get("dryRun") or option("Prune", {}, options) == "false":
        return None
    if note_of(before):
        # An ApplicationSet's rolling sync writes its operation again and again, until it sees that one has started.
        options = options[1:] if options == _options(before) else options
    elif before.get("operation"):
        return None
    # The first option of a name counts, and any that the user set comes back into force when ours is taken out.
    return {"operation": {"sync": {"syncOptions": [_WAIT, *options]}, **_noting(app, note_of(before) or _CHECKING)}}


def _widen_for_a_retry(app: Json) -> Json:
    """Narrowed again, every retry could fail in the same way, and keep the rest of the commit back."""
    whole = _widen(app) if _running(app).get("finishedAt") else {}
    return whole and whole | {"operation": _noting(app, "The Intents could not be applied first.", _OWN_ORDER)}


def _go_on_with_the_rest(before: Json, app: Json) -> Json | None:
    """A narrowed sync succeeds if its prunes go meanwhile, and Argo CD would then take the commit for applied."""
    operation = {"operation": before.get("operation")}
    resumed = app | operation
    phases = [_running(each).get("phase") for each in (before, resumed)]
    if phases != ["Running", "Succeeded"] or not (whole := _widen(resumed)):
        return None
    return merged(whole, operation | {"status": {"operationState": {"phase": "Running", "finishedAt": None}}})


def _wait_in_a_retry(before: Json, app: Json) -> Json | None:
    """A retry can take the newest commit, which is not the one that was let go."""
    running, wanted = _running(app), dig(app, "operation", "sync")
    is_pinned = (dig(wanted, "revision") or dig(wanted, "revisions")) and not dig(app, "operation", "retry", "refresh")
    if is_pinned or running.get("phase") != "Running":
        return None
    # A running sync has a time of finishing from when a retry is planned until it begins.
    if not running.get("finishedAt"):
        # Argo CD's patch leaves the last attempt's failures in place, and a retry that waits would resume with them.
        has_leftovers = _running(before).get("finishedAt") and dig(running, "syncResult", "resources")
        return {"status": {"operationState": {"syncResult": {"resources": None}}}} if has_leftovers else None
    if _has_our_option(app):
        return None
    noted = _noting(app, _CHECKING)
    again = noted | {"sync": {"syncOptions": _options(app)}}
    return {"operation": noted, "status": {"operationState": {"operation": again}}}


def _note_same_prunes(before: Json, app: Json) -> Json | None:
    """The status moves on with every commit to the repository. This write alone shows what was pruned before it."""
    if not _has_our_option(app) or not _is_described(before) or _is_described(app) or comparisons.is_undecided(app):
        return None
    is_same = to_prune(app) == to_prune(before) and listing(app).changing <= listing(before).changing
    if is_same and to_prune(app) and comparisons.has_the_synced_source(app):
        return {"operation": _noting(app, _both_revisions(app), _SAME_PRUNES)}
    return None


def state_of(app: Json) -> Sync:
    running = _running(app)
    if dig(running, "phase") != "Running":
        return Sync.NONE
    if REFUSED in str(running.get("message")):
        # It retries with the revision that it began with, and no newer one is synced until it has given up.
        is_newer = str(dig(app, "status", "reconciledAt") or "") > str(running.get("startedAt"))
        return Sync.OUTDATED if is_newer and not comparisons.is_undecided(app) and has_moved_on(app) else Sync.NONE
    if not _waits_for_us(app):
        return Sync.NONE
    return _state_of_waiting(app)


def _state_of_waiting(app: Json) -> Sync:
    note = note_of(app)
    # Argo CD puts a deletion off until the sync has ended.
    if is_terminating(app):
        return Sync.OUTDATED
    is_refreshing = note == _CHECKING or (note == _REFRESHING and _REFRESH in annotations_of(app))
    if _is_described(app) and comparisons.has_its_destination(app):
        # One revision can render differently twice, as with values from a URL. The status is then the older of the two.
        return Sync.UNCLEAR if is_refreshing and _awaits_unlisted(app) else Sync.WAITING
    if is_refreshing or comparisons.is_behind(app):
        return Sync.UNCLEAR
    # A person can sync to a revision that the status never describes, as in a rollback from a broken commit.
    if not note.startswith(_HELD) and not dig(app, "operation", "initiatedBy", "automated"):
        return Sync.WAITING
    return Sync.OUTDATED if comparisons.is_rendered(app) else Sync.UNCLEAR


def may_hide_prunes(app: Json) -> bool:
    """A sync reports its prunes when an attempt ends, and each retry erases that report."""
    last = dig_as(dict, app, "status", "operationState") or {}
    message, prunes = str(last.get("message")), dig(app if app.get("operation") else last, "operation", "sync", "prune")
    if REFUSED in message:
        # The count goes up when a retry is planned, so a running sync's first report comes with a count of 1.
        return bool(prunes) and last.get("retryCount", 0) > (1 if last.get("phase") == "Running" else 0)
    return bool(prunes and app.get("operation")) and not message.startswith(_WAITING)


def _is_pruning_unchecked(app: Json) -> bool:
    """Before 3.4 our option stops nothing. Later, an object's own option or an early confirmation overrides it."""
    was_let_go = note_of(app) and _running(app) and not _has_our_option(app)
    return bool(dig(app, "operation", "sync", "prune")) and not was_let_go


def unchecked_prunes(app: Json, live: Json) -> tuple[ObjectKey, ...]:
    key = ObjectKey.of(live)
    if not _is_pruning_unchecked(app) or is_terminating(app):
        return ()
    if key in to_prune(app):
        return tuple(each for each in to_prune(app) if is_selected(app, each))
    # The status can be of another revision, as in a rollback. But a forced sync also deletes what it then makes again.
    strategies = dig_as(dict, app, "operation", "sync", "syncStrategy") or {}
    is_forced = option("Force", live, _options(app)) == "true" or any(dig(s, "force") for s in strategies.values())
    return () if is_forced or key in listing(app).changing else (key,)


def has_moved_on(app: Json) -> bool:
    """Whether the source has changed since the last sync began."""
    return not comparisons.describes_last_sync(app)


def is_selected(app: Json, key: ObjectKey) -> bool:
    """A person can sync only some of the objects."""
    chosen = None if dig(app, "operation", "initiatedBy", "automated") else dig(app, "operation", "sync", "resources")
    return not chosen or any(key_of(each) in (key, key.model_copy(update={"namespace": ""})) for each in chosen)


def waits_undescribed(app: Json) -> bool:
    return state_of(app) == Sync.WAITING and not _is_described(app)


def described_prunes(app: Json) -> tuple[ObjectKey, ...]:
    """What the status lists, and the object that a waiting sync names even if the status does not."""
    is_missing = state_of(app) == Sync.WAITING and _awaits_unlisted(app)
    return (*to_prune(app), *(_first_awaited(app) if is_missing else ()))


def only_prunes(app: Json) -> tuple[ObjectKey, ...] | None:
    """What a waiting sync prunes, if its message names one object and so proves that there is no other."""
    # The message counts the prunes of one wave only, and the status has no wave for what the target lacks.
    may_have_waves = any(each.get("syncWave") or each.get("requiresPruning") for each in resources(app))
    return None if may_have_waves or " " in _awaited(app) else _first_awaited(app)


def _first_awaited(app: Json) -> tuple[ObjectKey, ...]:
    named = _awaited(app).partition(" ")[0]
    return tuple(key for key in listing(app).objects if _as_in_messages(key) == named)


def _awaits_unlisted(app: Json) -> bool:
    return set(_first_awaited(app)).isdisjoint(to_prune(app))


def _awaited(app: Json) -> str:
    """Such as "/Secret/password and 2 more resources"."""
    return str(_running(app).get("message")).removeprefix(_WAITING)


def _as_in_messages(key: ObjectKey) -> str:
    return f"{key.group}/{key.kind}/{key.name}"


def clarify(app: Json) -> Json | None:
    """A sync that a person starts can be of a commit that Argo CD has not compared yet."""
    if comparisons.is_behind(app) or note_of(app) != _CHECKING:
        return None
    return {"metadata": {"annotations": {_REFRESH: "normal"}}, "operation": _noting(app, _REFRESHING)}


def undo_confirmation(before: Json, app: Json) -> Json:
    earlier = annotations_of(before).get(_CONFIRMED)
    return (
        {} if annotations_of(app).get(_CONFIRMED) == earlier else {"metadata": {"annotations": {_CONFIRMED: earlier}}}
    )


def hold(app: Json, hold_id: str) -> Json:
    whole = _widen(app)
    if not _is_described(app) or note_of(app) == _HELD + hold_id:
        return whole
    noted = _noting(app, _HELD + hold_id)
    return merged(whole, {"operation": noted, "status": {"operationState": {"operation": noted}}})


def unapplied_intents(app: Json) -> list[ObjectKey]:
    """Those that the source adds or changes, and that the running sync has not come to."""
    if note_of(app, _OWN_ORDER):
        return []
    applied = {key_of(each) for each in dig_as(list, _running(app), "syncResult", "resources") or ()}
    intents = (key for key in listing(app).changing if key.group_kind == INTENT and key not in applied)
    return sorted((key for key in intents if is_selected(app, key)), key=str)


def apply_intents_first(app: Json) -> Json | None:
    intents = unapplied_intents(app)
    if not intents or not _is_described(app) or _awaits_unlisted(app):
        return None
    homes = sorted({ObjectKey.at(NAMESPACE, key.namespace) for key in intents} & listing(app).changing, key=str)
    keys = (key for key in (*homes, *intents, *to_prune(app)) if is_selected(app, key))
    # Argo CD leaves empty fields out when it writes the copy back, and this has to equal what it writes.
    chosen = [{field: text for field, text in dict(key).items() if text} for key in keys]
    return _selecting(chosen, [*_options(app), _LAST])


def _widen(app: Json) -> Json:
    return _selecting(_chosen(app), _options(app)) if _is_narrowed(app) else {}


def release(app: Json) -> Json:
    return _selecting(_chosen(app), _options(app)[1:])


def _selecting(chosen: object, options: list[str]) -> Json:
    sync = {"resources": chosen, "syncOptions": options or None}
    return {"status": {"operationState": {"operation": {"sync": sync}}}}


def _chosen(holder: Json) -> list[Json] | None:
    return dig_as(list, holder, "operation", "sync", "resources")


def _is_narrowed(app: Json) -> bool:
    """A write of Argo CD's that crosses ours can put back the options, and leave the selection."""
    # The copy lacks the empty fields of a person's own selection.
    copy, own = (([*map(key_of, _chosen(each) or ())], _options(each)) for each in (_running(app), app))
    return _has_our_option(app) and copy != own


def end() -> Json:
    return {"status": {"operationState": {"phase": "Terminating"}}}


def note_of(app: Json, name: str = NOTE) -> str:
    return next((str(each.get("value")) for each in _info(app) if each.get("name") == name), "")


def _noting(app: Json, text: str, name: str = NOTE) -> Json:
    return {"info": [*(each for each in _info(app) if each.get("name") != name), {"name": name, "value": text}]}


def _info(app: Json) -> list[Json]:
    return dig_as(list, app, "operation", "info") or []


def _options(holder: Json) -> list[str]:
    return dig_as(list, holder, "operation", "sync", "syncOptions") or []


def _running(app: Json) -> Json:
    return (dig_as(dict, app, "status", "operationState") if app.get("operation") else None) or {}


def _has_our_option(app: Json) -> bool:
    return bool(note_of(app)) and _options(_running(app)) in (_options(app), [*_options(app), _LAST])


def _waits_for_us(app: Json) -> bool:
    return _has_our_option(app) and str(_running(app).get("message")).startswith(_WAITING)


def _is_described(app: Json) -> bool:
    """Whether the status compares what the running sync applies, or a later commit that prunes the same."""
    is_same = note_of(app, _SAME_PRUNES) == _both_revisions(app) and comparisons.has_the_synced_source(app)
    return bool(_running(app)) and comparisons.is_rendered(app) and (is_same or comparisons.describes_last_sync(app))


def _both_revisions(app: Json) -> str:
    return " and ".join(comparisons.revisions(app))
