"""Which claim and Secret becomes which, from two manifests and with no cluster."""

import json

import pytest

from helmhold.migrate.outline import outline_of
from helmhold.migrate.plan import (
    PlanFacts,
    missing_from,
    names_to_be_taken,
    plan_migration,
    pods_in_the_way,
)
from helmhold.migrate.volumes import goes_with, secrets_at_risk
from helmhold.model.keys import CRD, Kind, ObjectKey
from helmhold.model.manifest import Manifest
from helmhold.model.patches import merged
from helmhold.model.record import Record
from helmhold.model.stakes import EVERY, DataObject, Tie
from helmhold.releases.ties import Link, Piece
from tests.support import disks, objects

DATABASE = Kind("example.com", "Database")


def outline(*manifests, namespace="shop", chart="db"):
    nothing = Manifest("", namespace)
    manifest = Manifest("\n---\n".join(map(json.dumps, manifests)), namespace)
    return outline_of(Record(namespace, chart, "1", None, None, manifest, nothing, nothing), lambda kind: kind != CRD)


def store(name, path="/data", component=None, template="disk"):
    made = disks.stateful_set(name, template=template)
    made["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": template, "mountPath": path}]
    return merged(made, {"metadata": {"labels": {"app.kubernetes.io/component": component}}}) if component else made


def secret(name, *keys, **more):
    return objects.obj("v1", "Secret", name, data=dict.fromkeys(keys, "c2VzYW1l"), **more)


def bound(name, tie=Tie.TEMPLATED, via=None):
    claim = merged(
        disks.claim(name), {"metadata": {"namespace": "shop", "uid": name}, "spec": {"volumeName": f"pv-{name}"}}
    )
    return Piece(claim, (Link(tie, via, cascades=via is not None),))


def plan(old, new, *data, keeps_identity=False, **volume):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]} | volume
    volumes = {f"pv-{piece.key.name}": {"spec": spec} for piece in data}
    return plan_migration(PlanFacts(old, new, keeps_identity, data, volumes, {DATABASE}))


def moves(found):
    assert not found.objections
    return {move.old.name: move.new.path for move in found.claims}


def test_every_replica_follows_its_stateful_set_into_another_namespace():
    found = plan(
        outline(store("db")), outline(store("orders"), namespace="new"), bound("disk-db-0"), bound("disk-db-7")
    )
    assert moves(found) == {"disk-db-0": "new/disk-orders-0", "disk-db-7": "new/disk-orders-7"}
    assert [key.name for key in names_to_be_taken(found)] == ["disk-orders-0", "disk-orders-7", "orders"]


def test_subcharts_are_told_apart_although_the_new_names_share_nothing_with_the_old():
    old = outline(store("a-postgres", "/pg"), store("a-redis", "/redis"))
    new = outline(store("cut-short-1f2e", "/redis"), store("overridden", "/pg", template="data"))
    assert moves(plan(old, new, bound("disk-a-postgres-0"), bound("disk-a-redis-0"))) == {
        "disk-a-postgres-0": "shop/data-overridden-0",
        "disk-a-redis-0": "shop/disk-cut-short-1f2e-0",
    }


def test_a_name_that_passes_from_one_part_to_another_does_not_mislead():
    old = outline(store("db", component="primary"), store("db-read", component="read"))
    new = outline(store("db-read", component="primary"), store("db-read-read", component="read"))
    found = plan(old, new, bound("disk-db-0"), bound("disk-db-read-0"))
    assert all(move.new != move.old for move in found.claims)
    assert "not clear" in found.objections[0]


def test_a_primary_and_its_read_replicas_are_told_apart_by_their_labels():
    old, new = (outline(store(f"{name}1", component="primary"), store(f"{name}2", component="read")) for name in "ab")
    found = plan(old, new, bound("disk-a2-0"), bound("disk-a1-0"))
    assert moves(found) == {"disk-a1-0": "shop/disk-b1-0", "disk-a2-0": "shop/disk-b2-0"}


