import json
import random
import signal

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.model.base import utc_now
from helmhold.model.events import Answered, Event, Finding, Topic
from helmhold.model.hold import Hold
from helmhold.model.keys import HOLD, ObjectKey, ReleaseRef
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects, trouble
from tests.support.disks import Disk
from tests.support.fleet import BOB
from tests.support.managers import ClusterSummary, HelmRelease
from tests.support.quorums import ANSWERS_HOLDS
from tests.support.slack import APPROVER, BYSTANDER, SECOND_APPROVER


def held(rig, **options):
    app = rig.app(**options)
    app.install()
    app.uninstall_is_refused()
    return app


def alert_of(fleet, app, saying="Nothing was deleted"):
    return fleet.slack.await_message(app.rig.sandbox.name, f"{app.namespace}/{app.name}", saying, timeout=90)


def click(fleet, message, label="Uninstall", **who):
    return fleet.slack.send(fleet.slack.click(message, label, **who), to=fleet.functions["approve"].url)


def await_pages(fleet, app, resolved):
    def paged():
        incidents = [incident.resolved for incident in fleet.pagerduty.find(f"{app.namespace}/{app.name}")]
        return (incidents, len(fleet.alertmanager.firing(namespace=app.namespace)))

    wait_for(lambda: paged() == (resolved, resolved.count(False)), f"pages that are resolved as {resolved}")


def audit_log(fleet, *flags):
    return fleet.central.json("audit", "--store", fleet.store, *flags)["entries"]


def snapshots_of(fleet, app):
    return list((fleet.store / "snapshots" / app.rig.sandbox.name / app.namespace).rglob("*.age"))


def test_one_clusters_uninstall_is_approved_by_click_and_the_others_stays_held(fleet):
    slack, seen = fleet.slack, []

    def replay_everything_twice_in_disorder():
        seen.extend(fleet.tapped())
        news = [message for message in seen if approved.namespace.encode() in message[2] or message[0] == "decisions"]
        sample = random.Random(7).sample(news * 2, min(2 * len(news), 40))
        for topic, cluster, body in sample:
            fleet.pubsub.publish(topic, cluster, body)

    slack.fail(429, 500, 429)
    approved, other = held(fleet.central, name="shop"), held(fleet.edge, name="ledger")
    message = alert_of(fleet, approved)
    alert_of(fleet, other)
    replay_everything_twice_in_disorder()

    click(fleet, message, user=BYSTANDER)
    approved.uninstall_is_refused()
    slack.fail(500, 429)
    assert click(fleet, message) == 200
    assert APPROVER in approved.hold(state="approved")["decision"]["by"]
    replay_everything_twice_in_disorder()
    approved.uninstall()
    assert approved.is_gone(objects.claim())
    assert alert_of(fleet, approved, "Done").ts == message.ts

    # The recorded decision must not reach the release that now has the same name.
    approved.install()
    approved.uninstall_is_refused()
    replay_everything_twice_in_disorder()
    alert_of(fleet, approved)
    assert [hold["state"] for hold in approved.holds()] == ["done", "waiting"]
    assert len(slack.find(f"{other.namespace}/{other.name}")) == 1
    other.uninstall_is_refused()
    await_pages(fleet, approved, resolved=[True, False])
    await_pages(fleet, other, resolved=[False])
    other.assert_intact()
    await_pages(fleet, other, resolved=[True])
    assert slack.violations == fleet.pagerduty.violations == []
    assert not [body for *_, body in seen if objects.SECRET_VALUE.encode() in body or b"H4sI" in body]
    actions = {entry["action"] for entry in audit_log(fleet, approved.name, "--cluster", "central")}
    assert actions >= {"attempt", "decision", "allowed", "outcome"}


def test_a_controller_that_is_left_waiting_pages_and_a_refused_person_does_not(fleet):
    fleet.central.install_minimal_crds()
    trouble.assert_only_the_controller_pages(fleet.central, fleet.pagerduty)


