"""Manifests against a real API server."""

from tests.check.support import chart_from, obj, release, report, write
from tests.support import objects
from tests.support.managers import HelmRelease


def test_the_cluster_says_what_is_installed(rig):
    app = rig.app()
    app.install([objects.config()])

    def check(*manifests):
        return report("--live", write("after", list(manifests)), "--context", rig.kube.context, env=rig.env)

    def manifest(**spec):
        return release(namespace=app.namespace, **spec)

    # With no HelmRelease yet, only Helm's record knows the release.
    assert check(manifest()).gist == "upgrade"
    assert check(manifest(chart=chart_from("pg"))).gist == "reinstall chart-name-changed"

    def values(port):
        return obj("v1", "ConfigMap", "values", app.namespace, data={"values.yaml": f"port: {port}"})

    rig.apply(values(1))
    taken = {"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}
    live = HelmRelease(app, **taken)
    version = live.live()["metadata"]["resourceVersion"]
    assert check(manifest(**taken)).gist == "no-change"
    assert check(manifest(storageNamespace="x")).gist == "reinstall storage-namespace-changed"
    assert check(release(namespace="${NS}")).gist == "unknown unknown"
    assert check(release("other", app.namespace)).gist == "install"
    assert check(values(2)).gist == "upgrade"
    assert check(values(1)).gist == ""
    assert live.live()["metadata"]["resourceVersion"] == version

    # The spec is the same on both sides, and the status is not what it says.
    live.patch({"spec": {"suspend": True}})
    live.set_status(storageNamespace="elsewhere")
    assert check(manifest(**taken)).gist == "reinstall storage-namespace-changed"
