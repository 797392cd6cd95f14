"""Which Holds wake a person, when, and with what in the page."""

from datetime import timedelta

import pytest
from typer.main import get_command

from helmhold.alerts.alert import Alert
from helmhold.alerts.auditing import audit_entries
from helmhold.alerts.page_text import TAKE_A_CONTEXT, PageText, runbook_link
from helmhold.alerts.updates import hold_update
from helmhold.cli import build_app
from helmhold.events.explanations import explain_hold, explain_kept
from helmhold.events.recorder import EventRecorder
from helmhold.holds.referring import referred_case
from helmhold.holds.urgency import why_it_pages
from helmhold.managers.commits import commits_of
from helmhold.model.case import Deployment, ObjectRef, Operation, Rule
from helmhold.model.commits import Commit, without_credentials
from helmhold.model.decision import Answer
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, HoldReport, ModeChanged
from helmhold.model.hold import Refusal
from helmhold.model.hold_status import Deletion
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Migration, Phase
from helmhold.model.names import GARBAGE_COLLECTOR, UNKNOWN_REQUESTER
from helmhold.model.policy import parse_policy
from tests.alerts.slack.desk import FLUX, SECURED, answered, ended, manager, pruned, retargeted, rewritten, waiting
from tests.support import builders, objects
from tests.support.builders import NOW
from tests.support.rig import invoke
from tests.support.table import situations

QUARTER = timedelta(minutes=15)
PATIENT = {"page_after_seconds": 900}
CI = "system:serviceaccount:ci:runner"
APPS = ObjectKey(group="kustomize.toolkit.fluxcd.io", kind="Kustomization", namespace="flux-system", name="apps")
COMMIT = Commit(revision="main@sha1:1eabc9a4", source="https://git.example.com/apps", recorded_by=APPS)
CLAIM = ObjectRef(kind="PersistentVolumeClaim", namespace="shop", name="data", uid="claim-1")
MANAGED = {"release": builders.release(manager=manager())}
DELETE = {"rule": Rule.DATA_DELETED, "operation": Operation.DELETE, "deleted": CLAIM}
K3S = builders.release(manager=ObjectRef(group="helm.cattle.io", kind="HelmChart", namespace="kube-system", name="db"))
AT_ONCE, LATER, NEVER = (True, True, True), (False, False, True), (False, False, False)


def attempt(by, writer=None, again_after=timedelta(), status=None, **case):
    refusal = Refusal(at=NOW + again_after, by=by, writer=writer)
    status = SECURED | PATIENT | (status or {})
    return builders.hold(builders.case(requester=by, **case), answer=None, status=status, last_refusal=refusal)


