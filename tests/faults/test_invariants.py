"""The design's invariants, under any order of attempts, answers, reverts, duplicates, crashes and time."""

from datetime import timedelta

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from helmhold.managers.pausing import disown_pause_patch
from helmhold.model.decision import Answer
from helmhold.model.hold_status import State
from tests.faults.world import FLUX, World

CONTROLLER = "system:serviceaccount:flux-system:helm-controller"
ANSWERS = st.sampled_from([Answer.APPROVE, Answer.APPROVE, Answer.REJECT, Answer.RESUME])
ANY = st.integers(0, 100)


class Releases(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()
        # Kept apart from the Holds: what people have really agreed to, by Hold.
        self.consents = {}
        self.clicks = []
        self.paused_by_owner = False

    @rule(chart=st.sampled_from("abc"), gate_is_up=st.booleans())
    def change_or_revert_the_chart(self, chart, gate_is_up):
        world = self.world
        world.patch({"spec": {"chart": {"spec": {"chart": chart}}}})
        if (
            gate_is_up
            and world.managed.risks
            and not world.managed.paused
            and world.is_held()
            and not world.was_resumed()
        ):
            world.patch(FLUX.pause.patch(world.helm_release, "shop/db", "gitops"))

    @precondition(lambda self: self.world.managed.risks and not self.world.managed.paused)
    @rule()
    def flux_runs(self):
        self.attempt_uninstall(CONTROLLER)

    @rule()
    def a_person_uninstalls(self):
        self.attempt_uninstall("admin")

    def attempt_uninstall(self, user):
        world = self.world
        if world.is_held():
            world.open_hold(user, refused=True)
            return
        target = world.case().target
        assert any(
            record == snapshot == world.record and target in ("", agreed) and world.now < at + timedelta(hours=1)
            for record, snapshot, agreed, at in self.consents.values()
        ), "an uninstall went ahead with no live approval of this revision and target, or no snapshot of it"
        world.reinstall()

    @rule()
    def upgrade(self):
        self.world.revision += 1

    @precondition(lambda self: not self.world.managed.paused or self.paused_by_owner or self.world.managed.paused_by_us)
    @rule()
    def the_owner_suspends_or_resumes(self):
        self.paused_by_owner = not self.paused_by_owner
        self.world.patch(FLUX.pause.fields(self.paused_by_owner, {}) | disown_pause_patch())

    @precondition(lambda self: self.world.holds)
    @rule(which=ANY, answer=ANSWERS)
    def on_call_answers(self, which, answer):
        hold = self.pick(which)
        self.clicks.append((hold.id, hold.question, answer))
        if not self.world.answer(*self.clicks[-1]):
            self.clicks.pop()
        elif answer == Answer.APPROVE:
            self.consents[hold.id] = (
                hold.spec.release.records[0],
                hold.status.snapshot,
                hold.spec.target,
                self.world.now,
            )
        else:
            self.consents.pop(hold.id, None)

    @precondition(lambda self: self.clicks)
    @rule(which=ANY)
    def an_answer_is_delivered_again(self, which):
        assert not self.world.answer(*self.clicks[which % len(self.clicks)])

    @precondition(lambda self: self.world.holds)
    @rule(which=ANY, steps=st.integers(1, 4))
    def remediate_crashes_after_some_steps(self, which, steps):
        self.world.remediate(self.pick(which).id, steps)
        assert self.world.managed.paused or not self.paused_by_owner

    @rule(minutes=st.sampled_from([1, 31, 61]))
    def time_passes(self, minutes):
        self.world.now += timedelta(minutes=minutes)

    @rule(works=st.booleans())
    def the_store_fails_or_recovers(self, works):
        self.world.store_works = works

    @rule()
    def remediate_catches_up(self):
        world = self.world
        for _ in range(3):
            world.open_hold_for_risk()
            assert all(world.remediate(hold_id, 40) for hold_id in list(world.holds)), "the steps never end"
            world.lift_forgotten_pause()
        states = {hold.state(world.now) for hold in world.holds.values()}
        assert State.SECURING not in states, "a Hold is never announced"
        assert world.managed.paused or not self.paused_by_owner, "we lifted a pause that was not ours"
        if world.managed.paused_by_us:
            assert any(hold.is_open(world.now) for hold in world.holds.values()), "a pause is forgotten"
        if world.managed.risks and world.is_held() and not world.was_resumed():
            assert world.managed.paused, "a risky change stands, and nothing pauses it"

    def teardown(self):
        self.remediate_catches_up()

    def pick(self, which):
        holds = list(self.world.holds.values())
        return holds[-1 - which % len(holds)]


TestReleases = Releases.TestCase
TestReleases.settings = settings(max_examples=150, stateful_step_count=40, suppress_health_check=list(HealthCheck))
