"""We only ever delay a destruction: whatever happens to a volume, we free none that would have survived without us."""

from collections import Counter
from datetime import timedelta

import pytest

from helmhold.model.errors import BadInput
from helmhold.model.kept import KeptVolume
from helmhold.model.names import KEPT
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.policy import parse_policy
from helmhold.releases.reclaiming import disowning_policy_patch, owner_applied_retain, reclaim_policy
from helmhold.volumes.life import (
    Evidence,
    Keeper,
    keep_patch,
    next_volume_step,
    why_not_purged,
)
from tests.support import objects
from tests.support.builders import NOW
from tests.support.table import situations
from tests.volumes.world import World

SEEDS, MOVES = range(2500), 160


def play(**without):
    seen = Counter()
    for seed in SEEDS:
        world = World(seed, **without)
        try:
            world.play(MOVES)
        except AssertionError as error:
            raise AssertionError(f"with seed {seed}: {error}") from error
        seen += world.seen
    return seen


def test_no_order_of_stalls_kills_and_other_writers_loses_a_volume():
    seen = play()
    endings = {"back in use", "expired", "purged", "reserved", "put aside", "rescued"}
    assert set(seen) == endings | {"a stale write", "a delete that is admitted again"}
    assert min(seen.values()) >= 10, seen


@situations(
    ("without", "loss"),
    {
        "the touch of the claim": ({"touches": False}, "admitted as kept is not kept"),
        "movedBy": ({"notes_the_mover": False}, "in mid-move"),
    },
)
def test_a_volume_is_lost_without(without, loss):
    with pytest.raises(AssertionError, match=loss):
        play(**without)


def test_a_volume_is_lost_if_any_reservation_counts_as_ours(monkeypatch):
    real = KeptVolume.is_as_we_left_it
    monkeypatch.setattr(KeptVolume, "is_as_we_left_it", lambda kept, volume: kept.undoing_since or real(kept, volume))
    with pytest.raises(AssertionError, match="would have survived"):
        play()


def test_keeping_again_at_the_same_instant_still_changes_the_volume():
    world = World(0)
    for _ in range(3):
        before = world.volume
        world.store(keep_patch(before, world.claim, Keeper(timedelta(hours=1), "admin"), NOW))
        assert world.volume != before


def test_an_annotation_that_cannot_be_read_frees_nothing():
    volume = merged(objects.volume("disk", "Retain"), {"metadata": {"annotations": {KEPT: '{"format": 2}'}}})
    assert next_volume_step(volume, Evidence(NOW)) is None
    assert why_not_purged(volume)


@situations(
    ("text", "hours"),
    {
        "the default": ("", 72),
        "the top level": ("keepVolumesFor: 1d", 24),
        "a rule turns it off": ("keepVolumesFor: 1d\nrules: [{keepVolumesFor: 0s}]", 0),
        "a rule that is silent": ("keepVolumesFor: 2h\nrules: [{protect: undo}]", 2),
    },
)
def test_how_long_volumes_are_kept(text, hours):
    assert parse_policy(text.encode(), "x").protections("prod", "shop", [])[0].keep_volumes_for == timedelta(
        hours=hours
    )


def test_an_endless_time_is_refused():
    with pytest.raises(BadInput, match="keepVolumesFor: it can be 3650d at most"):
        parse_policy(b"keepVolumesFor: 999999d", "x")


@pytest.mark.parametrize("source", [{"csi": {"driver": "d", "volumeHandle": "a"}}, {"hostPath": {"path": "/a"}}])
def test_a_disk_that_another_volume_points_at_is_never_freed(source):
    claim = merged(objects.within("shop", objects.claim()), {"metadata": {"uid": "one"}})
    spec = {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"uid": "one"}} | source
    volume = objects.obj("v1", "PersistentVolume", "old", spec=spec, status={"phase": "Released"})
    volume = apply_merge_patch(volume, keep_patch(volume, claim, Keeper(timedelta(hours=1), "someone"), NOW))
    volume = apply_merge_patch(volume, next_volume_step(volume, Evidence(NOW)).patch)
    copy, later = objects.obj("v1", "PersistentVolume", "rescued", spec=source), NOW + timedelta(hours=2)

    assert next_volume_step(volume, Evidence(later, None, [volume])).reason == "its time is up"
    assert why_not_purged(volume, [volume, copy]) == "volume rescued has the same disk"
    left = apply_merge_patch(volume, next_volume_step(volume, Evidence(later, None, [volume, copy])).patch)
    assert (reclaim_policy(left), KeptVolume.of(left)) == ("Retain", None)


def test_a_retain_that_a_webhook_has_set_is_not_taken_for_the_appliers_own():
    fields = {"f:spec": {"f:capacity": {}, "f:persistentVolumeReclaimPolicy": {}}}
    applied = {"metadata": {"managedFields": [{"operation": "Apply", "fieldsV1": fields}]}}
    stored = apply_merge_patch(applied, disowning_policy_patch(applied))
    assert (owner_applied_retain(applied), owner_applied_retain(stored)) == (True, False)
    assert stored["metadata"]["managedFields"][0]["fieldsV1"] == {"f:spec": {"f:capacity": {}}}
