"""Measures helmhold against its targets: `make bench`, or `make bench ARGS="gate scan"` for some of them."""

import os
import platform
import sys

from benchmarks import alerts, argocd, at_scale, bulk, functions, gate, helm_commands, holds, hub, undo

GROUPS = {
    "upgrade": helm_commands.upgrade_figures,
    "helm": helm_commands.figures,
    "gate": gate.figures,
    "holds": holds.figures,
    "claims": bulk.claim_figures,
    "uninstalls": bulk.uninstall_figures,
    "scan": at_scale.scan_figures,
    "memory": at_scale.memory_figures,
    "alerts": alerts.latency_figures,
    "storm": alerts.storm_figures,
    "hub": hub.figures,
    "undo": undo.figures,
    "argocd": argocd.figures,
    "functions": functions.figures,
}

os.environ["NO_GCE_CHECK"] = "true"
if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"no such benchmark: {', '.join(unknown)}; there are {', '.join(GROUPS)}")
print(
    f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}\n"
)
print("| Measure | Result | Target | Met |\n|---|---|---|---|")
for name in sys.argv[1:] or GROUPS:
    for figure in GROUPS[name]():
        met = {True: "yes", False: "**no**", None: ""}[figure.met]
        print(f"| {figure.measure} | {figure.result} | {figure.target} | {met} |", flush=True)