@pytest.mark.parametrize(
    ("old", "new", "data", "why"),
    [
        ([store("a1"), store("a2")], [store("b1"), store("b2")], bound("disk-a1-0"), "not clear which claim"),
        ([store("a")], [objects.service()], bound("disk-a-0"), "would be dropped"),
        ([store("a", "/pg")], [store("b", "/mongo")], bound("disk-a-0"), "would be dropped"),
        ([store("a"), disks.claim("a-logs")], [store("b")], bound("a-logs", Tie.LISTED), "would be dropped"),
        ([disks.claim("a")], [store("b")], bound("a", Tie.LISTED), "which replica"),
        ([disks.claim("a")], [disks.claim("b", "2Gi")], bound("a", Tie.LISTED), "asks for 2Gi"),
        ([disks.mounting("mine")], [disks.mounting("other")], bound("mine", Tie.MOUNTED), "only mounts"),
        ([], [], bound("pg-1", Tie.OWNED, ObjectKey.at(DATABASE, "pg", "shop")), "would not take over"),
        ([], [], Piece(objects.obj("example.com/v1", "Database", "pg"), (Link(Tie.LISTED),)), "only claims"),
        ([], [], Piece({}, (), DataObject(key=ObjectKey.at(Kind("", "PersistentVolume"), EVERY))), "CSI driver"),
        ([secret("a1", "k"), secret("a2", "k")], [secret("b1", "k"), secret("b2", "k")], None, "which Secret"),
    ],
)
def test_it_declines(old, new, data, why):
    assert why in " ".join(plan(outline(*old), outline(*new), *filter(None, [data])).objections)


@pytest.mark.parametrize(
    ("claim", "volume", "why"),
    [
        ({"volumeMode": "Block"}, {}, "volumeMode Block, and volume pv-a has Filesystem"),
        ({}, {"volumeMode": "Block"}, "volumeMode Filesystem, and volume pv-a has Block"),
        ({"volumeMode": "Filesystem"}, {}, None),
        ({"volumeMode": "Block"}, {"volumeMode": "Block"}, None),
        ({"volumeAttributesClassName": "fast"}, {}, "volumeAttributesClassName fast, and volume pv-a has (none)"),
        ({}, {"volumeAttributesClassName": "fast"}, "volumeAttributesClassName (none), and volume pv-a has fast"),
        ({"volumeAttributesClassName": "fast"}, {"volumeAttributesClassName": "fast"}, None),
        ({"volumeAttributesClassName": ""}, {}, None),
        ({"accessModes": ["ReadWriteMany"]}, {}, "ReadWriteMany, which volume pv-a does not offer"),
        ({}, {"accessModes": ["ReadWriteMany", "ReadWriteOnce"]}, None),
    ],
)
def test_it_declines_a_claim_that_kubernetes_would_not_bind_to_the_volume(claim, volume, why):
    new = outline(merged(disks.claim("b"), {"spec": claim}))
    objections = plan(outline(disks.claim("a")), new, bound("a", Tie.LISTED), **volume).objections
    assert why in objections[0] if why else not objections


ENCRYPTED = {"driver": "driver.longhorn.io", "nodeStageSecretRef": {"name": "a-key", "namespace": "shop"}}


@pytest.mark.parametrize("keeps_identity", [False, True])
@pytest.mark.parametrize("new", [[secret("b-key", "key")], []], ids=["renamed", "dropped"])
def test_a_secret_that_a_volume_names_keeps_its_name(new, keeps_identity):
    old = outline(store("a"), secret("a-key", "key"))
    found = plan(old, outline(store("a"), *new), bound("disk-a-0"), keeps_identity=keeps_identity, csi=ENCRYPTED)
    assert (found.in_place, found.objections) == (False, ())
    assert [[key.name for key in keys] for keys in (found.remove, found.leave, found.volume_secrets)] == [
        ["a"],
        ["a-key"],
        ["a-key"],
    ]
    assert [move.new.name for move in found.secrets] == ["b-key"] * len(new)


def test_the_new_release_may_take_over_a_volumes_secret_only_with_its_values():
    old = outline(store("a"), secret("a-key", "key"))
    same, other = (outline(store("b"), secret("a-key", name)) for name in ("key", "token"))
    found = plan(old, same, bound("disk-a-0"), csi=ENCRYPTED)
    assert (found.objections, found.adopt) == ((), found.volume_secrets)
    assert "A volume needs Secret shop/a-key" in plan(old, other, bound("disk-a-0"), csi=ENCRYPTED).objections[0]


