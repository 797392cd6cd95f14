# Unknown fields are preserved throughout, so that an older replica which registers this again prunes nothing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: holds.helmhold.dev
spec:
  group: helmhold.dev
  scope: Cluster
  names: {kind: Hold, listKind: HoldList, plural: holds, singular: hold}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Rule, type: string, jsonPath: .spec.rule}
        - {name: Namespace, type: string, jsonPath: .spec.release.namespace}
        - {name: Release, type: string, jsonPath: .spec.release.name}
        - {name: Requester, type: string, jsonPath: .spec.requester}
        - {name: Snapshot, type: string, jsonPath: .status.snapshot}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Answered-By, type: string, jsonPath: .spec.decision.by, priority: 1}
        - {name: Message, type: string, jsonPath: .spec.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: One destructive operation on a Helm release, from the attempt to its outcome.
          type: object
          required: [spec]
          properties:
            spec:
              description: What was attempted, and the answer. The description of the attempt cannot change.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [cluster, rule, operation, message, requester, fingerprint]
              properties:
                cluster: {type: string, description: The cluster's name in alerts and snapshots.}
                rule: {type: string, description: "Why it is held, such as uninstall or namespace-deleted."}
                operation: {type: string, description: "uninstall, upgrade, delete, update, planned, hand-over, purge, replace or undo."}
                message: {type: string, description: What the operation would do.}
                requester: {type: string, description: The Kubernetes user who first attempted it.}
                fingerprint: {type: string, description: A hash that every retry of the operation shares.}
                target: {type: string, description: "What the operation changes things to, such as a new release name."}
                fix: {type: string, description: How to get what was probably meant without the loss.}
                managerSpec: {type: string, description: "A hash of the manager's spec, where an edit to it ends the Hold."}
                referredBy: {type: string, description: "CLUSTER/ID of the Hold that asked this, beside the release's manager."}
                referredCommits: &commits
                  description: What Flux or Argo CD was applying when the change was held.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      revision: {type: string, description: "The commit, or the version of a source that is not Git."}
                      source: {type: string, description: "The repository, without credentials."}
                      recordedBy:
                        description: The object that says so.
                        type: object
                        properties:
                          group: {type: string, description: Its API group.}
                          kind: {type: string, description: Its kind.}
                          namespace: {type: string, description: Its namespace.}
                          name: {type: string, description: Its name.}
                automatic: {type: boolean, description: "Under protect: undo, helmhold approves it after the snapshot."}
                approvalSeconds: {type: integer, description: How long an approval lasts unless it names its own end.}
                round: {type: integer, default: 1, description: Goes up when a new attempt reopens the Hold.}
                undo:
                  description: What helmhold is asked to bring back.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [name]
                  properties:
                    name: {type: string, description: "A release, claim or kept volume or, with no namespace, a Hold."}
                    namespace: {type: string, description: The namespace of the release or claim.}
                    snapshot: {type: string, description: The id of the snapshot to use.}
                    replace: {type: boolean, description: Go on although something newer is in the way.}
                    dryRun: {type: boolean, description: Only make the plan.}
                    rewind: {type: boolean, description: Return the release and its data to a rewind point.}
                    revision: {type: integer, description: The revision of that point. By default it is the last.}
                release: &release
                  description: A release as it stood when the Hold was opened.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name: {type: string, description: The release's name.}
                    namespace: {type: string, description: The namespace of its objects.}
                    storageNamespace: {type: string, description: "The namespace of its Helm records, or Application:<namespace>."}
                    revision: {type: integer, description: The revision that is running.}
                    chart: {type: string, description: The name of that revision's chart.}
                    chartVersion: {type: string, description: The version of that revision's chart.}
                    attemptedVersion: {type: string, description: The chart version of a newer revision that failed.}
                    installedAt: {type: string, format: date-time, description: When it was first installed.}
                    records: {type: array, items: {type: string}, description: UIDs of its running and newest records.}
                    remote: {type: string, description: "The cluster that has its records, if that is another one."}
                    uninstalled: {type: boolean, description: "It was uninstalled earlier, and left this data."}
                    deployment:
                      description: What has installed it from outside this cluster, such as a Fleet bundle.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name: {type: string, description: Its name in alerts.}
                        approvalSeconds: {type: integer, description: An approval of an uninstall lasts at least this long.}
                    manager:
                      description: The object that drives Helm for it, such as a HelmRelease.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties: &reference
                        group: &group {type: string, description: "The API group, which is empty for the core group."}
                        kind: &kind {type: string, description: The object's kind.}
                        namespace: &namespace {type: string, description: "Its namespace, if it has one."}
                        name: &name {type: string, description: Its name.}
                        uid: {type: string, description: Its UID.}
                otherReleases: {type: array, items: *release, description: The other releases that the operation takes.}
                deleted: &deleted
                  description: The object whose delete was refused. helmhold deletes it once that is approved.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: *reference
                managerNotes:
                  description: What to know about the release's manager.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    pause: {type: string, description: What else pausing it stops.}
                    handOver: {type: string, description: What to know before removing it.}
                    unseen: {type: string, description: What a manager in another cluster may have removed all the same.}
                stakes: &stakes
                  description: What would be lost.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    cascade:
                      description: The objects that Flux Kustomizations go on to delete, which the same answer covers.
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: *reference}
                    data:
                      description: The objects that hold data, worst first.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          key:
                            description: Which object it is.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {group: *group, kind: *kind, namespace: *namespace, name: *name}
                          size: {type: string, description: The size of a claim or volume.}
                          volume: {type: string, description: The volume that a claim is bound to.}
                          reclaimPolicy: {type: string, description: The reclaim policy of that volume.}
                          instances: {type: integer, description: How many custom resources or volumes this stands for.}
                          scaledTo: {type: integer, description: The replicas that a StatefulSet is scaled down to.}
                          uid: {type: string, description: The object's UID.}
                          fate: {type: string, description: "destroyed, or cut-off if it stays but loses its workload."}
                          lost: {type: string, description: "What an upgrade takes from it: address, mount or key."}
                          changes: {type: array, items: {type: string}, description: How the upgrade takes that.}
                          tie:
                            description: Why it is the release's data. One of listed, templated, owned, served, mounted and left.
                            type: string
                          release:
                            description: Whose data it is, where the Hold is about several releases.
                            type: object
                            properties:
                              name: {type: string, description: The release's name.}
                              storageNamespace: {type: string, description: The namespace of its Helm records.}
                    unreadable: {type: array, items: {type: string}, description: Releases whose record cannot be read.}
                    deleteHooks: {type: array, items: {type: string}, description: The delete hooks that would run.}
                    otherObjects: {type: integer, description: How many objects without data would be deleted.}
                    kept: {type: array, items: {type: string}, description: Objects that a resource policy spares.}
                    ungated:
                      description: Objects that no webhook is asked about, which an admission policy guards instead.
                      type: array
                      items: {type: string}
                joined:
                  description: The other deletes of the same change, by the UID of the object. One answer covers them all.
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    # Otherwise managedFields names every field of every entry, which nearly doubles the Hold.
                    x-kubernetes-map-type: atomic
                    properties:
                      at: {type: string, format: date-time, description: When it was refused.}
                      rule: {type: string, description: Why it is held.}
                      target: {type: string, description: Set if the delete orphans the object's dependents.}
                      deleted: *deleted
                      stakes: *stakes
                      releases: {type: array, items: *release, description: "Its releases, if they are not the Hold's own."}
                lastRefusal:
                  description: The latest attempt.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [at, by]
                  properties:
                    at: {type: string, format: date-time, description: When it was made.}
                    by: {type: string, description: The Kubernetes user who made it.}
                    record: {type: string, description: The UID of the Helm record that it tried to set to uninstalling.}
                    writer: {type: string, description: The field manager of that write.}
                quorums:
                  description: Who may say yes, by each policy rule that applies. A yes has to meet all of them.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      approvers:
                        description: Kubernetes users and groups, and Slack ids. Empty means anyone who can answer at all.
                        type: array
                        default: []
                        items: {type: string}
                      approvals: {type: integer, default: 1, description: How many different people must say yes.}
                      people:
                        description: The Slack id of each Kubernetes user.
                        type: object
                        default: {}
                        additionalProperties: {type: string}
                      automatic: {type: boolean, default: false, description: "The rule has protect: undo."}
                      namespace: {type: string, description: The namespace that selected the rule.}
                      labels: {type: object, additionalProperties: {type: string}, description: The labels that did.}
                      release: {type: string, description: "The release that did, or empty for none."}
                      requester: {type: string, description: The user whose request did.}
                decision: &decision
                  description: The answer. It counts only in the round that it names.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [answer, by, at]
                  properties:
                    answer: {type: string, enum: [approve, reject, resume, hand-over, migrate], description: What was decided.}
                    by: {type: string, minLength: 1, description: Who decided. It must be the caller's own user name.}
                    at: {type: string, format: date-time, description: When it was decided.}
                    via: {type: string, default: kubectl, description: "Where it was given: cli, slack, kubectl, intent or policy."}
                    reason: {type: string, maxLength: 2000, description: "Why, for the audit log."}
                    round: {type: integer, default: 1, description: The round that it answers.}
                    until: {type: string, format: date-time, description: When an approval ends.}
                    withoutSnapshot: {type: boolean, default: false, description: Go ahead although there is no snapshot.}
                    groups: {type: array, items: {type: string}, description: The caller's groups that are approvers.}
                    follows:
                      description: On an agreement, the time of the decision that stood when it was given.
                      type: string
                      format: date-time
                    cluster: {type: string, description: "The cluster in which it was given, if that is another one."}
                agreements:
                  description: The yeses before the last, where the quorums ask for several. The last is the decision.
                  type: array
                  maxItems: 30
                  items: *decision
            status:
              description: What helmhold has done about it.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                round: {type: integer, description: The round that this status is of. An earlier one does not count.}
                openedAt: {type: string, format: date-time, description: When that round began.}
                state:
                  description: >-
                    securing, waiting, approved, done, rejected, resumed, handed-over, migrating, migrated, failed,
                    withdrawn or expired.
                  type: string
                pause: {type: string, description: "paused, already-paused, lifted, not-needed or failed."}
                snapshot: {type: string, description: The id of the first release's verified snapshot.}
                otherSnapshots: {type: array, items: {type: string}, description: Those of the other releases.}
                snapshotOf: {type: string, description: A hash of the records that the snapshots were taken of.}
                unsaved: {type: array, items: {type: string}, description: The kinds that the snapshots could not read.}
                refreshed: {type: boolean, description: The snapshots were taken again after the approval.}
                verifiedFor:
                  description: Identifies the yes after which the snapshots were verified in the store, or is no-answer.
                  type: string
                clockLead:
                  description: How many seconds ahead of the API server's clock an answer was dated. It ends that much sooner.
                  type: object
                  properties:
                    answer: {type: string, description: Identifies the answer.}
                    seconds: {type: integer, description: How far ahead it was.}
                keepSeconds: {type: integer, description: How long volumes are kept after their claims are deleted.}
                copiesVolumes: {type: boolean, description: "A chart's own volume gets a kept copy, through which its disk is freed."}
                pageAfterSeconds: {type: integer, description: How long a controller's change waits before it pages.}
                commits: *commits
                snapshotError: {type: string, description: Why there is no snapshot.}
                inspectedAt:
                  description: The last look for objects that a refused uninstall took anyway.
                  type: string
                  format: date-time
                repairs: {type: array, items: {type: string}, description: What helmhold put back or stopped.}
                gone: {type: array, items: {type: string}, description: What the last check found missing.}
                unchecked: {type: array, items: {type: string}, description: The kinds that it was not allowed to read.}
                denied: {type: array, items: {type: string}, description: "What its roles do not allow: migrate or delete."}
                intent:
                  description: Why an Intent that names the release has not answered.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    text: {type: string, description: "What it does not cover, or what it waits for."}
                    isComing: {type: boolean, description: "It answers as soon as it can, so nobody is asked."}
                inUse:
                  description: The claims at stake that a Pod would keep, or keeps, Terminating.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      claim: {type: string, description: Its namespace and name.}
                      pods: {type: array, items: {type: string}, description: Empty if they could not be listed.}
                      wipes: {type: string, description: The volume that is wiped when the last Pod stops.}
                deletion:
                  description: Set once what the Hold is about has begun to go.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    terminating: {type: array, items: {type: string}, description: The objects that are being deleted.}
                    unstoppable: {type: boolean, description: Nothing is left that an answer could keep.}
                hadBegun: {type: boolean, description: An approved uninstall was stopped part of the way.}
                twin:
                  description: The new manager that seems to be the deleted one under another name, and its release.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    manager:
                      description: The new manager.
                      type: object
                      properties:
                        group: {type: string, description: Its API group.}
                        kind: {type: string, description: Its kind.}
                        namespace: {type: string, description: Its namespace.}
                        name: {type: string, description: Its name.}
                        uid: {type: string, description: Its UID.}
                    to:
                      description: The release that it installs.
                      type: object
                      properties:
                        name: {type: string, description: The release's name.}
                        namespace: {type: string, description: Where its objects are.}
                        storageNamespace: {type: string, description: Where Helm's records of it are.}
                migration:
                  description: The plan of a migration, and how far it has come.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                undo:
                  description: The plan of an undo, which has names and no values, and how far it has come.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                referral:
                  description: The question as it was passed on to the clusters that have the releases.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    problem: {type: string, description: Why a cluster could not be asked.}
                    holds:
                      description: The Holds whose answer this one follows.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          cluster: {type: string, description: The cluster that has it.}
                          hold: {type: string, description: Its id.}
                          isAnswered: {type: boolean, description: Whether it had an answer at the last look.}
                          kubeconfig:
                            description: Where the manager keeps its credentials for that cluster.
                            type: object
                            properties:
                              secret: {type: object, description: The Secret., properties: *reference}
                              keys: {type: array, items: {type: string}, description: The keys of it to try.}
                blocked: {type: string, description: Why the next step cannot be taken yet.}
                outcome:
                  description: How it ended.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    state: {type: string, description: "done, handed-over, withdrawn or expired."}
                    at: {type: string, format: date-time, description: When it ended.}
                    reason: {type: string, description: Why it ended.}
                    unapproved: {type: boolean, description: The operation went ahead although nobody approved it.}
                conditions:
                  description: >-
                    Secured means that any snapshot it needs is verified. Answered and Approved follow the
                    decision. Settled means that it neither waits for an answer nor has an approved operation to finish.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [type, status]
                    properties:
                      type: {type: string, description: "Secured, Answered, Approved or Settled."}
                      status: {type: string, description: True or False.}
                      reason: {type: string, description: The Hold's state.}
                      lastTransitionTime: {type: string, format: date-time, description: When the status last changed.}
                      observedGeneration: {type: integer, description: The generation of the Hold that it is about.}
