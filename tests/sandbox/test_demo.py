"""`helmhold demo`, as a person runs it."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from helmhold.sandbox.processes import wait_for

COMMAND = [sys.executable, "-m", "helmhold", "demo"]


def processes_of(demo):
    """It leads a process session, which all that it starts inherits."""
    alive = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _parent, _group, session, *_ = stat.read_text().rpartition(")")[2].split()
            if int(session) == demo.pid and state != "Z":
                alive.append(stat.parent.name)
    return alive


@contextlib.contextmanager
def started(folder, *flags):
    env = os.environ | {"TMPDIR": str(folder)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen([*COMMAND, *flags], cwd=folder, env=env, **options) as demo:
        try:
            yield demo
        finally:
            demo.kill()


def read_until(demo, start):
    lines = []
    for line in demo.stdout:
        lines.append(line)
        if line.startswith(start):
            return lines
    pytest.fail("".join(lines))


def test_it_plays_to_the_end_and_leaves_nothing(binaries, tmp_path):
    with started(tmp_path) as demo:
        output = demo.communicate()[0]
    assert demo.returncode == 0, output
    assert output.splitlines()[-1].startswith("### That is the story.")
    assert "stands in" in output
    assert wait_for(lambda: not processes_of(demo), "its processes to end", 10)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="it counts processes in /proc")
def test_keep_stays_up_and_sigkill_leaves_no_process(binaries, tmp_path):
    with started(tmp_path, "--keep") as demo:
        read_until(demo, "### The cluster stays up")
        suggested = "".join(read_until(demo, "helm uninstall"))
        pasted = subprocess.run(["sh", "-ec", suggested], capture_output=True, text=True, check=False)
        assert "helmhold: held in Hold" in pasted.stderr
        read_until(demo, "== sandbox shop/orders: uninstall (waiting)")
        assert len(processes_of(demo)) > 4
        demo.kill()
    assert wait_for(lambda: not processes_of(demo), "its processes to end", 10)


def test_a_folder_that_lacks_a_program_gives_one_line(tmp_path):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl"):
        (tmp_path / name).touch(mode=0o700)
    with started(tmp_path, "--binaries", ".") as demo:
        assert demo.communicate()[0] == f"helmhold: {tmp_path} has no executable named helm\n"
    assert demo.returncode == 2
