"""Removes the node's cgroups and its folder when the tests end, however they end.

It is a process in a session of its own, which no Ctrl-C reaches. It waits for the end of its input, and the kernel
closes that even if the tests are killed. The node's processes die with the tests, and its mounts and network with them.
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.node.machine import cgroups

REPOSITORY = Path(__file__).parents[3]


@contextlib.contextmanager
def temporary_folder():
    """A folder for the node's disk. The node's cgroups must have the same name."""
    # /tmp may be a tmpfs, which is too small for the images.
    folder = Path(tempfile.mkdtemp(prefix="helmhold-node-", dir="/var/tmp"))
    command = [sys.executable, "-m", __name__, folder]
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        yield folder
    assert janitor.returncode == 0, f"could not remove {folder}, or the cgroups of that name"


def _clean_up(folder):
    groups = cgroups.folders(folder.name)
    sys.stdin.read()
    cgroups.remove(groups)
    shutil.rmtree(folder)


if __name__ == "__main__":
    _clean_up(Path(sys.argv[1]))
