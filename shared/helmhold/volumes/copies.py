"""A PersistentVolume that is deleted under Retain leaves its disk with nothing that points at it.

`undo` could then not find the disk, and nothing would ever free it. A finalizer would make the delete hang, so the
kept volume is made again under another name.
"""

from helmhold.managers import APPLIERS
from helmhold.model.base import Json, annotations_of, digest, labels_of
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME
from helmhold.model.names import DISK_CREATED
from helmhold.model.patches import merged
from helmhold.volumes.disks import disk_created_at
from helmhold.volumes.life import COPY_SUFFIX, Life, VolumeStep, life_of

_MAX_NAME = 230
# With these, whatever deleted the volume would take the copy for its own.
_OWNERSHIP = (
    "meta.helm.sh/",
    "helm.sh/",
    "app.kubernetes.io/",
    "kubectl.kubernetes.io/",
    *(applier.mark_annotation for applier in APPLIERS.values()),
)


def copy_to_outlive(volume: Json) -> Json | None:
    """For a volume whose object is being deleted. None where it needs no copy."""
    kept = KeptVolume.of(volume)
    if not kept or kept.was == "Retain" or life_of(volume, kept, None) != Life.WAITING:
        return None
    # Whoever deletes the copy as well means it.
    if kept.copy_of:
        return None
    name = f"{kept.volume[:_MAX_NAME].rstrip('.-')}-kept-{digest(volume['metadata']['uid'])[:6]}"
    # Kubernetes would unbind a volume that names a claim which is still there, and is bound to another.
    claim = kept.claim.model_copy(update={"uid": kept.claim.uid + COPY_SUFFIX})
    reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    annotations = _unowned(annotations_of(volume)) | {DISK_CREATED: disk_created_at(volume).isoformat()}
    metadata = {"name": name, "labels": _unowned(labels_of(volume)), "annotations": annotations}
    spec = volume["spec"] | {"claimRef": reference}
    body = {"apiVersion": "v1", "kind": VOLUME.kind, "metadata": metadata, "spec": spec}
    return merged(body, kept.annotating(volume=name, claim=claim, copy_of=kept.volume))


def renewal(earlier: Json, copy: Json) -> VolumeStep | None:
    """A delete that did not happen leaves its copy behind, and the next one has terms of its own."""
    old, new = KeptVolume.of(earlier), KeptVolume.of(copy)
    if not (old and new) or life_of(earlier, old, None) != Life.WAITING or old.kept_at >= new.kept_at:
        return None
    return VolumeStep("its claim is being deleted again", new.annotating())


def _unowned(metadata: Json) -> Json:
    return {name: value for name, value in metadata.items() if not name.startswith(_OWNERSHIP)}
