import pytest

from helmhold.managers.flux import Flux
from helmhold.managers.flux.kustomization import Kustomization, has_stopped_pruning
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from tests.support import objects
from tests.support.table import situations

GROUP = "kustomize.toolkit.fluxcd.io"
CLAIM = objects.within("shop", objects.claim())
LISTING_IT = {
    "conditions": [{"type": "Ready", "status": "True"}],
    "inventory": {"entries": [{"id": "shop_data__PersistentVolumeClaim"}]},
}


@pytest.mark.parametrize(
    ("account", "was_its_prune"),
    [("flux-system:kustomize-controller", True), ("shop:deployer", True), ("shop:ci", False), ("ci:deployer", False)],
)
def test_only_a_kustomizations_own_delete_is_withdrawn_by_its_inventory(account, was_its_prune):
    spec = {"serviceAccountName": "deployer"}
    applier = objects.obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec=spec, status=LISTING_IT)
    found = has_stopped_pruning(objects.within("shop", applier), CLAIM, f"system:serviceaccount:{account}")
    assert found is was_its_prune


def kustomization(**spec):
    made = objects.obj(f"{GROUP}/v1", "Kustomization", "apps", spec=spec, status=LISTING_IT)
    return merged(objects.within("shop", made), {"metadata": {"finalizers": ["finalizers.fluxcd.io"]}})


@situations(
    "obj, prunes",
    {
        "it prunes": (kustomization(prune=True), True),
        "it does not": (kustomization(prune=False), False),
        "the default policy, spelt out": (kustomization(prune=False, deletionPolicy="MirrorPrune"), False),
        "it deletes all the same": (kustomization(prune=False, deletionPolicy="Delete"), True),
        "that, and waits": (kustomization(prune=False, deletionPolicy="WaitForTermination"), True),
        "it orphans": (kustomization(prune=True, deletionPolicy="Orphan"), False),
        "it is suspended": (kustomization(deletionPolicy="Delete", suspend=True), False),
        "it has no finalizer": (kustomization(prune=True) | {"metadata": {"name": "apps"}}, False),
        "it has applied nothing": (kustomization(prune=True) | {"status": {}}, False),
    },
)
def test_whether_its_deletion_prunes(obj, prunes):
    assert Kustomization().listed_for_deletion(obj) == ([ObjectKey.of(CLAIM)] if prunes else [])


@situations(
    "metadata, is_deleted",
    {
        "it has the labels": ({}, True),
        "it has moved to another Kustomization": ({"labels": {f"{GROUP}/name": "other"}}, False),
        "an annotation turns pruning off": ({"annotations": {f"{GROUP}/prune": "disabled"}}, False),
        "a label does, in another case": ({"labels": {f"{GROUP}/prune": "Disabled"}}, False),
        "it is not reconciled": ({"annotations": {f"{GROUP}/reconcile": "disabled"}}, False),
        "a value that means nothing": ({"annotations": {f"{GROUP}/prune": "false"}}, True),
        "a switch that only new versions obey": ({"annotations": {f"{GROUP}/ssa": "Ignore"}}, True),
    },
)
def test_which_of_its_objects_go(metadata, is_deleted):
    labelled = merged(CLAIM, {"metadata": {"labels": {f"{GROUP}/name": "apps", f"{GROUP}/namespace": "shop"}}})
    assert Kustomization().deletes(kustomization(prune=True), merged(labelled, {"metadata": metadata})) is is_deleted


def progress(step, reason="Progressing", revision="new"):
    condition = {"type": "Reconciling", "status": "True", "reason": reason, "message": f"{step} for revision"}
    return {"lastAttemptedRevision": revision, "conditions": [condition] if step else []}


def of_git(name, status, source="git", **spec):
    spec |= {"sourceRef": {"kind": "GitRepository", "name": source}}
    return objects.within("flux", objects.obj(f"{GROUP}/v1", "Kustomization", name, spec=spec, status=status))


APPLYING, DONE, BEHIND = progress("Detecting drift"), progress(""), progress("", revision="old")


@situations(
    ("own", "peers", "is_pruning", "expected"),
    {
        "it is applying": (APPLYING, [], False, True),
        "it has got to its prunes": (APPLYING, [], True, False),
        "it checks health": (progress("Running health checks"), [], False, False),
        "it has failed": (progress("Detecting drift", "ProgressingWithRetry"), [], False, False),
        "it is done": (DONE, [of_git("b", DONE)], False, False),
        "another applies the commit": (DONE, [of_git("b", APPLYING)], True, True),
        "another has not begun to": (DONE, [of_git("b", BEHIND)], True, True),
        "another is suspended": (DONE, [of_git("b", BEHIND, suspend=True)], False, False),
        "another has a source of its own": (DONE, [of_git("b", BEHIND, "other")], False, False),
    },
)
def test_whether_more_of_a_commit_is_on_its_way(own, peers, is_pruning, expected):
    applier = of_git("a", own)
    assert Flux().may_bring_intent(applier, lambda: [applier, *peers], is_pruning) is expected
