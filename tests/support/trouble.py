"""Who is paged, and what Kubernetes' Events say, however helmhold is deployed."""

from helmhold.model.keys import EVENT
from helmhold.sandbox.processes import wait_for
from tests.support import disks, objects
from tests.support.managers import HelmRelease


def events(app, kind, name):
    """Selected as `flux events --for` does."""
    fields = f"involvedObject.kind={kind},involvedObject.name={name},source=helmhold"
    return [each for page in app.rig.kube.pages(EVENT, app.namespace, fields=fields) for each in page["items"]]


def await_reasons(app, kind, name, *reasons):
    def are_there():
        return sorted(each["reason"] for each in events(app, kind, name)) == sorted(reasons)

    # After a start, helmhold first goes through the Events of every volume that earlier tests have left kept.
    wait_for(are_there, f"the Events {reasons} on {kind} {name}", 180)


def assert_only_the_controller_pages(rig, pagerduty):
    """The policy must give the namespaces `patient-*` a `pageAfter` of a few seconds."""
    by_hand, managed = rig.app(prefix="patient"), rig.app(prefix="patient")
    by_hand.install([disks.claim(), objects.config()])
    by_hand.uninstall_is_refused()
    refused = by_hand.hold()
    managed.install()
    release = HelmRelease(managed)
    release.apply(releaseName="other")
    hold = managed.hold()

    incident = pagerduty.await_incident(f"helmhold show {hold['id']} --context {rig.sandbox.name}", timeout=90)
    # On a slow machine any Hold can page while it is still securing, because remediate seems to be down.
    assert not pagerduty.find(f"{by_hand.namespace}/db: uninstall (waiting)")

    await_reasons(managed, "HelmRelease", "db", "Held")
    assert f"helmhold show {hold['id']}" in managed.kubectl("describe", "helmrelease", "db").stdout
    await_reasons(by_hand, "PersistentVolumeClaim", "data", "Held")
    assert f"helmhold show {refused['id']}" in by_hand.kubectl("describe", "pvc", "data").stdout

    release.apply(releaseName="db")
    pagerduty.await_resolved(incident)
    await_reasons(managed, "HelmRelease", "db", "Held", "HoldWithdrawn")
    return by_hand
