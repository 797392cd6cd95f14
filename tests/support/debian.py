"""Programs that conda-forge lacks: from the PATH, or unpacked from a Debian package. That needs no root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock
import pytest

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "helmhold" / "debian"


def alertmanager_command():
    if found := shutil.which("alertmanager") or shutil.which("prometheus-alertmanager"):
        return [found]
    root = _unpacked("prometheus-alertmanager", "prometheus-alertmanager")
    return ["env", "--chdir", root, "usr/bin/prometheus-alertmanager"]


def promtool():
    # From Debian 13 on, promtool is a package of its own.
    return shutil.which("promtool") or _unpacked("promtool", "promtool", "prometheus") / "usr" / "bin" / "promtool"


def prometheus():
    return shutil.which("prometheus") or _unpacked("prometheus", "prometheus") / "usr" / "bin" / "prometheus"


def nats_server():
    return shutil.which("nats-server") or _unpacked("nats-server", "nats-server") / "usr" / "sbin" / "nats-server"


def _unpacked(program, *packages):
    """The files of the first of these packages that apt has."""
    root = _CACHE / program
    _CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(_CACHE / "lock"):
        if not root.exists():
            if not shutil.which("apt-get"):
                pytest.skip(f"needs {program} on the PATH, or apt-get to download it")
            with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
                subprocess.run(["dpkg-deb", "--extract", _download(packages, folder), f"{folder}/root"], check=True)
                for binary in Path(folder, "root", "usr", "bin").glob(program):
                    _relocate(binary)
                Path(folder, "root").rename(root)
    return root


def _download(packages, folder):
    # apt gets lists of its own, because the machine's may be missing or stale, and only root can update those.
    (lists := _CACHE / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists.parent}", "-o", f"Dir::Cache={folder}"]
    # An unrelated source that is out of reach must not stop us, so only the download has to succeed.
    subprocess.run([*apt, "-o", "Acquire::Retries=0", "update"], check=False)
    downloads = (subprocess.run([*apt, "download", package], cwd=folder, check=False) for package in packages)
    assert any(each.returncode == 0 for each in downloads), f"apt-get cannot download {' or '.join(packages)}"
    return next(Path(folder).glob("*.deb"))


def _relocate(program):
    """Debian compiles in the folder of Alertmanager's templates. A relative path of the same length takes its place."""
    program.write_bytes(program.read_bytes().replace(b"/usr/share/prometheus", b"usr//share/prometheus"))
