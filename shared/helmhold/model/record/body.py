"""A record's body: the release as gzipped JSON, values included."""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, field_validator

from helmhold.model.base import Json, annotations_of, dig, first_problem, labels_of
from helmhold.model.errors import BadInput
from helmhold.model.keys import CRD, SECRET, Kind, ObjectKey
from helmhold.model.manifest import Manifest
from helmhold.model.names import ADMITTED, HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE
from helmhold.model.record.head import Status

MAX_RECORD_BYTES = 32 * 2**20
# Parsed text takes memory by the number of its values, and a megabyte of gzip can hold millions of them.
_MAX_VALUES = 1_000_000
_MAX_DOCUMENTS = 50_000
# Charts keep whole changelogs in annotations, and those are not worth the memory.
_SHORT_ANNOTATION = 253
_UPGRADE_EVENTS = frozenset({"pre-upgrade", "post-upgrade"})
DELETE_EVENTS = frozenset({"pre-delete", "post-delete"})


class UnreadableRecord(BadInput):
    pass


@dataclass(frozen=True)
class Record:
    """The parts of a record's body that decisions need. Its values are never kept."""

    namespace: str
    chart: str
    chart_version: str
    first_deployed: datetime | None
    last_deployed: datetime | None
    manifest: Manifest
    delete_hooks: Manifest
    # The top chart's crds/ folder. Helm stores no subcharts.
    crd_files: Manifest
    # The top chart's enabled dependencies, each with its condition.
    subcharts: Mapping[str, str] = field(default_factory=dict)
    # The top chart's short annotations. Some tools note there that they installed it.
    annotations: Mapping[str, str] = field(default_factory=dict)
    # The hooks that an upgrade runs and that may be Secrets, which it then makes anew.
    upgrade_hooks: Manifest = field(default_factory=lambda: Manifest("", ""))
    is_rollback: bool = False
    # This stays when `install --replace` supersedes the record that `uninstall --keep-history` left.
    was_uninstalled: bool = False

    @property
    def is_install(self) -> bool:
        return self.first_deployed == self.last_deployed

    def ships_crd(self, name: str) -> bool:
        try:
            return self.crd_files.find(ObjectKey.at(CRD, name)) is not None
        except BadInput:
            # With --skip-crds Helm never parses these files, so they can be anything.
            return False


class _BodyPart(BaseModel):
    # The functions that never read a record's body should not build its schema.
    model_config = ConfigDict(defer_build=True)


class _Info(_BodyPart):
    first_deployed: AwareDatetime | None = None
    last_deployed: AwareDatetime | None = None
    deleted: AwareDatetime | None = None
    description: object = None

    @field_validator("*", mode="before")
    @classmethod
    def _unset(cls, value: object) -> object:
        return value or None  # Helm 3 writes an unset time as ""


class _Hook(_BodyPart):
    manifest: str = ""
    events: list[str] | None = None


class _File(_BodyPart):
    name: str = ""
    data: str | None = None


class _Dependency(_BodyPart):
    name: str = ""
    condition: str = ""


class _ChartMetadata(_BodyPart):
    name: str = ""
    version: str = ""
    dependencies: list[_Dependency | None] | None = Field(None, max_length=_MAX_DOCUMENTS)
    annotations: dict[str, str] | None = Field(None, max_length=_MAX_DOCUMENTS)


class _Chart(_BodyPart):
    metadata: _ChartMetadata = Field(default_factory=_ChartMetadata)
    files: list[_File] | None = Field(None, max_length=_MAX_DOCUMENTS)


class _Body(_BodyPart):
    namespace: str = ""
    manifest: str = ""
    info: _Info
    chart: _Chart = Field(default_factory=_Chart)
    hooks: list[_Hook] | None = Field(None, max_length=_MAX_DOCUMENTS)


