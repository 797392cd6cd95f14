"""The scenarios of `syncs` and `deletions`, on one cluster with one Argo CD.

Each spends most of its time waiting for a controller, so they run side by side. Each test then reports on one.
"""

import inspect
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.sandbox.cluster import Sandbox
from tests.support import objects
from tests.support.rig import Rig

pytest.register_assert_rewrite("tests.argocd.syncs", "tests.argocd.deletions")

from tests.argocd import deletions, server, syncs  # noqa: E402
from tests.argocd.application import Application  # noqa: E402

# The first test's fixture plays every scenario, so the usual limit for one test is too short on a busy machine.
pytestmark = pytest.mark.timeout(900)

SCENARIOS = {
    name: function
    for module in (deletions, syncs)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and not name.startswith("_")
}


@pytest.fixture(scope="module")
def guarded(binaries, tmp_path_factory):
    if reason := server.why_it_cannot_run():
        pytest.skip(reason)
    with Sandbox(tmp_path_factory.mktemp("argocd"), binaries) as sandbox:
        rig = Rig(sandbox)
        argocd = server.start(rig)
        rig.start(env={"HELMHOLD_TICK_SECONDS": "3"})
        assert argocd.running, argocd.output()
        yield rig


@pytest.fixture(scope="module")
def runs(guarded, request):
    selected = [item.callspec.params["name"] for item in request.session.items if item.originalname == "test_argo_cd"]
    apps = {name: Application(guarded) for name in selected}
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(8) as pool:
        # The CLI would add these for each command and remove them again, while other threads read the environment.
        for name, value in (guarded.env | {"PYDANTIC_DISABLE_PLUGINS": "__all__"}).items():
            patch.setenv(name, value)
        return {name: (app, pool.submit(_play, name, app)) for name, app in apps.items()}


def _play(name, app):
    SCENARIOS[name](app)
    app.tidy()


@pytest.mark.parametrize("name", SCENARIOS)
def test_argo_cd(runs, name):
    app, run = runs[name]
    if run.exception():
        print(json.dumps([app.application(), app.holds()]))
        print(*(line for line in app.rig.output().splitlines() if app.name in line), sep="\n")
    run.result()


def test_helmhold_logged_no_fault_and_no_password(guarded, runs):
    assert "Traceback" not in guarded.output()
    assert objects.SECRET_VALUE not in guarded.output()
