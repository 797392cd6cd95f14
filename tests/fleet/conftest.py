import contextlib

import pytest

from tests.support.fleet import Fleet


@pytest.fixture(scope="module")
def fleet(binaries, tmp_path_factory):
    with contextlib.ExitStack() as running:
        yield Fleet(running, binaries, tmp_path_factory.mktemp("fleet"))
