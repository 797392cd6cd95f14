"""Where Flux puts a release, and which edits make it uninstall."""

import re
from dataclasses import astuple

from helmhold.managers.flux import Flux
from helmhold.managers.flux.target import spec_target
from tests.support.objects import SECRET_VALUE
from tests.support.table import situations

STATUS = {
    "storageNamespace": "shop",
    "history": [
        {"name": "old", "namespace": "shop", "version": 1, "chartName": "old"},
        {"name": "db", "namespace": "shop", "version": 2, "chartName": "postgres"},
    ],
}


def chart(name, source="HelmRepository"):
    return {"chart": {"spec": {"chart": name, "sourceRef": {"kind": source, "name": "charts"}}}}


def helm_release(spec, status=None):
    identity = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}
    metadata = {"name": "db", "namespace": "shop"}
    return identity | {"metadata": metadata, "spec": chart("postgres") | spec, "status": status}


def rules(obj):
    return [risk.rule for risk in Flux().risks(obj, Flux().installed(obj), {})]


@situations(
    ("spec", "expected"),
    {
        "the defaults": ({}, ("shop", "shop", "db")),
        "a target namespace is a prefix": ({"targetNamespace": "data"}, ("shop", "data", "data-db")),
        "even its own namespace": ({"targetNamespace": "shop"}, ("shop", "shop", "shop-db")),
        "a release name has no prefix": ({"targetNamespace": "data", "releaseName": "x"}, ("shop", "data", "x")),
        "a storage namespace": ({"storageNamespace": "helm"}, ("helm", "shop", "db")),
        "53 characters": ({"releaseName": "a" * 53}, ("shop", "shop", "a" * 53)),
        "54 characters": ({"targetNamespace": "a" * 51}, ("shop", "a" * 51, "a" * 40 + "-5ac69acdb44f")),
    },
)
def test_storage_namespace_and_name(spec, expected):
    assert astuple(spec_target(helm_release(spec))) == expected


@situations(
    ("spec", "expected"),
    {
        "new values": ({"values": {"a": 1}}, []),
        "the defaults spelt out": ({"targetNamespace": "shop", "storageNamespace": "shop", "releaseName": "db"}, []),
        "only the namespace spelt out": ({"targetNamespace": "shop"}, ["release-name-changed"]),
        "a move": ({"targetNamespace": "data"}, ["release-namespace-changed"]),
        "storage is compared first": ({"storageNamespace": "a", "releaseName": "b"}, ["storage-namespace-changed"]),
        "another chart": (chart("mysql"), ["chart-name-changed"]),
        "the same chart under a path": (chart("library/postgres"), []),
        "a path in Git names no chart": (chart("./charts/db", "GitRepository"), []),
        "an in-place rename": (chart("mysql") | {"upgrade": {"chartNameChangeStrategy": "InPlaceUpdate"}}, []),
    },
)
def test_which_edits_uninstall(spec, expected):
    assert rules(helm_release(spec, STATUS)) == expected


def test_before_the_first_install_nothing_is_at_risk():
    assert rules(helm_release({"targetNamespace": "data"})) == []


def test_the_published_view_has_no_values_and_shows_the_same_risk():
    obj = helm_release({"releaseName": "x", "values": {"password": SECRET_VALUE}}, STATUS)
    obj["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": SECRET_VALUE}
    view = Flux().public_view(obj)
    assert SECRET_VALUE not in str(view)
    assert rules(view) == ["release-name-changed"]


def test_the_fix_for_a_dormant_mismatch_leaves_none_behind():
    moved = {"storageNamespace": "helm", "targetNamespace": "data"}
    obj = helm_release(moved, STATUS)
    (risk,) = Flux().risks(obj, Flux().installed(obj), {})
    advised = dict(re.findall(r"spec\.(\w+): (\w+)", risk.dormant_fix))
    assert advised == {"storageNamespace": "shop", "targetNamespace": "shop", "releaseName": "db"}
    assert rules(helm_release(moved | advised, STATUS)) == []
