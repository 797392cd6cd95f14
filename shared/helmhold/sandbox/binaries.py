"""Finds the programs that the sandbox runs: in a folder the user names, or from conda-forge."""

import asyncio
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from helmhold.model.errors import BadInput, HelmholdError

_CONTROL_PLANE = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd>=3.4", "kubernetes-helm=3")
_HELM_4 = ("kubernetes-helm=4",)
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")


@dataclass(frozen=True)
class Binaries:
    """Where the control plane's programs are."""

    folder: Path
    user_supplied: bool

    def program(self, name: str) -> Path:
        path = self.folder / name
        if not os.access(path, os.X_OK):
            raise BadInput(f"{self.folder} has no executable named {name}")
        return path

    def helm(self, major: int = 3) -> Path:
        if self.user_supplied:
            return self.program("helm" if major == 3 else f"helm{major}")
        # Both majors are the same conda package, so Helm 4 needs a prefix of its own.
        return self.program("helm") if major == 3 else conda_prefix("helm4", _HELM_4) / "bin" / "helm"


def find_binaries(folder: Path | None = None) -> Binaries:
    named = folder or os.environ.get("HELMHOLD_SANDBOX_BIN")
    if named:
        binaries = Binaries(Path(named).resolve(), user_supplied=True)
    else:
        binaries = Binaries(conda_prefix("kubernetes-1.34", _CONTROL_PLANE) / "bin", user_supplied=False)
    for name in (*_PROGRAMS, "helm"):
        binaries.program(name)
    return binaries


def conda_prefix(name: str, specs: Sequence[str]) -> Path:
    """Install conda-forge packages into the cache, once, and return their prefix."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "helmhold"
    prefix = cache / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    try:
        import filelock
        import rattler
    except ImportError as error:
        raise HelmholdError(
            "the demo needs its extra: run pip install '.[demo]' in the clone, or name a folder with --binaries"
        ) from error

    async def install() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        megabytes = sum(record.size or 0 for record in records) // 2**20
        print(f"Downloading {len(records)} packages ({megabytes} MB) into {prefix}", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)

    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache / f"{name}.lock"):
        if not complete.exists():
            print(f"Looking up {', '.join(specs)} on conda-forge (first run only)", file=sys.stderr)
            try:
                asyncio.run(install())
            except Exception as error:  # rattler's errors share no base class
                raise HelmholdError(
                    f"cannot install {name} from conda-forge ({error}); "
                    "HELMHOLD_SANDBOX_BIN can name a folder with the programs instead"
                ) from error
            complete.touch()
    return prefix
