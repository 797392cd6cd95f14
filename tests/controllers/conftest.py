"""Each module has clusters of its own, with the real CRDs.

A test asks for `unguarded` or `guarded`. Any order works, but a module lists the unguarded ones
first, so that helmhold starts once.
"""

import contextlib
import json

import pytest

from helmhold.adapters.registration import is_registered
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.processes import wait_for
from tests.controllers import folder
from tests.controllers.flux import Flux
from tests.controllers.flux_site import FluxSite
from tests.controllers.sources import HelmRepository
from tests.support.rig import Rig


@pytest.fixture(scope="session", autouse=True)
def _needs_controllers():
    """Skips before any binary is looked for or any cluster started."""
    folder.find("crds")


@pytest.fixture(scope="module")
def rigs():
    """The module's clusters."""
    return []


@contextlib.contextmanager
def _cluster(name, rigs, binaries, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp(name), binaries, name) as sandbox:
        rigs.append(Rig(sandbox))
        yield rigs[-1]


@pytest.fixture(scope="module")
def home(rigs, binaries, tmp_path_factory):
    """The cluster in which the controllers run."""
    with _cluster("home", rigs, binaries, tmp_path_factory) as rig:
        yield rig


@pytest.fixture(scope="module")
def edge(rigs, binaries, tmp_path_factory):
    """A second cluster, to which they deploy."""
    with _cluster("edge", rigs, binaries, tmp_path_factory) as rig:
        yield rig


@pytest.fixture
def unguarded(rigs):
    """helmhold is neither running nor registered in any of the module's clusters."""
    for rig in rigs:
        if rig.process and rig.process.running:
            rig.kill()
            rig.cli("teardown", "--yes")
            wait_for(lambda rig=rig: not is_registered(rig.kube, "crd"), "helmhold to be removed")
        assert not is_registered(rig.kube, "webhooks")


@pytest.fixture
def guarded(rigs):
    """Each of the module's clusters has a helmhold of its own."""
    logged = [len(rig.output()) for rig in rigs]
    for rig in rigs:
        rig.restore_defaults()
    yield
    for rig, before in zip(rigs, logged, strict=True):
        log = rig.output()[before:]
        print(f"helmhold in {rig.sandbox.name}:", log, json.dumps(rig.json("holds"), indent=1), sep="\n")
        assert "Traceback" not in log


@pytest.fixture(scope="module")
def flux(home):
    with Flux(home.sandbox) as controllers:
        yield controllers


@pytest.fixture
def site(home, flux, tmp_path):
    with FluxSite(home, flux, tmp_path) as found:
        yield found


@pytest.fixture(scope="module")
def repository():
    with HelmRepository() as server:
        yield server
