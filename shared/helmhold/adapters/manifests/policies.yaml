# The API server enforces these itself, so they hold while helmhold is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-approvers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [helmhold.dev], apiVersions: ["*"], resources: [holds], operations: [CREATE, UPDATE]}
  variables:
    - name: answered
      expression: >-
        has(object.spec.decision) &&
        (oldObject == null || !has(oldObject.spec.decision) || object.spec.decision != oldObject.spec.decision)
    - name: mutable
      expression: "['round', 'lastRefusal', 'decision', 'joined', 'agreements', 'quorums']"
    - name: hasLocalRecords
      expression: >-
        ((has(object.spec.release) ? [object.spec.release] : []) + object.spec.?otherReleases.orValue([]))
          .exists(release, !has(release.remote) && !has(release.uninstalled))
  validations:
    - expression: >-
        !variables.answered || object.spec.decision.by == request.userInfo.username ||
        authorizer.group('helmhold.dev').resource('holds').check('relay').allowed()
      message: decision.by must be your own user name
      reason: Forbidden
    # kubectl prints it as it is, in the column Answered-By.
    - expression: >-
        !variables.answered || !object.spec.decision.by.matches('[\\p{Cc}\\p{Cf}]')
      message: decision.by must have no control characters
      reason: Forbidden
    - expression: >-
        !variables.answered || !(object.spec.decision.answer in ['approve', 'hand-over', 'migrate']) ||
        !variables.hasLocalRecords ||
        (oldObject != null && has(oldObject.status) && has(oldObject.status.snapshot) &&
          oldObject.status.?round.orValue(1) == object.spec.round) ||
        (object.spec.decision.withoutSnapshot && has(object.spec.decision.reason) && object.spec.decision.reason != '')
      message: there is no verified snapshot yet, so wait for one and answer again; going ahead without takes withoutSnapshot and a reason
      reason: Forbidden
    - expression: >-
        (!variables.answered || object.spec.decision.round == object.spec.round) &&
        (oldObject == null || object.spec.round >= oldObject.spec.round)
      message: decision.round must be the Hold's round, which never goes back
      reason: Forbidden
    - expression: >-
        oldObject == null || (
          oldObject.spec.all(field, field in variables.mutable ||
            (field in object.spec && object.spec[field] == oldObject.spec[field])) &&
          object.spec.all(field, field in variables.mutable || field in oldObject.spec))
      message: a Hold's case cannot be edited
      reason: Forbidden
    - expression: >-
        oldObject == null || object.spec.?joined == oldObject.spec.?joined ||
        !has(object.spec.decision) || object.spec.decision.round != object.spec.round
      message: no delete can join a Hold that has been answered
      reason: Forbidden
    - expression: >-
        !variables.answered || oldObject == null || !oldObject.?status.?deletion.?unstoppable.orValue(false) ||
        oldObject.status.?round.orValue(1) != object.spec.round
      message: Kubernetes has begun this delete, and it cannot be called back
      reason: Forbidden
    # The role helmhold-approver may create this one Hold, which must not be a way to approve anything else.
    - expression: >-
        object.metadata.name != 'undo-request' || (
          object.spec.operation == 'undo' && has(object.spec.undo) &&
          !has(object.spec.decision) && !has(object.spec.agreements) && !has(object.spec.joined) &&
          !has(object.spec.release) && !has(object.spec.deleted) && size(object.spec.?otherReleases.orValue([])) == 0 &&
          (oldObject != null || object.spec.requester == request.userInfo.username))
      message: the Hold undo-request only asks for an undo, in your own user name, and takes no answer
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-approvers
spec:
  policyName: helmhold-approvers
  validationActions: [Deny]
