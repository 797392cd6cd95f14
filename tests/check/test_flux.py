"""Verdicts on HelmReleases."""

import pytest

from tests.check.support import chart_from, compare, labelled, obj, release, source

NAMESPACE = obj("v1", "Namespace", "shop", None)
IN_PLACE = {"chartNameChangeStrategy": "InPlaceUpdate"}
FRAGILE = {"remediation": {"retries": 1, "strategy": "uninstall"}}
SPARED = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}
LONG = "x" * 60


def by_reference(kind):
    return release(chart=None, chartRef={"kind": kind, "name": "charts"})


def oci(url="oci://example.com/charts/db", tag="1"):
    return [by_reference("OCIRepository"), source("OCIRepository", url=url, ref={"tag": tag})]


def with_values(kind, data, **more):
    return [release(valuesFrom=[{"kind": kind, "name": "values"}]), obj("v1", kind, "values", data=data, **more)]


def encrypted(ciphertext):
    return with_values("Secret", {"values.yaml": f"ENC[AES256_GCM,data:{ciphertext}]"}, sops={"version": "3"})


CASES = {
    "nothing": (release(), release(), "no-change"),
    "interval": (release(), release(interval="1h"), "no-change"),
    "defaults spelled out": (release(), release(releaseName="db", storageNamespace="shop"), "no-change"),
    "version": (release(), release(chart=chart_from("db", version="2")), "upgrade"),
    "values": (release(), release(values={"port": 1}), "upgrade"),
    "post-renderers": (release(), release(postRenderers=[{"kustomize": {}}]), "upgrade"),
    "new": ([], release(), "install"),
    "storage namespace": (release(), release(storageNamespace="x"), "reinstall storage-namespace-changed"),
    "target namespace": (release(), release(targetNamespace="x"), "reinstall release-namespace-changed"),
    "own namespace as the target": (release(), release(targetNamespace="shop"), "reinstall release-name-changed"),
    "release name": (release(), release(releaseName="pg"), "reinstall release-name-changed"),
    "long names": (release(releaseName=LONG), release(releaseName=LONG + "y"), "reinstall release-name-changed"),
    "suspended retarget": (release(), release(releaseName="pg", suspend=True), "reinstall release-name-changed"),
    "chart name": (release(), release(chart=chart_from("pg")), "reinstall chart-name-changed"),
    "chart name in place": (release(), release(chart=chart_from("pg"), upgrade=IN_PLACE), "upgrade"),
    "another repository": (release(), release(chart={"spec": {"sourceRef": {"name": "mirror"}}}), "upgrade"),
    "unseen chart path": (
        release(chart=chart_from("a/db", "GitRepository")),
        release(chart=chart_from("b/db", "GitRepository")),
        "unknown unknown",
    ),
    "deleted": (release(), [], "uninstall manager-deleted"),
    "deleted while suspended": (release(suspend=True), [], "no-change release-orphaned"),
    "never pruned": (labelled(release(), SPARED), [], "no-change release-orphaned"),
    "renamed": (release(), release("pg"), "uninstall install manager-deleted"),
    "renamed over one release": (release(), release("pg", releaseName="db"), "reinstall install manager-deleted"),
    "renamed while suspended": (release(suspend=True), release("pg", releaseName="db"), "install no-change"),
    "moved to another namespace": (release(), release(namespace="x"), "uninstall install manager-deleted"),
    "namespace deleted": ([NAMESPACE, release()], release(), "uninstall namespace-deleted"),
    "namespace of a suspended one": ([NAMESPACE, release(suspend=True)], [], "uninstall namespace-deleted"),
    "namespace never pruned": ([labelled(NAMESPACE, SPARED), release()], release(), "no-change"),
    "another cluster": (release(), release(kubeConfig={"secretRef": {"name": "b"}}), "unknown release-orphaned"),
    "fragile upgrade": (
        release(upgrade=FRAGILE),
        release(upgrade=FRAGILE, values={"port": 1}),
        "upgrade uninstall-on-failure",
    ),
    "made fragile": (release(), release(upgrade=FRAGILE), "no-change uninstall-on-failure"),
    "fragile and untouched": (release(upgrade=FRAGILE), release(upgrade=FRAGILE), "no-change"),
    "OCI tag": (oci(), oci(tag="2"), "upgrade"),
    "OCI address": (oci(), oci("oci://example.com/charts/pg"), "unknown unknown"),
    "to chartRef at the same address": (
        [release(), source("HelmRepository", type="oci", url="oci://example.com/charts")],
        oci(),
        "upgrade",
    ),
    "HelmChart names another": (
        [by_reference("HelmChart"), source("HelmChart", **chart_from("db")["spec"])],
        [by_reference("HelmChart"), source("HelmChart", **chart_from("pg")["spec"])],
        "reinstall chart-name-changed",
    ),
    "values in a ConfigMap": (
        with_values("ConfigMap", {"values.yaml": "port: 1"}),
        with_values("ConfigMap", {"values.yaml": "port: 2"}),
        "upgrade",
    ),
    "an entry that is not used": (
        with_values("ConfigMap", {"values.yaml": "port: 1", "other": "a"}),
        with_values("ConfigMap", {"values.yaml": "port: 1", "other": "b"}),
        "no-change",
    ),
    "encrypted values": (encrypted("a"), encrypted("b"), "unknown unknown"),
    "encrypted and untouched": (encrypted("a"), encrypted("a"), "no-change"),
    "a switch of an unseen chart": (release(values={"redis": {"enabled": False}}), release(), "unknown unknown"),
    "a variable arrives": (release(), release(releaseName="${NAME}"), "unknown unknown"),
    "a variable leaves": (release(targetNamespace="${NS}"), release(targetNamespace="shop"), "unknown unknown"),
    "a variable names the chart": (release(), release(chart=chart_from("${CHART}")), "unknown unknown"),
    "a variable in a long name": (release(releaseName=LONG), release(releaseName=LONG + "${A}"), "unknown unknown"),
    "a variable names the object": (release(), release("${APP}"), "unknown install unknown"),
    "an untouched variable": (
        release(targetNamespace="${NS}", values={"host": "${HOST}"}),
        release(targetNamespace="${NS}", values={"host": "${HOST}", "port": 1}),
        "upgrade",
    ),
    "text around a variable": (
        release(releaseName="db-${ENV}"),
        release(releaseName="pg-${ENV}"),
        "reinstall release-name-changed",
    ),
    "a certain loss beside a variable": (
        release(),
        release(storageNamespace="${NS}", releaseName="pg"),
        "reinstall release-name-changed",
    ),
    "namespace set nowhere": (
        release(namespace=None, releaseName="db"),
        release(namespace=None, releaseName="db", targetNamespace="shop"),
        "unknown unknown",
    ),
    "namespace dropped": (release(), release(namespace=None), "unknown unknown"),
    "a patch with new values": (release(chart=None), release(chart=None, values={"port": 1}), "upgrade"),
    "a patch that names the release": (release(chart=None), release(chart=None, releaseName="pg"), "unknown unknown"),
    "a patch deleted": (release(chart=None), [], "unknown unknown"),
}