def decode_record(obj: Json, unpacked: bytes | None = None) -> Record:
    try:
        body = _Body.model_validate_json(unpacked or unpack_record(obj))
        crds = [
            base64.b64decode(file.data or "").decode("utf-8-sig", "replace")
            for file in body.chart.files or ()
            if file.name.startswith("crds/") and file.name.endswith((".yaml", ".yml", ".json"))
        ]
        if sum(text.count("\n") + text.count(",") for text in crds) > _MAX_VALUES:
            crds = []
    except ValidationError as error:
        raise _unreadable(obj, first_problem(error)) from None
    except ValueError:
        raise _unreadable(obj, "a chart file is not base64") from None
    namespace = body.namespace or ObjectKey.of(obj).namespace
    hooks = [hook.manifest for hook in body.hooks or () if DELETE_EVENTS.intersection(hook.events or ())]
    upgrading = (hook.manifest for hook in body.hooks or () if _UPGRADE_EVENTS.intersection(hook.events or ()))
    return Record(
        upgrade_hooks=Manifest("\n---\n".join(text for text in upgrading if SECRET.kind in text), namespace),
        namespace=namespace,
        chart=body.chart.metadata.name,
        chart_version=body.chart.metadata.version,
        first_deployed=body.info.first_deployed,
        last_deployed=body.info.last_deployed,
        # Go can write an unset time as the year 1.
        was_uninstalled=body.info.deleted is not None and body.info.deleted.year > 1,
        manifest=Manifest(body.manifest, namespace),
        is_rollback=str(body.info.description).startswith("Rollback "),
        delete_hooks=Manifest("\n---\n".join(hooks), namespace),
        crd_files=Manifest("\n---\n".join(crds), namespace),
        subcharts={each.name: each.condition for each in body.chart.metadata.dependencies or () if each},
        annotations={k: v for k, v in (body.chart.metadata.annotations or {}).items() if len(v) <= _SHORT_ANNOTATION},
    )


def record_body(obj: Json) -> Json:
    """The whole body, values included."""
    try:
        body = json.loads(unpack_record(obj))
    except (ValueError, RecursionError):
        raise _unreadable(obj, "it is not JSON") from None
    if not isinstance(body, dict) or not isinstance(body.get("info"), dict):
        raise _unreadable(obj, "it is not a release")
    return body


def with_body(obj: Json, body: Json) -> Json:
    packed = base64.b64encode(gzip.compress(json.dumps(body, separators=(",", ":")).encode(), mtime=0))
    data = base64.b64encode(packed) if Kind.of(obj) == SECRET else packed
    return obj | {"data": {"release": data.decode()}}


def with_status(obj: Json, status: Status, description: str) -> Json:
    """The record as Helm would have written it with another status."""
    body = record_body(obj)
    body["info"] |= {"status": status.value, "description": description}
    body["info"].pop("deleted", None)
    annotations = {name: value for name, value in annotations_of(obj).items() if name != ADMITTED}
    labels = labels_of(obj) | {"status": status.value}
    return with_body(obj, body) | {"metadata": obj["metadata"] | {"labels": labels, "annotations": annotations}}


def unpack_record(obj: Json) -> bytes:
    """The body's JSON text."""
    try:
        data = base64.b64decode(dig(obj, "data", "release"))
        # Helm encodes the body once; a Secret's data is encoded again.
        data = base64.b64decode(data) if Kind.of(obj) == SECRET else data
        # Helm also reads a body that is plain JSON.
        if data.lstrip().startswith(b"{"):
            return _within_limits(obj, data)
        inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        data = inflater.decompress(data, MAX_RECORD_BYTES + 1)
    except (ValueError, TypeError, zlib.error):
        raise _unreadable(obj, "it is not base64 of gzip") from None
    if len(data) > MAX_RECORD_BYTES:
        raise _unreadable(obj, f"it unpacks to more than {MAX_RECORD_BYTES // 2**20} MiB")
    if not inflater.eof:
        raise _unreadable(obj, "it is cut short")
    return _within_limits(obj, data)


def _within_limits(obj: Json, text: bytes) -> bytes:
    if len(text) > _MAX_DOCUMENTS and text.count(rb"\n---") > _MAX_DOCUMENTS:
        raise _unreadable(obj, f"its manifest has more than {_MAX_DOCUMENTS:,} documents")
    if len(text) > _MAX_VALUES and sum(map(text.count, (b",", rb"\n"))) > _MAX_VALUES:
        raise _unreadable(obj, f"it has more than {_MAX_VALUES:,} lines and values")
    return text


def _unreadable(obj: Json, reason: str) -> UnreadableRecord:
    return UnreadableRecord(f"cannot read Helm record {ObjectKey.of(obj).path}: {reason}")


def record_of_live_objects(release: str, namespace: str, objects: Iterable[Json], readable: Iterable[str]) -> Record:
    """What is known of a damaged record's release: the `readable` documents, and the other objects that name it."""
    named = {HELM_RELEASE_NAME: release, HELM_RELEASE_NAMESPACE: namespace}.items()
    listed = Manifest("\n---\n".join(readable), namespace)
    others = (obj for obj in objects if named <= annotations_of(obj).items() and not listed.find(ObjectKey.of(obj)))
    text = "\n---\n".join((*listed.documents, *map(json.dumps, others)))
    nothing = Manifest("", namespace)
    return Record(namespace, "", "", None, None, Manifest(text, namespace), nothing, nothing)
