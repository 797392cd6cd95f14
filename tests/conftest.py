import os

import pytest
from hypothesis import settings

from helmhold.sandbox.binaries import find_binaries
from helmhold.sandbox.cluster import Sandbox
from helmhold.settings import load_settings
from helmhold.wiring import parts
from tests.support.rig import Rig

os.environ["NO_GCE_CHECK"] = "true"
# Container images often set this, and each process that a test starts would then compile helmhold again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Kubernetes and Helm take a fifth less CPU if they collect garbage less often and no spare thread looks for work.
os.environ.update(GOGC="300", GOMAXPROCS="1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def binaries():
    return find_binaries()


@pytest.fixture(scope="session")
def shared_rig(binaries, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox"), binaries) as sandbox:
        rig = Rig(sandbox)
        rig.install_minimal_crds()
        rig.start()
        yield rig


@pytest.fixture
def rig(shared_rig):
    """One cluster with helmhold running, shared by the tests of a process. Each test has its own namespaces."""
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
