"""What an Application's status lists, and what Argo CD's marks and options on those objects mean."""

import re
from collections import Counter

from helmhold.managers.applier import Listing
from helmhold.model.base import Json, annotations_of, dig, dig_as, labels_of
from helmhold.model.keys import CRD, STATEFUL_SET, Kind, ObjectKey, Related
from helmhold.model.names import HELM_HOOK, HELM_RESOURCE_POLICY

APPLICATION = Kind("argoproj.io", "Application")
TRACKING_ID = "argocd.argoproj.io/tracking-id"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
# A sync that failed on a refused delete quotes the refusal.
REFUSED = "helmhold: held in Hold"

_HOOK = "argocd.argoproj.io/hook"
# Before 3.0 Argo CD tracked by a label. Its own chart sets the first of these, and the second is the default.
_TRACKING_LABELS = ("argocd.argoproj.io/instance", "app.kubernetes.io/instance")
_FIELD_MANAGER = "argocd-controller"
_CONTROLLER = "argocd-application-controller"
_IMAGE_VERSION = re.compile(r"argocd:v(\d+)\.(\d+)\.")
_CASCADE = "resources-finalizer.argocd.argoproj.io"
_HOOK_FINALIZERS = {
    "PreDelete": "pre-delete-finalizer.argocd.argoproj.io",
    "PostDelete": "post-delete-finalizer.argocd.argoproj.io",
}


def resources(app: Json) -> list[Json]:
    """Hooks have no sync status, nor have objects onto which a controller has only copied the mark."""
    return [
        each for each in dig_as(list, app, "status", "resources") or () if each.get("status") and not each.get("hook")
    ]


def key_of(resource: Json) -> ObjectKey:
    return ObjectKey(**{field: resource.get(field) or "" for field in ("group", "kind", "namespace", "name")})


def to_prune(app: Json) -> tuple[ObjectKey, ...]:
    """When the source cannot be rendered, every object has `requiresPruning`, but with the status Unknown."""
    return tuple(
        key_of(each) for each in resources(app) if each.get("requiresPruning") and each["status"] == "OutOfSync"
    )


def listing(app: Json) -> Listing:
    listed, history = resources(app), dig_as(list, app, "status", "history") or [{}]
    last = history[-1]
    source = last.get("source") or next(iter(last.get("sources") or ()), None) or {}
    version = str(last.get("revision") or next(iter(last.get("revisions") or ()), ""))
    last_sync = dig(app, "status", "operationState")
    is_at_issue = app.get("operation") or REFUSED in str(dig(last_sync, "message"))
    results = dig_as(list, last_sync, "syncResult", "resources") if is_at_issue else None
    return Listing(
        namespace=_namespace(app, listed),
        objects=tuple(map(key_of, listed)),
        changing=frozenset(key_of(r) for r in listed if r["status"] != "Synced" and not r.get("requiresPruning")),
        pruned=tuple(
            key_of(each) for each in results or () if each.get("status") == "Pruned" and not each.get("hookType")
        ),
        # Argo CD counts from 0, and leaves a 0 out.
        revision=int(last.get("id") or 0) + 1,
        chart=str(source.get("chart") or str(source.get("path") or "").strip("./") or ("commit" if source else "")),
        chart_version=version if source.get("chart") else version[:7],
        delete_hooks=tuple(phase for phase, name in _HOOK_FINALIZERS.items() if name in _finalizers(app)),
    )


def _namespace(app: Json, listed: list[Json]) -> str:
    """Where the release is now. After a change of destination, that is not what the spec says."""
    wanted = dig_as(str, app, "spec", "destination", "namespace")
    live = Counter(r.get("namespace") for r in listed if r["status"] == "Synced" or r.get("requiresPruning"))
    busiest = next((name for name, _ in live.most_common() if name), None)
    return (wanted if wanted in live else None) or busiest or wanted or ObjectKey.of(app).namespace


