import pytest

from helmhold.managers.flux.kustomization import has_stopped_pruning
from tests.support import objects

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
