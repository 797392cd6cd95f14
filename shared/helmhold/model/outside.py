"""Custom resources that stand for data outside Kubernetes' volumes: a cloud's database, a bucket, a Kafka topic.

Their operator destroys the real thing when the object is deleted, and nothing that helmhold keeps can bring it back.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from helmhold.model.base import Json, annotations_of, dig, dig_as, is_terminating, labels_of
from helmhold.model.keys import NAMESPACE, STORAGE_CLASS, VOLUME, Kind, ObjectKey

# Gives another object of the cluster, or None if there is none.
Lookup = Callable[[ObjectKey], Json | None]

_OBJECT_BUCKET = Kind("objectbucket.io", "ObjectBucket")
_COSI_BUCKET = Kind("objectstorage.k8s.io", "Bucket")
_COSI_CLAIM = Kind("objectstorage.k8s.io", "BucketClaim")
_COSI_CLASS = Kind("objectstorage.k8s.io", "BucketClass")


@dataclass(frozen=True)
class Family:
    # Matches the whole of GROUP/KIND. The API server evaluates it too, so it must keep to RE2's syntax.
    pattern: str | None
    # Whether this object says, in the family's own way, that the real thing stays when it is deleted.
    leaves_it: Callable[[Json, Lookup], bool] = lambda _obj, _look: False
    # A CRD in one of these categories belongs to the family, whatever its group.
    categories: tuple[str, ...] = ()


def _spec_is(value: object, *fields: str) -> Callable[[Json, Lookup], bool]:
    return lambda obj, _: any(dig(obj, "spec", field) == value for field in fields)


def _annotated(name: str, *values: str) -> Callable[[Json, Lookup], bool]:
    return lambda obj, _: annotations_of(obj).get(name) in values


def _crossplane_orphans(obj: Json, _: Lookup) -> bool:
    """Of the two fields, the one that is not at its default decides. An empty list only pauses the resource."""
    policies = dig_as(list, obj, "spec", "managementPolicies") or ["*"]
    if "Delete" in policies:
        return False
    return "*" not in policies or dig(obj, "spec", "deletionPolicy") == "Orphan"


def _ack_retains(obj: Json, look: Lookup) -> bool:
    key, own = ObjectKey.of(obj), annotations_of(obj).get("services.k8s.aws/deletion-policy")
    if own is not None:
        return own == "retain"
    of_namespace = annotations_of(look(ObjectKey.at(NAMESPACE, key.namespace)) or {})
    return of_namespace.get(f"{key.group}/deletion-policy") == "retain"


def _bucket_is_retained(claim: Json, look: Lookup) -> bool:
    """A class that names a bucket only grants access to it. The ObjectBucket has the policy that it was made with."""
    storage_class = look(ObjectKey.at(STORAGE_CLASS, _text(claim, "spec", "storageClassName")))
    if dig(storage_class, "parameters", "bucketName"):
        return True
    bucket = look(ObjectKey.at(_OBJECT_BUCKET, _text(claim, "spec", "objectBucketName")))
    return (_text(bucket, "spec", "reclaimPolicy") or _text(storage_class, "reclaimPolicy")) == "Retain"


def _cosi_retains(obj: Json, look: Lookup) -> bool:
    if Kind.of(obj) == _COSI_BUCKET:
        return _text(obj, "spec", "deletionPolicy") == "Retain"
    names = (("status", "bucketName"), ("status", "boundBucketName"), ("spec", "existingBucketName"))
    if bucket := look(ObjectKey.at(_COSI_BUCKET, next(filter(None, (_text(obj, *path) for path in names)), ""))):
        return _cosi_retains(bucket, look)
    of_class = look(ObjectKey.at(_COSI_CLASS, _text(obj, "spec", "bucketClassName")))
    return "Retain" in (dig(of_class, "deletionPolicy"), dig(of_class, "spec", "deletionPolicy"))


def _is_being_reclaimed(obj: Json, look: Lookup) -> bool:
    """Longhorn's driver deletes the Volume when Kubernetes wipes its PersistentVolume, which was judged earlier."""
    volume = look(ObjectKey.at(VOLUME, _text(obj, "status", "kubernetesStatus", "pvName") or ObjectKey.of(obj).name))
    if not volume or dig(volume, "spec", "persistentVolumeReclaimPolicy") != "Delete":
        return False
    return dig(volume, "status", "phase") in ("Released", "Failed") or is_terminating(volume)