---
# Refuses for the gate where it is not asked: no webhook is ever called about a webhook
# configuration, and ours are not about an object that has lost Helm's label and annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-held-objects
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: helmhold.dev/v1, kind: DeleteBlock}
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [DELETE]
      - {apiGroups: ["", apps], apiVersions: [v1], resources: [secrets, configmaps, statefulsets], operations: [DELETE]}
    namespaceSelector:
      matchExpressions:
        - {key: helmhold.dev/bypass, operator: NotIn, values: ["true"]}
  matchConditions:
    - name: not-bypassed
      expression: oldObject.metadata.?annotations[?'helmhold.dev/bypass'].orValue('') != 'true'
    - name: not-the-namespace-controller
      expression: request.userInfo.username != 'system:serviceaccount:kube-system:namespace-controller'
  validations:
    # A block has no owner once its Hold was deleted with `--cascade=orphan`.
    - expression: >-
        params.spec.?lifted.orValue(false) || !has(params.metadata.ownerReferences) ||
        !((request.kind.kind + '/' + oldObject.metadata.?namespace.orValue('') + '/' + oldObject.metadata.name)
          in params.spec.objects)
      messageExpression: >-
        'helmhold: this belongs to a release whose uninstall was refused. Next: helmhold show ' + params.metadata.name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-held-objects
spec:
  policyName: helmhold-held-objects
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Helm prints warnings, so removing the chart names the pauses that stay, with no hook and no Pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-removal
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: helmhold.dev/v1, kind: Hold}
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [clusterroles]
        resourceNames: [helmhold-installation]
        operations: [DELETE]
  validations:
    - expression: params.?status.?pause.orValue('') != 'paused'
      messageExpression: >-
        'helmhold leaves the manager of release ' + params.spec.?release.?namespace.orValue('') + '/' +
        params.spec.?release.?name.orValue('') + ' paused (Hold ' + params.metadata.name +
        '). Lifting the pause can uninstall the release, so fix the cause first. Then: helmhold unpause KIND/NAME -n NS'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-removal
