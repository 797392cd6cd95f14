import contextlib

import pytest

from tests.support.fleet import Fleet


@pytest.fixture(scope="module")
def shared_fleet(binaries, tmp_path_factory):
    with contextlib.ExitStack() as running:
        yield Fleet(running, binaries, tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def fleet(shared_fleet):
    """Every open Hold is pushed to remediate on each tick, so those of earlier tests would make a backlog."""
    yield shared_fleet
    shared_fleet.central.tidy()
    shared_fleet.edge.tidy()
