"""Which objects stand for data outside the cluster, and how each says that the real thing stays."""

from helmhold.model.gitops import is_gitops_account
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.outside import COMPOSED, composed_by, family_of, home_namespace, is_adopted, mentions_a_family
from tests.support import objects
from tests.support.table import situations


def of(name, annotations=None, called="a", namespace="shop", status=None, **spec):
    group, _, kind = name.partition("/")
    found = objects.obj(f"{group}/v1", kind, called, annotations, spec=spec, status=status)
    return objects.within(namespace, found)


def unplaced(name, called, annotations=None, **fields):
    group, _, kind = name.partition("/")
    return objects.obj(f"{group}/v1", kind, called, annotations, **fields)


RDS, S3, ACK = "rds.aws.upbound.io/Instance", "s3.services.k8s.aws/Bucket", "services.k8s.aws/deletion-policy"
SQL, AZURE = "sql.cnrm.cloud.google.com/SQLInstance", "storage.azure.com/StorageAccount"
RECONCILE, CLAIM = "serviceoperator.azure.com/reconcile-policy", "objectbucket.io/ObjectBucketClaim"
COSI, PG = "objectstorage.k8s.io/BucketClaim", "postgresql.cnpg.io/Database"
DELETING = {"persistentVolumeReclaimPolicy": "Delete"}
CLUSTER = {
    ObjectKey.of(each): each
    for each in (
        unplaced("/Namespace", "careful", {f"s3.{ACK}": "retain"}),
        unplaced("storage.k8s.io/StorageClass", "retain", reclaimPolicy="Retain"),
        unplaced("storage.k8s.io/StorageClass", "existing", reclaimPolicy="Delete", parameters={"bucketName": "b"}),
        unplaced("objectbucket.io/ObjectBucket", "older", spec={"reclaimPolicy": "Delete"}),
        unplaced("objectstorage.k8s.io/BucketClass", "retain", deletionPolicy="Retain"),
        unplaced("objectstorage.k8s.io/Bucket", "edited", spec={"deletionPolicy": "Delete"}),
        unplaced("/PersistentVolume", "bound", spec=DELETING, status={"phase": "Bound"}),
        unplaced("/PersistentVolume", "wiping", spec=DELETING, status={"phase": "Released"}),
        unplaced("/PersistentVolume", "kept", spec={}, status={"phase": "Released"}),
    )
}


@situations(
    ("obj", "stays"),
    {
        "Crossplane's defaults": (of(RDS), False),
        "orphaned": (of(RDS, deletionPolicy="Orphan", managementPolicies=["*"]), True),
        "only observed": (of(RDS, deletionPolicy="Delete", managementPolicies=["Observe"]), True),
        "Delete outranks Orphan": (of(RDS, deletionPolicy="Orphan", managementPolicies=["Observe", "Delete"]), False),
        "paused by an empty list": (of(RDS, managementPolicies=[]), False),
        "Crossplane 2": (of("rds.aws.m.upbound.io/Instance", managementPolicies=["Observe", "Create"]), True),
        "ACK's default": (of(S3), False),
        "ACK retains": (of(S3, {ACK: "retain"}), True),
        "its namespace retains": (of(S3, namespace="careful"), True),
        "it overrides its namespace": (of(S3, {ACK: "delete"}, namespace="careful"), False),
        "its namespace retains another service": (of("rds.services.k8s.aws/DBInstance", namespace="careful"), False),
        "another operator's word": (of(SQL, {ACK: "retain"}, deletionPolicy="Orphan"), False),
        "abandoned": (of(SQL, {"cnrm.cloud.google.com/deletion-policy": "abandon"}), True),
        "Azure manages": (of(AZURE, {RECONCILE: "manage"}), False),
        "Azure detaches": (of(AZURE, {RECONCILE: "detach-on-delete"}), True),
        "a topic": (of("kafka.strimzi.io/KafkaTopic"), False),
        "an unmanaged topic": (of("kafka.strimzi.io/KafkaTopic", {"strimzi.io/managed": "false"}), True),
        "a protected stream": (of("jetstream.nats.io/Stream", preventDelete=True), True),
        "MariaDB's default": (of("k8s.mariadb.com/Database"), False),
        "MariaDB skips": (of("k8s.mariadb.com/Database", cleanupPolicy="Skip"), True),
        "CloudNativePG's default": (of(PG), True),
        "CloudNativePG deletes": (of(PG, databaseReclaimPolicy="delete"), False),
        "a bucket whose class is gone": (of(CLAIM, storageClassName="gone"), False),
        "a retained bucket": (of(CLAIM, storageClassName="retain"), True),
        "an existing bucket": (of(CLAIM, storageClassName="existing"), True),
        "a bucket older than its class": (of(CLAIM, storageClassName="retain", objectBucketName="older"), False),
        "COSI retains": (of(COSI, bucketClassName="retain"), True),
        "COSI's bucket decides": (of(COSI, bucketClassName="retain", status={"bucketName": "edited"}), False),
        "Ceph": (of("ceph.rook.io/CephCluster"), False),
        "a block pool has no such switch": (of("ceph.rook.io/CephBlockPool", preservePoolsOnDelete=True), False),
        "a preserved filesystem": (of("ceph.rook.io/CephFilesystem", preserveFilesystemOnDelete=True), True),
        "a preserved store": (of("ceph.rook.io/CephObjectStore", preservePoolsOnDelete=True), True),
        "MinIO": (of("minio.min.io/Tenant"), False),
        "a Longhorn volume in use": (of("longhorn.io/Volume", called="bound"), False),
        "one that is kept": (of("longhorn.io/Volume", called="kept"), False),
        "one that Kubernetes is wiping": (of("longhorn.io/Volume", called="wiping"), True),
    },
)
def test_whether_there_is_anything_to_ask_about(obj, stays):
    assert family_of(Kind.of(obj)).leaves_it(obj, CLUSTER.get) == stays
    assert mentions_a_family(f"apiVersion: {obj['apiVersion']}")


