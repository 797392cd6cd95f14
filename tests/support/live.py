"""Objects as an API server would return them, for the tables of the plans."""

import base64
from datetime import timedelta

from helmhold.model.keys import ObjectKey
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.volumes.life import Keeper, keep_patch
from helmhold.writing.bodies import helm_ownership
from tests.support import objects
from tests.support.builders import NOW

KEEPER = Keeper(timedelta(hours=1), "admin")


def live(obj, uid=None, namespace="shop"):
    metadata = {"uid": uid or obj["metadata"].get("uid") or obj["metadata"]["name"], "resourceVersion": "7"}
    return merged(obj, {"metadata": metadata | ({"namespace": namespace} if namespace else {})})


def by_key(*found):
    return {ObjectKey.of(obj): obj for obj in found}


def terminating(obj):
    return merged(obj, {"metadata": {"deletionTimestamp": "2026-03-01T12:00:00Z"}})


def owned(obj, release):
    return merged(obj, {"metadata": helm_ownership(release, "shop")})


def claim(name="data", volume="disk", uid=None):
    if not volume:
        return live(objects.claim(name), uid)
    return live(objects.claim(name, volumeName=volume), uid) | {"status": {"phase": "Bound"}}


def volume(of, phase="Bound", reclaim="Delete", name=None):
    reference = {field: of["metadata"][field] for field in ("name", "namespace", "uid")}
    made = live(objects.volume(name or of["spec"]["volumeName"], reclaim), namespace=None)
    return merged(made, {"spec": {"claimRef": reference}, "status": {"phase": phase}})


def kept(of, phase="Released", keeper=KEEPER):
    found = volume(of, phase)
    return apply_merge_patch(found, keep_patch(found, of, keeper, NOW))


def secret(name="password", uid=None, **values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return live(objects.obj("v1", "Secret", name, data=data), uid)


def helm_release(**spec):
    return live(objects.obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db", spec=spec))
