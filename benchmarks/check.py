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


def measure(releases: int) -> float:
    """Seconds on the clock. Each release has a file and a new version; one in ten is also renamed."""
    with tempfile.TemporaryDirectory() as scratch:
        for side, version in (("before", "1.0.0"), ("after", "1.1.0")):
            for number in range(releases):
                name = "new" if side == "after" and number % 10 == 0 else "app"
                path = Path(scratch, side, f"team-{number % 50}", f"app-{number}.yaml")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(MANIFEST.format(number=number, team=number % 50, name=name, version=version))
        command = (sys.executable, "-m", "helmhold", "check", "--before", "before", "--after", "after", "-o", "json")
        start = time.perf_counter()
        done = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - start
    verdicts = [each["verdict"] for each in json.loads(done.stdout)["releases"]]
    renamed = len(range(0, releases, 10))
    assert verdicts == ["reinstall"] * renamed + ["upgrade"] * (releases - renamed)
    return seconds


def main() -> None:
    releases = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    seconds = measure(releases)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{releases} HelmReleases: {seconds:.2f} s, {used.ru_utime + used.ru_stime:.2f} s of CPU")


if __name__ == "__main__":
    main()
