from helmhold.charts.chart import read_chart_files
from helmhold.charts.toggles import recorded
from helmhold.charts.values import Values
from helmhold.managers.flux import source_is_current
from helmhold.managers.flux.preview import foreseen
from helmhold.managers.flux.subchart_findings import subchart_findings
from helmhold.managers.flux.values import flux_values
from helmhold.model.manifest import Manifest
from helmhold.model.record import Record
from tests.support import objects
from tests.support.subcharts import chart, dependency, shop
from tests.support.table import situations

TOGGLED, UNKNOWN = "subchart-toggled", "unknown"
UNSEEN = {"valuesFrom": [{"kind": "Secret", "name": "private"}]}
CLAIM = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: data\n"
KEEP = "  annotations:\n    helm.sh/resource-policy: keep\n"


def switch(name, enabled):
    return {"values": {name: {"enabled": enabled}, "password": objects.SECRET_VALUE}}


def release(spec):
    return {"metadata": {"name": "db", "namespace": "shop"}, "spec": spec}


def findings(before, after, old=None, new=None, flux=None, **options):
    charts = [read_chart_files(files) for files in (old or shop(), new or old or shop())]
    was = flux_values(release(before), lambda _: None)
    now = flux_values(release(after), lambda _: None, was)
    found = subchart_findings(charts[0], was, charts[1], now, release(after), flux, **options)
    assert objects.SECRET_VALUE not in str(found)
    return found


OFF = switch("operator", False)


@situations(
    ("before", "after", "rule", "severity", "text"),
    {
        "on": (OFF, switch("operator", True), TOGGLED, "warning", "install its CRDs: widgets.example.com."),
        "the switch is removed": (OFF, {}, TOGGLED, "warning", "operator.enabled: false is no longer set"),
        "the switch is quoted": (OFF, switch("operator", "false"), TOGGLED, "warning", "no longer holds a boolean"),
        "CRDs are skipped": (OFF, {"upgrade": {"crds": "Skip"}}, TOGGLED, "warning", "are not installed"),
        "skipCRDs is ignored": (OFF, {"install": {"skipCRDs": True}}, TOGGLED, "warning", "will install"),
        "off": ({}, OFF, TOGGLED, "warning", "CRDs stay behind, with their custom resources: widgets.example.com"),
        "off, with data": (
            {},
            switch("store", False),
            TOGGLED,
            "critical",
            "data: PersistentVolumeClaim (store/templates/store-data.yaml)",
        ),
        "a variable": (
            {},
            switch("store", "${STORE}"),
            UNKNOWN,
            "warning",
            "variable STORE. Switching it off would delete",
        ),
        "left to an unseen source": (OFF | UNSEEN, UNSEEN, UNKNOWN, "warning", "Secret shop/private"),
        "preserved": (OFF, {"upgrade": {"preserveValues": True}}, TOGGLED, "warning", "only by a preserved value"),
    },
)
def test_a_change_of_values(before, after, rule, severity, text):
    (found,) = findings(before, after)
    assert (found.rule, found.severity, found.namespace, found.release) == (rule, severity, "shop", "db")
    assert text in found.message


@situations(
    ("before", "after"),
    {
        "another value": (OFF, {"values": OFF["values"] | {"replicas": 2}}),
        "the default is spelt out": ({}, switch("operator", True)),
        "an unseen source that stays": (UNSEEN, UNSEEN | {"values": {"replicas": 2}}),
        "preserved, with CRDs skipped": (OFF, {"upgrade": {"preserveValues": True, "crds": "Skip"}}),
    },
)
def test_nothing_is_switched(before, after):
    assert findings(before, after) == []


def test_a_new_default_beneath_an_unseen_source_is_unknown():
    assert [each.rule for each in findings(UNSEEN, UNSEEN, shop(default=False), shop())] == [UNKNOWN]
    assert "true by the chart's default" in findings({}, {}, shop(default=False), shop())[0].message


def test_old_flux_applies_the_crds_of_a_disabled_subchart():
    def severities(flux, spec=OFF):
        return [each.severity for each in findings(spec, spec, shop("old.io"), shop("new.io"), flux)]

    assert [severities(flux) for flux in ((2, 4), None, (2, 5))] == [["warning"], ["info"], []]
    assert severities((2, 4), OFF | {"upgrade": {"crds": "Skip"}}) == []
    (found,) = subchart_findings(None, None, read_chart_files(shop()), Values(OFF["values"]), release(OFF), (2, 4))
    assert "anyway: widgets.example.com" in found.message


