"""A snapshot: a release's Helm records, its manager, and what `undo` needs of its live objects. No volume data."""

import gzip
import json
import re
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from pydantic import AwareDatetime, Field, ValidationError, model_validator

from helmhold.model.base import Json, Model, dig, first_problem
from helmhold.model.errors import BadInput
from helmhold.model.keys import NAMESPACE, ObjectKey, ReleaseRef
from helmhold.model.text import path_segment, segment_text

# Format 1 has only records and managers.
FORMAT_VERSION = 2
# This one has no records. Only a release that has none is written in it, so that older versions open all others.
LISTED_FORMAT = 3

# The state of a snapshot of what `--replace` pushed aside.
SET_ASIDE = "0" * 12
# It is made with a cluster and can never be deleted, so its UID tells a rebuilt cluster from the one before it.
IDENTIFYING_NAMESPACE = ObjectKey.at(NAMESPACE, "kube-system")
# No release can have this name.
_REST_OF_A_NAMESPACE = "_contents"
_TIME = "%Y%m%dT%H%M%S%fZ"
_PATH = re.compile(r"snapshots/([^/]+)/([^/]+)/([^/]+)/(\d{8}T\d{12}Z)_r(\d+)_([^_/]+)_([0-9a-f]+)_([0-9a-f]+)\.age")


class DamagedSnapshot(BadInput):
    pass


class Snapshot(Model):
    format: int = FORMAT_VERSION
    cluster: str
    cluster_uid: str | None = None
    release: ReleaseRef
    taken_at: AwareDatetime
    # Exactly as the API server gave them.
    records: list[Json] = Field(repr=False)
    managers: list[Json] = Field(default_factory=list, repr=False)
    # The live objects that the manifest cannot bring back as they were: namespaces, claims, Secrets, custom resources.
    objects: list[Json] = Field(default_factory=list, repr=False)
    # The claims' PersistentVolumes. One that is deleted under Retain leaves its disk with nothing pointing at it.
    volumes: list[Json] = Field(default_factory=list, repr=False)
    # Only their status matters: the manifest's Jobs, custom resources and VolumeSnapshots, and the contents of those.
    observed: list[Json] = Field(default_factory=list, repr=False)
    # The kinds that belong among the objects, and could not be read.
    unsaved: tuple[str, ...] = ()
    # The volumes that a Ready Pod had mounted.
    in_use: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _describes_a_release(self) -> Self:
        if not (self.managers if self.release.listed_in else self.records):
            raise ValueError("it has no records")
        return self

    def pack(self) -> bytes:
        # Records are compressed already; this only wins back their two layers of base64.
        return gzip.compress(self.model_dump_json(by_alias=True).encode(), compresslevel=1)

    @classmethod
    def unpack(cls, packed: bytes, name: str) -> Self:
        try:
            content = json.loads(gzip.decompress(packed))
            if not isinstance(version := dig(content, "format"), int):
                raise DamagedSnapshot(f"snapshot {name} is damaged: it names no format")
            if not 1 <= version <= LISTED_FORMAT:
                raise BadInput(f"snapshot {name} has format {version}; a newer helmhold reads it")
            return cls.model_validate(content)
        except ValidationError as error:
            raise DamagedSnapshot(f"snapshot {name} is damaged ({first_problem(error)})") from None
        except (OSError, EOFError, ValueError, zlib.error):
            raise DamagedSnapshot(f"snapshot {name} is damaged: its content is not gzipped JSON") from None


@dataclass(frozen=True, order=True)
class SnapshotName:
    """A snapshot's path. It says enough to list and verify snapshots without the private key."""

    taken_at: datetime
    cluster: str
    storage_namespace: str
    release: str
    namespace: str
    revision: int
    # Equal for two snapshots of unchanged objects.
    state: str
    # Of the encrypted bytes.
    checksum: str

    @property
    def id(self) -> str:
        return self.checksum[:10]

    def to_json(self) -> Json:
        return {
            "id": self.id,
            "cluster": self.cluster,
            "namespace": self.namespace,
            "storageNamespace": self.storage_namespace,
            "release": self.release,
            "revision": self.revision,
            "takenAt": self.taken_at.isoformat(),
            "path": self.path,
        }

    @property
    def is_set_aside(self) -> bool:
        """Such a snapshot is used only when it is named. An interrupted `--replace` must not take it for its source."""
        return self.state == SET_ASIDE

    @property
    def is_of_a_namespace(self) -> bool:
        return self.release == _REST_OF_A_NAMESPACE

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(storage_namespace=self.storage_namespace, name=self.release)

    @property
    def path(self) -> str:
        parts = (self.taken_at.strftime(_TIME), f"r{self.revision}", path_segment(self.namespace))
        return f"{snapshot_folder(self.cluster, self.ref)}/{'_'.join(parts)}_{self.state}_{self.checksum}.age"

    @classmethod
    def parse(cls, path: str) -> Self | None:
        if not (match := _PATH.fullmatch(path)):
            return None
        cluster, storage, release, time, revision, namespace, state, checksum = map(segment_text, match.groups())
        try:
            taken_at = datetime.strptime(time, _TIME).replace(tzinfo=UTC)
        except ValueError:
            return None
        return cls(taken_at, cluster, storage, release, namespace, int(revision), state, checksum)


def namespace_ref(namespace: str) -> ReleaseRef:
    """What a namespace has beside its releases is filed like a release that the Namespace object lists."""
    return ReleaseRef(storage_namespace=f"{NAMESPACE.kind}:{namespace}", name=_REST_OF_A_NAMESPACE)


def cluster_folder(cluster: str) -> str:
    return f"snapshots/{path_segment(cluster)}"


def snapshot_folder(cluster: str, ref: ReleaseRef) -> str:
    return "/".join((cluster_folder(cluster), *map(path_segment, (ref.storage_namespace, ref.name))))