def other_cluster(app: Json) -> str | None:
    destination = dig_as(dict, app, "spec", "destination") or {}
    named = str(destination.get("name") or destination.get("server") or "").rstrip("/")
    return None if named in ("", "in-cluster", "https://kubernetes.default.svc") else named


def application_of(live: Json) -> ObjectKey | None:
    annotations = annotations_of(live)
    if _HOOK in annotations or HELM_HOOK in annotations:
        return None
    instance = _tracked_as(live) if TRACKING_ID in annotations else _labelled_as(live)
    # An Application outside Argo CD's own namespace is written as <namespace>_<name>.
    namespace, _, name = instance.rpartition("_")
    is_a_name = name and not name.strip("abcdefghijklmnopqrstuvwxyz0123456789.-")
    return ObjectKey.at(APPLICATION, name, namespace) if is_a_name else None


def _tracked_as(live: Json) -> str:
    """The mark names its own object, and Argo CD ignores a copy. It gives even a cluster-scoped one a namespace."""
    key, (instance, _, named) = ObjectKey.of(live), annotations_of(live)[TRACKING_ID].partition(":")
    kind, _, path = named.partition(":")
    namespace, _, name = path.partition("/")
    is_its_own = (kind, name) == (f"{key.group}/{key.kind}", key.name) and key.namespace in ("", namespace)
    return instance if is_its_own else ""


def _labelled_as(live: Json) -> str:
    """Nearly every chart sets the instance label, so it counts only on what Argo CD has written."""
    writers = (each.get("manager") for each in dig(live, "metadata", "managedFields") or ())
    names = (labels_of(live).get(label) for label in _TRACKING_LABELS)
    return next(filter(None, names), "") if _FIELD_MANAGER in writers else ""


def option(name: str, live: Json, defaults: object) -> str | None:
    """An object's own sync option, or else the one among the Application's."""
    own = str(annotations_of(live).get(SYNC_OPTIONS, "")).split(",")
    options = (str(each).strip().partition("=") for each in (*own, *(defaults if isinstance(defaults, list) else ())))
    return next((value for key, _, value in options if key == name), None)


def default_options(app: Json) -> list[str]:
    return dig_as(list, app, "spec", "syncPolicy", "syncOptions") or []


def cascades(app: Json) -> bool:
    return any(name.partition("/")[0] == _CASCADE for name in _finalizers(app))


def own_finalizers(app: Json) -> list[str]:
    return [name for name in _finalizers(app) if name.partition("/")[0] in (_CASCADE, *_HOOK_FINALIZERS.values())]


def controller_to_ask(app: Json) -> list[ObjectKey]:
    """Its image shows the version, which matters only for an Application with a Delete option of its own."""
    has_option = option("Delete", {}, default_options(app))
    return [ObjectKey.at(STATEFUL_SET, _CONTROLLER, ObjectKey.of(app).namespace)] if has_option else []


def _reads_default_options(controller: Json) -> bool:
    """Before 3.4, Argo CD reads Delete and Prune only on the object."""
    containers = dig_as(list, controller, "spec", "template", "spec", "containers") or ()
    versions = [found for each in containers if (found := _IMAGE_VERSION.search(str(each.get("image"))))]
    has_rolled_out = dig(controller, "status", "currentRevision") == dig(controller, "status", "updateRevision")
    return has_rolled_out and bool(versions) and all((int(each[1]), int(each[2])) >= (3, 4) for each in versions)


def outlives_deletion(app: Json, live: Json, related: Related) -> bool:
    defaults = default_options(app) if any(map(_reads_default_options, related.values())) else []
    spared = option("Delete", live, defaults) == "false" or annotations_of(live).get(HELM_RESOURCE_POLICY) == "keep"
    return spared or Kind.of(live) == CRD or not cascades(app)


def _finalizers(app: Json) -> list[str]:
    return dig_as(list, app, "metadata", "finalizers") or []
