"""All tests share one node and one helmhold. Each has a namespace of its own, and leaves the node working."""

import itertools
import os

import pytest

from tests.node import controllers, installation, report, versions
from tests.node.csi import Csi
from tests.node.database import Database
from tests.node.flux import Flux
from tests.node.images import debian, layers
from tests.node.machine import janitor
from tests.node.machine.node import Node
from tests.node.machine.requirements import unmet_requirement

_NODE = pytest.StashKey[Node]()
_namespace_numbers = itertools.count(1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    outcome = yield
    if outcome.failed and (node := item.config.stash.get(_NODE, None)):
        outcome.sections += report.sections(node)
    return outcome


@pytest.fixture(scope="session", autouse=True)
def _suitable_machine():
    if reason := unmet_requirement():
        pytest.exit(f"this machine cannot run the node: {reason}", returncode=pytest.ExitCode.USAGE_ERROR)
    # The images' folders must be open to the users that their containers run as.
    os.umask(0o022)


@pytest.fixture(scope="session")
def working_tree():
    version = versions.working_tree()
    layers.remove_unused()
    return version


@pytest.fixture(scope="session")
def node(pytestconfig):
    with janitor.temporary_folder() as disk, Node(disk, controllers.folder()) as node:
        pytestconfig.stash[_NODE] = node
        node.start()
        node.load_image(debian.pause(), debian.PAUSE)
        node.load_image(debian.postgres(), debian.POSTGRES)
        yield node


@pytest.fixture(scope="session")
def installed_helmhold(working_tree, node):
    helmhold = installation.Helmhold(node)
    helmhold.install(working_tree)
    return helmhold


@pytest.fixture
def helmhold(installed_helmhold):
    before = installed_helmhold.log().count("Traceback")
    yield installed_helmhold
    log = installed_helmhold.log()
    assert log.count("Traceback") <= before, log


@pytest.fixture
def new_database(node, helmhold):
    """Makes a namespace, with a Database that is not installed yet."""
    made = []

    def make():
        namespace = f"shop-{next(_namespace_numbers)}"
        node.kubectl("create", "namespace", namespace)
        made.append(Database(node, namespace))
        return made[-1]

    yield make
    for database in made:
        database.writer.stop()
        # Its probes would slow the later tests down. Removing it would take a Hold and an answer.
        database.kubectl("scale", "statefulsets,deployments", "--all", "--replicas=0", exit_code=None)


@pytest.fixture
def database(new_database):
    """PostgreSQL, installed by Helm and taking writes."""
    database = new_database()
    database.install()
    return database


@pytest.fixture(scope="session")
def flux(node):
    """For tests that are marked `needs_flux`."""
    flux = Flux(node)
    flux.start()
    return flux


@pytest.fixture(scope="session")
def csi(node):
    """For tests that are marked `needs_csi`."""
    csi = Csi(node)
    csi.start()
    return csi


@pytest.fixture(scope="session")
def snapshots(csi):
    """For tests that are marked `needs_snapshots`."""
    csi.start_snapshots()
    return csi
