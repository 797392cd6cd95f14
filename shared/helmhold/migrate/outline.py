"""Describes a manifest by what stays the same when its release is renamed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from helmhold.model.base import Json, dig, dig_as, digest, labels_of
from helmhold.model.keys import CLAIM, SECRET, STATEFUL_SET, Kind, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.migration import Outline, Part
from helmhold.model.record import Record

_STANDARD_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/component")
_ROLE_LABELS = (*_STANDARD_LABELS, "app", "component")
# A certificate is for the old Service's name, and a token for the old ServiceAccount.
TIED_TO_NAMES = ("kubernetes.io/tls", "kubernetes.io/service-account-token")


class _Document(NamedTuple):
    key: ObjectKey
    body: Json
    parsed: ManifestObject


def outline_of(record: Record, is_namespaced: Callable[[Kind], bool], namespace: str = "") -> Outline:
    """`namespace` is where the release is going. Where Flux finds the old records under the new release's name, it
    tries an upgrade, and Helm renders that for the old namespace."""
    documents = []
    for body in record.manifest.bodies():
        parsed = ManifestObject.of(body, record.namespace)
        home = namespace if namespace and parsed.key.namespace == record.namespace else parsed.key.namespace
        key = parsed.key.model_copy(update={"namespace": home if is_namespaced(parsed.key.group_kind) else ""})
        documents.append(_Document(key, body, parsed))
    read = {ObjectKey.at(SECRET, name, each.key.namespace) for each in documents for name in each.parsed.secrets}
    return Outline(
        chart=record.chart,
        objects=tuple(each.key for each in documents),
        claims=tuple(part for each in documents for part in _claims(each, documents)),
        secrets=tuple(
            _secret(each)
            for each in documents
            if each.key.group_kind == SECRET and each.body.get("type") not in TIED_TO_NAMES
        ),
        mounted=tuple(
            ObjectKey.at(CLAIM, name, each.key.namespace) for each in documents for name in each.parsed.mounts
        ),
        borrowed=tuple(sorted(read - {each.key for each in documents}, key=str)),
        kept=tuple(each.key for each in documents if each.parsed.kept),
        immutable={str(each.key): _immutable(each.body) for each in documents if each.key.group == "apps"},
    )


def _claims(document: _Document, documents: Sequence[_Document]) -> Iterator[Part]:
    key, body, _ = document
    if key.group_kind == CLAIM:
        uses = [
            (each.body, volume.get("name"))
            for each in documents
            if each.key.namespace == key.namespace
            for volume in dig_as(list, _pod(each.body), "volumes") or ()
            if dig(volume, "persistentVolumeClaim", "claimName") == key.name
        ]
        yield _claim(document, body, uses, None)
    if key.group_kind == STATEFUL_SET:
        for template in dig_as(list, body, "spec", "volumeClaimTemplates") or ():
            name = str(dig(template, "metadata", "name"))
            yield _claim(document, template, [(body, name)], name)


def _claim(document: _Document, claim: Json, uses: Sequence[tuple[Json, str]], template: str | None) -> Part:
    mounts = [
        (container.get("name"), volume, mount.get("mountPath"))
        for workload, volume in uses
        for container in dig_as(list, _pod(workload), "containers") or ()
        for mount in dig_as(list, container, "volumeMounts") or ()
        if dig(mount, "name") == volume
    ]
    paths = _hashes("path", *(path for _, _, path in mounts))
    size = dig(claim, "spec", "resources", "requests", "storage")
    traits = (
        *_traits(document),
        *paths,
        *_hashes("container", *(container for container, _, _ in mounts)),
        *_hashes("volume", *(volume for _, volume in uses)),
    )
    return Part(
        key=document.key,
        template=template,
        size=size and str(size),
        volume_mode=dig_as(str, claim, "spec", "volumeMode"),
        attributes_class=dig_as(str, claim, "spec", "volumeAttributesClassName"),
        access_modes=tuple(map(str, dig_as(list, claim, "spec", "accessModes") or ())),
        traits=traits,
        anchors=paths,
        roles=_roles(document),
    )


def _secret(document: _Document) -> Part:
    names = _hashes("key", *(name for field in ("data", "stringData") for name in document.body.get(field) or ()))
    return Part(key=document.key, traits=(*_traits(document), *names), anchors=names, roles=_roles(document))


def _traits(document: _Document) -> tuple[str, ...]:
    """Charts put the release's name at the start of a name, so its end tells `db-data` from `db-logs`."""
    labels, name = labels_of(document.body), document.key.name
    roles = (f"{label}={labels[label]}" for label in _ROLE_LABELS if label in labels)
    return (*_hashes("label", *roles), *_hashes("name", name), *_hashes("end", name.rpartition("-")[2]))


def _roles(document: _Document) -> tuple[str, ...]:
    labels = labels_of(document.body)
    return _hashes("role", *((name, labels[name]) for name in _STANDARD_LABELS if name in labels))


def _hashes(trait: str, *values: object) -> tuple[str, ...]:
    return tuple(sorted({digest(trait, value, length=8) for value in values}))


def _pod(workload: Json) -> Json:
    spec = dig(workload, "spec", "jobTemplate", "spec") or workload.get("spec")
    return dig_as(dict, spec, "template", "spec") or {}


def _immutable(workload: Json) -> str:
    return digest([dig(workload, "spec", name) for name in ("selector", "serviceName", "volumeClaimTemplates")])
