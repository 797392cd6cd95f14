"""`scan`, on a cluster of its own in which helmhold has never been installed."""

import json
import shlex

import pytest

from helmhold.model.base import dig
from helmhold.model.record import record_body, with_body
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import free_port, wait_for
from tests.support import disks, objects
from tests.support.managers import ClusterSummary, HelmChart, HelmRelease
from tests.support.rig import Rig

READ = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}


@pytest.fixture(scope="module")
def bare(binaries, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("bare"), binaries, "bare") as sandbox:
        rig = Rig(sandbox)
        rig.install_minimal_crds()
        # It cannot write, so every scan here also shows that scanning only reads.
        rig.reader = rig.as_user("reader", READ)
        yield rig


def installed(rig, manifests=None):
    app = rig.app()
    app.install(manifests)
    return app


def findings(app, rule=None):
    report = app.rig.json("scan", "--fail-on", "never", env=app.rig.reader)
    assert report["complete"]
    assert objects.SECRET_VALUE not in json.dumps(report)
    return [each for each in report["findings"] if each["namespace"] == app.namespace and rule in (None, each["rule"])]


def test_healthy_releases_have_no_findings(bare):
    plain, flux, k3s = (installed(bare, [objects.kept(objects.claim())]) for _ in range(3))
    HelmRelease(flux, upgrade={"remediation": {"retries": 3}})
    HelmChart(k3s, failurePolicy="abort")
    assert findings(plain) == findings(flux) == findings(k3s) == []
    printed = bare.cli("scan", "-n", flux.namespace, "--fail-on", "info").stdout
    assert printed.endswith("\n0 findings in 1 release of 1 cluster.\n")


def test_the_inventory_has_all_data_with_what_would_happen_to_it(bare, tmp_path):
    app = installed(bare, [*disks.postgres(), objects.kept(disks.claim("uploads", "2Gi")), objects.hook()])
    for other, manifests in (("web", [objects.config()]), ("cache", [disks.claim("cache")])):
        bare.app(name=other, namespace=app.namespace).install(manifests)
    bare.apply(*(objects.within(app.namespace, disks.claim(name)) for name in ("plain", "pinned")))
    app.kubectl("label", "pvc/pinned", "helmhold.dev/protect=always")
    for name in ("disk-store-0", "uploads", "cache", "plain", "pinned"):
        wait_for(lambda name=name: dig(app.live(objects.claim(name)), "status", "phase") == "Bound", f"claim {name}")

    def inventory(*flags):
        report = bare.json("scan", "-n", app.namespace, *flags, env=bare.reader)
        assert (report["complete"], report["installed"]) == (True, {"bare": False})
        return {row["release"] or row["data"][0]["key"]["name"]: row for row in report["inventory"]}

    def verdicts(rows):
        return {name: (row["protect"], row["source"], row["held"]) for name, row in rows.items()}

    rows, by_default = inventory(), ("default", "the default")
    by_label = ("always", "the label helmhold.dev/protect", True)
    assert verdicts(rows) == {
        "db": (*by_default, True),
        "cache": (*by_default, True),
        "plain": (*by_default, False),
        "pinned": by_label,
    }
    assert sorted(item["key"]["name"] for item in rows["db"]["data"]) == ["disk-store-0", "uploads"]
    assert (rows["db"]["sizeBytes"], rows["db"]["cannotUndo"]) == (3 * 2**30, ["what the delete hooks do"])
    assert (rows["plain"]["release"], rows["pinned"]["keepVolumesFor"]) == (None, "259200s")

    draft = tmp_path / "draft.yaml"
    draft.write_text("rules: [{releases: [db], protect: never}, {releases: [cache], protect: undo}]")
    rows = inventory("--policy", draft)
    assert verdicts(rows) == {
        "db": ("never", "policy rule 1", False),
        "cache": ("undo", "policy rule 2", False),
        "plain": (*by_default, False),
        "pinned": by_label,
    }
    assert "the data on the volumes, because protect is never" in rows["db"]["cannotUndo"]
    printed = bare.cli("scan", "-n", app.namespace, "--policy", draft).stdout
    assert printed.startswith("helmhold is not installed in cluster bare")
    assert "not held, WIPED" in printed
    draft.write_text("rules: [{namespaces: [Shop]}]")
    assert "can never match" in bare.cli("scan", "--policy", draft, exit_code=2).stderr


def test_the_mismatch_that_flux_2_2_wakes_up(bare):
    """The HelmRelease sets storageNamespace and no targetNamespace, and the record names another namespace."""
    app, home = installed(bare), bare.app()
    release = HelmRelease(home, "v2beta1", storageNamespace=app.namespace)
    (found,) = findings(app)
    assert (found["rule"], found["severity"], found["release"]) == ("release-namespace-changed", "critical", "db")
    assert "Flux 2.2 or later" in found["message"]
    assert found["fix"] == f"Set spec.targetNamespace: {app.namespace} and spec.releaseName: db."
    assert found["atStake"][0]["key"]["name"] == "data"
    for namespace in (app.namespace, home.namespace):
        assert bare.json("scan", "-n", namespace, exit_code=1)["findings"] == [found]
    assert "no namespace typo" in bare.cli("scan", "-n", "typo", exit_code=2).stderr
    assert "At stake: PersistentVolumeClaim" in bare.cli("scan", exit_code=1).stdout
    release.apply(targetNamespace=app.namespace)
    assert findings(app) == []


