"""The phases of a migration that change the release. Each can be run again from its start after a kill."""

import base64
from collections.abc import Iterable, Iterator

from helmhold.guard.pure.migrating.actions import Discard, Edit, KeepVolume, Make, MigrationStep, Note
from helmhold.guard.pure.migrating.helpers import stash_key, stashed_secret
from helmhold.guard.pure.migrating.plan import missing_from
from helmhold.guard.pure.migrating.stage import Stage
from helmhold.managers.base import Wait
from helmhold.model.base import Json, dig, is_terminating
from helmhold.model.case import ObjectRef
from helmhold.model.history import History
from helmhold.model.hold import State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME, ObjectKey
from helmhold.model.migration import ClaimMove, Phase
from helmhold.model.names import BYPASS
from helmhold.model.patches import merged
from helmhold.model.record import Status
from helmhold.model.text import listed
from helmhold.recovery.pure.keeping import FORGET, is_released
from helmhold.recovery.pure.restoring import as_new
from helmhold.recovery.pure.undo_objects import claim_for, helm_ownership, pause_for_good
from helmhold.releases.pure.volumes import own_reclaim_policy

_SHORTEST_PASSWORD = 8


def moving(stage: Stage) -> list[MigrationStep]:
    plan, to = stage.plan, stage.to
    if settling := stage.pausing():
        return settling
    if not plan.in_place:
        claims = [claim for move in plan.replaced if (claim := _old_claim(stage, move))]
        if steps := _removing(stage, stage.facts.old, plan.remove, claims, map(KeepVolume, claims)) or _reserving(
            stage
        ):
            return steps
    return [
        *stage.unblocking(),
        *(_copying_records(stage) if plan.in_place else ()),
        *stage.status_for_new_release(keeps_release=plan.in_place and not plan.changes_chart),
        *_adopting(stage, to.name, to.namespace),
        *_seeding_secrets(stage),
        stage.enter(Phase.INSTALLING),
    ]


def _old_claim(stage: Stage, move: ClaimMove) -> Json | None:
    claim = stage.facts.live.get(move.old)
    return claim if dig(claim, "metadata", "uid") == move.uid else None


def _volume(stage: Stage, move: ClaimMove) -> Json:
    return stage.facts.live.get(ObjectKey.at(VOLUME, move.volume), {})


def _removing(
    stage: Stage, history: History | None, objects: Iterable[ObjectKey], claims: list[Json], keeps: Iterable[KeepVolume]
) -> list[MigrationStep]:
    """Helm has no part in this, so no delete hook runs. Claims go last, or a StatefulSet would make them again."""
    keys, waiting = list(objects), [ObjectKey.of(claim) for claim in claims]
    records = [Discard(head.key, head.uid) for head in (history.heads if history else ())]
    # Keeping comes right before each delete, because a volume whose claim stays is soon let go again.
    keeping: list[MigrationStep] = [*keeps]
    if deleting := [*records, *stage.discarding(keys)]:
        # The garbage collector can be the one that deletes a claim.
        letting_go = (Edit(key, {"metadata": {"annotations": {BYPASS: "true"}}}) for key in waiting)
        return [*keeping, *letting_go, *deleting]
    if steps := stage.awaiting_end_of(keys):
        return steps
    return [*keeping, *deleting] if (deleting := stage.discarding(waiting)) else stage.awaiting_end_of(waiting)


def _reserving(stage: Stage) -> list[MigrationStep]:
    """A claimRef with no UID binds the volume to the next claim of that name."""
    steps: list[MigrationStep] = []
    for move in stage.plan.replaced:
        volume, reference = _volume(stage, move), {"namespace": move.new.namespace, "name": move.new.name}
        if dig(volume, "spec", "claimRef", "uid") == move.uid:
            steps.append(_pointing(volume, reference | {"uid": None}, undoing_since=stage.now, ending=None))
        elif is_released(volume):
            steps.append(Wait(f"waiting for Kubernetes to offer volume {move.volume}"))
    return sorted(steps, key=lambda step: isinstance(step, Wait))


def _pointing(volume: Json, reference: Json, **kept_fields: object) -> Edit:
    kept = KeptVolume.of(volume)
    patch = {"spec": {"claimRef": reference | {"resourceVersion": None}}}
    return Edit(ObjectKey.of(volume), patch | (kept.annotating(**kept_fields) if kept else {}))