spec:
  policyName: helmhold-removal
  validationActions: [Warn]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# This and the next two have names of their own, so that a replica of 0.1 which registers again leaves them alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-quorums
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [helmhold.dev]
        apiVersions: ["*"]
        resources: [holds, holds/status]
        operations: [CREATE, UPDATE, DELETE]
  variables:
    # An administrator has every verb, so the verb alone would let a plain `kubectl edit` pass for helmhold.
    - name: isHelmhold
      expression: request.?options.?fieldManager.orValue('') == 'helmhold'
    - name: relays
      expression: variables.isHelmhold && authorizer.group('helmhold.dev').resource('holds').check('relay').allowed()
    - name: spec
      expression: "object == null ? oldObject.spec : object.spec"
    - name: quorums
      expression: variables.spec.?quorums.orValue([])
    - name: wasGuarded
      expression: oldObject != null && has(oldObject.spec.quorums)
    - name: isEdit
      expression: variables.wasGuarded && object != null
    - name: answered
      expression: >-
        has(variables.spec.decision) && (oldObject == null || variables.spec.?decision != oldObject.spec.?decision)
    - name: never
      expression: "'1970-01-01T00:00:00Z'"
    - name: newAgreements
      expression: >-
        variables.spec.?agreements.orValue([]).filter(yes, oldObject == null ||
          !oldObject.spec.?agreements.orValue([]).exists(old,
            ['answer', 'by', 'via', 'round', 'groups', 'cluster'].all(field, old[?field] == yes[?field]) &&
            ['at', 'until', 'follows'].all(field,
              timestamp(string(old[?field].orValue(variables.never))) ==
                timestamp(string(yes[?field].orValue(variables.never))))))
    - name: standingSince
      expression: >-
        timestamp(
          oldObject != null && has(oldObject.spec.decision) && oldObject.spec.decision.round == variables.spec.round
          ? string(oldObject.spec.decision.at) : variables.never)
    # Where the release is in another cluster, lifting the pause lets its manager uninstall it.
    - name: saysYes
      expression: >-
        variables.answered && (object.spec.decision.answer in ['approve', 'migrate'] ||
          (object.spec.decision.answer == 'resume' && (object.spec.?release.?remote.hasValue() ||
            object.spec.?otherReleases.orValue([]).exists(release, has(release.remote)))))
    - name: yeses
      expression: >-
        object.spec.?agreements.orValue([]).filter(yes,
          yes.answer == object.spec.decision.answer && yes.round == object.spec.round &&
          timestamp(string(yes.?follows.orValue(variables.never))) == variables.standingSince
        ) + [object.spec.decision]
  validations:
    - expression: >-
        (variables.newAgreements + (variables.answered ? [object.spec.decision] : []).filter(given,
          size(variables.quorums) > 0 || given.via in ['policy', 'intent'] || has(given.groups) || has(given.cluster))
        ).all(given, given.via in ['slack', 'policy', 'intent'] || has(given.cluster)
          ? variables.relays
          : given.by == request.userInfo.username &&
            given.?groups.orValue([]).all(group, group in request.userInfo.groups))
      message: >-
        you can answer only in your own user name, and with groups that you are in.
        If you are replacing somebody else's answer, remove its via, groups and cluster
      reason: Forbidden
    - expression: variables.newAgreements.all(yes, yes.round == object.spec.round)
      message: an agreement's round must be the Hold's round
      reason: Forbidden
    # A person is their Slack id or, where `people` has none for them, 'user:' and their user name.
    # `[value].all(name, ...)` is CEL's way to give a value a name.
    - expression: >-
        !variables.saysYes || variables.quorums.all(quorum, object.spec.decision.via == 'policy'
          ? quorum.automatic && object.spec.?automatic.orValue(false)
          : [variables.yeses.map(yes,
              [yes.via == 'slack'
                ? yes.by.find('[UW][A-Z0-9]+[)]?$').replace(')', '')
                : string(quorum.people[?yes.by].orValue('user:' + yes.by))
              ].map(person,
                size(quorum.approvers) == 0 || quorum.approvers.exists(name,
                  name == person || quorum.people[?name] == optional.of(dyn(person)) ||
                  (yes.via != 'slack' && (name == yes.by || name in yes.?groups.orValue([]))))
                ? person : '')[0])
            ].all(all, [all.filter(person, person != '' && all.exists_one(other, other == person))].all(persons,
              size(persons.filter(person, !person.startsWith('user:'))) >= quorum.approvals ||
              size(persons.filter(person, person.startsWith('user:') ||
                quorum.people.exists(user, quorum.people[user] == person))) >= quorum.approvals)))
      messageExpression: >-
        'this yes takes the people whom spec.quorums names. Each of them runs: helmhold ' +
        object.spec.decision.answer + ' ' + object.metadata.name
      reason: Forbidden
    - expression: >-
        !variables.isEdit || variables.relays || oldObject.spec.quorums.all(quorum, quorum in variables.quorums)
      message: a Hold's quorums come from the policy, and cannot be edited
      reason: Forbidden
    - expression: "!variables.isEdit || has(object.spec.decision) || !has(oldObject.spec.decision)"
      message: a decision cannot be removed, only replaced by another
      reason: Forbidden
    - expression: >-
        !variables.isEdit || object.spec.?joined == oldObject.spec.?joined ||
        !object.spec.?agreements.orValue([]).exists(yes, yes.round == object.spec.round)
      message: no delete can join a Hold that somebody has agreed to
      reason: Forbidden
    # The gate finds a Hold by its labels, and the rest says what the Hold refuses and whether it is over.
    - expression: >-
        !variables.isEdit || variables.isHelmhold || (
          ['round', 'lastRefusal', 'joined', 'quorums'].all(field, object.spec[?field] == oldObject.spec[?field]) &&
          object.?status == oldObject.?status &&
          oldObject.metadata.?labels.orValue({}).all(key, !key.contains('helmhold.dev/') ||
            object.metadata.?labels[?key] == oldObject.metadata.labels[?key]))
      message: in a Hold that has quorums, you can change only the answer
      reason: Forbidden
    # A Hold is all that protects the claims which an uninstall leaves behind. A request that has no yes protects nothing.
    - expression: >-
        object != null || !variables.wasGuarded ||
        oldObject.metadata.?annotations[?'helmhold.dev/bypass'].orValue('') == 'true' ||
        (oldObject.spec.operation in ['planned', 'hand-over', 'purge', 'replace', 'undo'] && !has(oldObject.spec.decision))
      messageExpression: >-
        'a Hold that has quorums cannot be deleted. To say no, run: helmhold reject ' + oldObject.metadata.name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-quorums