def test_commands_list_and_reject_across_clusters(fleet):
    here = held(fleet.central, name="everywhere")
    there, unrelated = held(fleet.edge, name="everywhere", namespace=here.namespace), held(fleet.edge, name="unrelated")
    ids = {app.hold()["id"] for app in (here, there, unrelated)}
    both = {"KUBECONFIG": f"{fleet.central.sandbox.kubeconfig}:{fleet.edge.sandbox.kubeconfig}"}
    assert ids <= {hold["id"] for hold in fleet.central.json("holds", "--all-contexts", env=both)["holds"]}
    partial = fleet.central.json("holds", "--context", "edge", "--context", "typo", env=both, exit_code=2)
    assert {hold["context"] for hold in partial["holds"]} == {"edge"}
    assert list(partial["errors"]) == ["typo"]
    for flags, clusters in ((("--all-contexts",), {"central", "edge"}), (("--context", "edge"), {"edge"})):
        listed = fleet.central.json("snapshots", "--store", fleet.store, *flags, env=both)["snapshots"]
        assert {snapshot["cluster"] for snapshot in listed} == clusters

    answered = fleet.central.json("reject", here.hold()["id"], "--same-cause", "--all-contexts", env=both)["holds"]
    assert {hold["context"]: hold["state"] for hold in answered} == {"central": "rejected", "edge": "rejected"}
    assert unrelated.hold()["decision"] is None


def test_a_cluster_can_neither_decide_nor_speak_for_another(fleet):
    app = held(fleet.central, name="target")
    hold = Hold.of(fleet.central.kube.get(ObjectKey.at(HOLD, app.hold()["id"])))
    forged = Answered(hold=hold.id, question=hold.question, answer="approve", by="nobody", at=utc_now())
    for topic in (Topic.EVENTS, Topic.FINDINGS):
        fleet.pubsub.publish(topic, "central", encode_event(Event("central", forged)))
    fleet.pubsub.publish(Topic.DECISIONS, "edge", encode_event(Event("central", forged)))
    for name in ("classify", "remediate"):
        function = fleet.functions[name].process
        function.wait_until(lambda function=function: "does not belong on" in function.output(), "the drop")
    (declined,) = wait_for(lambda: [e for e in audit_log(fleet, "--action", "declined") if e["by"] == "nobody"], "it")
    assert declined["cluster"] == "edge"
    assert app.hold()["decision"] is None


def test_a_malformed_message_is_recorded_and_dropped(fleet):
    classify = fleet.functions["classify"]
    fleet.pubsub.publish(Topic.EVENTS, "edge", b"\xff not an event")
    fleet.pubsub.publish(Topic.FINDINGS, "edge", b"{}")
    wait_for(lambda: "not a CloudEvent" in classify.process.output(), "classify's record")
    wait_for(lambda: "dropped message" in fleet.edge.output(), "the agent's record")
    alert_of(fleet, held(fleet.edge, name="after-garbage"))
    (line,) = (line for line in classify.process.output().splitlines() if "not a CloudEvent" in line)
    assert json.loads(line)["severity"] == "ERROR"
    assert b'helmhold_events_total{result="dropped",stage="classify"}' in classify.get("metrics").data


def test_the_agent_sits_out_an_outage_with_a_full_outbox_and_finds_what_it_dropped(fleet):
    rig = fleet.central
    fleet.start_agent(rig, HELMHOLD_OUTBOX_SIZE="3")
    fleet.pubsub.process.signal(signal.SIGSTOP)
    try:
        apps = [rig.app(name=f"outage-{number}") for number in range(4)]
        for app in apps:
            app.install()
        apps[-1].uninstall_is_refused()
        assert "too far behind" in rig.output()
        wait_for(lambda: "cannot publish" in rig.output(), "a publish to time out", 60)
    finally:
        fleet.pubsub.process.signal(signal.SIGCONT)
    wait_for(lambda: all(snapshots_of(fleet, app) for app in apps), "every release's snapshot", 120)
    alert_of(fleet, apps[-1])
    fleet.start_agent(rig)


def test_a_restart_of_the_agent_or_of_the_api_server_misses_nothing(fleet):
    # Not the pulling agent: the emulator feeds a dead subscriber's stream for a minute.
    rig = fleet.central
    missed, later = rig.app(name="missed"), rig.app(name="later")
    rig.kill()
    missed.install()
    fleet.start_agent(rig)
    wait_for(lambda: snapshots_of(fleet, missed), "the snapshot of what was missed")
    rig.sandbox.start_api_server()
    later.install()
    wait_for(lambda: snapshots_of(fleet, later), "the watch to come back")


