"""Builders for the objects that test charts render."""

from helmhold.model.keys import Kind

SECRET_VALUE = "s3cr3t-v4lue-that-must-not-leak"


def obj(api_version, kind, name, annotations=None, **fields):
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def within(namespace, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


def claim_spec(**more):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **more}


def claim(name="data", **spec):
    return obj("v1", "PersistentVolumeClaim", name, spec=claim_spec(**spec))


def volume(name, reclaim="Delete"):
    csi = {"driver": "test.invalid", "volumeHandle": name}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": name, "csi": csi}
    return obj("v1", "PersistentVolume", name, spec=spec | {"persistentVolumeReclaimPolicy": reclaim})


def service(name="db", port=5432):
    return obj("v1", "Service", name, spec={"ports": [{"port": port}]})


def broken_service():
    """The API server rejects it, so the install or upgrade fails after its record is written."""
    return service("broken", port=99999)


def password(name="password"):
    return obj("v1", "Secret", name, stringData={"password": SECRET_VALUE})


def config(name="settings", **data):
    return obj("v1", "ConfigMap", name, data=data)


def hook(events="pre-delete", name="hook"):
    return obj("v1", "ConfigMap", name, {"helm.sh/hook": events})


def kept(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {"helm.sh/resource-policy": "keep"}}}


def _workload(name, replicas, image):
    labels = {"app": name, "app.kubernetes.io/managed-by": "Helm"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}}
    return {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}


def deployment(name="web", replicas=1, image="web:1", **spec):
    return obj("apps/v1", "Deployment", name, spec=_workload(name, replicas, image) | spec)


def stateful_set(name="store", replicas=1, when_deleted="Retain", when_scaled="Retain"):
    spec = _workload(name, replicas, "store:1") | {
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "disk"}, "spec": claim_spec()}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted, "whenScaled": when_scaled},
    }
    return obj("apps/v1", "StatefulSet", name, spec=spec)


def crd(group, kind="Widget", versions=("v1",), scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = kind.lower().removesuffix("y") + ("ies" if kind.endswith("y") else "s")
    served = [
        {
            "name": name,
            "served": True,
            "storage": name == versions[-1],
            "schema": schema,
            "subresources": {"status": {}},
        }
        for name in versions
    ]
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served}
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def kind_defined_by(definition):
    return Kind(definition["spec"]["group"], definition["spec"]["names"]["kind"])


def database():
    return [claim(), password(), service()]


def stateless():
    return [config(), service()]