# Nothing in these points to a loss.
HARMLESS_DOUBTS = (
    "unseen chart path",
    "another cluster",
    "encrypted values",
    "a switch of an unseen chart",
)


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    before, after, gist = CASES[case]
    found = compare(before, after)
    assert found.gist == gist
    assert found.exit_code == int(
        found.verdicts[0] in ("reinstall", "uninstall", "unknown") and case not in HARMLESS_DOUBTS
    )


@pytest.mark.parametrize(
    ("case", "file", "line"),
    [
        ("storage namespace", "after", "storageNamespace: x"),
        ("own namespace as the target", "after", "targetNamespace: shop"),
        ("chart name", "after", "chart: pg"),
        ("HelmChart names another", "after", "chart: pg"),
        ("OCI tag", "after", "tag: '2'"),
        ("values in a ConfigMap", "after", "values.yaml: 'port: 2'"),
        ("renamed", "after", "name: pg"),
        ("namespace deleted", "before", "apiVersion: v1"),
    ],
)
def test_it_points_to_the_cause(case, file, line):
    assert compare(*CASES[case][:2]).line == (f"{file}/all.yaml", line)


@pytest.mark.parametrize(
    ("case", "version", "gist"),
    [
        ("chart name in place", "2.8", "reinstall chart-name-changed"),
        ("chart name in place", "v2.9.4", "upgrade"),
        ("release name", "2.1", "upgrade release-name-changed"),
    ],
)
def test_the_version_of_flux(case, version, gist):
    assert compare(*CASES[case][:2], "--flux-version", version).gist == gist