def test_a_hold_that_remediate_cannot_reach_is_announced_by_its_agent(fleet):
    remediate = fleet.functions["remediate"].process
    remediate.signal(signal.SIGSTOP)
    try:
        app = held(fleet.central, name="stalled")
        stalled = alert_of(fleet, app, "remediate has not reached")
    finally:
        remediate.signal(signal.SIGCONT)
    assert alert_of(fleet, app, "verified").ts == stalled.ts


def test_a_wrong_click_is_undone_by_the_function(fleet):
    app = fleet.central.app(name="orders")
    disks.generate_password(app)
    app.install([disks.claim()])
    disk, password = Disk(app), disks.password_of(app)
    app.uninstall_is_refused()
    message = alert_of(fleet, app)
    assert "It can be undone for 3d" in json.dumps(message.buttons)
    click(fleet, message)
    hold = app.hold(state="approved")
    wait_for(lambda: app.rig.kube.get(ObjectKey.at(HOLD, hold["id"]))["status"].get("refreshed"), "remediate")
    app.uninstall()
    disks.await_kept(app)
    assert wait_for(lambda: audit_log(fleet, app.name, "--action", "keep"), "the audit log")

    def in_the_table():
        rows = app.rig.json("fleet", "--store", fleet.store)["clusters"]
        return [row["mode"] for row in rows if row["cluster"] == "central" and row["keptVolumes"]]

    assert wait_for(in_the_table, "a heartbeat that counts the volume") == ["enforce"]

    app.rig.cli("undo", app.name, "-n", app.namespace, "--yes", env=app.rig.as_approver())
    disk.assert_back()
    app.upgrade()
    assert disks.password_of(app) == password


def test_a_release_is_migrated_by_two_clicks(fleet):
    """Real Helm stands in for helm-controller, and installs whenever the HelmRelease is not suspended."""
    rig = fleet.edge
    rig.install_minimal_crds()
    old = rig.app(name="before", prefix="any-two")
    new = rig.app(name="after", namespace=old.namespace)
    for app in (old, new):
        disks.generate_password(app)
    old.install([disks.claim("before-data")])
    disk, password, release = Disk(old, "before-data"), disks.password_of(old), HelmRelease(old)
    release.apply(releaseName="after")
    click(fleet, alert_of(fleet, old), "Migrate")
    message = alert_of(fleet, old, "1 more must migrate")
    assert release.paused
    click(fleet, message, "Migrate", user=SECOND_APPROVER)

    def install_when_resumed():
        wait_for(lambda: not release.paused, "the pause to be lifted", 60)
        return new.install([disks.claim("after-data")], "--take-ownership", check=False)

    assert "plans the migration" in install_when_resumed().stderr
    disk.await_claim_gone()
    assert install_when_resumed().returncode == 0
    ready = {"type": "Ready", "status": "True", "observedGeneration": release.live()["metadata"]["generation"]}
    release.set_status(conditions=[ready])

    alert_of(fleet, old, "each claim is bound to its old volume")
    disk.claim = disk.claim.model_copy(update={"name": "after-data"})
    disk.assert_back()
    assert disks.password_of(new) == password


def managed_from_central(fleet, name, manager=HelmRelease, prefix="t"):
    """A release in `edge`, and its manager in `central`, beside the kubeconfig that its controller would use."""
    app = fleet.edge.app(name=name, prefix=prefix)
    disks.generate_password(app)
    app.install([disks.claim()])
    fleet.central.install_minimal_crds()
    home = fleet.central.app(name=name, namespace=app.namespace)
    kubeconfig = {"value": fleet.edge.sandbox.kubeconfig.read_text()}
    secret = objects.obj("v1", "Secret", "edge-1-sveltos-kubeconfig", stringData=kubeconfig)
    fleet.central.apply(objects.within(home.namespace, secret))
    if manager is ClusterSummary:
        return app, home, ClusterSummary(home, (name, "cache"))
    return app, home, HelmRelease(home, kubeConfig={"secretRef": {"name": secret["metadata"]["name"]}})


