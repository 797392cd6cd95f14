"""Programs from conda-forge and Debian, unpacked into helmhold's cache. Nothing is installed on the machine."""

import functools
import hashlib
import os
import re
import shutil
from pathlib import Path

import filelock

from helmhold.sandbox.binaries import conda_prefix
from tests.node.commands import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "helmhold" / "node"
# Runs in other checkouts share the cache.
CACHE_LOCK = filelock.FileLock(CACHE / "lock")

_CONDA = (
    "kubernetes-server=1.34",
    "kubernetes-node=1.34",
    "kubernetes-client=1.34",
    "kubernetes-helm=4",
    "etcd>=3.4",
    "minio-server",
)
_RUNTIME = ("containerd", "runc", "libseccomp2", "containernetworking-plugins", "busybox-static")
_IPTABLES = ("iptables", "libxtables12", "libnftnl11", "libmnl0", "libnetfilter-conntrack3", "libnfnetlink0")
# These are dependencies of install scripts, which never run, and of PostgreSQL's JIT, which is switched off.
_UNUSED = re.compile(r".*(perl|llvm|libz3).*|locales.*|dpkg|debconf|ucf|tar")


def fingerprint(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def cached(name, make):
    """The cache's folder of this name, which `make` fills if it is not there. It appears whole or not at all."""
    folder = CACHE / name
    with CACHE_LOCK:
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                make(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def kubernetes():
    """The prefix that has Kubernetes, etcd, Helm and MinIO."""
    return conda_prefix(f"node-{fingerprint(_CONDA)}", _CONDA)


def container_runtime():
    """The files of containerd and of what it and kube-proxy call. They use the machine's C library."""
    packages = (*_RUNTIME, *_IPTABLES)
    return cached(f"runtime-{fingerprint(packages)}", lambda root: unpack(packages, root))


def with_dependencies(packages):
    """All that apt would install for these packages on an empty system."""
    plan = run(*_apt(), "--simulate", "--no-install-recommends", "install", *packages).stdout
    return [name for name in re.findall(r"^Inst (\S+)", plan, re.MULTILINE) if not _UNUSED.fullmatch(name)]


def unpack(packages, root):
    downloads = root / "downloads"
    downloads.mkdir()
    run(*_apt(), "download", *packages, cwd=downloads, timeout=None)
    for archive in downloads.iterdir():
        run("dpkg-deb", "--extract", archive, root)
    for unused in (downloads, *(root / "usr" / "share" / name for name in ("doc", "man", "locale"))):
        shutil.rmtree(unused, ignore_errors=True)


@functools.cache
def _apt():
    """apt-get with the machine's sources, but with lists of its own and no package installed."""
    state = CACHE / "apt"
    (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    options = {"Dir::State": state, "Dir::State::status": state / "status", "Dir::Cache": state, "Acquire::Retries": 1}
    apt = ["apt-get", "-q", *(f"--option={name}={value}" for name, value in options.items())]
    # An unrelated source may be out of reach, so only the downloads have to succeed.
    run(*apt, "update", exit_code=None, timeout=None)
    return apt
