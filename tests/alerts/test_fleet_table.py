"""`helmhold fleet`, from the heartbeats that notify has stored."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

from helmhold.events.modes import mode_of
from helmhold.model.events import ClusterStatus, Event, Tick
from helmhold.model.policy import Policy
from helmhold.sandbox.processes import free_port
from tests.support.kubeconfigs import write_kubeconfig
from tests.support.rig import invoke
from tests.support.table import situations

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def beat(desk, cluster, at=None, **changes):
    usual = {"mode": "enforce", "version": "0.2.0", "open_holds": 0, "kept_volumes": 0, "kept_bytes": 0}
    desk.notifier.handle(Event(cluster, Tick(at=at or desk.now, status=ClusterStatus(**usual | changes))))


def clusters(*flags, **options):
    listed = json.loads(invoke("fleet", "-o", "json", *flags, **options).stdout)["clusters"]
    return {each["cluster"]: each for each in listed}


def test_one_table_has_every_cluster_that_is_not_retired(desk):
    desk.now = desk.now.replace(microsecond=0) - timedelta(hours=3)
    beat(desk, "edge\x1b", mode="observe")
    beat(desk, "gone")
    desk.wait(hours=2, minutes=58)
    beat(desk, "prod", open_holds=2, kept_volumes=3, kept_bytes=30 * 2**30)
    desk.tick("old")
    invoke("retire", "gone", "--store", desk.store)
    assert invoke("fleet", "--store", desk.store).stdout.splitlines() == [
        "CLUSTER   MODE     VERSION  LAST HEARTBEAT   OPEN HOLDS  KEPT VOLUMES",
        "edge\\x1b  observe  0.2.0    3h ago (silent)  0           0",
        "old       -        -        2m ago           -           -",
        "prod      enforce  0.2.0    2m ago           2           3 (30Gi)",
    ]
    listed = clusters("--store", desk.store)
    assert listed["prod"] == {
        "cluster": "prod",
        "mode": "enforce",
        "version": "0.2.0",
        "lastHeartbeat": desk.now.isoformat(timespec="seconds"),
        "silent": False,
        "openHolds": 2,
        "keptVolumes": 3,
        "keptBytes": 30 * 2**30,
    }
    assert list(listed["old"]) == list(listed["prod"])


def test_a_change_shows_at_once_and_a_late_heartbeat_does_not_take_it_back(desk):
    desk.configure(HELMHOLD_SILENT_AFTER="0s")
    beat(desk, "prod")
    desk.wait(seconds=10)
    beat(desk, "prod", open_holds=1)
    beat(desk, "prod", at=desk.now - timedelta(seconds=5))
    assert clusters("--store", desk.store)["prod"]["openHolds"] == 1


def test_a_steady_cluster_is_recorded_once_a_minute(desk):
    desk.now, recorded = desk.now.replace(microsecond=0), set()
    for _ in range(18):
        beat(desk, "prod")
        recorded.add(clusters("--store", desk.store)["prod"]["lastHeartbeat"])
        desk.wait(seconds=10)
    assert len(recorded) == 3


def test_a_context_whose_cluster_was_never_heard_is_shown_too(desk, tmp_path):
    beat(desk, "prod")
    beat(desk, "edge")
    path = write_kubeconfig(tmp_path, free_port(), "prod", "new")
    listed = clusters("--store", desk.store, "--all-contexts", env={"KUBECONFIG": str(path)})
    assert [(name, bool(each["lastHeartbeat"])) for name, each in listed.items()] == [("new", False), ("prod", True)]


def test_several_stores_make_one_table_whichever_version_wrote_them(tmp_path):
    flags = ("--store", FORMAT_1 / "store", "--store", FORMAT_1 / "fleet-store")
    listed = [(name, each["mode"], each["keptVolumes"]) for name, each in clusters(*flags).items()]
    assert listed == [("edge", "mixed", 3), ("prod", None, None)]
    shutil.copytree(FORMAT_1 / "fleet-store", tmp_path, dirs_exist_ok=True)
    next(tmp_path.glob("notify/v1/clusters/*")).write_text("{")
    assert clusters("--store", tmp_path)["edge"]["mode"] is None


def test_an_empty_store_and_a_missing_one_are_told_apart(tmp_path):
    assert "No cluster has sent a heartbeat" in invoke("fleet", "--store", tmp_path).stdout
    missing = invoke("fleet", "--store", tmp_path / "typo")
    assert (missing.exit_code, "there is no store" in missing.output) == (2, True)


@situations(
    ("policy", "mode"),
    {
        "the default": ({}, "enforce"),
        "observing": ({"mode": "observe", "rules": [{"mode": "enforce"}]}, "observe"),
        "a rule for this cluster": ({"rules": [{"clusters": ["pr*"], "mode": "observe"}]}, "observe"),
        "a rule for another": ({"rules": [{"clusters": ["edge"], "mode": "observe"}]}, "enforce"),
        "a rule for a namespace": ({"rules": [{"namespaces": ["dev"], "mode": "observe"}]}, "mixed"),
        "a rule for a label": ({"rules": [{"labels": {"tier": "3"}, "mode": "observe"}]}, "mixed"),
        "all but one namespace": ({"rules": [{"namespaces": ["shop"]}, {"mode": "observe"}]}, "mixed"),
        "a rule that is never reached": ({"rules": [{}, {"mode": "observe"}]}, "enforce"),
    },
)
def test_the_mode_takes_the_policys_rules_into_account(policy, mode):
    assert mode_of(Policy.model_validate(policy), "prod") == mode
