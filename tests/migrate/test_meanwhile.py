"""What other people do while a migration is under way, or has stalled. No cluster is used."""

import pytest

from helmhold.managers.base import Managed, object_ref
from helmhold.migrate.stash import stashed_secret
from helmhold.model.case import Operation
from helmhold.model.decision import Answer
from helmhold.model.history import history_in
from helmhold.model.migration import Phase
from helmhold.model.patches import apply_merge_patch
from helmhold.remediate import steps
from helmhold.remediate.next_step import next_step
from helmhold.remediate.outcomes import HoldFacts
from helmhold.writing.steps import Remove
from tests.migrate.test_phases import (
    AT_REST,
    FLUX,
    OLD,
    OLD_RECORD,
    OLD_SECRET,
    PLACEHOLDER,
    PLAN,
    STASH,
    TAKEN,
    key,
    migrating,
    steps_of,
)
from tests.support.builders import NOW, case, hold, record, release
from tests.support.live import live, secret
from tests.support.table import situations

ROTATED = secret("db", password="rotated")
MOVING = migrating(Phase.MOVING, plan=PLAN.model_copy(update={"remove": (key(OLD_SECRET),)}))


def moving(*there, **facts):
    return steps_of(MOVING, OLD, TAKEN, *there, **{"manager": AT_REST, "old": [OLD_RECORD]} | facts)


def test_a_password_that_is_rotated_before_its_secret_goes_is_the_one_that_moves():
    (saving,) = moving(PLACEHOLDER, ROTATED)
    stash = apply_merge_patch(STASH, saving.patch)
    assert stashed_secret(stash, 0)["data"] == ROTATED["data"]
    removal = moving(PLACEHOLDER, ROTATED, stash=stash)[-1]
    assert (removal.target, removal.version) == (object_ref(ROTATED), ROTATED["metadata"]["resourceVersion"])


@situations(
    ("there", "facts"),
    {
        "it was made again": ((PLACEHOLDER, live(ROTATED, "again")), {}),
        "nothing stops Helm any more": ((ROTATED,), {}),
        "Helm has upgraded the old release": ((PLACEHOLDER, ROTATED), {"old": [OLD_RECORD, live(record(2))]}),
        "version 0.1 wrote the stash": (
            (PLACEHOLDER, ROTATED),
            {"stash": STASH | {"data": {name: STASH["data"][name] for name in ("manager-status", "secret-0")}}},
        ),
    },
)
def test_a_password_that_a_chart_may_have_drawn_never_replaces_the_saved_one(there, facts):
    assert {type(step) for step in moving(*there, **facts)} == {Remove}


@pytest.mark.parametrize(("phase", "lifts"), [(Phase.MOVING, False), (Phase.RESTORING, False), (Phase.IDLE, True)])
def test_allow_does_not_lift_the_pause_of_a_migration(phase, lifts):
    managed = release(manager=object_ref(AT_REST))
    mover = hold(case(release=managed), Answer.MIGRATE, status=migrating(phase).status)
    allow = hold(case(release=managed, operation=Operation.PLANNED))
    facts = HoldFacts(history_in([OLD_RECORD]), "whole", managers=[Managed(FLUX, AT_REST, (), {})], siblings=[mover])
    assert allow.approves(NOW)
    assert isinstance(next_step(allow, facts, NOW), steps.LiftPause) == lifts
