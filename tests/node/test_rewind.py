"""Rewind with the real snapshot controller and the host-path CSI driver, under a database that takes writes."""

import json
import shutil

from helmhold.model.base import created_at
from tests.node.csi import needs_snapshots
from tests.node.database import CHART
from tests.node.machine import layout
from tests.support.csi import ON_FIRST_USE
from tests.support.csi_contract import check_contract

pytestmark = needs_snapshots

LATER_ROW = 1_000_000
MANGLING = "UPDATE commits SET number = -number - 1"


def seconds_without_a_pod(database):
    """It includes the time that the old Pods take to stop, so helmhold's own share of the downtime is less."""
    pod = f"{database.name}-0"
    stops = database.get("events", f"--field-selector=reason=Killing,involvedObject.name={pod}")["items"]
    return (created_at(database.get("pod", pod)) - min(map(created_at, stops))).total_seconds()


def test_the_real_ones_keep_the_contract_that_the_stand_in_keeps(node, snapshots):
    check_contract(snapshots, node.kubectl, layout.NAME)


def test_a_rewind_takes_back_what_a_hook_did_and_undo_returns_to_it(node, helmhold, snapshots, new_database, tmp_path):
    database = new_database()
    database.install(storageClass=ON_FIRST_USE)
    target = (database.release, "--namespace", database.namespace)
    newer = shutil.copytree(CHART, tmp_path / "chart")
    (newer / "Chart.yaml").write_text("apiVersion: v2\nname: postgres\nversion: 99.0.0\n")
    host = database.get("service", database.name)["spec"]["clusterIP"]

    def rows():
        return {int(row) for row in database.query("SELECT number FROM commits")}

    def chart():
        return json.loads(node.helm("history", *target, "--output=json").stdout)[-1]["chart"]

    # The host-path driver's snapshot is a run of tar, which is not of one instant, so nothing writes during it.
    database.writer.stop()
    before, old_chart = set(database.writer.acknowledged), chart()
    migration = json.dumps({"host": host, "statement": MANGLING})
    node.helm("upgrade", *target, newer, "--reuse-values", f"--set-json=migration={migration}")
    database.query(f"INSERT INTO commits VALUES ({LATER_ROW})")
    mangled = rows()
    assert before
    assert {row for row in mangled if row >= 0} == {LATER_ROW}

    assert "Rewound." in helmhold.as_oncall("rewind", *target, "--yes").stdout
    print(f"from stopping the database to its new Pod: {seconds_without_a_pod(database):.0f} s")
    assert before <= rows()
    assert (rows() & mangled, chart()) == (set(), old_chart)

    helmhold.as_oncall("undo", *target, "--yes")
    assert (rows(), chart()) == (mangled, "postgres-99.0.0")
