"""Child processes that never outlive the process that started them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from helmhold.model.errors import HelmholdError

T = TypeVar("T")

# Leads the child's process group and kills the group once its input closes. The kernel closes
# that pipe however the parent ends, SIGKILL included.
_REAPER = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"


class Process:
    """A program running in the background, with its output in a log file."""

    def __init__(self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _REAPER], stdin=subprocess.PIPE, process_group=0
        )
        self._child = self._start(command, env, self._reaper.pid)

    def _start(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None, group: int
    ) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as output:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, env=env, process_group=group
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], T | None], what: str, timeout: float = 90) -> T:
        """Like `wait_for`, but gives up as soon as the program has exited."""

        def ready_while_running() -> T | None:
            if not self.running:
                last_line = self.output().strip().rpartition("\n")[2]
                raise HelmholdError(f"gave up waiting for {what}: it exited with {last_line!r}")
            return ready()

        return wait_for(ready_while_running, what, timeout)

    def signal(self, number: signal.Signals) -> None:
        """Signal the program and everything that it started."""
        if self._reaper.poll() is None:
            os.killpg(self._reaper.pid, number)

    def stop(self, grace: float = 10) -> None:
        """Ask the program to exit, then kill whatever is left."""
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        self.kill()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self._child.wait()
        if self._reaper.returncode is None:
            self._reaper.communicate()


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise HelmholdError(f"gave up waiting for {what} after {timeout:.0f} s")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return result


def free_port() -> int:
    """A closed connection lingers on it, so for a minute the kernel gives it only to a server that asks for it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])
