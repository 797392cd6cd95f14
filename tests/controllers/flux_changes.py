"""Changes to a HelmRelease or its chart, as data. The tests beside this show what real Flux does with each."""

from dataclasses import dataclass, field

from helmhold.model.patches import apply_merge_patch
from tests.controllers.charts import BROKEN

# Every source is named `charts` and lives in the HelmRelease's namespace.
SOURCE = "charts"
GIT_PATH = "charts/db"
# Stands for the name of a second namespace.
OTHER = "<other>"


def _template(chart, kind):
    return {"chart": {"spec": {"chart": chart, "sourceRef": {"kind": kind, "name": SOURCE}}}}


CHART_FROM = {
    "repository": _template("db", "HelmRepository"),
    "git": _template(f"./{GIT_PATH}", "GitRepository"),
    "helm-chart": {"chartRef": {"kind": "HelmChart", "name": SOURCE}},
    "oci": {"chartRef": {"kind": "OCIRepository", "name": SOURCE}},
}
ON_REAL_VOLUMES = {"values": {"storageClass": "sandbox"}}
IN_PLACE = {"upgrade": {"chartNameChangeStrategy": "InPlaceUpdate"}}
UNINSTALLS_FAILED_INSTALL = {"install": {"remediation": {"retries": 1}}}
UNINSTALLS_FAILED_UPGRADE = {"upgrade": {"remediation": {"retries": 1, "strategy": "uninstall"}}}


def helm_release(namespace, *patches, name="db", source="repository"):
    """A HelmRelease of the test chart, with these merge patches applied to its spec."""
    # With no kubelet and no volumes, nothing ever becomes ready.
    spec = {"interval": "10m", "install": {"disableWait": True}, "upgrade": {"disableWait": True}}
    for patch in (CHART_FROM[source], *patches):
        spec = apply_merge_patch(spec, patch)
    spec = {key: other_namespace(namespace) if value == OTHER else value for key, value in spec.items()}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": spec}


def other_namespace(namespace):
    return f"{namespace}-other"


@dataclass(frozen=True)
class Change:
    id: str
    # The rule of the Hold that it opens.
    rule: str
    # Merge patches: the first makes the spec before the change, and the second is the change.
    start: dict = field(default_factory=dict)
    edit: dict = field(default_factory=dict)
    source: str = "repository"
    # The name in Chart.yaml afterwards.
    chart_name: str = "db"
    loses_claim: bool = True
    loses_history: bool = True

    def before(self, namespace, *more):
        return helm_release(namespace, self.start, *more, source=self.source)

    def after(self, namespace, *more):
        return self.before(namespace, self.edit, *more)


_NAMED = {"releaseName": "db"}

RETARGETS = (
    Change("storage-namespace", "storage-namespace-changed", edit={"storageNamespace": OTHER}),
    Change("target-namespace", "release-namespace-changed", _NAMED, {"targetNamespace": OTHER}),
    # Flux looks for these objects in the new namespace, so the old ones are orphaned.
    Change(
        "target-namespace-not-in-templates",
        "release-namespace-changed",
        _NAMED | {"values": {"namesNamespace": False}},
        {"targetNamespace": OTHER},
        loses_claim=False,
    ),
    Change("release-name", "release-name-changed", edit={"releaseName": "postgres"}),
    Change("chart-name", "chart-name-changed", edit={"chart": {"spec": {"chart": "pg"}}}, chart_name="pg"),
)
# The HelmRelease is not edited.
SOURCE_RENAMES = tuple(
    Change(f"renamed-in-{source}", "chart-name-changed", source=source, chart_name="pg")
    for source in ("git", "helm-chart", "oci")
)
FAILED_UPGRADE = Change("failed-upgrade", "uninstall-on-failure", UNINSTALLS_FAILED_UPGRADE, {"values": BROKEN})
DROPPED_CLAIM = Change("dropped-claim", "upgrade-drops-data", edit={"values": {"claim": False}}, loses_history=False)

CHANGES = (*RETARGETS, *SOURCE_RENAMES, FAILED_UPGRADE, DROPPED_CLAIM)
