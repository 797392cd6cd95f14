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
    - expression: >-
        !variables.answered || !(object.spec.decision.answer in ['approve', 'hand-over', 'migrate']) ||
        !variables.hasLocalRecords ||
        (oldObject != null && has(oldObject.status) && has(oldObject.status.snapshot) &&
          oldObject.status.?round.orValue(1) == object.spec.round) ||
        (object.spec.decision.withoutSnapshot && has(object.spec.decision.reason) && object.spec.decision.reason != '')
      message: there is no verified snapshot yet; overriding that takes withoutSnapshot and a reason
      reason: Forbidden
    - expression: >-
        (!variables.answered || object.spec.decision.round == object.spec.round) &&
        (oldObject == null || object.spec.round >= oldObject.spec.round)
      message: decision.round must be the Hold's round, which never goes back
      reason: Forbidden
    - expression: >-
        oldObject == null || (
          oldObject.spec.all(field, field in ['round', 'lastRefusal', 'decision', 'joined'] ||
            (field in object.spec && object.spec[field] == oldObject.spec[field])) &&
          object.spec.all(field, field in ['round', 'lastRefusal', 'decision', 'joined'] || field in oldObject.spec))
      message: a Hold's case cannot be edited
      reason: Forbidden
    - expression: >-
        oldObject == null || object.spec.?joined == oldObject.spec.?joined ||
        !has(object.spec.decision) || object.spec.decision.round != object.spec.round
      message: no delete can join a Hold that has been answered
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
  paramKind: {apiVersion: helmhold.dev/v1, kind: Hold}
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
    - expression: >-
        !((request.kind.kind + '/' + oldObject.metadata.?namespace.orValue('') + '/' + oldObject.metadata.name)
          in params.spec.stakes.?ungated.orValue([])) ||
        (has(params.spec.decision) && params.spec.decision.answer == 'approve' &&
          params.spec.decision.round == params.spec.round)
      messageExpression: >-
        'helmhold: this belongs to a release whose uninstall is held. Next: helmhold show ' + params.metadata.name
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
    selector:
      matchLabels: {helmhold.dev/refusing: "true"}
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
        '). Lifting the pause can uninstall the release. helmhold teardown lists every pause and how to lift it'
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
