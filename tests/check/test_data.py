"""What a change does to data: claims beside a release, and what its chart renders."""

import json

import pytest

from tests.check.support import (
    applier,
    chart_from,
    compare,
    git,
    labelled,
    obj,
    release,
    report,
    run,
    source,
    text,
    write,
)

FROM_GIT = chart_from("./chart", "GitRepository")
MOUNTING = {"persistence": {"existingClaim": "media"}}
PRUNED, DROPS, UNKNOWN = "no-change data-deleted", "upgrade upgrade-drops-data", "unknown unknown"


def claim(name="media", namespace="shop", **spec):
    return obj("v1", "PersistentVolumeClaim", name, namespace, spec={"storageClassName": "fast"} | spec)


def applied(*claims, values=MOUNTING, name="apps", **spec):
    return {"cluster/apps.yaml": applier(name, "./apps", **spec), "apps/all.yaml": [release(values=values), *claims]}


def k3s(*claims):
    return [obj("helm.cattle.io/v1", "HelmChart", "db", spec={"chart": "db", "valuesContent": text(MOUNTING)}), *claims]


BY_RELEASE = {"data": {"existingClaim": "{{ .Release.Name }}"}}
BY_VARIABLE = {"data": {"existingClaim": "${CLAIM}"}}
HINTED = {"pvc": {"existing": "media"}}
STORE = obj("v1", "Namespace", "store", None)
SPARED = labelled(claim(), {"kustomize.toolkit.fluxcd.io/prune": "disabled"})
CLAIMS = {
    "pruned": (applied(claim()), applied(), PRUNED),
    "renamed with its mount": (
        applied(claim()),
        applied(claim("films"), values={"persistence": {"existingClaim": "films"}}),
        "unknown unknown data-deleted",
    ),
    "named after the release": (applied(claim("db"), values=BY_RELEASE), applied(values=BY_RELEASE), PRUNED),
    "named by a variable": (applied(claim(), values=BY_VARIABLE), applied(values=BY_VARIABLE), PRUNED),
    "named like a StatefulSet's": (applied(claim("data-db-0")), applied(), PRUNED),
    "named in a HelmChart": (k3s(claim()), k3s(), PRUNED),
    "named under a key that may mean a claim": (applied(claim(), values=HINTED), applied(values=HINTED), PRUNED),
    "protected, in a Namespace that is deleted": (
        applied(claim(namespace="store"), labelled(STORE, {"helmhold.dev/protect": "always"})),
        applied(claim(namespace="store")),
        PRUNED,
    ),
    "mounted by no release": (applied(claim("other")), applied(), PRUNED),
    "mounted by none, and protected": (
        applied(labelled(claim("other"), {"helmhold.dev/protect": "always"})),
        applied(),
        PRUNED,
    ),
    "in another namespace": (applied(claim(namespace="store")), applied(), PRUNED),
    "spared": (applied(SPARED), applied(), "no-change"),
    "with no pruning": (applied(claim()), applied(prune=False), "no-change"),
    "its Kustomization is renamed": (
        applied(claim()),
        applied(claim(), name="all"),
        "reinstall manager-deleted data-deleted",
    ),
    "forced into another class": (applied(claim()), applied(claim(storageClassName="slow"), force=True), PRUNED),
    "not forced": (applied(claim()), applied(claim(storageClassName="slow")), "no-change"),
}


@pytest.mark.parametrize(("before", "after", "gist"), CLAIMS.values(), ids=CLAIMS)
def test_a_claim_beside_a_release(before, after, gist):
    found = compare(before, after)
    assert (found.gist, found.exit_code) == (gist, int("data-deleted" in gist))


def stateful_set(name="db", **spec):
    templates = [{"metadata": {"name": "data"}}]
    return obj("apps/v1", "StatefulSet", name, None, spec={"volumeClaimTemplates": templates} | spec)


