"""Data that no release's verdict shows: that of plain workloads, of operators, and of charts that are not at hand."""

import subprocess
from pathlib import Path

import pytest
import yaml

from helmhold.check.inputs.disk import DiskTree
from helmhold.check.kustomize.modelled import Builder
from helmhold.check.manifests.files import Files
from helmhold.model.keys import ObjectKey
from tests.check.support import chart_from, compare, obj, release, source, text, write
from tests.check.test_argocd import application, parent
from tests.check.test_data import CONFIG, DATA, FROM_GIT, annotated, claim, stateful_set
from tests.check.test_what_fails import (
    OFF,
    ON,
    OWN,
    SPARED,
    STORE,
    WEB,
    assert_graded,
    bucket,
    cases,
    chart,
    database,
    flux,
    from_folder,
    k3s,
    sized,
    stored,
)


def pod(volume="media", image="app:1", env=(), **mount):
    backing = {"persistentVolumeClaim": {"claimName": volume}} if volume else {"emptyDir": {}}
    mounts = [{"name": "data", "mountPath": "/data"} | mount]
    container = {"name": "app", "image": image, "volumeMounts": mounts, "env": list(env)}
    return {"template": {"spec": {"containers": [container], "volumes": [{"name": "data"} | backing]}}}


def workload(name="app", kind="Deployment", namespace="shop", **changes):
    return obj("apps/v1", kind, name, namespace, spec=pod(**changes))


def patch(**spec):
    return obj("apps/v1", "Deployment", "app", spec={"template": {"spec": spec}})


def overlaid(*patches, base=None, **fields):
    steps = {"resources": ["all.yaml"], "patches": [{"patch": text(each)} for each in patches]}
    return flux(base or workload(), claim()) | {"apps/kustomization.yaml": steps | fields}


def synced(*objects):
    return parent() | {"apps/all.yaml": [CONFIG, *objects], "web.yaml": WEB}


def scaled(replicas):
    return stateful_set(replicas=replicas, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})


def directory(path):
    return [{"name": "PGDATA", "value": path}]


MOUNTS = patch(
    volumes=[{"name": "files", "persistentVolumeClaim": {"claimName": "media"}}],
    containers=[{"name": "app", "volumeMounts": [{"name": "files", "mountPath": "/files"}]}],
)
SIDECAR = patch(containers=[{"name": "proxy", "image": "proxy"}], volumes=[{"name": "tmp", "emptyDir": {}}])
LOST = "data-deleted!"
WORKLOADS = {
    "its claim becomes an emptyDir": (flux(workload(), claim()), flux(workload(volume=None), claim()), LOST),
    "under Argo CD": (synced(workload(), claim()), synced(workload(volume=None), claim()), LOST),
    "with no release anywhere": (workload(), workload(volume="films"), LOST),
    "a DaemonSet": (flux(workload(kind="DaemonSet")), flux(workload(kind="DaemonSet", volume=None)), LOST),
    "a StatefulSet mounts another folder": (
        flux(stateful_set(**pod(volume=None))),
        flux(stateful_set(**pod(volume=None, subPath="a"))),
        LOST,
    ),
    "another path": (flux(workload()), flux(workload(mountPath="/srv")), LOST),
    "which the program is told": (
        flux(workload(env=directory("/data"))),
        flux(workload(env=directory("/srv"), mountPath="/srv")),
        "",
    ),
    "an emoji": (flux(workload()), flux(workload(volume=None, env=[{"name": "A", "value": "\N{ROCKET}"}])), LOST),
    "a variable that nothing sets": (flux(workload()), flux(workload(volume="${CLAIM}")), "unknown!"),
    "a new image": (flux(workload()), flux(workload(image="app:2")), ""),
    "it is renamed": (flux(workload()), flux(workload("shop")), ""),
    "and loses the claim": (flux(workload()), flux(workload("shop", volume=None)), LOST),
    "it is removed, and the claim stays": (flux(workload(), claim()), flux(claim()), ""),
    "the claim is pruned too, which is said once": (flux(workload(), claim()), flux(workload(volume=None)), LOST),
    "the patch that mounted it goes": (
        overlaid(MOUNTS, base=workload(volume=None)),
        overlaid(base=workload(volume=None)),
        LOST,
    ),
    "a patch adds a sidecar": (overlaid(), overlaid(SIDECAR), ""),
    "its Namespace goes, with a claim made by hand": (flux(STORE, workload(namespace="store")), flux(), LOST),
    "or with no claim": (flux(STORE, workload(namespace="store", volume=None)), flux(), ""),
    "a Namespace whose contents are in no file": (flux(STORE), flux(), LOST),
    "a spared one": (flux(annotated(STORE, SPARED)), flux(), ""),
    "a scale-down deletes the last claim": (flux(scaled(1)), flux(scaled(0)), LOST),
    "or one of several": (flux(scaled(3)), flux(scaled(2)), "data-deleted"),
    "one that is not YAML stops nothing": (flux(), flux() | {"a.yaml": text(workload()) + "a: b: c"}, ""),
}


