"""Which claims a workload no longer sees after an upgrade, or sees in another place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from helmhold.model.base import Json, dig, dig_as
from helmhold.model.keys import ObjectKey
from helmhold.upgrades.change import Upgrade, keeps_running, mappings_at, mappings_within, pod_spec

_DATA_DIRECTORY = re.compile(r"pgdata$|data[-_.]?(dir|directory|path|folder)$|dbpath$|tsdb\.path$", re.IGNORECASE)
_PATH_FLAG = re.compile(r"(--?[\w.-]+)[= ](/[^\s\"']*)")


class Backing(NamedTuple):
    """What is behind a Pod's volume."""

    # A field of a volume, such as "emptyDir", or one of the two below.
    type: str
    # A claim's name or, for a template, what its claims' names have before the replica's number.
    name: str = ""

    def includes(self, claim: str) -> bool:
        prefix, _, ordinal = claim.rpartition("-")
        is_of_template = self.type == _TEMPLATE and prefix == self.name and ordinal.isdecimal()
        return is_of_template or self == Backing(_CLAIM, claim)

    def overlaps(self, other: "Backing") -> bool:
        """A Deployment can take over the claim of a StatefulSet's replica, and the other way round."""
        return self == other or self.includes(other.name) or other.includes(self.name)


_CLAIM, _TEMPLATE = "persistentVolumeClaim", "volumeClaimTemplate"


class _Mount(NamedTuple):
    path: PurePosixPath
    source: Backing
    sub_path: PurePosixPath
    is_read_only: bool


@dataclass(frozen=True)
class _Container:
    name: str
    repository: str
    mounts: tuple[_Mount, ...]
    # The variables and flags whose value is a path.
    directories: dict[str, PurePosixPath]

    def mount_over(self, path: PurePosixPath) -> _Mount | None:
        covering = (mount for mount in self.mounts if path.is_relative_to(mount.path))
        return max(covering, key=lambda mount: len(mount.path.parts), default=None)

    def folder_at(self, path: PurePosixPath, source: Backing) -> PurePosixPath | None:
        """The folder of that volume which the container finds at this path."""
        mount = self.mount_over(path)
        return mount.sub_path / path.relative_to(mount.path) if mount and mount.source.overlaps(source) else None

    def mounts_of(self, source: Backing) -> list[_Mount]:
        return [mount for mount in self.mounts if mount.source.overlaps(source)]


@dataclass(frozen=True)
class _Workload:
    key: ObjectKey
    volumes: dict[str, Backing]
    containers: tuple[_Container, ...]

    def has(self, source: Backing) -> bool:
        return any(source.overlaps(each) for each in self.volumes.values())


class LostMount(NamedTuple):
    namespace: str
    source: Backing
    # It names no path, because nothing from a manifest may reach a Hold.
    how: str


def lost_mounts(change: Upgrade) -> Iterator[LostMount]:
    before = change.before("claimName", "volumeClaimTemplates")
    users = [_workload(key, body) for key, body in before.items() if keeps_running(key)]
    if not users:
        return
    changed = change.after("containers", "volumes")
    after = {key: _workload(key, body) for key, body in changed.items() if keeps_running(key)}
    for old in users:
        for source in dict.fromkeys(each for each in old.volumes.values() if each.type in (_CLAIM, _TEMPLATE)):
            heirs = _heirs(change, old, source, after)
            verdicts = [_loss(old, new, source) for new in heirs]
            if verdicts and all(verdicts):
                yield LostMount(old.key.namespace, source, f"{heirs[0].key.kind} {heirs[0].key.name} {verdicts[0]}")


def _heirs(change: Upgrade, old: _Workload, source: Backing, after: dict[ObjectKey, _Workload]) -> list[_Workload]:
    """The workloads that take this one's place. There are none when a component is switched off."""
    added = [new for key, new in after.items() if key.namespace == old.key.namespace and not change.old.find(key)]
    taking_over = [new for new in added if new.has(source)]
    if change.new.find(old.key):
        return [after.get(old.key) or _Workload(old.key, {}, ()), *taking_over]
    images = {each.repository for each in _users(old, source) or old.containers}
    return taking_over or [new for new in added if any(each.repository in images for each in new.containers)]


def _users(workload: _Workload, source: Backing) -> list[_Container]:
    """Those that write to it or, if none does, those that read it."""
    readers = [each for each in workload.containers if each.mounts_of(source)]
    return [each for each in readers if not all(mount.is_read_only for mount in each.mounts_of(source))] or readers


