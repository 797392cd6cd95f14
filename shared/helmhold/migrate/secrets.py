"""Gives the new release's Secrets the values that open the old data."""

from collections.abc import Iterator

from helmhold.managers.roles import Migrating
from helmhold.migrate.actions import MigrationStep, Note
from helmhold.migrate.passwords import OldValues
from helmhold.migrate.stage import Stage
from helmhold.migrate.stash import stashed_secret, stashing, was_edited_since
from helmhold.model.base import Json, annotations_of, labels_of
from helmhold.model.keys import POD, ObjectKey
from helmhold.model.names import CARRIED
from helmhold.model.text import listed
from helmhold.writing.bodies import helm_ownership, is_owned_by
from helmhold.writing.goals import HasValues
from helmhold.writing.restarts import restarting_readers, setting_values_for_restart
from helmhold.writing.steps import Await, Change, Create, setting_values


def following_rotations(stage: Stage) -> list[MigrationStep]:
    """The old release runs on while a move waits, and its data knows a password that is changed in that time."""
    old, moves = stage.facts.old, stage.plan.secrets
    helm_was_stopped = stage.is_blocking or stage.migration.twin
    if not (stage.stash and helm_was_stopped) or (old and old.newest.revision > stage.migration.revision):
        return []
    seeded = {move.new for move in moves if move.new != move.old}
    values: Json = {}
    for number, move in enumerate(moves):
        live = stage.facts.live.get(move.old)
        if live and move.old not in seeded and was_edited_since(stage.stash, number, live):
            values |= stashing(number, live)
    return [Change("save the Secrets' newer values", stage.stash, {"data": values})] if values else []


def seeding_secrets(stage: Stage) -> Iterator[MigrationStep]:
    """A chart that generates a password first looks for its Secret, and keeps the one that it finds."""
    for number, move in enumerate(stage.plan.secrets):
        saved, live = stashed_secret(stage.stash, number), stage.facts.live.get(move.new)
        if move.new == move.old or not saved:
            continue
        if live:
            steps = setting_values(live, saved.get("data") or {})
            # A Secret that somebody has made since the plan is in no snapshot.
            is_ours = any(is_owned_by(live, each.name, each.namespace) for each in (stage.old, stage.to))
            yield from steps if is_ours or not steps else [Await(f"{move.new}, which is not this release's, to go")]
            continue
        metadata: Json = {"name": move.new.name, "namespace": move.new.namespace}
        metadata |= helm_ownership(stage.to.name, stage.to.namespace)
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata} | saved
        # Under any other field manager, Helm's next server-side apply would conflict with us.
        yield Create(f"create {move.new}", body, stage.migration.writer)


def guarding_secrets(stage: Stage, is_guarded: bool) -> Iterator[MigrationStep]:
    """While a Secret has our label, the gate keeps its old values in Helm's write, so no Pod can read new ones."""
    label = "true" if is_guarded else None
    for move in stage.plan.secrets:
        if (live := stage.facts.live.get(move.new)) and labels_of(live).get(CARRIED) != label:
            text = f"{'label' if is_guarded else 'take our label off'} {move.new}"
            yield Change(text, live, {"metadata": {"labels": {CARRIED: label}}})


def secret_goals(stage: Stage) -> list[HasValues]:
    wanted = _old_values(stage).corrections({key: obj.get("data") or {} for key, obj in _secrets(stage).items()})
    return [
        HasValues(key, wanted.get(key, {})) for key in dict.fromkeys((*(m.new for m in stage.plan.secrets), *wanted))
    ]


def repairing_secrets(stage: Stage) -> list[MigrationStep]:
    """For what the gate did not see. It cannot wait for Ready, because a probe may log in with the password."""
    secrets = _secrets(stage)
    wrong = {goal.key: goal.data for goal in secret_goals(stage) if goal.data}
    notes = (
        f"kept the old {listed(sorted(values))} in {key}, although the new release came with other values"
        for key, values in (wrong | _drawn(stage)).items()
        if key in secrets
    )
    repairs = tuple(dict.fromkeys((*stage.hold.status.repairs, *notes)))
    steps: list[MigrationStep] = [Note({"repairs": repairs})] if repairs != stage.hold.status.repairs else []
    for key, values in wrong.items():
        steps += setting_values_for_restart(secrets[key], secrets[key]["data"] | values)
    pods = [obj for key, obj in stage.facts.live.items() if key.group_kind == POD]
    # Every Secret is right before any Pod restarts, because one Pod can read several.
    return steps or next(filter(None, ([*restarting_readers(secret, pods)] for secret in secrets.values())), [])


def exempting_secrets(stage: Stage) -> list[MigrationStep]:
    """Helm's record still has the drawn values, and a manager that corrects drift would write them after the move."""
    managed, secrets = stage.facts.managed, _secrets(stage)
    wanted = managed.manager.drift_exemption() if managed and isinstance(managed.manager, Migrating) else {}
    return [
        Change(f"exempt {key} from drift correction", secrets[key], {"metadata": {"annotations": wanted}})
        for key in _drawn(stage)
        if key in secrets and not wanted.items() <= annotations_of(secrets[key]).items()
    ]


def _drawn(stage: Stage) -> dict[ObjectKey, Json]:
    """The old values that differ from those in the new release's record."""
    return _old_values(stage).corrections(stage.facts.rendered.secrets if stage.facts.rendered else {})


def _old_values(stage: Stage) -> OldValues:
    return OldValues(stage.hold, stage.stash, stage.facts.rendered)


def _secrets(stage: Stage) -> dict[ObjectKey, Json]:
    """The planned Secrets, and the others that the new release has written by now."""
    live, to, rendered = stage.facts.live, stage.to, stage.facts.rendered
    others = (
        key for key in (rendered.secrets if rendered else ()) if is_owned_by(live.get(key, {}), to.name, to.namespace)
    )
    return {key: live[key] for key in (*(move.new for move in stage.plan.secrets), *others) if key in live}