@cases(WORKLOADS)
def test_workloads_in_plain_manifests(before, after, graded):
    assert_graded(before, after, graded)


def test_a_workload_is_patched_and_renamed_as_the_real_kustomize_does(programs):
    deeper = patch(
        containers=[{"name": "app", "env": directory("/a"), "volumeMounts": [{"mountPath": "/data", "subPath": "a"}]}]
    )
    folder = Path(write("tree", overlaid(MOUNTS, SIDECAR, deeper, namePrefix="a-", nameSuffix="-z")))
    ours = Builder(Files(DiskTree(folder))).built("apps")
    real = subprocess.run((programs["kustomize"], "build", folder / "apps"), capture_output=True, check=True).stdout
    assert not ours.gaps
    assert {each.key: each.obj for each in ours.objects} == {ObjectKey.of(e): e for e in yaml.safe_load_all(real)}


def custom(kind="Postgres", **spec):
    return obj("platform.example.com/v1", kind, "orders", spec=spec)


def forced(size):
    return annotated(sized(size), {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"})


DEFINITION = obj(
    "apiextensions.crossplane.io/v1",
    "CompositeResourceDefinition",
    "xpostgres.platform.example.com",
    None,
    spec={"group": "platform.example.com", "names": {"kind": "XPostgres"}, "claimNames": {"kind": "Postgres"}},
)
TEMPLATE = {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}}
LARGER = {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}}
COMPOSITION = obj(
    "apiextensions.crossplane.io/v1",
    "Composition",
    "shop",
    None,
    spec={"compositeTypeRef": {"apiVersion": "platform.example.com/v1", "kind": "XShop"}},
)


def in_cluster(name):
    clusters = {f"clusters/{each}/web.yaml": WEB for each in ("prod", "dev")}
    return clusters | {f"clusters/{name}/db.yaml": obj("example.com/v1", "SQLInstance", "db")}


KEY_VAULT = obj("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass", "a", spec={"parameters": {"a": "b"}})
CUSTOM = {
    "what may be a claim moves to another cluster": (in_cluster("prod"), in_cluster("dev"), "unknown!"),
    "a driver's parameters are no claim": (flux(KEY_VAULT), flux(), ""),
    "a queue of jobs has no data": (flux(obj("kueue.x-k8s.io/v1beta1", "LocalQueue", "a")), flux(), ""),
    "a Crossplane claim, told by its fields": (flux(custom(compositionRef={"name": "aws"})), flux(), LOST),
    "or by its definition": (flux(DEFINITION, custom()), flux(DEFINITION), LOST),
    "with no definition, by its kind": (flux(custom("PostgreSQLInstance")), flux(), "unknown!"),
    "by its parameters": (flux(custom("Shop", parameters={"tier": "gold"})), flux(), "unknown!"),
    "or by a Composition for its group": (flux(COMPOSITION, custom("Shop")), flux(COMPOSITION), "unknown!"),
    "unless it is spared": (flux(annotated(custom("XDatabase"), SPARED)), flux(), ""),
    "or only edited": (flux(custom(parameters={"a": 1})), flux(custom(parameters={"a": 2})), ""),
    "a kind that only refers to a database": (flux(custom("DatabaseUser")), flux(), ""),
    "a claim template that is forced to grow": (
        flux(custom(storage=TEMPLATE)),
        flux(custom(storage=LARGER), force=True),
        "unknown!",
    ),
    "the definition itself": (flux(DEFINITION), flux(), LOST),
    "a managed resource of any group": (flux(custom(forProvider={})), flux(), LOST),
    "an orphaned one": (flux(custom(forProvider={}, deletionPolicy="Orphan")), flux(), ""),
    "any other kind": (flux(DEFINITION, custom("Widget", size=1)), flux(DEFINITION), ""),
    "one with a claim template": (flux(custom(storage=TEMPLATE)), flux(), LOST),
    "which it drops": (flux(custom(storage=TEMPLATE)), flux(custom()), LOST),
    "one that only names a claim": (flux(custom("Backup", sources=[{"pvc": {"name": "media"}}])), flux(), ""),
    "a policy that speaks of one": (flux(obj("kyverno.io/v1", "Policy", "a", spec={"rules": [TEMPLATE]})), flux(), ""),
    "one that keeps its template": (flux(custom(storage=TEMPLATE)), flux(custom(storage=TEMPLATE, replicas=2)), ""),
    "a database inside another object": (flux(custom(resources=[bucket()])), flux(custom(resources=[])), "unknown!"),
    "or in a template": (flux() | {"db.yaml": text(database()).replace("20Gi", "{{ a }}")}, flux(), "unknown!"),
    "Argo CD is told to force a smaller claim": (synced(forced("2Gi")), synced(forced("1Gi")), LOST),
}


