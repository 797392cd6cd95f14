import contextlib
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from helmhold.model.keys import NAMESPACE
from helmhold.sandbox.binaries import find_binaries
from helmhold.sandbox.cluster import Sandbox
from helmhold.settings import load_settings
from helmhold.wiring import parts
from tests.support.rig import Rig

os.environ["NO_GCE_CHECK"] = "true"
# Container images often set this, and each process that a test starts would then compile helmhold again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Kubernetes and Helm take less CPU if they collect garbage less often, keep the memory that they have freed, and have
# no spare thread that looks for work.
os.environ.update(GOGC="300", GODEBUG="madvdontneed=0", GOMAXPROCS="1")
# Each Go process has a thread that wakes every 20 µs while there is work, and a virtual machine pays for every wake-up.
# Child processes inherit these, which let the kernel serve timers together and switch between processes less often.
with contextlib.suppress(OSError):
    Path("/proc/self/timerslack_ns").write_text("10000000")
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
# The workers too collect garbage less often, because they keep thousands of collected tests in memory.
gc.set_threshold(50_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("seeded")


# Every test leaves a namespace behind, whose objects the controllers and helmhold go on reading.
_NAMESPACES_PER_CLUSTER = 80


def pytest_collection_modifyitems(items):
    """Files that start their own clusters go first, while no shared one idles beside them.

    Those that need no cluster go last. They are short, so the workers finish together.
    """
    slow = {item.path for item in items if "binaries" in item.fixturenames}
    sharing = {item.path for item in items if "shared_clusters" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in slow, item.path in sharing))


@pytest.fixture(scope="session")
def binaries():
    return find_binaries()


class Clusters(contextlib.ExitStack):
    """One cluster at a time, with helmhold running."""

    def __init__(self, binaries, folders):
        super().__init__()
        self._binaries, self._folders, self._rig = binaries, folders, None

    def uncrowded(self):
        if self._rig and self._rig.kube.count(NAMESPACE) <= _NAMESPACES_PER_CLUSTER:
            return self._rig
        self._rig = self.fresh()
        return self._rig

    def fresh(self):
        """No later file gets this one, so a file may change it for good."""
        self._rig = None
        self.close()
        rig = Rig(self.enter_context(Sandbox(self._folders.mktemp("sandbox"), self._binaries)))
        rig.install_minimal_crds()
        rig.start()
        return rig


@pytest.fixture(scope="session")
def shared_clusters(binaries, tmp_path_factory):
    with Clusters(binaries, tmp_path_factory) as found:
        yield found


@pytest.fixture(scope="module")
def shared_rig(shared_clusters):
    return shared_clusters.uncrowded()


@pytest.fixture
def rig(shared_rig):
    """One cluster with helmhold running, shared by the tests of a few files. Each test has its own namespaces."""
    logged_before = len(shared_rig.output())
    yield shared_rig
    log = shared_rig.output()[logged_before:]
    print(log)
    shared_rig.tidy()
    shared_rig.restore_defaults()
    assert "Traceback" not in log


@pytest.fixture
def new_gate(rig, monkeypatch):
    """Builds a gate in this process, for the rig's cluster, with only the gate's role."""
    monkeypatch.setenv("KUBECONFIG", rig.as_chart("agent")["KUBECONFIG"])
    return lambda: parts.gate(load_settings(), lambda event: None)


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def app(rig, request):
    """A release that is not installed yet, once for each Helm."""
    return rig.app(helm=request.param)