spec:
  policyName: helmhold-quorums
  validationActions: [Deny]
---
# Only remediate frees a kept volume that has quorums. Anyone else can only take it back into use.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-kept-volumes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
  matchConditions:
    - name: kept-with-quorums
      expression: >-
        oldObject.metadata.?annotations[?'helmhold.dev/kept'].orValue('').contains('"quorums"') &&
        oldObject.spec.persistentVolumeReclaimPolicy == 'Retain'
    - name: not-bypassed
      expression: oldObject.metadata.annotations[?'helmhold.dev/bypass'].orValue('') != 'true'
  variables:
    - name: note
      expression: oldObject.metadata.annotations['helmhold.dev/kept']
    # The fields of the annotation that say when it is freed, and on whose word. `quorums` is the last.
    - name: terms
      expression: >-
        r'"(uid|seconds|until)"\s*:[^,}]*|"quorums".*'
    - name: staysKept
      expression: >-
        object.spec.persistentVolumeReclaimPolicy == 'Retain' &&
        object.metadata.?annotations[?'helmhold.dev/kept'].orValue('').findAll(variables.terms) ==
          variables.note.findAll(variables.terms)
    - name: isBackInUse
      expression: >-
        variables.note.contains('"undoingSince"') && oldObject.?status.?phase.orValue('') == 'Bound' &&
        !variables.note.contains(oldObject.spec.?claimRef.?uid.orValue('')) &&
        object.spec.?claimRef == oldObject.spec.?claimRef
  validations:
    - expression: >-
        variables.staysKept || variables.isBackInUse || (request.?options.?fieldManager.orValue('') == 'helmhold' &&
          authorizer.group('helmhold.dev').resource('holds').check('relay').allowed())
      message: "helmhold: this volume is kept, and freeing it early takes its release's approvers. Next: helmhold purge"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-kept-volumes
spec:
  policyName: helmhold-kept-volumes
  validationActions: [Deny]
---
# The bypass gets round every approver, so setting it takes a right of its own.
# `admission_policies` narrows this to Holds in a cluster whose policy names no approvers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-bypass
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}
    # These hold no data. They are most of a cluster's writes, and controllers copy annotations to some of them.
    excludeResourceRules:
      - apiGroups: ["", apps, coordination.k8s.io, discovery.k8s.io, events.k8s.io]
        apiVersions: ["*"]
        resources: [pods, replicasets, controllerrevisions, endpoints, endpointslices, events, leases, nodes]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: sets-the-bypass
      expression: >-
        (request.kind.kind == 'Namespace' ? ['annotations', 'labels'] : ['annotations']).exists(place,
          object.?metadata[?place][?'helmhold.dev/bypass'].orValue('') == 'true' &&
          (oldObject == null || oldObject.?metadata[?place][?'helmhold.dev/bypass'].orValue('') != 'true'))
  validations:
    - expression: authorizer.group('helmhold.dev').resource('holds').check('bypass').allowed()
      message: >-
        helmhold: this cluster's policy names approvers, so setting helmhold.dev/bypass takes the verb `bypass`
        on holds.helmhold.dev. To remove something, try it without the bypass and have its Hold approved
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-bypass
spec:
  policyName: helmhold-bypass
  validationActions: [Deny]
---
# A migration's plan is in its Hold, and the old passwords go when the Hold does. A finalizer would keep the Hold too,
# but would hang the removal of helmhold. Kubernetes asks no policy when it deletes the objects of a deleted CRD.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmhold-migrations
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [helmhold.dev], apiVersions: ["*"], resources: [holds], operations: [DELETE]}
  validations:
    # The bypass does not count here. Such a delete would free nothing, and would strand the release halfway.
    - expression: dyn(oldObject).?status.?migration.?phase.orValue('idle') == 'idle'
      messageExpression: >-
        'a Hold cannot be deleted while its release is being migrated. To call that off, run: helmhold reject ' +
        oldObject.metadata.name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmhold-migrations
spec:
  policyName: helmhold-migrations
  validationActions: [Deny]
