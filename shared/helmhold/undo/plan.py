"""What is left to do for an undo, judged from the cluster alone. After a kill, the next plan is the rest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from helmhold.managers import MANAGERS
from helmhold.model.base import Json, is_terminating
from helmhold.model.keys import CLAIM, POD, SECRET, VOLUME, VOLUME_SNAPSHOT, Kind, ObjectKey
from helmhold.model.patches import merge_patch_between, merged
from helmhold.undo.claims import rebinding
from helmhold.undo.gaps import UndoFacts, cautions, gaps
from helmhold.undo.objects import Wanted, paused_manager
from helmhold.undo.one_offs import is_one_off, omission_of
from helmhold.undo.running import READY_IS_UNCHECKED, awaiting_life, letting_go, readiness, started_since_the_loss
from helmhold.undo.secret_values import SecretRepair, is_same_object
from helmhold.undo.standing import Standing
from helmhold.undo.statuses import about_late_statuses, completing, creating, is_created_paused, status_goals
from helmhold.undo.stopping import awaiting_helm, stopping, workloads_to_stop
from helmhold.undo.volume_snapshots import rebound, taken_anew
from helmhold.writing.goals import Goal, HasValues
from helmhold.writing.plan import Plan
from helmhold.writing.records import record_goals, writing_records
from helmhold.writing.restarts import (
    awaiting_stop,
    comes_back,
    readers_of,
    restart_mark,
    restarting,
    restarting_readers,
)
from helmhold.writing.steps import Await, Change, Create, Remove, Step, pausing_for_good, writes_first


def plan_undo(facts: UndoFacts) -> Plan:
    return _Planner(facts).plan()


class _Planner:
    def __init__(self, facts: UndoFacts) -> None:
        self._facts, self._live = facts, facts.live
        self._standing = Standing(facts.snapshot, facts.live_records, facts.loss)
        self._wanted = [each for each in facts.wanted if self._is_still_wanted(each)]
        self._claims = {each.key: rebinding(each, facts) for each in self._wanted if each.key.group_kind == CLAIM}
        self._stopped = workloads_to_stop(facts)
        self._plan = Plan()
        # The objects that are missing, and are not to be made again.
        self._left_out: set[ObjectKey] = set()
        # For the Secrets that this plan writes to: the Pods that have read other values.
        self._stale: dict[ObjectKey, list[Json]] = {}

    def plan(self) -> Plan:
        plan, claims, history = self._plan, self._claims.values(), self._standing.history_to_write
        self._describe()
        if self._facts.loss.swap and plan.lost:
            # The release runs, and half of the other version would be worse.
            return Plan(lost=plan.lost)
        restoring = {each.key: self._restoring(each) for each in self._wanted}
        displacing = [step for each in claims for step in each.displace]
        # No Pod starts while its claim is being deleted. What is put back in that time, before the newer Pods are
        # stopped, cannot bring the old data together with a newer image or password.
        early = {key for key in restoring if displacing and key in self._live and not self._is_replaced(key)}
        restarts, unpausing = self._restarts(), list(self._completing(filter(is_created_paused, self._wanted)))
        has_creations = any(isinstance(step, Create) for steps in restoring.values() for step in steps)
        # The history comes last, because it is what tells the next plan that the objects still have to go back.
        work = [
            *writes_first(step for each in claims for step in each.reserve),
            *(step for step in displacing if isinstance(step, Change)),
            *stopping(self._stopped.values(), self._facts.pods),
            *(step for step in displacing if not isinstance(step, Change) and not _stops_pods(step)),
            *(step for key, steps in restoring.items() if key in early for step in steps),
            *(step for step in restarts if not isinstance(step, Await)),
            *writes_first(filter(_stops_pods, displacing)),
            *(step for key, steps in restoring.items() if key not in early for step in steps),
            *([Await("the new objects")] if has_creations else []),
            *self._completing(each for each in reversed(self._wanted) if not is_created_paused(each)),
            *writing_records(history, self._facts.live_records),
        ]
        plan.steps = [
            # A migration would take the volumes back, and delete what has been put back as if it were its own.
            *(Await(f"the migration of Hold {hold} to end") for hold in sorted(self._facts.migrations)),
            *self._awaiting_deletions(),
            *self._pauses(has_work=bool(work)),
            *awaiting_helm(self._facts),
            *work,
            *self._missing_managers(),
            *(step for each in claims for step in each.confirm),
            *(step for step in restarts if isinstance(step, Await)),
            *self._coming_restarts(),
            *unpausing,
            *self._becoming_ready(is_disturbed=any(restoring.values()) or bool(unpausing)),
        ]
        plan.goals += [*record_goals(history), *(each.goal for each in claims if each.goal)]
        plan.goals += status_goals((each for each in self._wanted if each.key not in self._left_out), self._live)
        if self._facts.loss.swap:
            # Replacing what is there is what was asked for.
            plan.conflicts = []
        plan.lost |= gaps(self._facts)
        plan.notes += [*cautions(self._facts), *about_late_statuses(plan.steps)]
        plan.unchecked_volumes += (each.unchecked_volume for each in claims if each.unchecked_volume)
        return plan

    def _describe(self) -> None:
        plan, snapshot = self._plan, self._facts.snapshot
        if snapshot and self._standing.is_reinstalled:
            plan.conflicts.append(f"release {snapshot.release} has been installed again")
        for key, claim in self._claims.items():
            if claim.lost:
                plan.lost[str(key)] = f"The data of {key}: {claim.lost}."
            if claim.displace:
                plan.conflicts.append(f"{key} exists again, on another volume")
            if claim.note:
                plan.notes.append(claim.note)
        for kind, name in sorted(self._standing.newer_manifest.keys() - map(_listed_key, self._wanted)):
            if not any((key.group_kind, key.name) == (kind, name) for key in self._stopped):
                plan.notes.append(f"{kind.kind} {name} is only in the newer release, and stays.")

    def _is_still_wanted(self, wanted: Wanted) -> bool:
        """A release that has moved on gets only its data back, because later upgrades may have dropped the rest."""
        if not self._standing.has_moved_on or self._standing.rolls_back or self._facts.loss.swap:
            return True
        is_its_secret = wanted.is_listed and wanted.key.group_kind == SECRET
        return bool(wanted.saved) and (not is_its_secret or self._has_other_values(wanted))

    def _has_other_values(self, secret: Wanted) -> bool:
        """A Secret that was only edited has had its password rotated, and the data knows the new one.

        Whoever names a snapshot wants it as it was then, all the same.
        """
        if not (live := self._live.get(secret.key)):
            return False
        return self._facts.loss.is_chosen or not is_same_object(live, secret.saved)

    def _is_displaced(self, key: ObjectKey) -> bool:
        return key in self._stopped or (key in self._claims and bool(self._claims[key].displace))

    def _is_replaced(self, key: ObjectKey) -> bool:
        return key in self._claims or key in self._stopped

    def _is_leaving(self, key: ObjectKey) -> bool:
        return is_terminating(self._live.get(key, {})) and not self._is_displaced(key)

    def _awaiting_deletions(self) -> list[Step]:
        """A namespace's deletion, say, would take whatever was put back in the meantime."""
        keys = (*(each.key for each in self._wanted), *(ObjectKey.of(saved) for saved, _ in self._managers()))
        leaving = [key for key in keys if self._is_leaving(key)]
        claims = [key for key in leaving if key in self._claims and not self._claims[key].lost]
        others = [key for key in leaving if key not in claims]
        # A workload or a namespace goes only after its Pods.
        homes = {key.namespace or key.name for key in others}
        ending = [pod for pod in self._facts.pods if ObjectKey.of(pod).namespace in homes and is_terminating(pod)]
        return [
            *([awaiting_stop(ending)] if ending else []),
            *map(_awaiting_deletion, others),
            *writes_first(step for key in claims for step in letting_go(self._live[key], self._facts)),
            *map(_awaiting_deletion, claims),
        ]

    def _restoring(self, wanted: Wanted) -> Sequence[Step]:
        key, live = wanted.key, self._live.get(wanted.key)
        is_lost = key in self._claims and self._claims[key].lost
        # A claim's volume is made again together with its reservation.
        if is_lost or (key.group_kind == VOLUME and key.name in self._facts.saved_volumes):
            return []
        if self._was_refused(key):
            steps: Sequence[Step] = []
        elif not live or self._is_displaced(key) or self._is_leaving(key):
            steps = self._creating(wanted)
        else:
            steps = self._repairing(wanted, live)
        # What runs to completion can be cleaned up at any time.
        if key not in self._left_out and not is_one_off(wanted):
            self._plan.goals.append(Goal(key))
        return steps

    def _repairing(self, wanted: Wanted, live: Json) -> Sequence[Step]:
        kind = wanted.key.group_kind
        if kind == VOLUME_SNAPSHOT:
            self._plan.notes += filter(None, [taken_anew(wanted, live)])
        if kind == VOLUME_SNAPSHOT or is_one_off(wanted):
            return []
        if not wanted.saved:
            return self._rolling_back(wanted, live)
        # These say where the data is, so the upgrade is not taken back until they are.
        if wanted.rendered and self._standing.rolls_back and (kind.is_custom or kind.kind == "StatefulSet"):
            return self._rolling_back(Wanted(wanted.rendered), live)
        return self._restoring_values(wanted, live) if kind == SECRET else []

    def _creating(self, wanted: Wanted) -> Sequence[Step]:
        key, field_manager = wanted.key, None if wanted.saved else self._standing.field_manager
        if omission := omission_of(wanted):
            self._leave_out(key, omission.text, omission.is_a_loss)
            return []
        if key.group_kind == VOLUME_SNAPSHOT:
            found = rebound(wanted, self._facts)
            self._plan.notes += filter(None, [found.note])
            if found.lost:
                self._leave_out(key, found.lost, is_a_loss=True)
            bodies = (body for body in found.bodies if not self._was_refused(ObjectKey.of(body)))
            return [Create(f"create {ObjectKey.of(body)}", body, may_fail=True) for body in bodies]
        self._promise_values(wanted)
        if key.group_kind == SECRET and (stale := started_since_the_loss(wanted, self._facts)):
            self._stale[key] = stale
            wanted = replace(wanted, body=merged(wanted.body, restart_mark({}, wanted.body.get("data") or {}, stale)))
        return [creating(wanted, f"create {_named(wanted)}", field_manager)]

    def _leave_out(self, key: ObjectKey, why: str, is_a_loss: bool) -> None:
        self._left_out.add(key)
        if is_a_loss:
            self._plan.lost[str(key)] = why
        else:
            self._plan.notes.append(why)

    def _was_refused(self, key: ObjectKey) -> bool:
        """A manifest gives even a cluster-scoped object a namespace."""
        return key in self._facts.refused or key.model_copy(update={"namespace": ""}) in self._facts.refused

    def _promise_values(self, wanted: Wanted) -> None:
        if wanted.saved and wanted.key.group_kind == SECRET:
            self._plan.goals.append(HasValues(wanted.key, wanted.saved.get("data") or {}))

    def _restoring_values(self, secret: Wanted, live: Json) -> Sequence[Step]:
        # A reinstall or an upgrade generates new passwords, and the old data opens only with the old ones.
        was_generated = self._standing.is_reinstalled or (bool(self._standing.newer_manifest) and secret.is_listed)
        was_generated |= self._standing.rolls_back and secret.key in self._facts.loss.redrawn
        if not was_generated and not self._has_other_values(secret):
            return []
        self._promise_values(secret)
        if not (repair := SecretRepair(secret.saved or {}, live)).differing:
            return []
        if repair.conflict and not was_generated:
            self._plan.conflicts.append(repair.conflict)
        # Where Pods can start, one may read the newer values before they are overwritten.
        if (stale := readers_of(secret.key, repair.differing, self._facts.pods)) or self._facts.can_run_pods:
            self._stale[secret.key] = stale
        return repair.steps(restarts_readers=secret.key in self._stale)

    def _rolling_back(self, wanted: Wanted, live: Json) -> Sequence[Step]:
        newer = filter(None, (each.get(_listed_key(wanted)) for each in self._standing.newer_manifests))
        patches: Iterator[Json] = (merge_patch_between(body, wanted.body) for body in newer)
        if not (patch := reduce(merged, patches, Json())):
            return []
        text = f"put {_named(wanted)} back as it was"
        if self._standing.is_applied_server_side:
            return [Change(text, live, wanted.body, field_manager=self._standing.field_manager, may_fail=True)]
        return [Change(text, live, patch, may_fail=True)]

    def _completing(self, wanted: Iterable[Wanted]) -> Iterator[Step]:
        for each in (each for each in wanted if not self._was_refused(each.key)):
            yield from completing(each, self._live, self._facts.can_run_pods)

    def _restarts(self) -> list[Step]:
        """For the Secrets that an earlier plan has marked, which may be wanted no longer."""
        keys = (each.key for each in self._facts.wanted if each.key.group_kind == SECRET)
        secrets = (self._live[key] for key in keys if key in self._live and key not in self._stale)
        return [step for secret in secrets for step in restarting_readers(secret, self._facts.pods)]

    def _coming_restarts(self) -> list[Step]:
        """They are here to be shown. A later plan takes them, when it knows every Pod that has read the Secrets."""
        pods = {ObjectKey.of(pod): pod for stale in self._stale.values() for pod in stale}
        for key in (key for key, pod in pods.items() if not comes_back(pod)):
            self._plan.notes.append(f"{key} has read other values, and is left running because it would not come back.")
        return [Await("the old values"), *restarting(pods.values())] if self._stale else []

    def _becoming_ready(self, is_disturbed: bool) -> list[Step]:
        # Without its data a workload does not start, or starts empty. Neither is worth waiting for.
        if any(each.lost for each in self._claims.values()):
            return []
        present = (each for each in self._facts.wanted if each.key in self._live)
        restored = [each for each in (*self._wanted, *present) if each.key not in self._left_out]
        if not (goals := readiness(restored, self._facts)) and not self._facts.pods:
            return []
        if not self._facts.can_run_pods:
            self._plan.notes.append(READY_IS_UNCHECKED)
            return []
        self._plan.goals += goals
        if self._facts.refused:
            return []
        # What is Ready before this plan's writes need not be Ready after them.
        return [Await("the changes to take effect")] if is_disturbed else awaiting_life(goals, self._facts)

    def _managers(self) -> list[tuple[Json, Json | None]]:
        """Each as the snapshot has it, and as it is now."""
        saved = self._facts.snapshot.managers if self._facts.snapshot else ()
        return [(obj, self._live.get(ObjectKey.of(obj))) for obj in saved if Kind.of(obj) in MANAGERS]

    def _pauses(self, has_work: bool) -> list[Step]:
        """A manager that caused the loss would cause it again. One that had no part in it is left running."""
        is_involved = has_work and bool(
            self._standing.is_gone or self._standing.newer_manifest or self._facts.loss.swap
        )
        steps: list[Step] = []
        for saved, live in self._managers():
            if live and is_involved and not is_terminating(live):
                steps += pausing_for_good(live)
            if not live or is_involved:
                manager = MANAGERS[Kind.of(saved)]
                is_left = f"{ObjectKey.of(saved)} is left {manager.pause.word}."
                lift = manager.pause.lift_command(live or saved)
                self._plan.notes.append(f"{is_left} Correct its source first, and then: {lift}")
        return steps

    def _missing_managers(self) -> Iterator[Step]:
        for saved, live in () if self._standing.has_moved_on else self._managers():
            key = ObjectKey.of(saved)
            if (not live or is_terminating(live)) and not self._was_refused(key):
                self._plan.goals.append(Goal(key))
                yield Create(f"create {key}, paused", paused_manager(saved), may_fail=True)


def _awaiting_deletion(key: ObjectKey) -> Step:
    return Await(f"{key}, which is still being deleted, to go")


def _stops_pods(step: Step) -> bool:
    return isinstance(step, Await) or (isinstance(step, Remove) and step.target.key.group_kind == POD)


def _listed_key(wanted: Wanted) -> tuple[Kind, str]:
    return wanted.key.group_kind, wanted.key.name


def _named(wanted: Wanted) -> str:
    """A manifest gives even a cluster-scoped object a namespace, so only a saved object's is shown."""
    return str(wanted.key) if wanted.saved else f"{wanted.key.kind} {wanted.key.name}"
