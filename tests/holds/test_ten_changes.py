"""Ten intended changes and ten accidents that resemble them, under the default policy and the default tick.

Real Helm stands in for the controllers. Each story has its own namespace.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from helmhold.adapters.holds import Holds
from helmhold.model.keys import EVENT
from helmhold.model.migration import Phase
from helmhold.sandbox.processes import wait_for
from tests.check import support as check
from tests.check.test_what_fails import flux
from tests.releases.test_outside_data import CI_JOB, FLUX, define  # noqa: F401
from tests.support import disks, objects
from tests.support.disks import ROW, Disk
from tests.support.intents import intent, write
from tests.support.managers import ClusterSummary, HelmChart, HelmRelease
from tests.support.pagers import PagerDuty

DATABASES = "postgresql.cnpg.io"
patiently = partial(wait_for, timeout=180)


@pytest.fixture(scope="module")
def shared_rig(shared_clusters):
    """A cluster of its own, because every page counts here, also one about what another test has left."""
    return shared_clusters.fresh()


class Story:
    def __init__(self, rig, tell):
        self.rig, self.tell, self.name = rig, tell, tell.__name__
        self.namespace, self.disks = rig.app().namespace, []
        # What `helmhold check` prints for the commit, where the story has one.
        self.printed = None

    def install(self, name="db", helm=3, claims=("data",), namespace=None):
        app = self.rig.app(name=name, helm=helm, namespace=namespace or self.namespace)
        app.install([*(disks.claim(f"{name}-{each}") for each in claims), objects.service(name)])
        self.disks += [Disk(app, f"{name}-{each}") for each in claims]
        return app

    def apply_database(self, name):
        """From plain YAML, with the claim that its operator would make."""
        (live,) = self.rig.apply(database(self.namespace, name))
        self.rig.apply(objects.within(self.namespace, disks.owned_by(live, disks.claim(f"{name}-1"))))
        self.disks.append(Disk(self.rig.app(namespace=self.namespace), f"{name}-1"))

    def plan(self, release="db", action="remove", **spec):
        self.rig.kube.create(intent(self.namespace, release, action, f"{action}-{release}", **spec))

    def delete(self, *what):
        flags = ("-n", self.namespace, "--wait=false", "--ignore-not-found")
        return self.rig.sandbox.kubectl("delete", *what, *flags, check=False)

    def passes(self, attempt):
        """On a busy machine the snapshot outlasts the request, and the refusal says to try again."""

        def has_passed():
            is_saving = any(hold["state"] == "securing" for hold in self.holds())
            return not is_saving and not attempt().returncode

        patiently(has_passed, f"{self.name} to pass")

    def is_refused(self, attempt):
        def has_a_hold():
            assert attempt().returncode
            return self.holds()

        patiently(has_a_hold, f"{self.name} to be held")

    def holds(self):
        return self.rig.holds(self.namespace)

    def questions(self):
        return [alert for state in ("(waiting", "(securing") for alert in self.rig.alerts(self.namespace, state)]

    def has_ended(self):
        """An alert comes after all of its Hold's earlier ones."""
        states = {hold["state"] for hold in self.holds()}
        are_told = all(self.rig.alerts(self.namespace, f"({state})") for state in states)
        return states and states <= {"done", "migrated"} and are_told

    def held_events(self):
        pages = self.rig.kube.pages(EVENT, self.namespace, fields="source=helmhold,reason=Held")
        return [each["message"] for page in pages for each in page["items"]]

    def lost_bytes(self):
        return sum(len(ROW) for disk in self.disks if not disk.file.exists() or disk.file.read_text() != ROW)


def database(namespace, name):
    return check.obj(f"{DATABASES}/v1", "Cluster", name, namespace, spec={"instances": 1})


def helm_release(app, source):
    """Only those of one source can be each other's twins."""
    return HelmRelease(app, chart={"spec": {"chart": "db", "sourceRef": {"kind": "HelmRepository", "name": source}}})


def uninstall(story, app, *flags):
    story.passes(lambda: app.uninstall("--ignore-not-found", *flags, check=False))


def install_as_flux(new, release, check=True):
    patiently(lambda: not release.paused, "the pause to be lifted")
    manifests = [disks.claim(f"{new.name}-data"), objects.service(new.name)]
    return new.install(manifests, "--take-ownership", check=check)


