"""The labels and annotations that helmhold reads and writes, and the users that it knows by name."""

GROUP = "helmhold.dev"
FIELD_MANAGER = "helmhold"

# Set by users.
PROTECT = f"{GROUP}/protect"
BYPASS = f"{GROUP}/bypass"

# On a manager that we paused: which release the pause protects, and whose write caused it.
PAUSED = f"{GROUP}/paused"
REQUESTED_BY = f"{GROUP}/requested-by"
# On a record whose mark the gate let through: the Holds that approved it, if it needed any.
ADMITTED = f"{GROUP}/admitted"
# On a Hold while its refused attempt goes on refusing.
REFUSING = f"{GROUP}/refusing"
# Beside that, each followed by a number: the digits of a hash of the namespace to which the refusal is confined.
REFUSING_IN = f"{GROUP}/refusing-in-"
# On a Lease: the UID of the Hold that was last opened or widened, and a digest of what it is about.
LATEST_HOLD = f"{GROUP}/latest-hold"
# On a Hold: which release or object it is about, so that one release's Holds can be listed.
SUBJECT = f"{GROUP}/subject"
# On a Hold, followed by a namespace: it lists data in that namespace.
DATA_IN = f"data.{GROUP}/"
# On a volume that helmhold has set to Retain. The label finds it, and the annotation says for whom and how long.
KEPT = f"{GROUP}/kept"
# Beside that: the deleted claim's labels and annotations, from which `undo` can make it again.
KEPT_CLAIM = f"{GROUP}/kept-claim"
# On the copy of a deleted volume: when the first object for its disk was made.
DISK_CREATED = f"{GROUP}/disk-created"
# On a volume, in observe mode: the release whose removal has left its claim.
LEFT_BY = f"{GROUP}/left-by"
# On a claim for a moment, to give it a new resource version.
TOUCHED = f"{GROUP}/touched"
# On a Hold whose plan has deletes that the gate is to admit.
DELETING = f"{GROUP}/deleting"
# On a Secret whose values a migration carries over, while the new release is being installed.
CARRIED = f"{GROUP}/carried"
# On a manager: NAME or NAMESPACE/NAME of the one whose data it is to get.
REPLACES = f"{GROUP}/replaces"
# On a VolumeSnapshot that the gate has asked for, and on its content once it is part of a rewind point.
REWIND_POINT = f"{GROUP}/rewind-point"
# On a volume that `rewind` has restored.
RESTORED_BY = f"{GROUP}/restored-by"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
# On an object that `undo` has created, until its owners and field managers are back too. It gets the second value
# once the object has had its old status.
RESTORING = f"{GROUP}/restoring"
STATUS_GIVEN = "status-given"
# On such an object, if its operator acted on it before it had that status. Only a person removes it.
TAKEN_FOR_NEW = f"{GROUP}/taken-for-new"
# On a Secret whose values were put back, until the Pods that read the others have been restarted.
RESTARTING = f"{GROUP}/restarting"
# On a Secret that `undo` has put values back into: the time of the newest loss that it knew of.
UNDONE = f"{GROUP}/undone"
# On a Secret in which the gate hands another Secret's old values to remediate. The annotation says whose they are.
# On the Hold CRD, it names the namespace in which those are.
PARCEL = f"{GROUP}/parcel"
# On the Hold CRD: the cluster's name, and the policy that its gate runs with.
CLUSTER = f"{GROUP}/cluster"
POLICY = f"{GROUP}/policy"
# Beside those: the last change of the mode, from which it is alerted and audited.
MODE_CHANGE = f"{GROUP}/mode-change"
# On a webhook configuration: the digests of the secret paths on which the gate answers.
ACCEPTED_PATHS = f"{GROUP}/accepted-paths"
# On the StorageClass of the throwaway control plane, which has no kubelet and can never get a Node.
SANDBOX = f"{GROUP}/sandbox"
# On the dry-run objects that `doctor` sends. With the second value, it asks for a trial snapshot.
PROBE = f"{GROUP}/probe"
SNAPSHOT_PROBE = "snapshot"

HELM_RELEASE_NAME = "meta.helm.sh/release-name"
HELM_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
HELM_RESOURCE_POLICY = "helm.sh/resource-policy"
HELM_HOOK = "helm.sh/hook"

# On a Hold: the label while a migration waits for the new release's names, the annotation in which the gate notes
# them, and the annotation with which `migrate` asks for a plan.
LEARNING = f"{GROUP}/learning"
OUTLINE = f"{GROUP}/outline"
PLAN_REQUEST = f"{GROUP}/plan-request"
# On a Hold: the gate has admitted the first step of the operation that it approves.
BEGUN = f"{GROUP}/begun"
# On an Intent: the gate's note of who wrote it, and for which install.
WRITTEN = f"{GROUP}/written"
# On a Hold: the round in which the gate expects an Intent to approve it.
EXPECTS_INTENT = f"{GROUP}/expects-intent"
# On a Hold that has had an Intent's yes. The label finds it, and the annotation says which Intents were used for what.
INTENT_USES = f"{GROUP}/intent-uses"


UNKNOWN_REQUESTER = "unknown (the gate did not see the request)"
# The users as which Kubernetes' own controllers act.
SERVICE_ACCOUNT = "system:serviceaccount:"
GARBAGE_COLLECTOR = f"{SERVICE_ACCOUNT}kube-system:generic-garbage-collector"
NAMESPACE_CONTROLLER = f"{SERVICE_ACCOUNT}kube-system:namespace-controller"
# They bind volumes to claims.
BINDERS = (
    f"{SERVICE_ACCOUNT}kube-system:persistent-volume-binder",
    "system:kube-controller-manager",
    "system:kube-scheduler",
)

# Those that delete anything. A prefix would not do, because k3s runs Helm under accounts in kube-system.
_DELETING_ACCOUNTS = (
    "attachdetach-controller",
    "certificate-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "device-taint-eviction-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "generic-garbage-collector",
    "job-controller",
    "legacy-service-account-token-cleaner",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "podcertificaterequestcleaner",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "statefulset-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
)
CLEANERS = (
    *(f"{SERVICE_ACCOUNT}kube-system:{name}" for name in _DELETING_ACCOUNTS),
    # It removes the tokens of a ServiceAccount that has gone, and the scheduler preempts Pods.
    "system:kube-controller-manager",
    "system:kube-scheduler",
)