def test_a_secret_that_its_claim_owns_goes_with_that_claim():
    claim, other = bound("a").key, bound("b").key
    owner = {"metadata": {"namespace": "shop", "ownerReferences": [{"kind": claim.kind, "name": claim.name}]}}
    owned = merged(secret("a-key", "key"), owner)
    assert (goes_with(owned, [other, claim]), goes_with(owned, [other])) == (claim, None)


def test_secrets_are_matched_by_their_keys_and_a_certificate_is_not_carried_over():
    certificate = secret("tls", "tls.key", type="kubernetes.io/tls")
    old = outline(secret("a1", "password"), secret("a2", "token"), certificate)
    found = plan(old, outline(secret("b1", "token"), secret("b2", "password", "added"), certificate))
    assert [(move.old.name, move.new.name) for move in found.secrets] == [("a1", "b2"), ("a2", "b1")]
    assert "c2VzYW1l" not in json.dumps([old.to_json(), found.to_json()])


def test_crds_and_custom_resources_are_never_deleted():
    crd = objects.crd("example.com", "Widget")
    old, new = (outline(crd, objects.obj("example.com/v1", "Widget", name), store(name)) for name in "ab")
    found = plan(old, new, bound("disk-a-0"))
    assert [
        [key.kind for key in keys] for keys in (found.adopt, found.leave, found.remove, found.remove_on_failure)
    ] == [
        ["CustomResourceDefinition"],
        ["Widget"],
        ["StatefulSet"],
        ["StatefulSet"],
    ]


@pytest.mark.parametrize(
    ("new", "in_place"),
    [
        (store("db"), True),
        (store("db-fork"), False),
        (merged(store("db"), {"spec": {"selector": {"matchLabels": {"chart": "fork"}}}}), False),
    ],
    ids=["same names", "new names", "new selector"],
)
def test_a_new_chart_is_an_upgrade_only_where_an_upgrade_would_work(new, in_place):
    found = plan(outline(store("db")), outline(new, chart="fork"), bound("disk-db-0"), keeps_identity=True)
    assert (found.in_place, found.changes_chart, found.objections) == (in_place, True, ())


def test_another_application_at_the_same_path_does_not_get_the_data():
    old = outline(store("a-pg", "/pg"), store("a-redis", component="redis"))
    new = outline(store("b-pg", "/pg"), store("b-minio", component="minio"))
    assert "disk-a-redis-0" in plan(old, new, bound("disk-a-redis-0")).objections[0]


def test_it_declines_where_the_password_would_have_no_place():
    piece = bound("disk-a-0")
    piece = Piece(piece.obj, (Link(Tie.TEMPLATED, secrets=(ObjectKey.at(Kind("", "Secret"), "a", "shop"),)),))
    old, new = outline(store("a"), secret("a", "password")), outline(store("b"), secret("b", "postgres-password"))
    assert "which Secret" in plan(old, new, piece).objections[0]


def test_a_resource_of_a_crd_under_k8s_io_is_not_deleted_either():
    backup = objects.obj("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "nightly")
    assert plan(outline(backup), outline(backup)).remove == ()


def test_the_deployed_release_must_have_what_was_planned():
    planned = outline(store("b"), secret("b", "password"))
    found = plan(outline(store("a"), secret("a", "password")), planned, bound("disk-a-0"))
    assert missing_from(planned, found) == []
    assert [key.name for key in missing_from(outline(store("c"), secret("c", "password")), found)] == ["disk-b-0", "b"]


@pytest.mark.parametrize(
    ("owner", "blocks"),
    [(("StatefulSet", "a"), False), (("ReplicaSet", "web-7f9c"), False), (("Job", "a-backup"), True)],
)
def test_only_a_pod_that_would_stay_is_in_the_way(owner, blocks):
    found = plan(outline(store("a"), objects.deployment("web")), outline(store("b")), bound("disk-a-0"))
    pod = objects.obj("v1", "Pod", "pod", spec={"volumes": [{"persistentVolumeClaim": {"claimName": "disk-a-0"}}]})
    pod["metadata"] |= {"namespace": "shop", "ownerReferences": [dict(zip(("kind", "name"), owner, strict=True))]}
    assert bool(pods_in_the_way(found, [pod])) == blocks


def test_a_volumes_secret_must_not_go_with_the_old_namespace():
    key = ObjectKey.at(Kind("", "Secret"), "luks", "shop")
    assert "Keep that namespace" in next(secrets_at_risk([key], {"shop"}))
    assert not list(secrets_at_risk([key], {"other"}))
