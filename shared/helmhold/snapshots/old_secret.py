"""A snapshot of one Secret, as it was just before a write took a value from it.

It is filed under the Secret and not under a release, so that keeping it does not depend on knowing whose it is.
"""

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from pydantic import AwareDatetime, Field, ValidationError

from helmhold.model.base import Json, Model, dig, digest, first_problem, is_terminating
from helmhold.model.errors import BadInput
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.text import path_segment, segment_text
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.snapshot import DamagedSnapshot

# A Secret that was deleted this close to a claim went with it. A namespace's deletion can take minutes.
WENT_TOGETHER = timedelta(minutes=10)

_FORMAT = 1
_MOST_OF_ONE_SECRET = 200
# No namespace can have this name, so no release's snapshots are in this folder.
_FOLDER = "_secrets"
_TIME = "%Y%m%dT%H%M%S%fZ"
_PATH = re.compile(
    rf"snapshots/([^/]+)/{_FOLDER}/([^/]+)/([^/]+)/(\d{{8}}T\d{{12}}Z)_([0-9a-f]+)_([0-9a-f]+)_([0-9a-f]+)"
    r"(?:_([0-9a-f]+))?\.age"
)


class OldSecret(Model):
    format: int = _FORMAT
    taken_at: AwareDatetime
    by: str
    # Exactly as the API server gave it.
    secret: Json = Field(repr=False)
    # The keys that the write left without a value, and those that it gave another.
    dropped: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    deleted: bool = False
    # The UID of the Helm record whose install, upgrade, rollback or uninstall was under way.
    during: str | None = None
    # `undo --replace` overwrote it. It is used only when it is named.
    set_aside: bool = False
    # That of the namespace kube-system, if it could be read.
    cluster_uid: str | None = None

    @classmethod
    def before(cls, old: Json, new: Json | None, by: str, at: datetime) -> Self:
        """`new` is None for a delete. Taking the last finalizer off a terminating Secret is one too."""
        deleted = new is None or (is_terminating(old) and not dig(new, "metadata", "finalizers"))
        after = {} if deleted else values_of(new)
        dropped = tuple(name for name in values_of(old) if name not in after)
        changed = tuple(name for name, value in values_of(old).items() if after.get(name, value) != value)
        return cls(taken_at=at, by=by, secret=old, dropped=dropped, changed=changed, deleted=deleted)

    @property
    def key(self) -> ObjectKey:
        return ObjectKey.of(self.secret)

    @property
    def uid(self) -> str:
        return str(dig(self.secret, "metadata", "uid"))

    @property
    def version(self) -> str:
        return version_of(self.secret)

    @property
    def lost(self) -> dict[str, str]:
        return {name: self.secret["data"][name] for name in (*self.dropped, *self.changed)}

    @property
    def pattern(self) -> str:
        """The same for each round of a rotation. It ends up in a file's name, so no value goes into it."""
        return digest(sorted(self.dropped), sorted(self.changed), self.deleted, self.set_aside, length=8)

    def pack(self) -> bytes:
        return gzip.compress(self.model_dump_json(by_alias=True).encode(), compresslevel=1)

    @classmethod
    def unpack(cls, packed: bytes, name: str) -> Self:
        try:
            content = json.loads(gzip.decompress(packed))
            if (version := dig(content, "format")) != _FORMAT:
                raise BadInput(f"snapshot {name} has format {version}; a newer helmhold reads it")
            return cls.model_validate(content)
        except ValidationError as error:
            raise DamagedSnapshot(f"snapshot {name} is damaged ({first_problem(error)})") from None
        except (OSError, EOFError, ValueError, zlib.error):
            raise DamagedSnapshot(f"snapshot {name} is damaged: its content is not gzipped JSON") from None


def values_of(secret: Json | None) -> dict[str, str]:
    """An empty string is no value: nothing is lost with it, and it is in nobody's way."""
    return {name: value for name, value in (dig(secret, "data") or {}).items() if value}


def version_of(secret: Json) -> str:
    return digest(dig(secret, "metadata", "uid"), dig(secret, "metadata", "resourceVersion"), length=8)


def origin_of(cluster_uid: str | None) -> str:
    return digest(cluster_uid, length=8) if cluster_uid else ""


@dataclass(frozen=True, order=True)
class OldSecretName:
    """Its path, which says enough to list, verify and prune it without the private key."""

    taken_at: datetime
    cluster: str
    namespace: str
    name: str
    pattern: str
    version: str
    checksum: str
    # It tells apart clusters of one name, which share a folder. It is empty if the cluster's UID was not known.
    origin: str = ""

    def may_be_from(self, origin: str) -> bool:
        return not (origin and self.origin) or origin == self.origin

    @property
    def id(self) -> str:
        return self.checksum[:10]

    @property
    def key(self) -> ObjectKey:
        return ObjectKey.at(SECRET, self.name, self.namespace)

    @property
    def path(self) -> str:
        time = self.taken_at.astimezone(UTC).strftime(_TIME)
        file = "_".join(filter(None, (time, self.pattern, self.version, self.checksum, self.origin)))
        return f"{secrets_folder(self.cluster, self.namespace, self.name)}/{file}.age"

    @classmethod
    def parse(cls, path: str) -> Self | None:
        if not (match := _PATH.fullmatch(path)):
            return None
        cluster, namespace, name, time, pattern, version, checksum, origin = map(segment_text, match.groups(""))
        try:
            taken_at = datetime.strptime(time, _TIME).replace(tzinfo=UTC)
        except ValueError:
            return None
        return cls(taken_at, cluster, namespace, name, pattern, version, checksum, origin)


def secrets_folder(cluster: str, *namespace_and_name: str) -> str:
    return "/".join(("snapshots", path_segment(cluster), _FOLDER, *map(path_segment, namespace_and_name)))


def surplus(names: Sequence[OldSecretName], retention: Retention) -> Iterator[OldSecretName]:
    """Of one Secret's snapshots. Each pattern keeps its newest, and the first of each day.

    So a key that rotates pushes out neither the loss of another key nor the value that it had before it began to.
    """
    # A write that is refused is tried again and again.
    distinct = sorted({(name.pattern, name.version): name for name in sorted(names)}.values(), reverse=True)
    first_of_day = {(name.pattern, name.taken_at.date()): name for name in distinct}.values()
    seen, staying = Counter[str](), []
    for name in distinct:
        seen[name.pattern] += 1
        if seen[name.pattern] <= max(retention.newest, 1) or name in first_of_day:
            staying.append(name)
    return (name for name in names if name not in staying[:_MOST_OF_ONE_SECRET])


def is_expired(name: OldSecretName, kept: Sequence[KeptVolume], retention: Retention, now: datetime) -> bool:
    """One that may open a kept volume stays for as long as the volume does, however far apart the two deletes were."""
    beside = (volume for volume in kept if volume.claim.namespace == name.namespace)
    return all(time - name.taken_at > retention.age for time in (now, *(volume.kept_at for volume in beside)))