@cases(CUSTOM)
def test_custom_resources(before, after, graded):
    assert_graded(before, after, graded)


def test_the_kinds_that_a_policy_adds():
    Path("policy.yaml").write_text("dataKinds: [platform.example.com/Ledger]")
    assert compare(flux(custom("Ledger")), flux()).graded == ""
    assert compare(flux(custom("Ledger")), flux(), "--policy", "policy.yaml").graded == LOST


def moved(path, **files):
    return flux() | files | {"apps/db.yaml": release()}, flux() | files | {path: release()}


PUT_AWAY = {
    "under a pattern that was there": (*moved("apps/off/db.yaml", **{".sourceignore": "off/"}), "unknown!"),
    "under one of Flux's own": (*moved("apps/cloudbuild.yaml"), "unknown!"),
    "into an archive": ({"apps/db.yaml": release()}, {"archive/db.yaml": release()}, "unknown!"),
    "and out of it": ({"archive/db.yaml": release()}, {"apps/db.yaml": release()}, ""),
    "below what an Application reads": (
        synced() | {"apps/db.yaml": application()},
        synced() | {"apps/later/db.yaml": application()},
        "manager-deleted!",
    ),
}


@cases(PUT_AWAY)
def test_a_file_that_is_put_away(before, after, graded):
    assert_graded(before, after, graded)


def mounted(**mount):
    return stored(data={"existingClaim": "db", "globalMounts": [{"path": "/data"} | mount]})


VALUES = {
    "persistence is switched by a variable": (*({"persistence": {"enabled": v}} for v in (True, "${A}")), "unknown!"),
    "it is disabled": ({}, {"persistence": {"disabled": True}}, "unknown!"),
    "in one word": ({}, {"disablePersistence": True}, "unknown!"),
    "storage that is on by default goes off": ({}, {"server": {"dataStorage": {"enabled": False}}}, "unknown!"),
    "a switch for storage is left out": ({"useStatefulSet": True}, {}, "unknown!"),
    "the workload's kind is left out": ({"kind": "StatefulSet"}, {}, "unknown!"),
    "a claim's type is left out": ({"data": {"type": "pvc", "a": 1}}, {"data": {"a": 1}}, ""),
    "an architecture is first chosen": ({}, {"architecture": "replication"}, "unknown!"),
    "a gateway's database goes off": (*({"gateway": {"mysql": {"enabled": v}}} for v in (True, False)), "unknown!"),
    "an action on data goes off": ({"sendUsageData": True}, {"sendUsageData": False}, "not-rendered"),
    "the init container for permissions goes off": ({}, {"volumePermissions": {"enabled": False}}, ""),
    "a database further down": ({"app": {"postgresql": ON}}, {"app": {"postgresql": OFF}}, "unknown!"),
    "a switch with another name": ({"pvc": {"create": True}}, {"pvc": {"create": False}}, "unknown!"),
    "a bare switch": ({"persistence": True}, {"persistence": False}, "unknown!"),
    "the CRDs": ({"installCRDs": True}, {"installCRDs": False}, "unknown!"),
    "storage with another name": ({"server": {"dataStorage": ON}}, {"server": {"dataStorage": OFF}}, "unknown!"),
    "any name with a disk's size": (
        {"a": {"b": ON | {"size": "5Gi"}}},
        {"a": {"b": OFF | {"size": "5Gi"}}},
        "unknown!",
    ),
    "but not that of scratch space": ({"a": {"shm": {"size": "5Gi"}}}, {"a": {}}, ""),
    "a switch whose last word is about data": ({"keepData": True}, {"keepData": False}, "unknown!"),
    "or only ends like one": ({"a": {"metadata": True}}, {"a": {"metadata": False}}, "not-rendered"),
    "a switch for forgetting": ({}, {"server": {"inMemory": True}}, "unknown!"),
    "another kind of workload": ({"a": "StatefulSet"}, {"a": "Deployment"}, "unknown!"),
    "another layout": ({"architecture": "standalone"}, {"architecture": "replication"}, "unknown!"),
    "another word for the same": ({"type": "pvc"}, {"type": "persistentVolumeClaim"}, ""),
    "a switch that says nothing": ({"big": True}, {"big": False}, "not-rendered"),
    "a database's metrics": ({"metrics": {"redis": ON}}, {"metrics": {"redis": OFF}}, ""),
    "an object in the values": ({"extraObjects": [bucket()]}, {"extraObjects": []}, "unknown!"),
    "a nested mount's path": (mounted(), mounted(path="/srv"), "unknown!"),
    "its folder": (mounted(subPath="a"), mounted(subPath="b"), "unknown!"),
    "a sidecar's mount goes": (
        stored(data=OWN | {"mounts": [{"path": "/a"}, {"path": "/b"}]}),
        stored(data=OWN | {"mounts": [{"path": "/a"}]}),
        "",
    ),
    "anything else about it": (mounted(), mounted(readOnly=False), ""),
}