@situations(
    ("hold", "expected"),
    {
        "a person": (attempt("dana", "helm"), NEVER),
        "a person who tries again": (attempt("dana", again_after=QUARTER, **DELETE), NEVER),
        "a person, on a release of Flux": (attempt("dana", "helm", **MANAGED), NEVER),
        "a person in Argo CD's UI": (attempt("system:serviceaccount:argocd:argocd-server", **DELETE), NEVER),
        "a pipeline": (attempt(CI, "helm"), NEVER),
        "a pipeline whose Helm is run again": (attempt(CI, "helm", QUARTER), NEVER),
        "a pipeline, on a release of Flux": (attempt(CI, "helm", **MANAGED), NEVER),
        "a pipeline's delete": (attempt(CI, **DELETE), NEVER),
        "an unknown operator that goes on trying": (attempt(CI, again_after=QUARTER, **DELETE), LATER),
        "Flux prunes": (attempt(FLUX, **DELETE), LATER),
        "Flux prunes as a tenant": (attempt(CI, status={"commits": [COMMIT]}, **DELETE), LATER),
        "Flux, from another cluster": (attempt("kubernetes-admin", "helm-controller"), LATER),
        "a person's edit that Flux waits to apply": (attempt("dana", rule=Rule.RELEASE_NAME_CHANGED, **MANAGED), LATER),
        "a sync of Argo CD": (attempt("admin", rule=Rule.SYNC_DROPS_DATA), LATER),
        "the Job of k3s": (attempt("system:serviceaccount:kube-system:helm-db", "helm", release=K3S), LATER),
        "Fleet's agent": (attempt(CI, release=builders.release(deployment=Deployment(name="bundle"))), LATER),
        "the garbage collector": (attempt(GARBAGE_COLLECTOR, **DELETE), LATER),
        "nobody was told": (attempt(UNKNOWN_REQUESTER), LATER),
        "pageAfter is 0s": (attempt("dana", status={"page_after_seconds": 0}), AT_ONCE),
        "remediate is down or old": (attempt("dana", status={"page_after_seconds": None}), AT_ONCE),
        "a claim is gone": (attempt("dana", status={"gone": ["PersistentVolumeClaim data"]}), AT_ONCE),
        "a ConfigMap is missing": (attempt("dana", status={"gone": ["ConfigMap settings"]}), NEVER),
        "a claim is going": (attempt("dana", status={"deletion": Deletion(terminating=(str(CLAIM),))}), AT_ONCE),
    },
)
def test_who_pages_and_when(hold, expected):
    waits = (timedelta(), QUARTER - timedelta(seconds=1), QUARTER)
    assert tuple(bool(why_it_pages(hold, NOW + wait)) for wait in waits) == expected


@situations(
    ("policy", "minutes"),
    {
        "the default": ("{}", 15),
        "the file's": ("{pageAfter: 1h, rules: [{namespaces: [shop]}]}", 60),
        "a rule's zero": ("{pageAfter: 1h, rules: [{namespaces: [shop], pageAfter: 0s}]}", 0),
        "another rule's": ("{rules: [{namespaces: [other], pageAfter: 0s}]}", 15),
    },
)
def test_page_after_comes_from_the_rule_or_the_file(policy, minutes):
    assert parse_policy(policy.encode(), "p").protections("prod", "shop", [])[0].page_after == timedelta(
        minutes=minutes
    )


def test_a_page_after_with_no_unit_is_an_error():
    with pytest.raises(BadInput, match="pageAfter: write a duration"):
        parse_policy(b"pageAfter: 15", "p")


def test_a_controllers_change_pages_by_its_clusters_clock_whatever_is_repeated(desk, slack, pagerduty, alertmanager):
    desk.configure(HELMHOLD_WEBHOOK_URL=slack.webhook_url, HELMHOLD_RUNBOOK_URL=(url := "https://wiki.example.com/x"))
    hold = rewritten(retargeted(), PATIENT | {"commits": (COMMIT,)})

    def report_after(wait):
        desk.notifier = desk.another_process()
        desk.notifier.handle(Event("prod", HoldReport(hold=hold), time=hold.created + wait))

    report_after(QUARTER / 2)
    assert (len(slack.messages), pagerduty.statuses, alertmanager.firing()) == (1, [], [])
    for wait in (QUARTER, QUARTER / 2, QUARTER):
        report_after(wait)
    (incident,), (alert,) = pagerduty.incidents, alertmanager.firing()
    for text in (incident.text, alert["annotations"]["description"]):
        for part in (f"helmhold reject {hold.id} --context prod", f"{COMMIT.revision} of {COMMIT.source}", url):
            assert part in text
    assert incident.links[0]["href"] == alert["annotations"]["runbook_url"] == url

    desk.report(answered(hold, Answer.REJECT))
    assert (incident.resolved, pagerduty.statuses, alertmanager.firing()) == (True, [202, 202], [])
    assert ([page["data"]["page"] for page in slack.pages], len(slack.messages)) == ([False, True, False], 1)