def test_settings_that_uninstall_on_failure_are_ranked_by_what_they_would_lose(bare):
    large = objects.claim(resources={"requests": {"storage": "2Ti"}})
    stateless, small, big, remote = (
        installed(bare, objects.stateless()),
        installed(bare),
        installed(bare, [large]),
        bare.app(),
    )
    HelmChart(stateless)
    HelmRelease(small, upgrade={"remediation": {"strategy": "uninstall", "retries": 1}})
    HelmChart(big, failurePolicy="abort").add_config(failurePolicy="reinstall")
    ClusterSummary(remote, releases=["db"])
    order = [app.namespace for app in (big, small, remote, stateless)]
    report = bare.json("scan", exit_code=1)["findings"]
    ours = [each for each in report if each["namespace"] in order]
    assert [(each["namespace"], each["rule"]) for each in ours] == [(name, "uninstall-on-failure") for name in order]
    assert [each["severity"] for each in ours] == ["critical", "critical", "warning", "warning"]
    assert "overrides the HelmChart's abort" in ours[0]["message"]


@pytest.mark.parametrize("status", ["failed", "pending-upgrade", "uninstalling"])
def test_a_stuck_release_and_its_fix(bare, status):
    app = installed(bare)
    app.fail_upgrade()
    record = app.live(objects.obj("v1", "Secret", "sh.helm.release.v1.db.v2"))
    body = record_body(record)
    body["info"]["status"] = record["metadata"]["labels"]["status"] = status
    bare.kube.replace(with_body(record, body))
    (found,) = findings(app, "release-stuck")
    assert status in found["message"]
    assert f"helm rollback db 1 -n {app.namespace}" in found["fix"]
    app.helm("rollback", "db", "1")
    assert findings(app) == []


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ("helm.sh/resource-policy=keep", "only on the live object"),
        ("kustomize.toolkit.fluxcd.io/prune=disabled", "which Helm does not know"),
    ],
)
def test_protection_that_does_not_protect(bare, annotation, cause):
    app = installed(bare)
    app.kubectl("annotate", "pvc/data", annotation)
    (found,) = findings(app, "ineffective-protection")
    assert cause in found["message"]
    app.uninstall()
    assert app.is_gone(objects.claim())


def test_a_forgotten_pause_comes_with_the_command_that_lifts_it(bare):
    app = installed(bare)
    release = HelmRelease(app, suspend=True)
    (found,) = findings(app, "forgotten-pause")
    command = shlex.split(found["fix"].partition(": helmhold ")[2])
    assert command == ["unpause", "helmrelease/db", "-n", app.namespace]
    assert "no longer suspended" in bare.cli(*command).stdout
    assert not release.paused
    assert bare.json(*command)["changed"] is False

    release.apply(suspend=True, releaseName="other")
    assert "Warning" in bare.cli(*command, stdin="n\n", exit_code=1).stderr
    assert release.paused
    bare.cli(*command, "--yes")
    assert not release.paused
    assert "KIND/NAME" in bare.cli("unpause", "db", exit_code=2).stderr
    assert "has no HelmRelease" in bare.cli("unpause", "helmrelease/typo", exit_code=2).stderr


def test_orphans(bare):
    from_flux = objects.claim()
    from_flux["metadata"]["labels"] = {"helm.toolkit.fluxcd.io/name": "db"}
    flux, k3s = installed(bare, [from_flux]), bare.app()
    k3s.install(None, "--labels", "helmcharts.helm.cattle.io/configHash=a")
    HelmChart(k3s, failurePolicy="abort", targetNamespace="elsewhere")
    assert [each["rule"] for each in (*findings(flux), *findings(k3s))] == ["release-orphaned"] * 2
    HelmRelease(flux)
    assert findings(flux) == []


def test_a_missing_permission_or_a_damaged_record_is_never_an_all_clear(bare):
    app = installed(bare)
    HelmRelease(app).apply(releaseName="other")
    managers_only = bare.as_user("managers-only", READ | {"apiGroups": ["helm.toolkit.fluxcd.io"]})
    report = bare.json("scan", "-n", app.namespace, env=managers_only, exit_code=1)
    assert [(each["rule"], each["atStake"]) for each in report["findings"]] == [("release-name-changed", None)]
    assert report["inventory"] == []
    assert any('cannot list resource "secrets"' in gap["message"] for gap in report["unread"])

    result = bare.cli("scan", env=bare.as_user("nothing"), exit_code=2)
    assert "This report is partial" in result.stdout
    assert "no all-clear" in result.stderr

    damaged = installed(bare)
    damaged.kubectl("patch", "secret", "sh.helm.release.v1.db.v1", "-p", '{"data": {"release": "AAAA"}}')
    assert "cannot read Helm record" in bare.cli("scan", "-n", damaged.namespace, exit_code=2).stdout
    damaged.kubectl("delete", "secret", "sh.helm.release.v1.db.v1")


def test_an_unreachable_cluster_among_several_gives_a_partial_report(bare, tmp_path):
    config = bare.sandbox.kubeconfig.read_text().replace('"bare"', '"gone"')
    (tmp_path / "gone").write_text(config.replace(bare.sandbox.url, f"https://127.0.0.1:{free_port()}"))
    both = {"KUBECONFIG": f"{bare.sandbox.kubeconfig}:{tmp_path / 'gone'}"}
    result = bare.cli("scan", "--all-contexts", "--fail-on", "never", "-o", "json", env=both, exit_code=2)
    report = json.loads(result.stdout)
    assert report["releases"] > 0
    assert [gap["cluster"] for gap in report["unread"]] == ["gone"]
    assert "[2/2]" in result.stderr