def finish_move(story, old, new, release):
    def is_installing():
        moves = (hold.status.migration for hold in Holds(story.rig.kube).with_data_in(story.namespace))
        return any(move and move.to and (move.to.name, move.phase) == (new.name, Phase.INSTALLING) for move in moves)

    patiently(is_installing, f"the data to wait for {new.name}")
    install_as_flux(new, release)
    generation = release.live()["metadata"]["generation"]
    release.set_status(conditions=[{"type": "Ready", "status": "True", "observedGeneration": generation}])
    (moved,) = (disk for disk in story.disks if disk.claim.name == f"{old.name}-data")
    assert story.rig.sandbox.volume_folder(story.namespace, f"{new.name}-data") == moved.file.parent


def two_helm_releases_are_renamed_in_one_commit(story):
    pairs = []
    for names in (("db", "orders"), ("cache", "sessions")):
        old, new = map(story.install, names)
        story.plan(old.name, "migrate")
        pairs.append((old, new, *(helm_release(app, f"{story.namespace}-{old.name}") for app in (old, new))))
    for _, _, retired, _ in pairs:
        assert "helmhold" in retired.delete(check=False).stderr
    for old, new, _, twin in pairs:
        finish_move(story, old, new, twin)


def a_release_gets_a_new_name(story):
    old, new = story.install(), story.rig.app(name="orders", namespace=story.namespace)
    release = HelmRelease(old)
    story.plan(action="migrate")
    release.apply(releaseName=new.name)
    assert "plans the migration" in install_as_flux(new, release, check=False).stderr
    finish_move(story, old, new, release)


def a_service_is_retired_by_hand(story):
    app = story.install()
    story.plan()
    uninstall(story, app)
    story.disks[0].await_released()


def flux_retires_a_service(story):
    app = story.install()
    release = HelmRelease(app)
    release.patch({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})
    write(story.rig, story.printed)
    story.passes(lambda: release.delete(check=False))
    uninstall(story, app)
    release.patch({"metadata": {"finalizers": None}})
    story.disks[0].await_released()


def flux_prunes_a_database_of_no_release(story):
    story.apply_database("pg")
    write(story.rig, story.printed)
    story.passes(lambda: story.delete(f"cluster.{DATABASES}/pg", *FLUX))
    story.disks[0].await_released()


def a_pipeline_uninstalls_a_preview(story):
    app = story.install(helm=4)
    story.plan()
    uninstall(story, app, "--kube-as-user", CI_JOB[1], "--kube-as-group", "system:masters")
    story.disks[0].await_released()


def a_pipeline_deletes_the_namespace_of_a_preview(story):
    story.install()
    story.plan()
    story.passes(lambda: story.delete("namespace", story.namespace, *CI_JOB))
    story.disks[0].await_released()


def an_upgrade_drops_a_cache(story):
    app = story.install(claims=("cache", "data"))
    story.plan(action="drop", claims=["db-cache"])
    story.passes(partial(app.upgrade, app.objects[1:], check=False))
    story.disks[0].await_released()
    story.disks[1].assert_in_use()


def k3s_removes_a_chart(story):
    app = story.install(helm=4)
    chart = HelmChart(app)
    story.plan()
    story.passes(lambda: chart.delete(check=False))
    uninstall(story, app, *chart.job)
    chart.patch({"metadata": {"finalizers": None}})
    story.disks[0].await_released()


def sveltos_removes_a_chart(story):
    summary = ClusterSummary(story.rig.app(namespace=story.namespace))
    story.plan()
    summary.list_charts(summary.entries[1:])
    patiently(lambda: story.holds() and not summary.paused, "the pause to be lifted")
    summary.report(summary.entries[1:])


def a_preview_looks_like_the_successor(story):
    old, preview = story.install(), story.install(namespace=story.rig.app().namespace)
    retired, _ = (helm_release(app, story.namespace) for app in (old, preview))
    story.plan(action="migrate")
    story.is_refused(lambda: retired.delete(check=False))
    patiently(lambda: "to another namespace" in " ".join(story.questions()), "the alert to doubt the pair")


def a_release_gets_a_new_name_that_was_planned_for_its_neighbour(story):
    release = HelmRelease(story.install())
    story.install("cache")
    story.plan("cache", "migrate")
    release.apply(releaseName="orders")
    assert release.paused


def the_wrong_service_is_retired(story):
    app, _ = story.install(), story.install("db-old")
    story.plan("db-old")
    story.is_refused(lambda: app.uninstall(check=False))


def flux_retires_a_service_that_was_to_lose_one_claim(story):
    release = HelmRelease(story.install(claims=("cache", "data")))
    story.plan(action="drop", claims=["db-cache"])
    story.is_refused(lambda: release.delete(check=False))