def test_a_refused_person_gets_an_alert_and_no_page_until_something_is_lost(desk, slack, pagerduty):
    desk.report(hold := rewritten(waiting(), PATIENT))
    desk.wait(hours=5)
    desk.report(hold)
    assert (bool(slack.find("prod shop/db")), pagerduty.statuses) == (True, [])
    desk.report(ended(hold, at=desk.now, unapproved=True))
    (incident,) = pagerduty.incidents
    assert not incident.resolved
    assert f"helmhold undo --context prod {hold.id}" in incident.text


def test_the_page_for_a_remediate_that_was_down_ends_when_it_is_back(desk, pagerduty):
    desk.report(hold := waiting(status={"blocked": "remediate has not reached this Hold"}, requester=FLUX))
    desk.report(hold := rewritten(hold, SECURED | PATIENT | {"blocked": None}))
    assert [incident.resolved for incident in pagerduty.incidents] == [True]
    desk.wait(minutes=16)
    desk.report(hold)
    assert [incident.resolved for incident in pagerduty.incidents] == [True, False]


def test_a_migration_that_is_stuck_pages_until_it_goes_on(desk, pagerduty):
    def entering(phase):
        return PATIENT | {"migration": Migration(request="yes", phase=phase, since=desk.now)}

    hold = rewritten(answered(retargeted(), Answer.MIGRATE), entering(Phase.MOVING))
    for minutes, pages in ((0, 0), (14, 0), (2, 1), (1, 1)):
        desk.wait(minutes=minutes)
        desk.report(hold)
        assert [incident.resolved for incident in pagerduty.incidents] == [False] * pages
    assert "stuck in its phase moving" in pagerduty.incidents[0].text
    desk.report(rewritten(hold, entering(Phase.INSTALLING)))
    assert pagerduty.incidents[0].resolved


def test_a_new_round_ends_the_old_page_and_waits_anew(desk, pagerduty):
    desk.wait(minutes=16)
    desk.report(hold := rewritten(pruned("db"), PATIENT))
    desk.report(hold := rewritten(hold, {"round": 2, "opened_at": desk.now}, round=2))
    assert [incident.resolved for incident in pagerduty.incidents] == [True]
    desk.wait(minutes=16)
    desk.report(hold)
    assert [incident.resolved for incident in pagerduty.incidents] == [True, False]


def test_protection_that_is_switched_off_pages_until_it_is_back(desk, slack, pagerduty, alertmanager):
    desk.configure(HELMHOLD_WEBHOOK_URL=slack.webhook_url)
    for mode, firing in (("enforce", 0), ("observe", 1), ("enforce", 0), ("observe", 1)):
        desk.wait(seconds=1)
        for _ in range(2):
            desk.notifier.handle(Event("prod", ModeChanged(mode=mode, at=desk.now, by="dana", gate="laptop")))
        assert len(alertmanager.firing(alertname="HelmholdProtectionOff", severity="critical")) == firing
    assert [incident.resolved for incident in pagerduty.incidents] == [True, False]
    assert [page["data"]["page"] for page in slack.pages] == [False, True, False, True]
    assert len({page["data"]["key"] for page in slack.pages}) == 1


@situations(
    ("fix", "paged"),
    {
        "after a colon": ("Run: helmhold undo db", "Run: helmhold undo --context 'gke prod' db"),
        "in backticks": ("See `helmhold doctor`.", "See `helmhold doctor --context 'gke prod'`."),
        "kubectl": ("First: kubectl patch pv a", "First: kubectl --context 'gke prod' patch pv a"),
        "a sentence": ("Pods restart: helmhold deletes it, and helmhold undo is for later.", None),
        "a command that reaches no cluster": ("Or: helmhold retire prod", None),
    },
)
def test_each_command_in_a_page_names_the_context(fix, paged):
    update = hold_update("prod", waiting(), NOW).model_copy(update={"alert": Alert("", "", (("Fix", fix),))})
    assert dict(PageText(None, "gke {cluster}").completed(update).alert.facts)["Fix"] == (paged or fix)


def test_those_commands_take_a_context():
    commands = get_command(build_app()).commands
    assert [name for name in TAKE_A_CONTEXT if not any("--context" in p.opts for p in commands[name].params)] == []


