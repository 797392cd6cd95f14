"""One release, its HelmRelease and its Holds as plain values, moved along by the product's own rules."""

from datetime import timedelta

from helmhold.gate.verdict import Action, Attempt, verdict
from helmhold.holds.answers import objection
from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed
from helmhold.managers.flux import Flux
from helmhold.managers.retries import reopens
from helmhold.model.case import Rule
from helmhold.model.decision import Answer, Decision
from helmhold.model.history import histories
from helmhold.model.hold import Hold, HoldSpec, Refusal
from helmhold.model.hold_status import NO_ANSWER
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import Protection
from helmhold.model.record import RecordHead
from helmhold.remediate import steps
from helmhold.remediate.next_step import next_step, pause_is_forgotten
from helmhold.remediate.outcomes import HoldFacts
from tests.support import builders

FLUX = MANAGERS[Flux.kind]


class World:
    def __init__(self):
        self.now = builders.NOW
        self.holds = {}
        self.life, self.revision = 0, 1
        self.store_works = True
        self.helm_release = {
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": "db", "namespace": "shop", "uid": "manager"},
            "spec": {"chart": {"spec": {"chart": "a", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}},
        }
        self.reinstall()

    @property
    def managed(self):
        return Managed(FLUX, self.helm_release, FLUX.installed(self.helm_release), {})

    @property
    def record(self):
        return f"life-{self.life}-revision-{self.revision}"

    def patch(self, merge):
        self.helm_release = apply_merge_patch(self.helm_release, merge)

    def reinstall(self):
        self.life, self.revision = self.life + 1, 1
        chart = self.helm_release["spec"]["chart"]["spec"]["chart"]
        entry = {"name": "db", "namespace": "shop", "version": 1, "chartName": chart}
        self.patch({"status": {"storageNamespace": "shop", "history": [entry]}})

    def case(self):
        release = builders.release(installed_at=self._installed_at(), records=(self.record,), manager=self.managed.ref)
        risk = next(iter(self.managed.risks), None)
        return builders.case(
            release=release, rule=risk.rule if risk else Rule.UNINSTALL, target=risk.target if risk else ""
        )

    def is_held(self):
        return verdict(Attempt(self.case(), Protection()), list(self.holds.values()), self.now).action == Action.HOLD

    def open_hold(self, user, refused):
        case, refusal = self.case(), Refusal(at=self.now, by=user, record=self.record if refused else None)
        hold = self.holds.get(case.hold_id) or Hold(id=case.hold_id, created=self.now, spec=HoldSpec(**dict(case)))
        again = case.hold_id in self.holds and reopens(hold, refusal, refused, self.now)
        if again or refused or not hold.spec.last_refusal:
            self._update_spec(hold, round=hold.spec.round + again, last_refusal=refusal)

    def answer(self, hold_id, question, answer):
        hold = self.holds.get(hold_id)
        if not hold or hold.question != question or objection(hold, answer, False, self.now):
            return False
        # No two answers are given at the same instant.
        self.now += timedelta(microseconds=1)
        self._update_spec(hold, decision=Decision(answer=answer, by="on-call", at=self.now, round=hold.spec.round))
        return True

    def remediate(self, hold_id, most_steps):
        """True if it ran out of things to do, and False if it was cut short."""
        tried = set()
        for _ in range(most_steps):
            self.open_hold_for_risk()
            if not (hold := self.holds.get(hold_id)):
                return True
            if (step := next_step(hold, self._facts(hold), self.now, frozenset(tried))) is None:
                return True
            self._take(step, hold, tried)
        return False

    def open_hold_for_risk(self):
        targets = {hold.spec.target for hold in self.holds.values() if not hold.closed}
        if any(risk.target not in targets for risk in self.managed.risks) and self.is_held():
            self.open_hold("gitops", refused=False)

    def lift_forgotten_pause(self):
        if self.managed.paused_by_us and pause_is_forgotten(self.managed, list(self.holds.values()), self.now):
            self.patch(FLUX.pause.lift_patch(self.helm_release))

    def was_resumed(self):
        hold = self.holds.get(self.case().hold_id)
        return bool(hold) and not hold.closed and hold.answer == Answer.RESUME

    def _take(self, step, hold, tried):
        match step:
            case steps.SetStatus(fields):
                self._update_status(hold, **fields)
            case steps.SetPause():
                self.patch(FLUX.pause.patch(self.helm_release, "shop/db", "gitops"))
            case steps.LiftPause():
                self.patch(FLUX.pause.lift_patch(self.helm_release))
            case steps.TakeSnapshot() | steps.RefreshSnapshot() if self.store_works:
                taken = {"snapshot": self.record, "snapshot_of": self.record, "snapshot_error": None}
                self._update_status(hold, **taken, verified_for=hold.given.id if hold.given else NO_ANSWER)
            case steps.TakeSnapshot():
                tried.add(steps.TakeSnapshot)
                self._update_status(hold, snapshot_error="the store is down")
            case steps.RefreshSnapshot():
                lost = {"snapshot": None, "snapshot_of": None, "snapshot_error": "the store is down"}
                self._update_status(hold, **lost, verified_for=NO_ANSWER)
            case steps.PutBackUngated() | steps.Inspect():
                tried.add(type(step))
            case steps.Forget():
                del self.holds[hold.id]
            case _:
                raise AssertionError(f"nothing in this world calls for {step}")

    def _facts(self, hold):
        head = RecordHead.of(builders.record(self.revision)).model_copy(update={"uid": self.record})
        alive = hold.spec.release.installed_at == self._installed_at()
        return HoldFacts(
            history=histories([head])[0] if alive else None,
            records_state=self.record if alive else None,
            managers=[self.managed],
            siblings=[other for other in self.holds.values() if other.id != hold.id],
        )

    def _installed_at(self):
        return builders.NOW + timedelta(seconds=self.life)

    def _update_spec(self, hold, **fields):
        self.holds[hold.id] = hold.model_copy(update={"spec": hold.spec.model_copy(update=fields)})

    def _update_status(self, hold, **fields):
        self.holds[hold.id] = hold.model_copy(update={"stored_status": hold.status.model_copy(update=fields)})
