"""The labels and annotations that helmhold reads and writes."""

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
# On a Hold: which release or object it is about, so that one release's Holds can be listed.
SUBJECT = f"{GROUP}/subject"
# On a Hold, followed by a namespace: it lists data in that namespace.
DATA_IN = f"data.{GROUP}/"
# On a volume that helmhold has set to Retain. The label finds it, and the annotation says for whom and how long.
KEPT = f"{GROUP}/kept"
# Beside that: the deleted claim's labels and annotations, from which `undo` can make it again.
KEPT_CLAIM = f"{GROUP}/kept-claim"
# On an object that `undo` has created, until its owners and field managers are back too.
RESTORING = f"{GROUP}/restoring"
# On the Hold CRD: the cluster's name, and the policy that its gate runs with.
CLUSTER = f"{GROUP}/cluster"
POLICY = f"{GROUP}/policy"
# Beside those: the last change of the mode, from which it is alerted and audited.
MODE_CHANGE = f"{GROUP}/mode-change"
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
