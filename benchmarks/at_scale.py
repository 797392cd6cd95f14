"""`scan` and the agent's memory, each at full size and at a tenth of it."""

import json
import re
import sys
from pathlib import Path

from benchmarks.harness import (
    DEFAULT_TICK,
    Figure,
    add_releases,
    cluster,
    seconds,
    side_by_side,
)
from helmhold.model.events import Topic
from helmhold.sandbox.processes import wait_for
from tests.support.pubsub import NAMES, Emulator


def scan_figures():
    with cluster() as rig:

        def scan():
            assert json.loads(rig.run_cli("scan", "-o", "json").stdout)["releases"] == size

        def helm_list():
            listed = rig.sandbox.run(rig.sandbox.binaries.helm(), "list", "-A", "--max", "0", "-o", "json")
            assert len(json.loads(listed.stdout)) == size

        for start, size in ((0, 100), (100, 1000)):
            add_releases(rig, range(start, size), revisions=5)
            ours, theirs = side_by_side(scan, helm_list, 5)
            target = ("at most 0.5x", ours / theirs <= 0.5) if size == 1000 else ()
            result = f"{ours / theirs:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Figure(f"`scan` over `helm list -A`, {size:,} releases of 5 revisions", result, *target)


def memory_figures():
    for sizes, noise in (((500, 5000), 4000), ((500,), 200_000)):
        with cluster() as rig, Emulator(rig.sandbox.folder) as pubsub:
            pubsub.add_cluster("bench")
            for start, size in zip((0, *sizes), sizes, strict=False):
                add_releases(rig, range(start, size), noise=noise)
                took = seconds(lambda size=size: _announce_all(rig, pubsub, size))
                megabytes = _memory(rig.process.pid)
                rig.kill()
                measure = f"Agent memory, {size:,} releases with {noise // 1000} KB records"
                yield Figure(
                    measure, f"{megabytes:.0f} MB; all forwarded in {took:.0f} s", "under 150 MB", megabytes < 150
                )


def _announce_all(rig, pubsub, size):
    # By default the rig forks helmhold from a parent that has imported more than an agent does.
    program = [Path(sys.executable).with_name("helmhold")]
    rig.start("--cluster", "bench", command="agent", env=pubsub.env | DEFAULT_TICK, program=program)
    seen = set()

    def all_seen():
        seen.update(key for key, _ in pubsub.take(NAMES.subscription(Topic.EVENTS, "bench")))
        return len(seen) >= size

    wait_for(all_seen, "an event for every release", 600)


def _memory(pid):
    """The most that has been resident at any time."""
    return int(re.search(r"^VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]) / 1024
