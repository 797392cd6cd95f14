"""The copy of a deleted volume stands for the same disk."""

import pytest

from helmhold.model.base import created_at
from helmhold.model.kept import KeptVolume
from helmhold.model.names import DISK_CREATED
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.volumes.copies import copy_to_outlive, renewal
from helmhold.volumes.disks import disk_created_at
from helmhold.volumes.life import Evidence, next_volume_step
from helmhold.volumes.places import wipe_would_reach
from tests.volumes.test_places import HOUR, NOW, kept_for, nfs, step, volume

ORIGINAL = merged(kept_for("old", HOUR), {"metadata": {"uid": "1"}})


def stored_copy(original):
    return merged(copy_to_outlive(original), {"metadata": {"creationTimestamp": "2026-12-01T00:00:00Z"}})


def test_a_copy_is_as_old_as_its_disk():
    assert disk_created_at(stored_copy(ORIGINAL)) == disk_created_at(ORIGINAL) == created_at(ORIGINAL)


def test_a_copy_spares_the_volumes_that_its_original_did():
    around = volume("export", nfs("/export"), created="2026-06-01T00:00:00Z")
    assert wipe_would_reach(ORIGINAL, around)
    assert wipe_would_reach(stored_copy(ORIGINAL), around)


@pytest.mark.parametrize("text", ["", "last year", "2020-01-01", "2999-01-01T00:00:00Z"])
def test_a_damaged_note_makes_no_disk_younger_than_its_volume(text):
    edited = merged(ORIGINAL, {"metadata": {"annotations": {DISK_CREATED: text}}})
    assert disk_created_at(edited) == created_at(ORIGINAL)


def test_a_copy_has_no_deadline_while_its_claim_is_there():
    unstarted = apply_merge_patch(ORIGINAL, KeptVolume.of(ORIGINAL).annotating(until=None))
    copy, later = stored_copy(unstarted), NOW + 9 * HOUR
    assert next_volume_step(copy, Evidence(later, {"metadata": {"uid": "old"}})) is None
    assert KeptVolume.of(step(copy, later)).until == later + HOUR


def test_a_later_delete_gives_the_copy_its_own_terms():
    note = KeptVolume.of(ORIGINAL).annotating(kept_at=NOW + HOUR, seconds=7200, until=None)
    earlier, again = stored_copy(ORIGINAL), copy_to_outlive(apply_merge_patch(ORIGINAL, note))
    renewed = apply_merge_patch(earlier, renewal(earlier, again).patch)
    assert (KeptVolume.of(renewed).seconds, KeptVolume.of(renewed).until) == (7200, None)
    assert renewal(renewed, again) is None
    assert renewal(merged(earlier, {"spec": {"claimRef": {"uid": "rebound"}}}), again) is None


def test_a_copy_goes_without_its_disk_if_the_original_is_back_or_nothing_can_wipe_it():
    copy, later = stored_copy(ORIGINAL) | {"status": {"phase": "Released"}}, NOW + 2 * HOUR
    reinstalled = volume("old", {"csi": ORIGINAL["spec"]["csi"]})
    assert next_volume_step(copy, Evidence(later, None, [copy, reinstalled])).removes_object
    freed = step(step(copy, later), later + HOUR)
    assert next_volume_step(freed, Evidence(later)) is None
    assert next_volume_step(freed | {"status": {"phase": "Failed"}}, Evidence(later)).removes_object
