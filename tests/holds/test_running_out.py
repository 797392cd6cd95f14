"""An approval is the time by which to begin. What has begun may finish, and what got stuck can be undone."""

import json
from datetime import timedelta

from helmhold.holds.approvals import approvals_for
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.history import history_in
from helmhold.model.hold import Beginning
from helmhold.model.hold_status import Outcome, State
from helmhold.model.keys import CLAIM, Kind
from helmhold.model.stakes import Stakes, Tie
from helmhold.remediate.outcomes import HoldFacts, outcome
from helmhold.sandbox.processes import wait_for
from helmhold.snapshots.snapshot import SnapshotName
from helmhold.undo.losses import latest_loss
from tests.support import builders, disks, objects
from tests.support.builders import NOW
from tests.support.managers import HelmRelease
from tests.support.table import situations
from tests.undo.support import DATABASE, database, undo

MINUTE = timedelta(minutes=1)
DATA = Stakes(data=tuple(each.model_copy(update={"uid": "object-1"}) for each in builders.claims("data").data))
UNINSTALL = builders.case(stakes=DATA)
UPGRADE = builders.case(rule=Rule.UPGRADE_DROPS_DATA, operation=Operation.UPGRADE, stakes=DATA)
PLANNED = builders.case(rule=Rule.PLANNED_WORK, operation=Operation.PLANNED, stakes=DATA)
MANAGER = builders.deletion(Rule.MANAGER_DELETED, Kind("helm.toolkit.fluxcd.io", "HelmRelease"), "db", stakes=DATA)
BY_ITS_MANAGER = builders.case(rule=Rule.MANAGER_DELETED, stakes=DATA)
CLAIM_DELETE = builders.deletion(Rule.DATA_DELETED, CLAIM, "data", stakes=DATA)
# Release backup only mounts the claim of db.
BACKUP, MOUNTED = builders.release("backup"), Stakes(data=(DATA.data[0].model_copy(update={"tie": Tie.MOUNTED}),))
PLANNED_FOR_BACKUP = PLANNED.model_copy(update={"release": BACKUP, "stakes": MOUNTED})
SHARED_DELETE = CLAIM_DELETE.model_copy(update={"other_releases": (BACKUP,)})


def begun(case, ended=None, then=None, **status):
    """Approved for an hour from NOW. `ended` is a state and a number of minutes, and `then` is a later answer."""
    if ended:
        status["outcome"] = Outcome(state=ended[0], at=NOW + ended[1] * MINUTE, reason="")
    note = Beginning(answer=builders.hold(case).decision.id, at=NOW + 59 * MINUTE, snapshots=("whole",))
    hold = builders.hold(case, *([then, NOW + 60 * MINUTE] if then else []), status=status)
    return hold.model_copy(update={"beginning": note})


@situations(
    "hold, step, minutes, passes",
    {
        "nothing had begun": (builders.hold(UNINSTALL), CLAIM_DELETE, 61, False),
        "an uninstall reaches its claim": (begun(UNINSTALL), CLAIM_DELETE, 61, True),
        "an upgrade reaches its claim": (begun(UPGRADE), CLAIM_DELETE, 61, True),
        "a deleted manager uninstalls": (begun(MANAGER), BY_ITS_MANAGER, 61, True),
        "it is stuck": (begun(UNINSTALL), CLAIM_DELETE, 121, False),
        "it was rejected meanwhile": (begun(UNINSTALL, then=Answer.REJECT), CLAIM_DELETE, 61, False),
        "a later yes was never used": (begun(UNINSTALL, then=Answer.APPROVE), CLAIM_DELETE, 121, False),
        "the garbage collector follows": (begun(UNINSTALL, (State.DONE, 65)), CLAIM_DELETE, 66, True),
        "it finished long ago": (begun(UNINSTALL, (State.DONE, 5)), CLAIM_DELETE, 61, False),
        "planned work reaches its claim": (begun(PLANNED), CLAIM_DELETE, 61, True),
        "but none that it only mounts, even in time": (begun(PLANNED_FOR_BACKUP), SHARED_DELETE, 59, False),
        "planned work deleted the manager": (begun(PLANNED), BY_ITS_MANAGER, 61, True),
        "planned work starts an upgrade in time": (begun(PLANNED), UPGRADE, 59, True),
        "planned work starts an upgrade late": (begun(PLANNED), UPGRADE, 61, False),
        "planned work starts an uninstall late": (begun(PLANNED), UNINSTALL, 61, False),
    },
)
def test_what_passes_at_the_end_of_an_approval(hold, step, minutes, passes):
    assert bool(approvals_for(step, [hold], NOW + minutes * MINUTE)) == passes


