"""A Hold says only what was checked, and one change asks one question."""

import json

import pytest

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Forbidden
from helmhold.alerts.alert import headline, hold_alert
from helmhold.holds.answering import answer_hold
from helmhold.model.bursts import LONG_BURST
from helmhold.model.case import Rule
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.keys import CLAIM, HOLD, ObjectKey
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.support import builders, disks, objects
from tests.support.disks import Disk
from tests.support.managers import HelmRelease


def test_the_worst_loss_is_listed_first_with_its_size(rig):
    app = rig.app()
    app.install([disks.claim("small"), disks.claim("retained", "9Gi"), disks.claim("large", "5Gi"), *disks.postgres()])
    for name in ("small", "large", "disk-store-0"):
        Disk(app, name)
    Disk(app, "retained").edit(persistentVolumeReclaimPolicy="Retain")
    app.uninstall_is_refused()
    listed = [(item["key"]["name"], item["size"]) for item in app.hold()["stakes"]["data"]]
    assert listed == [("large", "5Gi"), ("small", "1Gi"), ("retained", "9Gi"), ("disk-store-0", "1Gi")]


def test_it_says_what_is_gone_and_not_what_a_failed_upgrade_never_made(rig):
    app = rig.app()
    app.install()
    app.fail_upgrade()
    app.kubectl("replace", "-f", "-", stdin=json.dumps(objects.service()))
    app.uninstall_is_refused()
    wait_for(lambda: app.hold()["gone"] == ["Service db"], "the check")
    assert "Already gone: Service db." in rig.cli("show", app.hold()["id"]).stdout
    assert wait_for(lambda: "Already gone" in app.alert("(waiting)"), "the corrected alert")


def test_before_the_check_it_claims_nothing():
    assert "not been able to check" in headline(builders.hold(answer=None), builders.NOW)
    partly = builders.hold(answer=None, status={"pause": "not-needed", "snapshot": "a", "unchecked": ["Service"]})
    assert headline(partly, builders.NOW).startswith("helmhold could not check whether any Service is gone.")


@pytest.mark.parametrize(
    ("requester", "unchecked", "claim"),
    [
        ("dana", [], "Nothing was deleted."),
        ("system:serviceaccount:db:operator", [], "This delete was stopped. Nothing that helmhold checked is gone."),
        ("dana", ["Service"], "helmhold could not check whether any Service is gone. Everything else that it checked"),
    ],
)
def test_after_the_check_it_says_what_was_checked_and_what_was_not(requester, unchecked, claim):
    delete = builders.deletion(Rule.DATA_DELETED, CLAIM, "data", requester=requester)
    held = builders.hold(delete, None, status={"pause": "not-needed", "snapshot": "a", "unchecked": unchecked})
    facts = [text for _, text in hold_alert(held, builders.NOW).facts]
    assert headline(held, builders.NOW).startswith(claim)
    assert "The release's objects, and the claims in the same namespace. Other objects were not checked." in facts
    assert ("helmhold may not read these kinds: Service" in facts) == bool(unchecked)


def test_a_burst_of_deletes_is_one_question(rig):
    app = rig.app()
    # This is enough for the last ones to join the Hold in batches.
    claims = [objects.claim(f"data-{number}") for number in range(LONG_BURST + 4)]
    app.install(claims)

    assert app.kubectl("delete", "pvc", "--all", check=False).stderr.count("helmhold: held") == len(claims)
    wait_for(lambda: f"and {len(claims) - 1} more" in app.alert("(waiting)"), "the alert for the whole burst")
    (hold,) = app.holds()
    assert len(hold["stakes"]["data"]) == len(hold["deletes"]) == len(claims)
    assert len(app.alerts()) <= 3

    rig.answer("approve", hold)
    assert all(app.is_gone(claim) for claim in claims)
    assert [app.hold(state="done")["id"]] == [each["id"] for each in app.holds()]


def test_an_answer_covers_only_the_deletes_that_were_shown(rig):
    app = rig.app()
    app.install([objects.claim(name) for name in "abc"])
    app.kubectl("delete", "pvc/a", check=False)
    holds = Holds(rig.kube)
    seen = holds.get(app.hold()["id"])
    app.kubectl("delete", "pvc/b", check=False)
    with pytest.raises(Refused, match="has changed since you saw it"):
        answer_hold(holds, seen.id, seen.question, Answer.APPROVE, ADMIN, "cli")

    rig.answer("reject", app.hold())
    joined = holds.get(seen.id).to_json()["spec"]["joined"]
    with pytest.raises(Forbidden, match="no delete can join"):
        rig.kube.patch(ObjectKey.at(HOLD, seen.id), {"spec": {"joined": {"another": next(iter(joined.values()))}}})
    app.kubectl("delete", "pvc/c", check=False)
    assert [len(each["deletes"]) for each in app.holds()].count(1) == 1
    app.assert_intact()


def test_a_namespace_pruned_with_its_helm_release_is_one_change(rig):
    app, pruner = (
        rig.app(),
        ("--as", "system:serviceaccount:flux-system:kustomize-controller", "--as-group", "system:masters"),
    )
    app.install(disks.postgres())
    disk, release = Disk(app, "disk-store-0"), HelmRelease(app)

    def prune():
        doomed = (f"{release.resource}/db", f"ns/{app.namespace}")
        return app.kubectl("delete", *doomed, "--wait=false", *pruner, check=False).stderr.count("helmhold: held")

    assert prune() == 2
    hold = app.hold()
    assert [each["kind"] for each in hold["deletes"]] == ["HelmRelease", "Namespace"]
    assert hold["stakes"]["data"][0]["fate"] == "destroyed"
    rig.answer("reject", hold)
    assert prune() == 2
    assert [each["state"] for each in app.holds()] == ["rejected"]
    app.assert_intact()
    disk.assert_in_use()