def _copying_records(stage: Stage) -> Iterator[MigrationStep]:
    facts = stage.facts
    if not facts.old or facts.old.ref == stage.to.ref:
        return
    copied = {head.key.name for head in (facts.new.heads if facts.new else ())}
    for record in (each for each in facts.old_records if ObjectKey.of(each).name not in copied):
        yield Make(merged(as_new(record), {"metadata": {"namespace": stage.to.storage_namespace}}))
    yield from (Discard(head.key, head.uid) for head in facts.old.heads)


def _adopting(stage: Stage, name: str, namespace: str) -> list[MigrationStep]:
    present = (key for key in stage.plan.adopt if key in stage.facts.live)
    return [Edit(key, {"metadata": helm_ownership(name, namespace)}) for key in present]


def _seeding_secrets(stage: Stage) -> Iterator[MigrationStep]:
    """A chart that generates a password first looks for its Secret, and keeps the one that it finds."""
    for number, move in enumerate(stage.plan.secrets):
        if move.new != move.old and (saved := stashed_secret(stage.stash, number)):
            yield _secret(stage, move.new, saved)


def _secret(stage: Stage, key: ObjectKey, contents: Json) -> Make:
    """Under any other field manager, Helm's next server-side apply would conflict with us."""
    metadata = {"name": key.name, "namespace": key.namespace} | helm_ownership(stage.to.name, stage.to.namespace)
    return Make({"apiVersion": "v1", "kind": "Secret", "metadata": metadata} | contents, stage.migration.writer)


def installing(stage: Stage) -> list[MigrationStep]:
    facts, plan = stage.facts, stage.plan
    if (problem := _failure(stage)) or not facts.managed:
        return [stage.enter(Phase.ABANDONING, problem=problem)]
    if lifting := stage.lifting():
        return lifting
    is_deployed = facts.new and facts.new.newest.status == Status.DEPLOYED
    if (
        not is_deployed
        or not facts.installed
        or facts.managed.paused
        or not facts.managed.manager.is_ready(facts.managed.obj)
    ):
        return [Wait(f"waiting for {facts.managed.ref} to be Ready")]
    if absent := missing_from(facts.installed, plan):
        problem = f"The release that was deployed is not the planned one: it has no {absent[0]}."
        return [stage.enter(Phase.ABANDONING, problem=problem)]
    # A StatefulSet makes no claim for a replica that it does not run.
    if missing := [move for move in plan.replaced if move.is_templated and move.new not in facts.live]:
        return [Make(claim_for(_volume(stage, move), move.new)) for move in missing]
    if unbound := [move for move in plan.claims if not _is_bound(stage, move)]:
        return [Wait(f"waiting for {unbound[0].new} to be bound to volume {unbound[0].volume}")]
    return list(_repairing_secrets(stage)) or [stage.enter(Phase.VERIFIED)]


def _failure(stage: Stage) -> str | None:
    facts, last_old = stage.facts, stage.migration.revision if stage.plan.in_place else 0
    if stage.is_called_off:
        return "It was called off."
    if not facts.managed or not stage.stash:
        return f"The manager or {stash_key(stage.hold)} was deleted."
    if facts.managed.manager.destination(facts.managed.obj) != stage.to:
        return f"{facts.managed.ref} was given another target meanwhile."
    if any(
        head.revision > last_old and head.status == Status.FAILED for head in (facts.new.heads if facts.new else ())
    ):
        return f"Helm failed. The events of {facts.managed.ref} say why."
    for move in stage.plan.replaced:
        if dig(facts.live.get(move.new), "spec", "volumeName") not in (None, "", move.volume):
            return f"{move.new} did not bind to volume {move.volume}."
    return None


def _is_bound(stage: Stage, move: ClaimMove) -> bool:
    claim = stage.facts.live.get(move.new, {})
    is_its_volume = dig(claim, "spec", "volumeName") == move.volume and dig(claim, "status", "phase") == "Bound"
    return is_its_volume and not is_terminating(claim)


