"""Runs the real `helmhold` command over and over, and ends each life with SIGKILL right after its first write.

So the process dies between every two steps that it takes. It forks each life from a parent
that has done the imports, which makes a restart quick.
"""

import contextlib
import os
import signal
import sys

import helmhold.server.process
import helmhold.wiring.embedded  # noqa: F401
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.store import Store
from helmhold.cli import main


def die_after(owner, name, is_a_step):
    original, master = getattr(owner, name), os.getpid()

    def wrapped(self, *args, **kwargs):
        result = original(self, *args, **kwargs)
        # The master only registers. The worker that it forks takes the steps.
        if os.getpid() != master and is_a_step(*args):
            print(f"KILLED after {name} {' '.join(arg for arg in args[:2] if isinstance(arg, str))}", flush=True)
            with contextlib.suppress(ProcessLookupError):
                os.kill(master, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, wrapped)


if __name__ == "__main__":
    while True:
        if not (life := os.fork()):
            die_after(Kube, "request", lambda method, *_: method != "GET")
            die_after(Store, "create", lambda path, *_: path.startswith("snapshots/"))
            sys.exit(main())
        os.waitpid(life, 0)
