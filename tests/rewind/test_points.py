"""Which snapshots make a rewind point, and which are freed, with no cluster."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from helmhold.model.keys import ReleaseRef
from helmhold.model.names import REWIND_POINT
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.policy import parse_policy
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.rewind.points import Cut, class_for, points_in, to_be_freed, usable
from helmhold.rewind.purging import why_point_stays
from tests.rewind.tables import DAY, content, cut, occasion, point
from tests.support import objects
from tests.support.builders import NOW
from tests.support.live import terminating
from tests.support.table import situations

CUT = cut()
REQUEST, CONTENT = CUT.request("default"), content(CUT)


def noted(obj, text):
    return apply_merge_patch(obj, {"metadata": {"annotations": {REWIND_POINT: text}}})


@situations(
    ("obj", "is_ours"),
    {
        "the VolumeSnapshot": (REQUEST, True),
        "its content": (CONTENT, True),
        "only our label": (noted(REQUEST, None), False),
        "a note that is no JSON": (noted(REQUEST, "{"), False),
        "a later format": (noted(CONTENT, json.dumps(CUT.to_json() | {"format": 2})), False),
        "a copy under another name": (merged(REQUEST, {"metadata": {"name": "copy"}}), False),
        "a copy in another namespace": (merged(REQUEST, {"metadata": {"namespace": "other"}}), False),
        "another snapshot's content": (merged(CONTENT, {"spec": {"volumeSnapshotRef": {"name": "copy"}}}), False),
        "restored from a backup": (REQUEST | {"spec": {"source": {"volumeSnapshotContentName": "x"}}}, False),
        "a content from a backup": (CONTENT | {"spec": CONTENT["spec"] | {"source": {"snapshotHandle": "x"}}}, False),
    },
)
def test_only_what_the_gate_asked_for_is_ours(obj, is_ours):
    assert Cut.of(obj) == (CUT if is_ours else None)
    assert bool(list(to_be_freed([obj], [], NOW + 9 * DAY))) == is_ours


def contents(*volumes):
    return [content(cut(occasion(volumes=count), f"data-{number}")) for number, count in enumerate(volumes)]


@situations(
    ("there", "is_whole"),
    {
        "one of one": (contents(1), True),
        "two of two": (contents(2, 2), True),
        "killed between the two notes": (contents(2), False),
        "one is being deleted": ([contents(2, 2)[0], terminating(contents(2, 2)[1])], False),
        "a later hook found one claim less": (contents(1, 2), True),
        "and another is missing": (contents(1, 3), False),
    },
)
def test_a_point_needs_every_volume(there, is_whole):
    assert len(usable(points_in(there), NOW)) == is_whole


A, B, C = point("a", 1, 50), point("b", 2, 40), point("c", 3, 30)
AGAIN, THIRD = point("again", 2, 35), point("third", 2, 32)
EXPIRED = point("old", 1, 24 * 60)
REMOVALS = [point(name, 1, ago, before="removal") for name, ago in (("x", 50), ("y", 40), ("z", 30))]


@situations(
    ("points", "in_use", "staying"),
    {
        "two": ([A, B], [], "a b"),
        "the last two of three": ([A, B, C], [], "b c"),
        "each release has its own two": ([A, B, point("other", 1, 10, release="web")], [], "a b other"),
        "its time is just up": ([EXPIRED], [], ""),
        "a minute before": ([point("a", 1, 24 * 60 - 1)], [], "a"),
        "a stuck upgrade's record was deleted, and it ran again": ([B, AGAIN], [], "b again"),
        "and again": ([A, B, AGAIN, THIRD], [], "b third"),
        "a delete hook was approved and ran three times": (REMOVALS, [], "x z"),
        "a rewind is under way when the time is up": ([EXPIRED], ["old"], "old"),
        "or when a third point comes": ([A, B, C], ["a"], "a b c"),
    },
)
def test_what_does_not_stay_is_freed(points, in_use, staying):
    for order in itertools.permutations(each for found in points for _, each in found.cuts):
        assert [each.occasion.id for each in usable(points_in(order), NOW, in_use)] == staying.split()
        freed = {each.occasion.id for each in to_be_freed([], order, NOW, in_use)}
        assert freed == {each.occasion.id for each in points} - set(staying.split())


@pytest.mark.parametrize(
    ("before", "minutes", "is_freed"),
    [("upgrade", 0.6, False), ("upgrade", 1, True), ("removal", 9, False), ("removal", 10, True)],
)
def test_a_late_snapshot_is_freed_and_half_a_point_evicts_nothing(before, minutes, is_freed):
    late = occasion("late", 3, minutes, before=before, volumes=2)
    asked = [cut(late, name) for name in ("data", "wal")]
    there = [A.cuts[0][1], B.cuts[0][1], content(asked[0])]
    assert usable(points_in(there), NOW) == [A, B]
    assert list(to_be_freed([each.request("default") for each in asked], there, NOW)) == (asked if is_freed else [])


def test_what_is_going_is_not_freed_again():
    assert list(to_be_freed([terminating(REQUEST)], [terminating(CONTENT)], NOW + 9 * DAY)) == []
    assert list(to_be_freed([terminating(REQUEST)], [CONTENT], NOW + 9 * DAY)) == [CUT]


@pytest.mark.parametrize(
    ("name", "namespace", "is_of"),
    [("db", "shop", True), ("db", "flux", True), ("db", "x", False), ("x", "shop", False)],
)
def test_a_point_is_found_by_either_namespace(name, namespace, is_of):
    elsewhere = occasion().model_copy(update={"release": ReleaseRef(storage_namespace="flux", name="db")})
    assert elsewhere.is_of(name, namespace) == is_of


def snapshot_class(name, driver="csi.test", default="true"):
    annotations = {"snapshot.storage.kubernetes.io/is-default-class": default}
    return objects.obj("snapshot.storage.k8s.io/v1", "VolumeSnapshotClass", name, annotations, driver=driver)


@situations(
    ("driver", "classes", "name", "why"),
    {
        "the default": ("csi.test", [snapshot_class("a", default="false"), snapshot_class("b")], "b", ""),
        "beside another driver's": ("csi.test", [snapshot_class("a", "other"), snapshot_class("b")], "b", ""),
        "no default": ("csi.test", [snapshot_class("a", default="false")], None, "no default"),
        "only another driver's": ("csi.test", [snapshot_class("a", "other")], None, "no default"),
        "two defaults": ("csi.test", [snapshot_class("a"), snapshot_class("b")], None, "more than one"),
        "not CSI": (None, [snapshot_class("a")], None, "no CSI driver"),
    },
)
def test_the_class_is_the_drivers_one_default(driver, classes, name, why):
    choice = class_for({"spec": {"csi": {"driver": driver}} if driver else {}}, classes)
    assert (choice.name, why in choice.why_none, bool(choice.why_none)) == (name, True, bool(why))


def test_a_stored_point_of_format_1_is_still_offered():
    """Add a fixture for a new format; never regenerate this one."""
    stored = json.loads((Path(__file__).parents[1] / "fixtures" / "rewind-format-1" / "content.json").read_text())
    taken = datetime(2026, 3, 1, 11, tzinfo=UTC)
    (found,) = usable(points_in([stored]), taken + timedelta(hours=23))
    ((read, _),), then = found.cuts, found.occasion
    assert (str(then.release), then.before, then.revision, then.running) == ("shop/db", "upgrade", 3, 2)
    assert (then.at, then.until, then.has_approvers) == (taken, taken + DAY, True)
    assert (str(read.claim), read.node, found.size) == ("PersistentVolumeClaim shop/data", "one", 2**30)
    assert read.spec == {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast"}
    assert list(to_be_freed([], [stored], taken + DAY)) == [read]


@situations(
    ("policy", "had_approvers", "in_use", "says"),
    {
        "nobody has to agree": ("{}", False, [], None),
        "a rewind needs it": ("{}", False, ["a"], "has not finished"),
        "the release had approvers": ("{}", True, [], "has approvers, so it stays until 2026-03-02 11:00 UTC"),
        "helmhold has been removed": (None, True, [], None),
    },
)
def test_who_may_purge_a_point(policy, had_approvers, in_use, says):
    reader = policy and ClusterReader(GuardedCluster("prod", None, None, parse_policy(policy.encode(), "p")))
    why = why_point_stays(reader, occasion(has_approvers=had_approvers), in_use)
    assert says in why if says else why is None
