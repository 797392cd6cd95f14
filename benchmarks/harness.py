"""What the benchmarks share."""

import contextlib
import gzip
import json
import math
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from helmhold.model.patches import merged
from helmhold.sandbox.binaries import find_binaries
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from helmhold.writing.bodies import helm_ownership
from tests.support import builders, objects
from tests.support.rig import Rig

# What `helmhold run` does by default. The tests tick five times as often.
DEFAULT_TICK = {"HELMHOLD_TICK_SECONDS": "10"}
RELEASES_PER_NAMESPACE = 10
_MANIFEST = yaml.safe_dump_all(
    [objects.claim("NAME"), objects.config("NAME"), *(objects.deployment(f"NAME-{part}") for part in range(10))]
)


@dataclass(frozen=True)
class Figure:
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="helmhold-bench-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def cluster():
    """A control plane without helmhold."""
    with scratch() as folder, Sandbox(folder, find_binaries()) as sandbox:
        yield Rig(sandbox)


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def side_by_side(first, second, rounds):
    """The median time of each. They take turns, so that the machine's moods hit both alike."""
    first(), second()
    times = [(seconds(first), seconds(second)) for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def percentile(values, share):
    return sorted(values)[math.ceil(len(values) * share) - 1]


def place(number):
    """The namespace and name of a generated release."""
    return f"team-{number // RELEASES_PER_NAMESPACE}", f"app-{number}"


def generated_record(number, revision, status, noise=4000):
    """As Helm writes it, for a chart of a dozen objects. `noise` is how many bytes will not compress."""
    namespace, name = place(number)
    values = {"noise": random.Random(number).randbytes(noise).hex()}
    text = _MANIFEST.replace("NAME", name)
    body = builders.body(revision, status, name=name, namespace=namespace, manifest=text, config=values)
    record = builders.stored(gzip.compress(json.dumps(body).encode()), revision, status)
    labels = record["metadata"]["labels"] | {"name": name}
    metadata = {"name": f"sh.helm.release.v1.{name}.v{revision}", "namespace": namespace, "labels": labels}
    return record | {"metadata": metadata, "type": "helm.sh/release.v1"}


def add_releases(rig, numbers, revisions=1, noise=4000):
    """Records written straight to the API server: installing thousands with Helm would take an hour."""

    def add(number):
        for revision in range(1, revisions + 1):
            rig.kube.create(
                generated_record(number, revision, "deployed" if revision == revisions else "superseded", noise)
            )

    rig.apply(*(objects.obj("v1", "Namespace", name) for name in {place(number)[0] for number in numbers}))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, numbers))


def add_config_maps(rig, numbers):
    """The ConfigMap of each of these generated releases, as Helm would have made it. Returns their paths."""
    for namespace, name in map(place, numbers):
        bare = objects.within(namespace, objects.obj("v1", "ConfigMap", name))
        rig.kube.create(merged(bare, {"metadata": helm_ownership(name, namespace)}))
    return [f"/api/v1/namespaces/{namespace}/configmaps/{name}" for namespace, name in map(place, numbers)]


def start_standby(rig):
    """A replica that is not the leader. It serves the gate, and takes no snapshots."""
    rig.start(env=DEFAULT_TICK, program=(sys.executable, Path(__file__).with_name("standby.py")))
    await_rest(rig)


def await_rest(rig):
    def is_idle():
        before = rig.metric("process_cpu_seconds_total")
        time.sleep(2)
        return rig.metric("process_cpu_seconds_total") - before < 0.1

    wait_for(is_idle, "helmhold to have nothing left to do", 900)