@situations(
    "case, newest, minutes, reason",
    {
        "an upgrade is running": (UPGRADE, "pending-upgrade", 61, None),
        "it is stuck": (UPGRADE, "pending-upgrade", 121, "what had begun did not finish in time"),
        "planned work is running": (PLANNED, "pending-upgrade", 61, None),
        "planned work is at rest": (PLANNED, "failed", 61, "the time for the planned work is up"),
    },
)
def test_when_a_used_approval_expires(case, newest, minutes, reason):
    facts = HoldFacts(history=history_in([builders.record(), builders.record(2, newest)]))
    ended = outcome(begun(case), facts, NOW + minutes * MINUTE)
    assert (ended and ended.reason) == reason


@situations(
    "hold, is_a_loss",
    {
        "it got stuck": (begun(UNINSTALL, (State.EXPIRED, 120)), True),
        "it was rejected halfway": (begun(UNINSTALL, then=Answer.REJECT), True),
        "the question was asked again": (begun(UNINSTALL, round=2, snapshot="half"), True),
        "an upgrade has repaired it": (begun(UNINSTALL, (State.WITHDRAWN, 130)), False),
        "planned work ran out": (begun(PLANNED, (State.EXPIRED, 60)), False),
        "it was never used": (begun(UNINSTALL, (State.EXPIRED, 60)).model_copy(update={"beginning": None}), False),
    },
)
def test_half_a_removal_is_undone_from_the_snapshot_before_it(hold, is_a_loss):
    whole, half = (
        SnapshotName(NOW + minutes * MINUTE, "prod", "shop", "db", "shop", 1, "a", name)
        for minutes, name in ((0, "whole"), (125, "half"))
    )
    loss = latest_loss([hold], [], [whole, half])
    assert (loss and loss.snapshot) == (whole if is_a_loss else None)


def run_out(app, hold, ago):
    patch = {"spec": {"decision": {"until": (app.rig.kube.now() - ago).isoformat()}}}
    app.kubectl("patch", "holds", hold["id"], "--type=merge", "-p", json.dumps(patch))


def test_a_managers_deletion_finishes_after_its_approval_has_run_out(rig):
    app = rig.app()
    disk, _ = database(app)
    release = HelmRelease(app)
    release.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})
    hold = disks.delete_with_approval(app, release.resource, app.name)
    wait_for(lambda: "deletionTimestamp" in release.live()["metadata"], "the delete to be carried out")
    run_out(app, hold, 5 * MINUTE)

    app.uninstall()
    release.patch({"metadata": {"finalizers": None}})
    disk.await_released()
    assert [app.hold(state="done")["id"]] == [each["id"] for each in app.holds()]


def test_an_uninstall_that_was_stopped_halfway_can_be_undone(rig):
    app = rig.app()
    failing_hook = objects.broken_service() | {"metadata": objects.hook()["metadata"]}
    disk, password = database(app, [*DATABASE, failing_hook])
    app.uninstall_is_refused()
    hold = rig.answer("approve", app.hold())
    assert app.uninstall(check=False).returncode
    # This is what Helm deletes before it gets to a claim.
    app.kubectl("delete", "service/db", "deployment/web")
    run_out(app, hold, 120 * MINUTE)
    app.hold(state="expired")
    wait_for(lambda: app.history() == [(1, "deployed")], "the uninstall to be stopped")

    assert "Undone." in undo(app).stdout
    assert app.live(objects.service())
    assert app.live(disks.mounting())
    assert disks.password_of(app) == password
    disk.assert_in_use()