def test_a_question_in_another_cluster_has_the_commit_and_aims_its_fix_at_the_manager():
    home = rewritten(retargeted("central", fix="Run `kubectl edit helmrelease db`."), {"commits": (COMMIT,)})
    there = builders.hold(referred_case(home, builders.case()), answer=None, status=SECURED)
    facts = dict(PageText().completed(hold_update("edge", there, NOW)).alert.facts)
    assert (facts["Commit"], facts["Details"]) == (str(COMMIT), f"helmhold show {there.id} --context edge")
    assert "`kubectl --context central edit" in facts["Fix"]


@pytest.mark.parametrize("url", ["wiki/helmhold", "javascript:alert(1)", "https://me:secret@wiki.example.com"])
def test_a_runbook_must_be_a_link_with_no_credentials(desk, url):
    with pytest.raises(BadInput, match="HELMHOLD_RUNBOOK_URL") as raised:
        desk.configure(HELMHOLD_RUNBOOK_URL=url)
    assert "secret" not in str(raised.value)


@situations(
    ("url", "shown"),
    {
        "none": ("https://example.com/a.git", "https://example.com/a.git"),
        "a token": ("https://secret@example.com/a", "https://example.com/a"),
        "a password with a slash and an at": ("https://me:se/cr@et@example.com/a", "https://example.com/a"),
        "a password with a question mark": ("https://me:se?cret@example.com/a", ""),
        "a query": ("oci://example.com/a?token=secret#secret", "oci://example.com/a"),
        "scp": ("me:secret@example.com:team/a.git", "example.com:team/a.git"),
    },
)
def test_a_source_is_shown_without_credentials(url, shown):
    assert without_credentials(url) == shown


def flux(api, kind, source="GitRepository", **status):
    spec = {"sourceRef": {"kind": source, "name": "git"}}
    return objects.within("flux", objects.obj(f"{api}.toolkit.fluxcd.io/v1", kind, "apps", spec=spec, status=status))


def application(compared, **more):
    return objects.obj("argoproj.io/v1alpha1", "Application", "apps", status={"sync": compared}, **more)


A, B = ({"repoURL": f"https://me:secret@example.com/{name}"} for name in "ab")
GIT = {"spec": {"url": A["repoURL"]}}
PRUNING = flux("kustomize", "Kustomization", lastAttemptedRevision="new", lastAppliedRevision="old")


@situations(
    ("obj", "source", "expected"),
    {
        "a Kustomization": (PRUNING, GIT, [("new", "https://example.com/a")]),
        "its source cannot be read": (PRUNING, None, [("new", "GitRepository flux/git")]),
        "it has never run": (flux("kustomize", "Kustomization"), GIT, []),
        "a chart in Git": (
            flux("source", "HelmChart", observedSourceArtifactRevision="new"),
            GIT,
            [("new", "https://example.com/a")],
        ),
        "a chart in an index": (
            flux("source", "HelmChart", "HelmRepository", observedSourceArtifactRevision="1"),
            GIT,
            [],
        ),
        "an Application with two sources": (
            application({"revisions": ["1", "2"], "comparedTo": {"source": {"repoURL": ""}, "sources": [A, B]}}),
            None,
            [("1", "https://example.com/a"), ("2", "https://example.com/b")],
        ),
        "a rollback": (
            application({"revision": "new"}, operation={"sync": {"revision": "old"}}, spec={"source": B}),
            None,
            [("old", "https://example.com/b")],
        ),
    },
)
def test_where_the_commit_is_recorded(obj, source, expected):
    assert [(each.revision, each.source) for each in commits_of(obj, source)] == expected


def test_the_audit_log_has_the_commit():
    hold = attempt(FLUX, status={"commits": [COMMIT]}).model_copy(update={"resource_version": "1"})
    entries = audit_entries(Event("prod", HoldReport(hold=answered(hold, Answer.REJECT))))
    assert [(each.action, each.commits) for each in entries] == [("attempt", (COMMIT,)), ("decision", (COMMIT,))]


