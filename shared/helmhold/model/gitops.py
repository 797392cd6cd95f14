"""How to tell that a GitOps controller deletes an object, or has applied it. The API server uses these too."""

import re

from helmhold.model.base import Json, annotations_of, labels_of

# The accounts of Flux, Argo CD, Fleet and Sveltos, by their usual namespaces or names. It must keep to RE2's syntax.
ACCOUNTS = (
    r"system:serviceaccount:((flux-system|argocd|projectsveltos|cattle-fleet-(local-)?system):.+|"
    r".+:.*(kustomize-controller|argocd-(application-controller|server|manager)|fleet-agent|sveltos).*)"
)
# Each can act as any other account, so what it writes on the object counts too, as a label or as an annotation.
MARKS = (
    "kustomize.toolkit.fluxcd.io/name",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "objectset.rio.cattle.io/id",
    "projectsveltos.io/owner-name",
    "projectsveltos.io/hash",
)


def is_gitops_account(user: str) -> bool:
    return re.fullmatch(ACCOUNTS, user) is not None


def has_gitops_mark(obj: Json) -> bool:
    return any(mark in labels_of(obj) or mark in annotations_of(obj) for mark in MARKS)