@situations(
    ("name", "categories", "counts"),
    {
        "any provider": ("db.example.com/Server", ["crossplane", "managed"], True),
        "a claim": ("example.com/Postgres", ["claim"], True),
        "an ordinary resource": ("example.com/Widget", ["all"], False),
        "a provider's settings": ("aws.upbound.io/ProviderConfig", ["crossplane"], False),
        "a package": ("pkg.crossplane.io/Provider", ["crossplane"], False),
        "a Composition": ("apiextensions.crossplane.io/Composition", ["crossplane"], False),
        "Config Connector itself": ("core.cnrm.cloud.google.com/ConfigConnector", [], False),
        "AKS's own networking": ("acn.azure.com/NodeNetworkConfig", [], False),
        "a Kafka user": ("kafka.strimzi.io/KafkaUser", [], False),
        "a Longhorn replica": ("longhorn.io/Replica", [], False),
    },
)
def test_which_kinds_count(name, categories, counts):
    assert bool(family_of(Kind(*name.split("/")), categories)) == counts


def test_a_composite_in_a_providers_group_is_no_managed_resource():
    assert family_of(Kind("aws.platform.upbound.io", "XCluster"), ["composite"]) is COMPOSED


def test_both_versions_of_crossplane_list_what_they_compose():
    made = {"apiVersion": "a.io/v1", "kind": "B", "name": "c"}
    specs = ({"resourceRef": made}, {"resourceRefs": [made]}, {"crossplane": {"resourceRefs": [made]}})
    expected = [ObjectKey.at(Kind("a.io", "B"), "c", "shop")]
    assert [composed_by(of("x.io/X", **spec)) for spec in specs] == [expected] * 3


def test_a_composite_has_the_protection_of_its_claims_namespace():
    assert home_namespace(unplaced("x.io/X", "x", spec={"claimRef": {"name": "a", "namespace": "shop"}})) == "shop"


def test_an_imported_resource_is_older_than_its_object():
    named = {"crossplane.io/external-name": "prod"}
    assert is_adopted(of(RDS, named))
    assert not is_adopted(of(RDS, named | {"crossplane.io/external-create-pending": "2025-01-01T00:00:00Z"}))


@situations(
    ("account", "is_gitops"),
    {
        "Flux": ("flux-system:kustomize-controller", True),
        "Argo CD from its chart": ("gitops:my-argocd-application-controller", True),
        "Argo CD from another cluster": ("kube-system:argocd-manager", True),
        "Fleet": ("cattle-fleet-system:fleet-agent", True),
        "Sveltos": ("projectsveltos:addon-controller", True),
        "an operator": ("cnpg-system:cnpg-manager", False),
    },
)
def test_the_accounts_of_gitops_controllers(account, is_gitops):
    assert is_gitops_account(f"system:serviceaccount:{account}") == is_gitops
