"""A HelmRelease or a Kustomization that deploys to another cluster."""

from helmhold.model.base import Json, dig
from helmhold.model.keys import SECRET, KubeconfigRef, ObjectKey


def remote_of(obj: Json) -> str | None:
    for field, kind in (("secretRef", "Secret"), ("configMapRef", "ConfigMap")):
        if name := dig(obj, "spec", "kubeConfig", field, "name"):
            return f"the cluster in kubeconfig {kind} {ObjectKey.of(obj).namespace}/{name}"
    return None


def kubeconfig_of(obj: Json) -> KubeconfigRef | None:
    if not (name := dig(obj, "spec", "kubeConfig", "secretRef", "name")):
        return None
    key = dig(obj, "spec", "kubeConfig", "secretRef", "key")
    secret = ObjectKey.at(SECRET, name, ObjectKey.of(obj).namespace)
    return KubeconfigRef(secret=secret, keys=(key,) if key else ("value", "value.yaml"))
