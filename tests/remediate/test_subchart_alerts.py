"""Alerts for toggled subcharts. A loopback server stands in for source-controller, and real Helm for Flux."""

import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.model.record import record_body
from helmhold.sandbox.processes import free_port
from tests.support import objects
from tests.support.managers import HelmRelease, StandIn
from tests.support.subcharts import archive, shop, write

TOGGLED = "subchart-toggled"
OFF = {"operator": {"enabled": False}, "password": objects.SECRET_VALUE}


@pytest.fixture
def server(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            http.fetches += 1

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        http.fetches, http.folder = 0, tmp_path
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        yield http
        http.shutdown()


def deploy(app, values):
    write(shop(f"{app.namespace}.example.com"), app.chart)
    (app.chart / "templates" / "objects.yaml").unlink(missing_ok=True)
    flags = ("--install", "--disable-openapi-validation", "-f", "-")
    app.helm("upgrade", app.name, app.chart, *flags, stdin=json.dumps(values))


def under_flux(app, server, port=None):
    deploy(app, OFF)
    data = archive(shop(f"{app.namespace}.example.com"))
    (server.folder / "db.tgz").write_bytes(data)
    source = StandIn(app, "source.toolkit.fluxcd.io/v1", "HelmChart", {"chart": "db"}, f"{app.namespace}-db")
    url = f"http://127.0.0.1:{port or server.server_port}/db.tgz"
    source.set_status(
        observedGeneration=1, artifact={"url": url, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}
    )
    return HelmRelease(app, values=OFF)


def test_any_tools_toggle_is_found_between_records(app):
    deploy(app, OFF)
    stored = record_body(
        app.rig.kube.get(ObjectKey(kind="Secret", namespace=app.namespace, name="sh.helm.release.v1.db.v1"))
    )
    assert [each["name"] for each in stored["chart"]["metadata"]["dependencies"]] == ["store"]
    deploy(app, OFF | {"operator": {"enabled": True}})
    alert = app.alert(TOGGLED)
    assert "Subchart operator was switched on in revision 2. It adds ConfigMap operator." in alert
    assert "after the upgrade" in alert
    assert objects.SECRET_VALUE not in app.rig.output()


def test_removing_the_switch_is_one_alert_that_comes_before_the_crds(rig, server):
    app = rig.app()
    release = under_flux(app, server)
    release.patch({"spec": {"values": {"operator": None}}})
    alert = app.alert(TOGGLED)
    assert "operator.enabled: false is no longer set" in alert
    assert f"Flux will install its CRDs: widgets.{app.namespace}.example.com." in alert
    assert "before Helm wrote a new revision. The CRDs were not applied yet." in alert
    deploy(app, {"password": objects.SECRET_VALUE})
    app.await_snapshot(2)
    rig.settle()
    assert app.alerts(TOGGLED) == [alert]
    assert objects.SECRET_VALUE not in rig.output()


def test_an_artifact_out_of_reach_leaves_it_to_the_records(rig, server):
    app = rig.app()
    under_flux(app, server, port=free_port()).patch({"spec": {"values": {"operator": None}}})
    deploy(app, {"password": objects.SECRET_VALUE})
    assert "Records do not show the CRDs" in app.alert(TOGGLED)


def test_ordinary_upgrades_and_unprotected_releases_fetch_nothing_and_say_nothing(rig, server):
    ordinary, preview = rig.app(), rig.app()
    preview.kubectl("label", "namespace", preview.namespace, "helmhold.dev/protect=never")
    for app, change in ((ordinary, {"password": "another"}), (preview, {"operator": {"enabled": True}})):
        under_flux(app, server).patch({"spec": {"values": change}})
        deploy(app, OFF | change)
    rig.settle()
    assert (server.fetches, ordinary.alerts(TOGGLED), preview.alerts(TOGGLED)) == (0, [], [])
