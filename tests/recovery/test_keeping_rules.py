"""We only ever delay a destruction: whatever happens to a volume, we free none that would have survived without us."""

from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from helmhold.model.base import is_terminating
from helmhold.model.errors import BadInput
from helmhold.model.kept import KeptVolume
from helmhold.model.names import KEPT
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.policy import parse_policy
from helmhold.recovery.pure.keeping import (
    Keeper,
    keep_patch,
    next_volume_step,
    purge_patch,
    why_not_purged,
    would_be_wiped,
)
from helmhold.releases.pure.volumes import reclaim_policy
from tests.support import objects
from tests.support.builders import NOW
from tests.support.table import situations

KEEP = timedelta(hours=1)


class Volume(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.claims_made = NOW, 0
        self.volume = objects.volume("disk")
        # What Kubernetes would do with no helmhold: the policy as its owner set it, and when it would have wiped.
        self.owners_policy, self.would_be_wiped_at = "Delete", None
        self.bind_a_new_claim()

    def bind_a_new_claim(self):
        self.claims_made += 1
        reference = {"name": "data", "namespace": "shop", "uid": f"claim-{self.claims_made}"}
        self.claim = merged(objects.claim(volumeName="disk"), {"metadata": reference, "status": {"phase": "Bound"}})
        self.volume = merged(self.volume, {"spec": {"claimRef": reference}, "status": {"phase": "Bound"}})
        self.would_be_wiped_at = None

    def our_write(self, patch, is_purge=False):
        before, self.volume = reclaim_policy(self.volume), apply_merge_patch(self.volume, patch)
        if (before, reclaim_policy(self.volume)) != ("Retain", "Delete"):
            return
        assert self.owners_policy == "Delete", "we set Delete on a volume that its owner retains"
        if self.claim:
            assert not is_terminating(self.claim), "the claim is on its way out, and would take the data"
        else:
            assert self.would_be_wiped_at, "we freed a volume that would have survived"
            assert is_purge or self.now >= self.would_be_wiped_at + KEEP, "we freed it early"

    @precondition(lambda self: self.claim and not is_terminating(self.claim))
    @rule(goes_through=st.booleans())
    def the_gate_admits_a_delete(self, goes_through):
        if would_be_wiped(self.volume, self.claim):
            self.our_write(keep_patch(self.volume, self.claim, Keeper(KEEP, "admin"), self.now))
        assert reclaim_policy(self.volume) == "Retain"
        if goes_through:
            self.claim = merged(self.claim, {"metadata": {"deletionTimestamp": "now"}})

    @precondition(lambda self: self.claim and is_terminating(self.claim))
    @rule()
    def the_last_pod_goes(self):
        self.claim, self.volume = None, merged(self.volume, {"status": {"phase": "Released"}})
        self.would_be_wiped_at = self.now if self.owners_policy == "Delete" else None

    @rule()
    def its_owner_retains_it(self):
        applied = {"operation": "Apply", "fieldsV1": {"f:spec": {"f:persistentVolumeReclaimPolicy": {}}}}
        change = {"metadata": {"managedFields": [applied]}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}
        self.volume, self.owners_policy = merged(self.volume, change), "Retain"

    @precondition(lambda self: not self.claim and reclaim_policy(self.volume) == "Retain")
    @rule(binds=st.booleans())
    def somebody_takes_it_into_use(self, binds):
        self.volume = apply_merge_patch(self.volume, {"spec": {"claimRef": None}, "status": {"phase": "Available"}})
        # They saw Retain, and must be able to trust it.
        self.owners_policy, self.would_be_wiped_at = "Retain", None
        if binds:
            self.bind_a_new_claim()

    @rule(seconds=st.sampled_from([1, 40, 1800, 4000]), steps=st.integers(0, 3))
    def time_passes_and_remediate_runs(self, seconds, steps):
        for _ in range(steps):
            self.now += timedelta(seconds=seconds)
            if step := next_volume_step(self.volume, self.claim, self.now):
                self.our_write(step.patch)

    @rule()
    def somebody_purges(self):
        if not why_not_purged(self.volume):
            self.our_write(purge_patch(KeptVolume.of(self.volume), "admin", self.now), is_purge=True)

    def teardown(self):
        """Nothing is kept for ever: in the end the volume has its owner's policy."""
        self.time_passes_and_remediate_runs(4000, 5)
        if not (self.claim and is_terminating(self.claim)):
            assert reclaim_policy(self.volume) == self.owners_policy


TestVolume = Volume.TestCase
TestVolume.settings = settings(max_examples=200, stateful_step_count=20)


def test_an_annotation_that_cannot_be_read_frees_nothing():
    volume = merged(objects.volume("disk", "Retain"), {"metadata": {"annotations": {KEPT: '{"format": 2}'}}})
    assert next_volume_step(volume, None, NOW) is None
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
    assert parse_policy(text.encode(), "x").protection("prod", "shop", []).keep_volumes_for == timedelta(hours=hours)


def test_an_endless_time_is_refused():
    with pytest.raises(BadInput, match="keepVolumesFor: it can be 3650d at most"):
        parse_policy(b"keepVolumesFor: 999999d", "x")


@pytest.mark.parametrize("source", [{"csi": {"driver": "d", "volumeHandle": "a"}}, {"hostPath": {"path": "/a"}}])
def test_a_disk_that_another_volume_points_at_is_never_freed(source):
    claim = merged(objects.within("shop", objects.claim()), {"metadata": {"uid": "one"}})
    spec = {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"uid": "one"}} | source
    volume = objects.obj("v1", "PersistentVolume", "old", spec=spec, status={"phase": "Released"})
    volume = apply_merge_patch(volume, keep_patch(volume, claim, Keeper(timedelta(hours=1), "someone"), NOW))
    volume = apply_merge_patch(volume, next_volume_step(volume, None, NOW).patch)
    copy, later = objects.obj("v1", "PersistentVolume", "rescued", spec=source), NOW + timedelta(hours=2)

    assert next_volume_step(volume, None, later, [volume]).reason == "its time is up"
    assert why_not_purged(volume, [volume, copy]) == "volume rescued has the same disk"
    left = apply_merge_patch(volume, next_volume_step(volume, None, later, [volume, copy]).patch)
    assert (reclaim_policy(left), KeptVolume.of(left)) == ("Retain", None)
