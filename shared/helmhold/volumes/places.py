"""Where a volume's bytes are, as far as its object shows. Two volumes with different handles can be one folder.

A wrong "yes" here only leaves a disk unwiped, and a wrong "no" destroys data. So every way in which a volume names a
place counts, and letter case does not.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from datetime import datetime

from helmhold.model.base import Json, created_at, dig
from helmhold.model.keys import VOLUME, ObjectKey
from helmhold.volumes.disks import disk_created_at

# What kind of place it is, and then the path to it, so that a folder starts with each folder that it lies in.
Place = tuple[str, ...]

_NOT_SOURCES = ("capacity", "claimRef", "nodeAffinity")
_ON_A_NODE, _ON_A_SERVER, _OF_A_DRIVER = "node", "server", "driver "
_LONG_AGO = "1970-01-01T00:00:00Z"


def wipe_would_reach(kept: Json, other: Json) -> bool:
    """Whether wiping the kept volume would take bytes that the other volume has."""
    if _names_share_of(kept, other) or _names_share_of(other, kept):
        return True
    for ours in _places(kept):
        for theirs in _places(other):
            if ours[0] == _ON_A_NODE and _are_on_other_nodes(kept, other):
                continue
            if _lies_in(theirs, ours):
                return True
            # Provisioners mount the root of their share. One that was there first is no reason to spare a folder.
            if _lies_in(ours, theirs) and _in_use_since(other) >= disk_created_at(kept):
                return True
    return False


def is_same_place(volume: Json, other: Json) -> bool:
    """Whether both name the very same disk or folder."""
    common = {*_places(volume)} & {*_places(other)}
    on_one_node = not _are_on_other_nodes(volume, other)
    is_one_share = _names_share_of(volume, other) or _names_share_of(other, volume)
    return is_one_share or any(place[0] != _ON_A_NODE or on_one_node for place in common)


def can_be_mounted_inline(volume: Json) -> bool:
    """A disk that only its driver's handle names takes a PersistentVolume to mount."""
    return bool(_shares(volume)) or any(not place[0].startswith(_OF_A_DRIVER) for place in _places(volume))


def inline_volumes(workload: Json) -> Iterator[Json]:
    """What a Pod or a Pod template mounts with no claim, each in the shape of a PersistentVolume.

    They count as older than any disk, so that only the kept folder itself or one inside it spares a volume. Node agents
    and provisioners mount the folders around every volume, and their Pods are new after each restart.
    """
    template = dig(workload, "spec", "jobTemplate") or workload
    pod: Json = dig(template, "spec", "template", "spec") or workload.get("spec") or {}
    containers = (*(pod.get("initContainers") or ()), *(pod.get("containers") or ()))
    mounts = [mount for container in containers for mount in container.get("volumeMounts") or ()]
    for each in pod.get("volumes") or ():
        metadata = {"name": f"{each['name']} of {ObjectKey.of(workload)}", "creationTimestamp": _LONG_AGO}
        for folder in {"", *(mount.get("subPath", "") for mount in mounts if mount["name"] == each["name"])}:
            spec = {kind: _within(source, folder) for kind, source in each.items() if kind != "name"}
            yield {"apiVersion": "v1", "kind": VOLUME.kind, "metadata": metadata, "spec": spec}


def _within(source: Json, folder: str) -> Json:
    return source | {"path": f"{source['path']}/{folder}"} if "path" in source else source


def _in_use_since(volume: Json) -> datetime:
    bound = dig(volume, "status", "lastPhaseTransitionTime")
    return datetime.fromisoformat(bound) if bound else created_at(volume)


def _lies_in(inner: Place, outer: Place) -> bool:
    return inner[: len(outer)] == outer


def _places(volume: Json) -> Iterator[Place]:
    sources = {name: each for name, each in volume["spec"].items() if isinstance(each, dict)}
    for name, source in sources.items():
        if name == "csi":
            yield from _csi_places(source)
        elif name in ("hostPath", "local"):
            yield _place(_ON_A_NODE, source.get("path", ""))
        elif name == "nfs":
            yield _place(_ON_A_SERVER, source.get("server", ""), source.get("path", ""))
        elif name not in _NOT_SOURCES:
            # The rest of such a source says how to mount it.
            disk = {key: value for key, value in source.items() if key not in ("fsType", "readOnly", "secretRef")}
            yield _place(name, source["path"]) if source.get("path") else (name, json.dumps(disk, sort_keys=True))


def _csi_places(csi: Json) -> Iterator[Place]:
    handle, attributes = csi.get("volumeHandle", ""), _attributes(csi)
    yield _place(f"{_OF_A_DRIVER}{csi.get('driver')}", *handle.split(":"))
    # The drivers of shared file systems join host, share and folder with "#". What follows, such as the volume's own
    # name, only makes the handle unique. The SMB driver has host and share in one field.
    fields = handle.split("#")
    if len(fields) > 1:
        has_share_in_first = "/" in fields[0].strip("/")
        yield _place(_ON_A_SERVER, *fields[: 2 if has_share_in_first else 3])
    # A volume that was written by hand can have any handle, and is mounted by its attributes.
    if host := attributes.get("server") or attributes.get("source"):
        share, folder = attributes.get("share", ""), attributes.get("subdir", "")
        is_whole_address = "source" in attributes or share
        if is_whole_address and (folder or "storage.kubernetes.io/csiprovisioneridentity" not in attributes):
            yield _place(_ON_A_SERVER, host, share, folder)


def _names_share_of(volume: Json, other: Json) -> bool:
    """A volume that was written by hand names an Azure share or container, and need not say in which account."""
    return bool(_shares(volume) & {*_shares(other), *_handle_fields(other)})


def _shares(volume: Json) -> set[str]:
    attributes = _attributes(dig(volume, "spec", "csi") or {})
    names = (
        attributes.get("sharename"),
        attributes.get("containername"),
        dig(volume, "spec", "azureFile", "shareName"),
    )
    # A class's pattern is copied to each of its volumes as it stands, and only their handles have the result.
    return {name.casefold() for name in names if name and "${" not in name}


def _handle_fields(volume: Json) -> list[str]:
    """Only the third names a share."""
    return str(dig(volume, "spec", "csi", "volumeHandle") or "").casefold().split("#")[2:3]


def _attributes(csi: Json) -> dict[str, str]:
    return {name.casefold(): value for name, value in (csi.get("volumeAttributes") or {}).items()}


def _place(kind: str, *parts: str) -> Place:
    path = posixpath.normpath("/" + "/".join(parts).casefold().replace("\\", "/"))
    return (kind, *re.findall(r"[^/]+", path))


def _are_on_other_nodes(volume: Json, other: Json) -> bool:
    """Each node has its own /mnt/disks/ssd1."""
    ours, theirs = _pinned_to(volume), _pinned_to(other)
    return any(values.isdisjoint(theirs[key]) for key, values in ours.items() if key in theirs)


def _pinned_to(volume: Json) -> dict[str, set[str]]:
    terms: list[Json] = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms") or []
    if len(terms) != 1:
        return {}
    needs = (*(terms[0].get("matchExpressions") or ()), *(terms[0].get("matchFields") or ()))
    return {each["key"]: set(each["values"]) for each in needs if each.get("operator") == "In"}