def _repairing_secrets(stage: Stage) -> Iterator[MigrationStep]:
    """A chart that does not look for its Secret generates new passwords, and the data opens only with the old ones."""
    for number, move in enumerate(stage.plan.secrets):
        saved, live = stashed_secret(stage.stash, number) or {}, stage.facts.live.get(move.new)
        if saved and not live:
            yield Wait(f"waiting for {move.new}")
            return
        values = dig(live, "data") or {}
        changed = {
            name: old
            for name, old in (saved.get("data") or {}).items()
            if values.get(name, old) != old and not _follows_the_move(stage, old, values[name])
        }
        changed |= _with_old_passwords(values, changed)
        if changed:
            note = f"put the old {listed(sorted(changed))} back into {move.new}; restart the Pods that read it"
            yield Note({"repairs": tuple(dict.fromkeys((*stage.hold.status.repairs, note)))})
            yield Edit(move.new, {"data": changed})
            return


def _with_old_passwords(values: Json, restored: Json) -> Json:
    """The other values that have a regenerated password in them, such as a connection string."""
    swaps = [(base64.b64decode(values[name]), base64.b64decode(old)) for name, old in restored.items()]
    found = {}
    for name in values.keys() - restored.keys():
        text = base64.b64decode(values[name])
        for new, old in swaps:
            text = text.replace(new, old) if len(new) >= _SHORTEST_PASSWORD else text
        found[name] = base64.b64encode(text).decode()
    return {name: value for name, value in found.items() if value != values[name]}


def _follows_the_move(stage: Stage, old: str, new: str) -> bool:
    """As a connection string does, which has in it one of the names that the move changes."""
    names = (
        (stage.old.name, stage.to.name),
        (stage.old.namespace, stage.to.namespace),
        (stage.old.chart or "", stage.facts.installed.chart if stage.facts.installed else ""),
        *((move.old.name, move.new.name) for move in stage.plan.secrets),
    )
    before, after = base64.b64decode(old), base64.b64decode(new)
    return any(was != now and was.encode() in before and now.encode() in after for was, now in names)


def verified(stage: Stage) -> list[MigrationStep]:
    kept = (volume for move in stage.plan.replaced if KeptVolume.of(volume := _volume(stage, move)))
    return [
        *(
            Edit(ObjectKey.of(each), FORGET | {"spec": {"persistentVolumeReclaimPolicy": own_reclaim_policy(each)}})
            for each in kept
        ),
        *stage.discarding([stash_key(stage.hold)]),
        stage.end(
            State.MIGRATED,
            f"{stage.to.namespace}/{stage.to.name} is ready, each claim is bound to its old volume, "
            "and the Secrets that the plan listed are carried over",
        ),
    ]


def abandoning(stage: Stage) -> list[MigrationStep]:
    plan, managed, problem = stage.plan, stage.facts.managed, stage.migration.problem
    tidying = stage.discarding([stash_key(stage.hold)])
    if plan.in_place:
        return [
            *tidying,
            stage.end(State.FAILED, f"{problem} The release is still installed, and its claims are untouched"),
        ]
    # The pause is not ours to lift: running again, the manager would install the release on empty volumes.
    if managed and (not managed.paused or managed.paused_by_us):
        return [Edit(managed.ref.key, pause_for_good(managed.manager, managed.obj)), stage.enter(Phase.ABANDONING)]
    own = {move.volume for move in plan.replaced}
    claims = [claim for move in plan.replaced if (claim := stage.facts.live.get(move.new))]
    keeps = (KeepVolume(claim, displaced=dig(claim, "spec", "volumeName") not in own) for claim in claims)
    if steps := stage.settling() or _removing(stage, stage.facts.new, plan.remove_on_failure, claims, keeps):
        return steps
    return [
        *(
            _pointing(
                volume,
                {"namespace": move.old.namespace, "name": move.old.name, "uid": move.uid},
                claim=ObjectRef(**dict(move.old), uid=move.uid),
                undoing_since=None,
                until=None,
            )
            for move in plan.replaced
            if (volume := _volume(stage, move))
        ),
        *_adopting(stage, stage.old.name, stage.old.namespace),
        *stage.status_as_saved(),
        *tidying,
        stage.end(State.FAILED, f"{problem} The release is not running, and its volumes are kept"),
    ]