def flux_prunes_the_wrong_database(story):
    story.apply_database("pg")
    story.apply_database("pg-old")
    story.plan("pg-old", "drop", objects=["Cluster/pg-old"])
    story.is_refused(lambda: story.delete(f"cluster.{DATABASES}/pg", *FLUX))


def a_pipeline_uninstalls_what_came_after_the_preview(story):
    story.plan()
    app = story.install(helm=4)
    story.is_refused(lambda: app.uninstall(check=False))


def a_pipeline_deletes_a_namespace_that_has_more_than_the_preview(story):
    story.install("preview")
    story.install()
    story.plan("preview")
    story.is_refused(lambda: story.delete("namespace", story.namespace, *CI_JOB))


def an_upgrade_drops_the_data_with_the_cache(story):
    app = story.install(claims=("cache", "data"))
    story.plan(action="drop", claims=["db-cache"])
    story.is_refused(partial(app.upgrade, app.objects[2:], check=False))


def k3s_removes_a_chart_whose_intent_has_expired(story):
    chart = HelmChart(story.install(helm=4))
    story.plan(expires="2020-01-01T00:00:00Z")
    story.is_refused(lambda: chart.delete(check=False))


def sveltos_removes_the_wrong_chart(story):
    summary = ClusterSummary(story.rig.app(namespace=story.namespace))
    story.plan()
    summary.list_charts(summary.entries[:1])
    assert summary.paused


# The longest come first.
INTENDED = (
    two_helm_releases_are_renamed_in_one_commit,
    a_release_gets_a_new_name,
    a_pipeline_deletes_the_namespace_of_a_preview,
    a_service_is_retired_by_hand,
    flux_retires_a_service,
    flux_prunes_a_database_of_no_release,
    a_pipeline_uninstalls_a_preview,
    an_upgrade_drops_a_cache,
    k3s_removes_a_chart,
    sveltos_removes_a_chart,
)
ACCIDENTS = (
    a_preview_looks_like_the_successor,
    a_release_gets_a_new_name_that_was_planned_for_its_neighbour,
    a_pipeline_deletes_a_namespace_that_has_more_than_the_preview,
    the_wrong_service_is_retired,
    flux_retires_a_service_that_was_to_lose_one_claim,
    flux_prunes_the_wrong_database,
    a_pipeline_uninstalls_what_came_after_the_preview,
    an_upgrade_drops_the_data_with_the_cache,
    k3s_removes_a_chart_whose_intent_has_expired,
    sveltos_removes_the_wrong_chart,
)
# What the commit takes out of Git, given the namespace.
CHECKED = {
    flux_retires_a_service: lambda namespace: check.release(namespace=namespace),
    flux_prunes_a_database_of_no_release: lambda namespace: database(namespace, "pg"),
}


@pytest.mark.timeout(900)
def test_intended_work_asks_and_pages_nobody_and_every_accident_is_held(rig, define, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    define(DATABASES, "Cluster")
    intended, accidents = ([Story(rig, tell) for tell in each] for each in (INTENDED, ACCIDENTS))
    stories = [*intended, *accidents]
    for story in (each for each in intended if each.tell in CHECKED):
        (finding,) = check.compare(flux(CHECKED[story.tell](story.namespace)), flux()).findings
        story.printed = finding["intent"]

    with PagerDuty() as pagerduty:
        # With the tick of the other tests, a snapshot that takes 5 s would page as a remediate that is down.
        rig.start(env=pagerduty.env | {"HELMHOLD_TICK_SECONDS": "10"})
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda story: story.tell(story), stories))
        for story in intended:
            patiently(story.has_ended, f"{story.name} to end")
        for story in accidents:
            patiently(partial(rig.alerts, story.namespace, "(waiting"), f"{story.name} to ask")

        assert [incident.text for incident in pagerduty.incidents] == []
        assert [said for story in intended for said in (*story.questions(), *story.held_events())] == []
        assert {story.name: [hold["state"] for hold in story.holds()] for story in accidents} == {
            story.name: ["waiting"] for story in accidents
        }
        for disk in (disk for story in accidents for disk in story.disks):
            disk.assert_in_use()
        assert sum(story.lost_bytes() for story in stories) == 0

        # The count above means something only if trouble would have reached this pager.
        lost = accidents[3].disks[0]
        lost.app.kubectl("annotate", "pvc", lost.claim.name, "helmhold.dev/bypass=true")
        lost.app.kubectl("delete", "pvc", lost.claim.name, "--wait=false")
        pagerduty.await_incident(lost.app.namespace, timeout=180)
    assert pagerduty.violations == []
