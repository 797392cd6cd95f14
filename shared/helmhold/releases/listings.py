"""A release that has no Helm records, as its manager lists it. The manager's object stands in as its one record."""

from collections.abc import Callable
from dataclasses import replace

from helmhold.managers import APPLIERS
from helmhold.model.base import Json, annotations_of, created_at, dig, is_terminating
from helmhold.model.history import History
from helmhold.model.keys import Kind, ObjectKey, ReleaseRef
from helmhold.model.manifest import Manifest, ManifestObject
from helmhold.model.names import BYPASS
from helmhold.model.record import Record, RecordHead, Status


def keeper_of(ref: ReleaseRef) -> ObjectKey | None:
    """The object that lists the release. None for a release with Helm records."""
    kind = next((kind for kind in APPLIERS if kind.kind == ref.listed_in), None)
    return ObjectKey.at(kind, ref.name, ref.home) if kind else None


def listed_history(obj: Json | None) -> History | None:
    """None also for a release whose objects are in another cluster."""
    if not obj or any(each.remote for each in APPLIERS[Kind.of(obj)].installed(obj)):
        return None
    key, revision = ObjectKey.of(obj), APPLIERS[Kind.of(obj)].listing(obj).revision
    # The gate is not asked when a namespace takes the manager with it. So being deleted is no sign of consent, and
    # each data object's delete needs an approval that showed it.
    bypassed = is_terminating(obj) and annotations_of(obj).get(BYPASS) == "true"
    head = RecordHead(
        ref=ReleaseRef.listed_by(key),
        revision=revision,
        status=Status.UNINSTALLING if bypassed else Status.DEPLOYED,
        admitted=bypassed,
        key=key,
        uid=f"{dig(obj, 'metadata', 'uid')}.{revision}",
        created=created_at(obj),
    )
    return History((head,))


def listed_record(obj: Json, live: Callable[[ObjectKey], Json | None]) -> Record:
    """`live` gives the objects whose bodies matter. Of the others, the names are enough."""
    applier = APPLIERS[Kind.of(obj)]
    listing = applier.listing(obj)
    bodies = [_essentials(live(key) or _named(key)) for key in listing.objects]
    related = {key: found for key in applier.related(obj) if (found := live(key))}
    objects = [
        (body, replace(ManifestObject.of(body, listing.namespace), kept=applier.outlives_deletion(obj, body, related)))
        for body in bodies
    ]
    hooks = [_named(ObjectKey(kind=phase, name="hooks")) for phase in listing.delete_hooks]
    return Record(
        namespace=listing.namespace,
        chart=listing.chart,
        chart_version=listing.chart_version,
        first_deployed=created_at(obj),
        last_deployed=None,
        manifest=Manifest.of_parsed(objects, listing.namespace),
        delete_hooks=Manifest.of_parsed([(body, ManifestObject.of(body)) for body in hooks], listing.namespace),
        crd_files=Manifest("", listing.namespace),
    )


def _named(key: ObjectKey) -> Json:
    metadata = {"name": key.name} | ({"namespace": key.namespace} if key.namespace else {})
    return {"apiVersion": f"{key.group}/", "kind": key.kind, "metadata": metadata}


def _essentials(live: Json) -> Json:
    named = _named(ObjectKey.of(live))
    return named | {"metadata": named["metadata"] | {"annotations": annotations_of(live)}, "spec": live.get("spec")}
