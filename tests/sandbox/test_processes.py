import errno
import os
import socket
import sys

import pytest

from helmhold.sandbox.processes import Process, free_port, wait_for
from tests.support.forked import PROGRAM, ForkedHelmhold


@pytest.mark.skipif(sys.platform != "linux", reason="other kernels treat a lingering connection differently")
def test_a_free_port_is_reserved_for_the_server_that_asks_for_it():
    address = ("127.0.0.1", free_port())
    with socket.socket() as stranger, pytest.raises(OSError, match=os.strerror(errno.EADDRINUSE)):
        stranger.bind(address)
    with socket.create_server(address) as server:
        assert server.getsockname() == address


@pytest.mark.parametrize("kind", [Process, ForkedHelmhold])
def test_a_start_that_fails_says_why_in_its_log(kind, tmp_path):
    process = kind([*PROGRAM, "run"], tmp_path / "log", os.environ | {"HELMHOLD_TICK_SECONDS": "soon"})
    wait_for(lambda: not process.running, "helmhold to exit")
    process.kill()
    assert process.output().startswith("helmhold: ")
    assert "HELMHOLD_TICK_SECONDS" in process.output()
