"""Each step holds only for the object as its plan saw it."""

import pytest

from helmhold.adapters.kubernetes import Conflict
from helmhold.managers.base import object_ref
from helmhold.model.keys import ObjectKey
from helmhold.writing.executor import Executor
from helmhold.writing.goals import Ready
from helmhold.writing.plan import Plan
from helmhold.writing.run import Run, shortfalls_of
from helmhold.writing.steps import AwaitRunning, Change, Create, Remove
from tests.support import objects


@pytest.fixture
def seen(rig):
    return rig.apply(objects.within(rig.app().namespace, objects.config(size="small")))[0]


@pytest.mark.parametrize("field_manager", [None, "helm"])
def test_a_create_never_overwrites(rig, seen, field_manager):
    body = objects.within(seen["metadata"]["namespace"], objects.config(size="large"))
    with pytest.raises(Conflict):
        Executor(rig.kube).take(Create("create it", body, field_manager))
    rig.kube.delete(ObjectKey.of(seen))
    Executor(rig.kube).take(Create("create it", body, field_manager))
    assert rig.kube.get(ObjectKey.of(seen))["data"]["size"] == "large"


def test_a_change_follows_our_own_write_and_nobody_elses(rig, seen):
    executor = Executor(rig.kube)
    executor.take(Change("grow it", seen, {"data": {"size": "medium"}}))
    executor.take(Change("grow it again", seen, {"data": {"size": "large"}}))
    rig.kube.patch(ObjectKey.of(seen), {"data": {"size": "theirs"}})
    with pytest.raises(Conflict):
        executor.take(Change("shrink it", seen, {"data": {"size": "small"}}))
    assert rig.kube.get(ObjectKey.of(seen))["data"]["size"] == "theirs"


def run_of(rig, confirmed, *later):
    plans = iter(later)
    return Run(rig.kube, confirmed, lambda _: next(plans), print, print)


def test_what_gets_in_the_way_during_the_last_step_is_reported(rig, seen):
    growing = Plan([Change("grow it", seen, {"data": {"size": "large"}})])
    obstructed = Plan([Remove("delete it", object_ref(seen), displaces=seen)])
    assert shortfalls_of([run_of(rig, growing, growing, obstructed)])[-1].endswith("is now in the way.")


def test_a_conflict_is_planned_for_and_tried_again(rig, seen):
    newer = rig.kube.patch(ObjectKey.of(seen), {"data": {"size": "theirs"}})
    stale, fresh = (Plan([Change("grow it", each, {"data": {"size": "large"}})]) for each in (seen, newer))
    assert run_of(rig, stale, stale, fresh, Plan()).see_through() == []
    assert rig.kube.get(ObjectKey.of(seen))["data"]["size"] == "large"


def test_nothing_was_changed_is_said_only_if_no_run_has_written(rig, seen):
    growing, lost = Plan([Change("grow it", seen, {"data": {"size": "large"}})]), Plan(lost={"data": "It is gone."})
    assert shortfalls_of([run_of(rig, Plan(), lost)])[-1] == "Nothing was changed."
    assert shortfalls_of([run_of(rig, Plan(), lost), run_of(rig, growing, growing, Plan())])[-1] == "It is gone."


def test_a_wait_for_a_program_lets_the_next_run_go_first(rig, seen):
    def starting(_):
        is_fed = rig.kube.get(ObjectKey.of(seen))["data"]["size"] == "large"
        return Plan([] if is_fed else [AwaitRunning("the application", patience=5)])

    growing = Plan([Change("grow it", seen, {"data": {"size": "large"}})])
    runs = [Run(rig.kube, Plan(), starting, print, print), run_of(rig, growing, growing, Plan())]
    assert shortfalls_of(runs) == []


def test_giving_up_on_a_workload_says_what_to_do(rig):
    (web,) = rig.apply(objects.within(rig.app().namespace, objects.deployment()))
    waiting = Plan([AwaitRunning("it", patience=-1)], [Ready(ObjectKey.of(web))])
    gave_up, cause = run_of(rig, waiting, waiting).see_through()
    assert (gave_up, "`kubectl describe" in cause) == ("Gave up waiting for it.", True)


def test_a_remove_spares_another_object_of_the_same_name(rig, seen):
    rig.kube.delete(ObjectKey.of(seen))
    rig.apply(objects.within(seen["metadata"]["namespace"], objects.config()))
    with pytest.raises(Conflict):
        Executor(rig.kube).take(Remove("delete it", object_ref(seen)))
    assert rig.kube.get(ObjectKey.of(seen))