def _loss(old: _Workload, new: _Workload, source: Backing) -> str | None:
    users = _users(old, source)
    if not users:
        # An init container or an operator mounts it, so only the volume itself can be compared.
        instead = (new.volumes.get(name) for name, each in old.volumes.items() if each == source)
        replacement = next(filter(None, instead), None)
        return _replaced_by(replacement) if replacement and not new.has(source) else None
    pairs = [(each, heir) for each in users if (heir := _same_container(each, old, new))]
    if not pairs:
        return "would no longer mount it"
    main = next((each for each, _ in pairs if each.name and each.name in old.key.name), pairs[0][0])
    for before, after in pairs:
        for mount in before.mounts_of(source):
            covering = after.mount_over(mount.path)
            is_replaced = covering and covering.path == mount.path and not covering.source.overlaps(source)
            # A sidecar may stop looking at the data, or look elsewhere. It may not write to a stand-in.
            if (before is main or is_replaced) and (how := _lost_view(before, after, mount)):
                return how
    return None


def _same_container(container: _Container, old: _Workload, new: _Workload) -> _Container | None:
    if same := next((each for each in new.containers if each.name == container.name), None):
        return same
    added = [each for each in new.containers if each.name not in {known.name for known in old.containers}]
    alike = [each for each in added if each.repository == container.repository]
    return next(iter(alike or (added if container is old.containers[0] else ())), None)


def _lost_view(old: _Container, new: _Container, mount: _Mount) -> str | None:
    source = mount.source
    pointing = {name: path for name, path in old.directories.items() if old.mount_over(path) == mount}
    follows = {
        name: new.folder_at(new.directories[name], source) == old.folder_at(path, source)
        for name, path in pointing.items()
        if name in new.directories
    }
    if new.folder_at(mount.path, source) == mount.sub_path:
        strayed = [name for name, is_same in follows.items() if not is_same and _DATA_DIRECTORY.search(name)]
        return f"would look for its data in another folder, because {strayed[0]} changes" if strayed else None
    # The mount may move if the program is told where to.
    added = (path for name, path in new.directories.items() if name not in old.directories)
    if all(follows.values()) and (follows or any(new.folder_at(path, source) == mount.sub_path for path in added)):
        return None
    covering = new.mount_over(mount.path)
    if covering and covering.path == mount.path:
        is_same_volume = covering.source.overlaps(source)
        return "would mount another folder of it (subPath)" if is_same_volume else _replaced_by(covering.source)
    return "would mount it at another path" if new.mounts_of(source) else "would no longer mount it"


def _replaced_by(source: Backing) -> str:
    known = {_CLAIM: "another claim", _TEMPLATE: "another claim", "emptyDir": "an emptyDir"}
    return f"would get {known.get(source.type, 'another kind of volume')} in its place"


def _workload(key: ObjectKey, body: Json) -> _Workload:
    # A custom resource can have volumes and leave the containers to its operator.
    with_volumes = (each for each in mappings_within(body.get("spec")) if mappings_at(each, "volumes"))
    pod = pod_spec(body) or next(with_volumes, {})
    volumes = {str(each.get("name")): _source(each) for each in mappings_at(pod, "volumes")}
    # A claim template wins over a volume of the same name.
    for template in mappings_at(body, "spec", "volumeClaimTemplates") if key.kind == "StatefulSet" else ():
        name = str(dig(template, "metadata", "name"))
        volumes[name] = Backing(_TEMPLATE, f"{name}-{key.name}")
    return _Workload(key, volumes, tuple(_container(each, volumes) for each in mappings_at(pod, "containers")))


def _source(volume: Json) -> Backing:
    if claim := dig_as(str, volume, _CLAIM, "claimName"):
        return Backing(_CLAIM, claim)
    return Backing(next((str(field) for field in volume if field not in ("name", _CLAIM)), "emptyDir"))


def _container(container: Json, volumes: dict[str, Backing]) -> _Container:
    mounts = (
        _Mount(
            PurePosixPath("/", str(each.get("mountPath") or each.get("devicePath"))),
            volumes.get(str(each.get("name")), Backing("unknown")),
            PurePosixPath(str(each.get("subPath") or each.get("subPathExpr") or "")),
            each.get("readOnly") is True,
        )
        for each in (*mappings_at(container, "volumeMounts"), *mappings_at(container, "volumeDevices"))
    )
    words = (word for field in ("command", "args") for word in dig_as(list, container, field) or ())
    settings = dict(_PATH_FLAG.findall(" ".join(word for word in words if isinstance(word, str))))
    settings |= {str(each.get("name")): dig_as(str, each, "value") or "" for each in mappings_at(container, "env")}
    directories = {name: PurePosixPath(value) for name, value in settings.items() if value.startswith("/")}
    repository = re.split("[:@]", (dig_as(str, container, "image") or "").rpartition("/")[2])[0]
    return _Container(str(container.get("name") or ""), repository, tuple(mounts), directories)
