"""How releases and Kubernetes objects are named."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from helmhold.model.base import Json, Model, dig
from helmhold.model.names import GROUP


class Kind(NamedTuple):
    group: str
    kind: str

    @classmethod
    def of(cls, obj: Json) -> Self:
        return cls(str(obj.get("apiVersion", "")).rpartition("/")[0], str(obj.get("kind", "")))

    @property
    def is_custom(self) -> bool:
        # The buckets of COSI are the one add-on under k8s.io that has an operator with data to delete.
        return "." in self.group and (not self.group.endswith(".k8s.io") or self.group == "objectstorage.k8s.io")


SECRET = Kind("", "Secret")
CONFIG_MAP = Kind("", "ConfigMap")
SERVICE = Kind("", "Service")
NAMESPACE = Kind("", "Namespace")
CLAIM = Kind("", "PersistentVolumeClaim")
VOLUME = Kind("", "PersistentVolume")
EVENT = Kind("", "Event")
STATEFUL_SET = Kind("apps", "StatefulSet")
DEPLOYMENT = Kind("apps", "Deployment")
POD = Kind("", "Pod")
NODE = Kind("", "Node")
STORAGE_CLASS = Kind("storage.k8s.io", "StorageClass")
JOB = Kind("batch", "Job")
VOLUME_SNAPSHOT = Kind("snapshot.storage.k8s.io", "VolumeSnapshot")
VOLUME_SNAPSHOT_CONTENT = Kind("snapshot.storage.k8s.io", "VolumeSnapshotContent")
CSI_DRIVER = Kind("storage.k8s.io", "CSIDriver")
CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")
HOLD = Kind(GROUP, "Hold")
INTENT = Kind(GROUP, "Intent")
DELETE_BLOCK = Kind(GROUP, "DeleteBlock")


_ADMISSION = "admissionregistration.k8s.io"
MUTATING_WEBHOOKS = Kind(_ADMISSION, "MutatingWebhookConfiguration")
VALIDATING_WEBHOOKS = Kind(_ADMISSION, "ValidatingWebhookConfiguration")
ADMISSION_POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy")
ADMISSION_BINDING = Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding")
WEBHOOK_KINDS = frozenset({MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS})
# The admission policy `helmhold-held-objects` can guard these.
POLICY_GUARDED_KINDS = WEBHOOK_KINDS | {SECRET, CONFIG_MAP, STATEFUL_SET}
# The API server never calls a webhook about these, so the gate cannot refuse their deletion.
UNGATED_KINDS = WEBHOOK_KINDS | {
    ADMISSION_POLICY,
    ADMISSION_BINDING,
    Kind(_ADMISSION, "MutatingAdmissionPolicy"),
    Kind(_ADMISSION, "MutatingAdmissionPolicyBinding"),
}


class ObjectKey(Model):
    """An object's identity, whichever API version it is read in."""

    group: str = ""
    kind: str
    namespace: str = ""
    name: str

    @classmethod
    def at(cls, kind: Kind, name: str, namespace: str = "") -> Self:
        return cls(group=kind.group, kind=kind.kind, namespace=namespace, name=name)

    @classmethod
    def of(cls, obj: Json) -> Self:
        return cls.at(Kind.of(obj), dig(obj, "metadata", "name") or "", dig(obj, "metadata", "namespace") or "")

    @property
    def group_kind(self) -> Kind:
        return Kind(self.group, self.kind)

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


class ReleaseRef(Model):
    """A release is known by its storage: managers and object metadata can disagree about the rest."""

    # For a release with no Helm records, the kind and namespace of the manager that lists it: "Application:argocd".
    # No namespace has such a name, so it is never taken for a Helm release that was left behind under the same one.
    storage_namespace: str
    name: str

    @classmethod
    def listed_by(cls, manager: ObjectKey) -> Self:
        return cls(storage_namespace=f"{manager.kind}:{manager.namespace}", name=manager.name)

    @property
    def listed_in(self) -> str:
        """That manager's kind. It is empty for a release with Helm records."""
        return self.storage_namespace.rpartition(":")[0]

    @property
    def home(self) -> str:
        """The namespace that has its records, or the manager that lists it."""
        return self.storage_namespace.rpartition(":")[2]

    def __str__(self) -> str:
        return f"{self.storage_namespace}/{self.name}"


class KubeconfigRef(Model):
    """Where a manager's controller finds its credentials for another cluster."""

    secret: ObjectKey
    # The keys of the Secret to try, in order. None of them means whichever it has.
    keys: tuple[str, ...] = ()


# The objects that a manager asked for with `related`. One that does not exist is left out.
Related = Mapping[ObjectKey, Json]
