"""Where Flux and Argo CD record the commit that they are applying."""

from helmhold.managers.argocd.resources import APPLICATION
from helmhold.managers.flux import SOURCE_GROUP
from helmhold.managers.flux.kustomization import KUSTOMIZATION
from helmhold.model.base import Json, dig, dig_as
from helmhold.model.commits import Commit, without_credentials
from helmhold.model.keys import Kind, ObjectKey

_FLUX_CHART = Kind(SOURCE_GROUP, "HelmChart")


def source_of(obj: Json) -> ObjectKey | None:
    """The Flux source that a Kustomization or a HelmChart is made from."""
    if not (named := dig_as(dict, obj, "spec", "sourceRef")):
        return None
    namespace = named.get("namespace") or ObjectKey.of(obj).namespace
    return ObjectKey.at(Kind(SOURCE_GROUP, named.get("kind", "")), named.get("name", ""), namespace)


def commits_of(obj: Json, source: Json | None) -> list[Commit]:
    """`source` is the object that `source_of` names, if it could be read."""
    key, named = ObjectKey.of(obj), source_of(obj)
    address = without_credentials(dig_as(str, source, "spec", "url") or "") or str(named or "")
    found: list[tuple[object, str]] = []
    if key.group_kind == APPLICATION:
        found = _argocd_revisions(obj)
    elif key.group_kind == KUSTOMIZATION:
        # It is written before anything is applied. A refused prune keeps `lastAppliedRevision` at the commit before.
        found = [(dig(obj, "status", "lastAttemptedRevision"), address)]
    elif key.group_kind == _FLUX_CHART and named and named.kind == "GitRepository":
        found = [(dig(obj, "status", "observedSourceArtifactRevision"), address)]
    return [Commit(revision=str(revision), source=url, recorded_by=key) for revision, url in found if revision]


def _argocd_revisions(app: Json) -> list[tuple[object, str]]:
    """A running sync can be to another revision than the one that the status compares, as in a rollback."""
    running, compared = dig(app, "operation", "sync"), dig(app, "status", "sync")
    is_pinned = dig(running, "revision") or dig(running, "revisions")
    revisions = _one_or_several(running if is_pinned else compared, "revision")
    sources = _one_or_several(running if is_pinned else dig(compared, "comparedTo"), "source")
    sources = sources or _one_or_several(app.get("spec"), "source")
    urls = [without_credentials(dig_as(str, each, "repoURL") or "") for each in sources]
    return list(zip(revisions, urls if len(urls) == len(revisions) else [""] * len(revisions), strict=True))


def _one_or_several(holder: object, field: str) -> list[object]:
    return dig_as(list, holder, f"{field}s") or list(filter(None, [dig(holder, field)]))