def test_a_dependency_that_is_not_vendored_is_never_safe():
    bare = chart(dependencies=[dependency("store")])
    assert [each.rule for each in findings({}, {"values": {"a": 1}}, bare)] == [UNKNOWN]
    assert [each.rule for each in findings(switch("store", True), switch("store", False), bare)] == [TOGGLED, UNKNOWN]


def test_values_files_replace_the_defaults():
    files = shop() | {"lean.yaml": b"store: {enabled: false}"}
    spec = {"chart": "./deploy/db", "sourceRef": {"kind": "GitRepository"}}
    lean, outside = (
        {"chart": {"spec": spec | {"valuesFiles": [name]}}} for name in ("./deploy/db/lean.yaml", "lean.yaml")
    )
    assert [each.severity for each in findings({}, lean, files)] == ["critical"]
    assert {each.rule for each in findings({}, outside, files)} == {UNKNOWN}


@situations(
    ("template", "severity"),
    {
        "kept": (CLAIM + KEEP, "warning"),
        "kept, in a conditional template": ("{{- if .Values.a }}\n" + CLAIM + KEEP + "{{- end }}", "warning"),
        "kept only on request": (CLAIM + "{{- if .Values.keep }}\n" + KEEP + "{{- end }}", "critical"),
        "a CRD": ("kind: CustomResourceDefinition\nspec:\n  names:\n    kind: Widget", "critical"),
        "a set that keeps its claims": (
            "kind: StatefulSet\nspec:\n  claims:\n    kind: PersistentVolumeClaim",
            "warning",
        ),
        "a set that does not": ("kind: StatefulSet\nspec:\n  whenDeleted: Delete", "critical"),
        "a computed kind": ('{{ include "common.all" . }}', "warning"),
    },
)
def test_a_nested_template_goes_with_its_parent(template, severity):
    store = chart(
        "store", dependencies=[dependency("disk")], subcharts=[chart("disk") | {"templates/a.yaml": template.encode()}]
    )
    (found,) = findings(
        {}, switch("pg", False), chart(dependencies=[dependency("store", alias="pg")], subcharts=[store])
    )
    assert found.severity == severity
    assert "pg/disk/templates/a.yaml" in found.message
    assert "may be conditional" in found.message


def manifest(*sources):
    return Manifest("".join(f"---\n# Source: db/{source}templates/a.yaml\n{CLAIM}" for source in sources), "shop")


def test_a_stored_manifest_makes_it_exact():
    (found,) = findings({}, switch("store", False), manifest=manifest("charts/store/"))
    assert found.message.endswith("Helm will delete data: PersistentVolumeClaim data.")
    assert findings({}, switch("store", False), manifest=manifest("")) == []
    (found,) = findings({}, switch("store", False), manifest=Manifest(CLAIM, "shop"))
    assert "may be conditional" in found.message


def test_an_object_that_helm_3_files_under_the_real_name_counts_for_the_alias():
    files = chart(dependencies=[dependency("store", alias="pg")], subcharts=[chart("store", subcharts=[chart("disk")])])
    (found,) = findings({}, switch("pg", False), files, manifest=manifest("charts/store/charts/disk/"))
    assert found.severity == "critical"


def record(subcharts, *sources, version="1"):
    return Record("shop", "db", version, None, None, manifest(*sources), manifest(), manifest(), subcharts)


@situations(
    ("old", "new", "expected"),
    {
        "off": (record({"a": "a.on"}, "charts/a/charts/b/"), record({}, ""), [(("a",), False)]),
        "nested": (record({"a": ""}, "charts/a/"), record({"a": ""}, "charts/a/charts/b/"), [(("a", "b"), True)]),
        "a new library chart": (record({}, ""), record({"common": ""}, "", version="2"), []),
        "comments begin to survive": (record({"a": ""}), record({"a": ""}, "charts/a/charts/b/"), []),
    },
)
def test_toggles_between_records(old, new, expected):
    assert recorded(old, new) == expected


def test_a_new_charts_default_is_foreseen_against_the_record():
    toggles = foreseen(release({}), read_chart_files(shop()), Values({}), record({"store": ""}), {}, ())
    assert [(each.path, each.on, each.crds) for each in toggles] == [(("operator",), True, ["widgets.example.com"])]


def test_the_artifact_of_an_earlier_version_is_not_used():
    source = {"metadata": {"generation": 1}, "spec": {"version": "1"}, "status": {"observedGeneration": 1}}
    wanted = (release({"chart": {"spec": {"version": version}}}) for version in "12")
    assert [source_is_current(each, source) for each in wanted] == [True, False]