def test_a_hold_makes_one_event_for_each_state_and_none_once_it_is_old():
    hold = pruned("db")
    securing, done = rewritten(hold, {"snapshot": None}), ended(hold, at=NOW, unapproved=True)
    reopened = rewritten(hold, {"round": 2}, round=2)
    reports = (securing, hold, rewritten(hold), reopened, answered(hold, Answer.REJECT), done)
    events = {each.name: (each.about, each.reason) for report in reports for each in explain_hold(report, NOW)}
    assert list(events.values()) == [(manager(), each) for each in ("Held", "Held", "HoldRejected", "HoldBypassed")]
    later = NOW + timedelta(days=2)
    assert (len(explain_hold(hold, later)), explain_hold(done, later)) == (1, [])


def test_an_event_has_one_line_of_bounded_length_that_names_the_hold():
    hold = waiting(message="\x1b[2J\n" * 1000)
    (explanation,) = explain_hold(hold, NOW)
    event = explanation.event("helmhold.dev/v1", NOW)
    assert (event["message"].isprintable(), len(event["message"])) == (True, 1024)
    assert f"helmhold show {hold.id}" in event["message"]
    assert (event["involvedObject"]["kind"], event["metadata"]["namespace"]) == ("Hold", "default")


@situations(
    ("changes", "reasons"),
    {
        "kept": ({}, ["VolumeKept"] * 2),
        "expired": ({"expired_at": NOW}, ["VolumeFreed"] * 2),
        "kept before a restart": ({"kept_at": NOW - timedelta(days=1), "until": NOW + timedelta(days=2)}, []),
        "retained by its owner": ({"was": "Retain"}, []),
    },
)
def test_what_a_kept_volume_says(changes, reasons):
    kept = KeptVolume(volume="disk", was="Delete", claim=CLAIM, by="dana", kept_at=NOW, seconds=3 * 86400)
    assert [each.reason for each in explain_kept(kept.model_copy(update=changes), "uid", NOW)] == reasons


def test_a_new_holds_events_overtake_all_that_a_restart_brings_up_and_keep_their_own_order():
    recorder, old = EventRecorder(kube=None), pruned("old")
    new = pruned("new").model_copy(update={"created": old.opened_at + QUARTER})
    kept = KeptVolume(volume="disk", was="Delete", claim=CLAIM, by="dana", kept_at=NOW + 2 * QUARTER, seconds=86400)
    # These are more than the recorder has room for.
    for number in range(3000):
        recorder.record(explain_kept(kept.model_copy(update={"volume": f"disk-{number}"}), "uid", NOW))
    for hold in (old, new, answered(new, Answer.REJECT)):
        recorder.record(explain_hold(hold, NOW))
    written = [recorder.take_next() for _ in range(4)]
    assert [each.reason for each in written] == ["Held", "HoldRejected", "Held", "VolumeKept"]
    assert [new.id in each.message for each in written] == [True, True, False, False]


def test_an_event_that_is_only_tried_again_keeps_back_none_that_was_never_written():
    recorder, held = EventRecorder(kube=None), explain_hold(pruned("new"), NOW)
    kept = KeptVolume(volume="disk", was="Delete", claim=CLAIM, by="dana", kept_at=NOW, seconds=86400)
    recorder.record([*held, *explain_kept(kept, "uid", NOW)])
    assert recorder.take_next().reason == "Held"
    recorder._taken.expire(float("inf"))
    recorder.record(held)
    assert [each.reason for each in iter(recorder.take_next, None)] == ["VolumeKept", "VolumeKept", "Held"]


def test_with_no_link_set_a_page_names_the_command_that_prints_the_runbook():
    page = PageText().completed(hold_update("prod", retargeted(), NOW))
    assert ("helmhold runbook" in dict(page.alert.facts)["Runbook"], runbook_link(page)) == (True, None)
    assert "## What pages" in invoke("runbook").stdout
