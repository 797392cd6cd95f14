"""Who the API server takes the caller for."""

from typing import NamedTuple

from helmhold.adapters.kubernetes import Kube
from helmhold.model.base import dig


class Caller(NamedTuple):
    user: str
    groups: tuple[str, ...]


def caller(kube: Kube) -> Caller:
    review = kube.create({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}})
    found = dig(review, "status", "userInfo")
    return Caller(str(dig(found, "username")), tuple(dig(found, "groups") or ()))