@cases(VALUES)
def test_values_with_no_chart(before, after, graded):
    assert_graded(release(values=before), release(values=after), graded)


def test_a_null_takes_away_the_default_of_a_switch_for_storage():
    after = release()
    after["spec"]["values"] = {"persistence": {"enabled": None}}
    assert_graded(release(), after, "unknown!")


def post_rendered(body):
    return release(postRenderers=[{"kustomize": {"patches": [{"patch": text(body | {"$patch": "delete"})}]}}])


def from_secret(values):
    secret = obj("v1", "Secret", "values", stringData={"a": text(values)})
    return [k3s(valuesSecrets=[{"name": "values", "keys": ["a"]}]), secret]


ELSEWHERE = {
    "a post-renderer deletes a claim": (release(), post_rendered(DATA), "unknown!"),
    "or a ConfigMap": (release(), post_rendered(CONFIG), ""),
    "a HelmChart's Secret": (from_secret(stored(**ON)), from_secret(stored(**OFF)), "unknown!"),
}


@cases(ELSEWHERE)
def test_what_else_helm_is_given(before, after, graded):
    assert_graded(before, after, graded)


def from_registry(version, values):
    named = release(chart=None, chartRef={"kind": "OCIRepository", "name": "charts"}, values=values)
    return [named, source("OCIRepository", url="oci://example.com/db", ref={"tag": version})]


def as_dependency(version, values):
    files = from_folder({"pg": values}, "pg")
    files["db/Chart.yaml"]["dependencies"][0]["version"] = version
    return files


VERSIONED = {
    "Flux": lambda version, values: release(chart=chart_from("db", version=version), values=values),
    "Flux with an OCIRepository": from_registry,
    "Argo CD": lambda version, values: application(
        source={"targetRevision": version, "helm": {"valuesObject": values}}
    ),
    "k3s": lambda version, values: k3s(version=version, valuesContent=text(values)),
    "a dependency": as_dependency,
}


@pytest.mark.parametrize("manager", VERSIONED.values(), ids=VERSIONED)
@pytest.mark.parametrize(
    ("version", "values", "status"),
    [("2.0.0", stored(**OWN), 1), ("1.10.0", stored(**OWN), 0), ("2.0.0", stored(existingClaim="db"), 0)],
)
def test_a_major_version_of_a_chart_that_makes_a_claim(manager, version, values, status):
    assert compare(manager("1.9.0", values), manager(version, values)).exit_code == status


@pytest.mark.parametrize("manager", VERSIONED.values(), ids=VERSIONED)
def test_any_other_version_says_that_the_claim_was_not_checked(manager):
    before, after = (manager(version, stored(**OWN)) for version in ("1.9.0", "1.9.1"))
    assert compare(before, after).graded == ("unknown" if manager is as_dependency else "not-rendered")
    assert compare(before, after, "--fail-on", "warning").exit_code == 1
    assert "not-rendered" not in compare(manager("1.9.0", {}), manager("1.9.1", {})).rules


def with_key(expression, value):
    secret = text(obj("v1", "Secret", "db", stringData={"key": "KEY"})).replace(
        "KEY", f"{{{{ {expression} | quote }}}}"
    )
    user = workload(env=[{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "db", "key": "key"}}}])
    return chart("chart", {}, secret=secret, app=user) | {"db.yaml": release(chart=FROM_GIT, values={"key": value})}


@pytest.mark.parametrize(
    ("expression", "graded"),
    [
        ("randAlphaNum 32", "upgrade-drops-data!"),
        (".Values.key", ""),
        ('(lookup "v1" "Secret" "shop" "db").key | default (randAlphaNum 32)', ""),
    ],
)
def test_a_chart_that_draws_a_new_key(install, expression, graded):
    install("helm")
    assert_graded(with_key(expression, "kQ3vX9zL0pW7"), with_key(expression, "Zr8mB2nT5yHc"), graded)
