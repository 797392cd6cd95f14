"""A release's new name under a HelmRelease. Real Helm stands in for helm-controller."""

from helmhold.adapters.holds import Holds
from helmhold.holds.answering import answer_hold
from helmhold.model.decision import Answer
from helmhold.model.migration import Phase
from helmhold.sandbox.cluster import ADMIN
from helmhold.sandbox.processes import wait_for
from tests.support import disks
from tests.support.managers import HelmRelease


class Rename:
    """From `before` to `after`. `manifests` gives a release's objects for its name."""

    def __init__(self, rig, manifests, claims, prefix="t"):
        self.rig, self._manifests = rig, manifests
        self.old = rig.app(name="before", prefix=prefix)
        self.new = rig.app(name="after", namespace=self.old.namespace)
        for app in (self.old, self.new):
            disks.generate_password(app)
        self.old.install(manifests("before"))
        self.disks = [disks.Disk(self.old, claim) for claim in claims]
        self.password, self.release = disks.password_of(self.old), HelmRelease(self.old)
        self.release.apply(releaseName="after")
        self.hold = self.old.hold()

    def report_generation(self):
        """As helm-controller does at the end of a reconcile."""
        self.release.set_status(observedGeneration=self.release.live()["metadata"]["generation"])

    def answer(self):
        holds = Holds(self.rig.kube)
        answer_hold(holds, self.hold["id"], holds.get(self.hold["id"]).question, Answer.MIGRATE, ADMIN, "cli")

    def begin(self):
        self.answer()
        assert "plans the migration" in self.install_when_resumed().stderr
        self.await_phase(Phase.MOVING)

    def await_phase(self, *phases):
        def phase():
            return Holds(self.rig.kube).get(self.hold["id"]).status.migration.phase

        wait_for(lambda: phase() in phases, f"the migration to be {phases[0]}")

    def install_when_resumed(self, *more):
        wait_for(lambda: not self.release.paused, "the pause to be lifted")
        return self.new.install([*self._manifests("after"), *more], "--take-ownership", check=False)

    def finish(self):
        self.await_phase(Phase.INSTALLING)
        installed = self.install_when_resumed()
        assert installed.returncode == 0
        generation = self.release.live()["metadata"]["generation"]
        self.release.set_status(conditions=[{"type": "Ready", "status": "True", "observedGeneration": generation}])
        self.old.hold(state="migrated")
        for disk in self.disks:
            disk.claim = disk.claim.model_copy(update={"name": disk.claim.name.replace("before", "after")})
            disk.claim = disk.claim.model_copy(update={"namespace": self.new.namespace})
            disk.assert_back()
        assert disks.password_of(self.new) == self.password
        return installed


class TwinRename(Rename):
    """The HelmRelease itself is renamed. Its twin has installed, and has written to its own volumes."""

    def __init__(self, rig, manifests, claims, in_staging=False):
        """In staging, the namespace stays and has `protect: undo`. Otherwise the delete comes before the twin."""
        self.rig, self._manifests = rig, manifests
        self.old = rig.app(name="before")
        self.new = rig.app(name="after", namespace=self.old.namespace) if in_staging else rig.app(name="after")
        if in_staging:
            self.old.kubectl("label", "namespace", self.old.namespace, "helmhold.dev/protect=undo")
        for app in (self.old, self.new):
            disks.generate_password(app)
        self.old.install(manifests("before"))
        self.disks = [disks.Disk(self.old, claim) for claim in claims]
        # Other tests' HelmReleases have the same writer, so this pair needs a source of its own.
        source = {"kind": "HelmRepository", "name": self.old.namespace}
        chart = {"spec": {"chart": "db", "sourceRef": source}}
        self.password, self.retired = disks.password_of(self.old), HelmRelease(self.old, chart=chart)
        if not in_staging:
            self._prune()
        self.new.install(manifests("after"), "--take-ownership")
        self.release = HelmRelease(self.new, chart=chart)
        if in_staging:
            self._prune()
        self.twins_disks = [disks.Disk(self.new, claim.replace("before", "after")) for claim in claims]
        wait_for(lambda: self.old.hold()["twin"], "the twin to be recognised")

    def _prune(self):
        assert "helmhold: held" in self.retired.delete(check=False).stderr
        self.hold = self.old.hold()

    def begin(self):
        self.answer()
        wait_for(lambda: Holds(self.rig.kube).get(self.hold["id"]).status.migration, "the migration to begin")
