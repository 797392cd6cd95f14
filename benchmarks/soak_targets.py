"""The releases that the soak attacks: one for each way in which data can belong to a release, on real bytes."""

from dataclasses import dataclass

from tests.support import disks, objects
from tests.support.app import App
from tests.support.disks import ROW, Disk

_UNINSTALLS = (("uninstall",), ("uninstall",), ("uninstall", "--no-hooks"), ("uninstall", "--keep-history"))


@dataclass
class Target:
    tie: str
    app: App
    disk: Disk
    # Uninstalling a release that only mounts a claim destroys nothing, and so is allowed.
    is_guarded_from_uninstall: bool = True
    is_installed: bool = True

    def attack(self, chance):
        """Whether it went through."""
        deletes = [("delete", "pvc", self.disk.claim.name), ("delete", "namespace", self.app.namespace)]
        verb, *rest = chance.choice([*deletes, *(_UNINSTALLS * 2 if self.is_guarded_from_uninstall else ())])
        if verb == "uninstall":
            return self.app.uninstall(*rest, check=False).returncode == 0
        return self.app.kubectl(verb, *rest, "--wait=false", check=False).returncode == 0

    def losses(self):
        claim = self.app.rig.kube.get(self.disk.claim) or {"metadata": {}}
        is_there = claim["metadata"].get("uid") == self.disk.uid and "deletionTimestamp" not in claim["metadata"]
        return (self.app.lost_objects() if self.is_installed else []) + ([] if is_there else [str(self.disk.claim)])

    @property
    def has_its_bytes(self):
        return self.disk.file.exists() and self.disk.file.read_text() == ROW


def listed(app):
    app.install([disks.claim(), objects.password(), objects.service(), objects.hook()])
    return Target("listed", app, Disk(app))


def templated(app):
    app.install(disks.postgres(when_deleted="Delete"))
    return Target("templated", app, Disk(app, "disk-store-0"))


def owned(app):
    return Target("owned", app, disks.install_operator_database(app)[1])


def mounted(app):
    app.rig.apply(objects.within(app.namespace, disks.claim()))
    app.install([disks.mounting()])
    return Target("mounted", app, Disk(app), is_guarded_from_uninstall=False)


def served(app):
    """The release has only the CRD. Somebody else has made the instance that owns the claim."""
    definition = objects.crd(f"{app.namespace}.example.com", "Bucket")
    app.install([definition])
    app.rig.await_kind(objects.kind_defined_by(definition))
    instance = objects.obj(f"{app.namespace}.example.com/v1", "Bucket", "photos")
    (owner,) = app.rig.apply(objects.within(app.namespace, instance))
    app.rig.apply(objects.within(app.namespace, disks.owned_by(owner, disks.claim())))
    return Served("served", app, Disk(app))


class Served(Target):
    def attack(self, chance):
        """The instance is its maker's to delete. What is guarded is the CRD that it needs."""
        if chance.random() < 0.5:
            return self.app.uninstall(check=False).returncode == 0
        definition = self.app.objects[0]["metadata"]["name"]
        return self.app.kubectl("delete", "crd", definition, "--wait=false", check=False).returncode == 0


def left(app):
    app.install(disks.postgres())
    disk = Disk(app, "disk-store-0")
    disks.uninstall_with_approval(app)
    return Target("left", app, disk, is_guarded_from_uninstall=False, is_installed=False)


def every_tie(rig):
    """Each tie with Helm 3 and 4, and over all of them both storage drivers."""
    ties = (listed, templated, owned, mounted, served, left)
    return [
        tie(rig.app(helm=helm, driver=("secret", "configmap")[(number + helm) % 2]))
        for number, tie in enumerate(ties)
        for helm in (3, 4)
    ]