# Other products use azure.com too, and older CRDs of Azure Service Operator have no category.
_AZURE_SERVICES = (
    "appconfiguration|cache|compute|containerregistry|containerservice|dataprotection|dbformariadb|dbformysql|"
    "dbforpostgresql|documentdb|eventhub|keyvault|kusto|network|operationalinsights|resources|search|servicebus|sql|"
    "storage|synapse"
)
# A Crossplane claim or composite resource. It destroys whatever the resources that it has composed do.
COMPOSED = Family(None, categories=("claim", "composite"))
_MANAGED = Family(r".+\.(crossplane|upbound)\.io/.+", _crossplane_orphans, ("managed",))
FAMILIES = (
    COMPOSED,
    _MANAGED,
    Family(r".+\.services\.k8s\.aws/.+", _ack_retains),
    Family(r".+\.cnrm\.cloud\.google\.com/.+", _annotated("cnrm.cloud.google.com/deletion-policy", "abandon")),
    Family(
        rf"({_AZURE_SERVICES})\.azure\.com/.+",
        _annotated("serviceoperator.azure.com/reconcile-policy", "skip", "detach-on-delete"),
        ("azure",),
    ),
    Family(r"kafka\.strimzi\.io/KafkaTopic", _annotated("strimzi.io/managed", "false")),
    Family(r"jetstream\.nats\.io/(Stream|KeyValue|ObjectStore)", _spec_is(True, "preventDelete")),
    Family(r"k8s\.mariadb\.com/Database", _spec_is("Skip", "cleanupPolicy")),
    Family(r"postgresql\.cnpg\.io/Database", lambda obj, _: dig(obj, "spec", "databaseReclaimPolicy") != "delete"),
    Family(r"objectbucket\.io/ObjectBucketClaim", _bucket_is_retained),
    Family(r"objectstorage\.k8s\.io/(Bucket|BucketClaim)", _cosi_retains),
    Family(r"ceph\.rook\.io/Ceph(Cluster|BlockPool|BlockPoolRadosNamespace|FilesystemSubVolumeGroup)"),
    Family(r"ceph\.rook\.io/CephFilesystem", _spec_is(True, "preserveFilesystemOnDelete", "preservePoolsOnDelete")),
    Family(r"ceph\.rook\.io/CephObject(Store|Zone)", _spec_is(True, "preservePoolsOnDelete")),
    Family(r"minio\.min\.io/Tenant"),
    Family(r"longhorn\.io/Volume", _is_being_reclaimed),
)
# What configures those operators shares their groups, and stands for nothing outside.
SETTINGS = (
    r"(.+\.)?(pkg|apiextensions|secrets|ops|protection)\.crossplane\.io/.+|(.+\.)?core\.cnrm\.cloud\.google\.com/.+|"
    r".+/(Cluster)?(ProviderConfig|ProviderConfigUsage|StoreConfig)"
)
# A webhook cannot select by category. Crossplane's resources of any group are told by these fields of their spec,
# or by the finalizer without which their operator deletes nothing.
CROSSPLANE_FIELDS = (
    "forProvider",
    "managementPolicies",
    "providerConfigRef",
    "crossplane",
    "compositionRef",
    "compositionSelector",
    "compositionUpdatePolicy",
    "compositeDeletePolicy",
    "resourceRef",
    "resourceRefs",
    "writeConnectionSecretToRef",
)
OPERATORS_FINALIZER = r".+\.(managedresource|apiextensions)\.crossplane\.io|serviceoperator\.azure\.com/finalizer"


