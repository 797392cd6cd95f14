"""How long `helmhold check` takes, start-up included, when every release changes.

python benchmarks/check.py [RELEASES]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helmhold.sandbox.binaries import conda_prefix

MANIFEST = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: app-{number}
  namespace: team-{team}
spec:
  interval: 30m
  releaseName: {name}-{number}
  chart:
    spec:
      chart: app
      version: {version}
      sourceRef:
        kind: HelmRepository
        name: charts
        namespace: flux-system
  values:
    replicas: 2
    image:
      repository: example.com/app-{number}
      tag: {version}
    resources:
      requests:
        cpu: 100m
        memory: 128Mi
"""
CHECK = (sys.executable, "-m", "helmhold", "check", "--before", "before", "--after", "after", "-o", "json")


def write_sides(scratch: str, releases: int, folders: int) -> None:
    """Each release has a file and a new version; one in ten is also renamed."""
    for side, version in (("before", "1.0.0"), ("after", "1.1.0")):
        for number in range(releases):
            name = "new" if side == "after" and number % 10 == 0 else "app"
            path = Path(scratch, side, f"team-{number % folders}", f"app-{number}.yaml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(MANIFEST.format(number=number, team=number % folders, name=name, version=version))


def measure(releases: int) -> float:
    """Seconds on the clock."""
    with tempfile.TemporaryDirectory() as scratch:
        write_sides(scratch, releases, 50)
        start = time.perf_counter()
        done = subprocess.run(CHECK, cwd=scratch, stdout=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - start
    verdicts = [each["verdict"] for each in json.loads(done.stdout)["releases"]]
    renamed = len(range(0, releases, 10))
    assert verdicts == ["reinstall"] * renamed + ["upgrade"] * (releases - renamed)
    return seconds


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def against_kustomize(releases: int, overlays: int) -> tuple[float, float]:
    """The seconds of CPU for the whole check, and for nothing but the real kustomize's builds of both sides."""
    kustomize = conda_prefix("kustomize", ["kustomize=5"]) / "bin" / "kustomize"
    with tempfile.TemporaryDirectory() as scratch:
        write_sides(scratch, releases, overlays)
        for folder in (folders := list(Path(scratch).glob("*/*"))):
            listing = {"namespace": folder.name, "resources": sorted(path.name for path in folder.iterdir())}
            (folder / "kustomization.yaml").write_text(json.dumps(listing))
        start = cpu_seconds()
        assert subprocess.run(CHECK, cwd=scratch, stdout=subprocess.DEVNULL, check=False).returncode == 1
        checked = cpu_seconds()
        for folder in folders:
            subprocess.run((kustomize, "build", folder), stdout=subprocess.DEVNULL, check=True)
    return checked - start, cpu_seconds() - checked


def main() -> None:
    releases = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"{releases} HelmReleases: {measure(releases):.2f} s, {cpu_seconds():.2f} s of CPU")
    for overlays in (1, 50, releases):
        ours, theirs = against_kustomize(releases, overlays)
        print(f"in {overlays} overlays: {ours:.1f} s of CPU for check, and {theirs:.1f} s for kustomize alone")


if __name__ == "__main__":
    main()