def mounting(name):
    pod = {"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}}
    return obj("apps/v1", "Deployment", "web", None, spec={"template": pod})


def serving(volume, **mount):
    container = {"name": "web", "image": "web", "volumeMounts": [{"name": "data", "mountPath": "/data"} | mount]}
    pod = {"spec": {"containers": [container], "volumes": [{"name": "data"} | volume]}}
    return obj("apps/v1", "Deployment", "web", None, spec={"template": pod})


def prometheus(**spec):
    return obj("monitoring.coreos.com/v1", "Prometheus", "main", None, spec=spec)


def annotated(manifest, annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def switching(on, off=()):
    template = f"{{{{- if .Values.big }}}}\n{text(list(on))}{{{{- else }}}}\n{text(list(off))}\n{{{{- end }}}}\n"
    return {
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "db", "version": "1.0.0"},
        "chart/templates/a.yaml": template,
    }


def switched(files, **spec):
    return [files | {"db.yaml": release(chart=FROM_GIT, values={"big": big}, **spec)} for big in (True, False)]


DATA, CONFIG = claim("data", None), obj("v1", "ConfigMap", "settings", None)
WIPING = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
HOOK = annotated(DATA, {"helm.sh/hook": "pre-install,pre-upgrade"})
ORPHANED = {"deletionPolicy": "Orphan"}
MEDIA = {"persistentVolumeClaim": {"claimName": "media"}}
TEMPLATE = {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}
UPGRADES = {
    "a claim is dropped": ([DATA], [], DROPS),
    "a ConfigMap is dropped": ([DATA, CONFIG], [DATA], "upgrade"),
    "a kept claim is dropped": ([annotated(DATA, {"helm.sh/resource-policy": "keep"})], [], "upgrade"),
    "a database is dropped": ([obj("postgresql.cnpg.io/v1", "Cluster", "db", None)], [], DROPS),
    "a topic is dropped": ([obj("kafka.strimzi.io/v1", "KafkaTopic", "orders", None)], [], DROPS),
    "an orphaned bucket": ([obj("s3.aws.upbound.io/v1", "Bucket", "a", None, spec=ORPHANED)], [], "upgrade"),
    "a StatefulSet is renamed": ([stateful_set()], [stateful_set("pg")], DROPS),
    "a StatefulSet scales down": ([stateful_set(replicas=3)], [stateful_set(replicas=1)], "upgrade"),
    "and deletes all claims": ([stateful_set(replicas=3, **WIPING)], [stateful_set(replicas=0, **WIPING)], DROPS),
    "a claim is no longer mounted": ([mounting("media")], [], "upgrade"),
    "a workload gets an emptyDir": ([serving(MEDIA)], [serving({"emptyDir": {}})], DROPS),
    "it mounts another folder": ([serving(MEDIA)], [serving(MEDIA, subPath="films")], DROPS),
    "it mounts the same read-only": ([serving(MEDIA)], [serving(MEDIA, readOnly=True)], "upgrade"),
    "an operator is no longer asked for a claim": ([prometheus(storage=TEMPLATE)], [prometheus()], DROPS),
    "a hook makes a mounted claim again": ([HOOK, mounting("data")], [HOOK, mounting("data")], DROPS),
    "a hook's scratch claim": ([HOOK], [HOOK], "upgrade"),
    "a release inside the chart goes": ([release("inner")], [], UNKNOWN),
    "a Kustomization inside it goes": ([applier("inner", "./inner")], [], UNKNOWN),
}


@pytest.mark.parametrize(("on", "off", "gist"), UPGRADES.values(), ids=UPGRADES)
def test_a_changed_value(install, on, off, gist):
    install("helm")
    found = compare(*switched(switching(on, off)))
    assert (found.gist, found.exit_code) == (gist, int(gist != "upgrade"))


def test_a_scale_down_that_leaves_a_replica_only_warns(install):
    install("helm")
    three, one = ([stateful_set(replicas=count, **WIPING)] for count in (3, 1))
    found = compare(*switched(switching(three, one)))
    assert (found.exit_code, [each["severity"] for each in found.findings]) == (0, ["warning"])
    assert "PersistentVolumeClaim data-db-2" in found.findings[0]["message"]
    assert compare(*switched(switching([*three, DATA], one))).exit_code == 1


def test_helm_4_and_a_chart_that_is_given(install, binaries):
    install(helm=binaries.helm(4))
    sides = (release(values={"big": big}) for big in (True, False))
    found = compare(*sides, "--chart", write(".", switching([stateful_set()])) + "/chart")
    assert found.gist == DROPS
    assert "leaves PersistentVolumeClaim data-db-0 behind" in found.findings[0]["message"]


def test_without_helm_only_a_chart_that_may_have_data_is_unknown():
    found = compare(*switched(switching([DATA])))
    assert (found.gist, "Helm is not installed" in found.text) == (UNKNOWN, True)
    assert compare(*switched(switching([release("inner")]))).gist == UNKNOWN
    assert compare(*switched(switching([CONFIG]))).gist == "upgrade"


def test_an_edited_template_drops_a_claim_and_only_that_file_is_named(install):
    install("helm")
    write(".", switched(switching([DATA]))[0])
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")
    write(".", switching([CONFIG]))
    assert report("--ref", "HEAD", "chart/templates/a.yaml").gist == DROPS


WITH_FILE = chart_from("./chart", "GitRepository", valuesFiles=["./envs/prod.yaml"])
BY_REFERENCE = release(chart=None, chartRef={"kind": "HelmChart", "name": "charts"})


@pytest.mark.parametrize("user", [release(chart=WITH_FILE), [BY_REFERENCE, source("HelmChart", **WITH_FILE["spec"])]])
def test_a_values_file_outside_the_chart_drops_a_claim(install, user):
    install("helm")
    sides = (switching([DATA]) | {"db.yaml": user, "envs/prod.yaml": {"big": big}} for big in (True, False))
    assert compare(*sides).gist == DROPS


def test_a_claim_that_depends_on_the_cluster_does_not_count_as_checked(install):
    install("helm")
    template = (
        f'{{{{ if and .Values.big (.Capabilities.APIVersions.Has "example.com/v1") }}}}\n{text(DATA)}{{{{ end }}}}'
    )
    result = run(*switched(switching([]) | {"chart/templates/a.yaml": template}))
    assert "The effect on data of 1 upgrade was not checked." in result.stdout


def test_a_post_renderer_drops_a_claim(install):
    install("helm")
    step = {"kustomize": {"patches": [{"patch": text(DATA | {"$patch": "delete"})}]}}
    sides = switched(switching([DATA, CONFIG]))[0], switched(switching([DATA, CONFIG]), postRenderers=[step])[0]
    assert compare(*sides).gist == UNKNOWN
    install("kustomize")
    assert compare(*sides).gist == DROPS


def test_only_the_chart_names_a_pruned_claim(install):
    install("helm")
    files = switched(switching([mounting("media")]))[0]
    assert compare(files | {"claim.yaml": claim()}, files).gist == PRUNED


def test_a_chart_that_fails_quotes_nothing(install):
    install("helm")
    files = switching([DATA]) | {"chart/templates/b.yaml": '{{ if not .Values.big }}{{ fail "hunter2" }}{{ end }}'}
    found = compare(*switched(files))
    assert (found.gist, "Helm fails" in found.text, "hunter2" in found.text) == (UNKNOWN, True, False)


def test_a_schema_does_not_make_helm_use_the_network(install, server):
    install("helm")
    files = switching([DATA]) | {"chart/values.schema.json": json.dumps({"$ref": f"{server.url}/schema"})}
    assert (compare(*switched(files)).gist, server.asked) == (DROPS, [])


def test_with_no_chart_storage_that_is_switched_off_is_unknown_and_an_ingress_is_not():
    def switch(values):
        return compare(release(), release(values=values)).gist

    assert switch({"primary": {"persistence": {"enabled": False}}}) == UNKNOWN
    assert switch({"ingress": {"enabled": False}}) == "upgrade"


@pytest.mark.parametrize(
    ("before", "after", "flags", "is_offered"),
    [
        ({}, {"releaseName": "pg"}, (), True),
        ({}, {"storageNamespace": "x"}, (), True),
        ({}, {"chart": chart_from("pg")}, (), True),
        ({"values": MOUNTING}, {"releaseName": "pg"}, (), True),
        ({"values": MOUNTING}, {"targetNamespace": "x"}, (), False),
        ({"kubeConfig": {"secretRef": {"name": "edge"}}}, {"releaseName": "pg"}, (), False),
        ({}, {"releaseName": "pg", "suspend": True}, (), False),
        ({}, {"releaseName": "pg"}, ("--flux-version", "2.1"), False),
        ({}, {"name": "pg"}, (), True),
        ({}, {"name": "pg", "chart": chart_from("pg")}, (), False),
    ],
)
def test_migrate_is_offered_where_it_applies(before, after, flags, is_offered):
    (finding,) = compare(release(**before), release(**before | after), *flags).findings
    assert ("`helmhold migrate`" in finding["fix"]) == is_offered


@pytest.mark.parametrize("output", ["table", "markdown", "github"])
def test_the_summary_counts_what_was_not_judged(output):
    before = [release(name) for name in "abc"]
    after = [release("a"), release("b", values={"port": 1}), release("c", releaseName="${NAME}")]
    result = run(before, after, "-o", output)
    assert result.exit_code == 1
    assert "1 no change. 1 could not be judged. The effect on data of 1 upgrade was not checked." in result.stdout


def test_json_counts_them_too(install):
    install("helm")
    before, after = switched(switching([CONFIG]))
    broken = {"x/kustomization.yaml": {"resources": ["typo.yaml"]}}
    printed = json.loads(run(before, after | broken, "-o", "json").stdout)
    assert (printed["unjudged"], printed["unrendered"]) == (1, 0)