def family_of(kind: Kind, categories: Collection[str] = ()) -> Family | None:
    name = f"{kind.group}/{kind.kind}"
    if not kind.is_custom or re.fullmatch(SETTINGS, name):
        return None
    by_category = (each for each in FAMILIES if any(category in categories for category in each.categories))
    by_name = (each for each in FAMILIES if each.pattern and re.fullmatch(each.pattern, name))
    return next(by_category, None) or next(by_name, None)


def mentions_a_family(text: str) -> bool:
    """Whether a chart's template has the API group of one."""
    groups = (each.pattern.partition("/")[0].removeprefix(r".+\.") for each in FAMILIES if each.pattern)
    return re.search("|".join(groups), text) is not None


def composed_by(obj: Json) -> list[ObjectKey]:
    """A claim's composite resource, or what a composite resource has made. Crossplane 2 moved the list."""
    spec, namespace = obj.get("spec"), ObjectKey.of(obj).namespace
    lists = (dig_as(list, spec, "resourceRefs"), dig_as(list, spec, "crossplane", "resourceRefs"))
    references = [dig(spec, "resourceRef"), *(each for found in lists for each in found or ())]
    return [_key_of(each, namespace) for each in references if isinstance(each, dict)]


@dataclass(frozen=True)
class Maker:
    """An object for whose sake a controller has made another."""

    key: ObjectKey
    uid: str | None = None
    # It is the object's controlling owner, whose controller may replace the object at any time.
    controls: bool = False


def makers_of(obj: Json) -> list[Maker]:
    """An owner cannot be in a namespace that the object is not in, so claims are named in the spec instead."""
    namespace = ObjectKey.of(obj).namespace
    references = list(dig_as(list, obj, "metadata", "ownerReferences") or ())
    if claim := dig_as(dict, obj, "spec", "claimRef"):
        references.append(claim)
    if Kind.of(obj) == _COSI_BUCKET:
        claims = (dig_as(dict, obj, "spec", field) for field in ("bucketClaim", "bucketClaimRef"))
        references += [each | {"apiVersion": obj["apiVersion"], "kind": _COSI_CLAIM.kind} for each in claims if each]
    return [
        Maker(_key_of(each, namespace), dig_as(str, each, "uid"), each.get("controller") is True) for each in references
    ]


def roots_of(obj: Json) -> list[tuple[str, str]]:
    """The namespace and name of the claim and the topmost composite resource, as Crossplane's labels give them."""
    labels = labels_of(obj)
    claim = labels.get("crossplane.io/claim-namespace", ""), labels.get("crossplane.io/claim-name", "")
    composite = ObjectKey.of(obj).namespace, labels.get("crossplane.io/composite", "")
    return [(namespace, name) for namespace, name in (claim, composite) if name]


def is_beneath_in_azure(obj: Json, ancestor: ObjectKey) -> bool:
    """Azure's resources own each other several levels deep. Once those between have gone, only the id names the top."""
    path = annotations_of(obj).get("serviceoperator.azure.com/resource-id", "")
    return ancestor.namespace == ObjectKey.of(obj).namespace and f"/{ancestor.name}/" in path.lower()


def home_namespace(obj: Json) -> str:
    """The namespace whose protection applies. What is made for a claim has none of its own."""
    of_makers = (maker.key.namespace for maker in makers_of(obj))
    of_roots = (namespace for namespace, _ in roots_of(obj))
    return next(filter(None, (ObjectKey.of(obj).namespace, *of_makers, *of_roots)), "")


def is_adopted(obj: Json) -> bool:
    """Whether the real thing is older than the object. Crossplane notes on the object when it creates one itself."""
    annotations = annotations_of(obj)
    if "crossplane.io/external-name" in annotations:
        return "crossplane.io/external-create-pending" not in annotations
    return "services.k8s.aws/adoption-policy" in annotations or annotations.get("services.k8s.aws/adopted") == "true"


def _key_of(reference: Json, namespace: str) -> ObjectKey:
    return ObjectKey.at(Kind.of(reference), _text(reference, "name"), _text(reference, "namespace") or namespace)


def _text(obj: object, *path: str) -> str:
    return dig_as(str, obj, *path) or ""