def test_from_an_attempt_through_a_page_and_two_approvers_to_the_undo_and_the_resolved_page(fleet):
    """The HelmRelease is in one cluster and the data in the other. Real Helm stands in for helm-controller."""
    app, home, release = managed_from_central(fleet, "billing", prefix="two")
    disk, password = Disk(app), disks.password_of(app)
    assert release.delete(check=False).returncode != 0

    message = alert_of(fleet, app, "In cluster central: Deleting HelmRelease")
    await_pages(fleet, app, resolved=[False])
    (incident,) = fleet.pagerduty.find(f"{app.namespace}/{app.name}")
    assert f"edge {app.namespace}/billing" in incident.text
    assert "2 different people from" in message.text
    assert disk.key.name in message.text
    at_home = alert_of(fleet, home, "follows that answer")
    assert not [label for label in at_home.labels if "Delete" in label]

    hold, dana = app.hold(), fleet.edge.as_user("dana", ANSWERS_HOLDS)
    click(fleet, message)
    message = alert_of(fleet, app, f"({APPROVER}). 1 more must approve")
    assert "already agreed" in fleet.edge.cli("approve", hold["id"], "--yes", env=dana, exit_code=1).stderr
    click(fleet, message, user=SECOND_APPROVER)
    fleet.slack.await_reply("may not approve")
    await_pages(fleet, app, resolved=[False])
    assert release.paused
    assert "deletionTimestamp" not in release.live()["metadata"]

    fleet.edge.cli("approve", hold["id"], "--yes", env=fleet.edge.as_user("bob", ANSWERS_HOLDS))
    release.await_gone()
    assert home.hold(state="done")["decision"]["cluster"] == "edge"
    app.uninstall()
    disks.await_kept(app)
    assert [each["state"] for each in app.holds()] in (["approved"], ["done"])

    app.rig.cli("undo", app.name, "-n", app.namespace, "--yes", "--store", fleet.store, "--key-file", fleet.key)
    disk.assert_back()
    assert disks.password_of(app) == password
    await_pages(fleet, app, resolved=[True])
    answers = [e for e in audit_log(fleet, app.name, "--cluster", "edge") if e["action"] in ("agreement", "decision")]
    assert [(APPROVER in each["by"], each["by"] == BOB) for each in answers] == [(True, False), (False, True)]
    assert fleet.slack.violations == fleet.pagerduty.violations == []


def test_a_question_in_the_other_cluster_is_withdrawn_with_its_cause_and_one_no_there_is_enough(fleet):
    app, home, summary = managed_from_central(fleet, "stock", ClusterSummary)
    summary.list_charts(summary.entries[1:])
    first = app.hold("chart-removed")
    assert first["snapshot"]
    summary.list_charts(summary.entries)
    app.hold("chart-removed", "withdrawn")
    summary.await_paused(False)

    summary.list_charts(summary.entries[1:])
    fleet.edge.answer("reject", app.hold("chart-removed"))
    assert home.hold(state="rejected")["decision"]["cluster"] == "edge"
    assert summary.paused
    await_pages(fleet, app, resolved=[True] * len(fleet.pagerduty.find(f"{app.namespace}/{app.name}")))
    app.assert_objects_intact()


def test_a_cluster_that_hangs_delays_no_other(fleet):
    """Last in the file, because Pub/Sub goes on retrying these for as long as it runs."""
    findings = (Finding(message="", release=ReleaseRef(storage_namespace="a", name=f"r{n}")) for n in range(20))
    fleet.pubsub.publish(Topic.FINDINGS, "hung", *(encode_event(Event("hung", finding)) for finding in findings))
    remediate = fleet.functions["remediate"].process
    remediate.wait_until(lambda: "cluster hung" in remediate.output(), "the function to turn them away")
    alert_of(fleet, held(fleet.central, name="unaffected"))


def test_a_deleted_secret_reaches_the_store_and_no_topic(fleet):
    app = fleet.central.app()
    app.install([objects.password()])
    value = disks.password_of(app)
    app.kubectl("delete", "secret", "password")
    folder = fleet.store / "snapshots" / "central" / "_secrets" / app.namespace
    wait_for(lambda: list(folder.rglob("*.age")), "the old values to be stored")
    app.rig.cli("undo", app.name, "-n", app.namespace, "--yes", "--store", fleet.store, "--key-file", fleet.key)
    assert disks.password_of(app) == value
    assert not [body for *_, body in fleet.tapped() if value.encode() in body]
