# `webhook_configurations` adds what every webhook shares (address, certificate, bypass), the rules
# for the managers, and the policy's data kinds. The conditions keep ordinary traffic away from the gate altogether.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: helmhold
webhooks:
  # The manager webhook: a write that would make a manager uninstall is stored already paused.
  - name: managers.helmhold.dev
    failurePolicy: Ignore
    matchConditions:
      - name: spec-or-our-pause-changes
        expression: >-
          object.?spec != oldObject.?spec ||
          (oldObject.metadata.?annotations[?'helmhold.dev/paused'].hasValue() &&
            object.metadata.?annotations != oldObject.metadata.?annotations)
  # The storage webhook sees Helm's writes to its records. It mutates only to note on a mark that the gate let it through.
  - name: records.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE, UPDATE]}
    objectSelector:
      matchLabels: {owner: helm}
    matchConditions:
      - name: operation-begins-or-uninstall-writes
        expression: >-
          request.operation == 'CREATE'
          ? object.metadata.labels.?status.orValue('') in ['pending-install', 'pending-upgrade', 'pending-rollback']
          : object.metadata.?labels.?status.orValue('') in ['uninstalling', 'uninstalled', 'superseded']
  # Kubernetes wipes a volume whose claimRef names a claim that is gone, unless its reclaim policy is Retain.
  # Such an edit is either held, or stored with the volume kept.
  - name: volumes.helmhold.dev
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
    matchConditions:
      - name: may-be-reclaimed
        expression: >-
          object.spec.persistentVolumeReclaimPolicy != 'Retain' && object.spec.?claimRef.?uid.orValue('') != '' &&
          (object.spec.persistentVolumeReclaimPolicy != oldObject.spec.persistentVolumeReclaimPolicy ||
            object.spec.claimRef.?uid != oldObject.spec.?claimRef.?uid ||
            object.spec.claimRef.?name != oldObject.spec.?claimRef.?name ||
            object.spec.claimRef.?namespace != oldObject.spec.?claimRef.?namespace)
      - name: not-binding-or-our-own-write
        expression: >-
          !(request.userInfo.username in BINDERS) && request.?options.?fieldManager.orValue('') != 'helmhold'
  # Kubernetes binds a waiting volume even to a claim that is going or gone, and then wipes it. Such a volume is kept.
  - name: bindings.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
    matchConditions:
      - name: binds-a-waiting-volume
        expression: >-
          request.userInfo.username in BINDERS && object.spec.persistentVolumeReclaimPolicy != 'Retain' &&
          object.spec.?claimRef.?uid.orValue('') != '' && oldObject.spec.?claimRef.?uid.orValue('') == ''
  # A saved manifest that is applied again names a claim that has gone, and Kubernetes wipes its disk at once.
  # Such a volume is kept. One that was saved while it was kept gets its whole time again.
  - name: saved-volumes.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE]}
    matchConditions:
      - name: may-be-reclaimed
        expression: >-
          object.?spec.?claimRef.?uid.orValue('') != '' &&
          (object.spec.persistentVolumeReclaimPolicy != 'Retain' ||
            object.metadata.?annotations[?'helmhold.dev/kept'].hasValue())
      # A provisioner's disk is new and empty. A saved manifest can have its entry too, but never that alone.
      - name: not-provisioned-or-our-own-write
        expression: >-
          !(request.userInfo.username in BINDERS) && request.?options.?fieldManager.orValue('') != 'helmhold' &&
          !(has(object.metadata.managedFields) &&
            object.metadata.managedFields.all(entry, entry.?manager.orValue('').contains('provisioner')))
  # While a migration installs its new release, a write that has a newly drawn password is stored with the old one.
  - name: carried-secrets.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE]}
    objectSelector:
      matchLabels: {helmhold.dev/carried: "true"}
    matchConditions:
      - name: values-change
        expression: object.?data != oldObject.?data
  # The Intent webhook notes who wrote one. Applying it again unchanged keeps that note, and needs no gate.
  - name: intents.helmhold.dev
    failurePolicy: Fail
    rules:
      - {apiGroups: [helmhold.dev], apiVersions: ["*"], resources: [intents], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: spec-changes-or-brings-another-note
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec ||
          (object.metadata.?annotations[?'helmhold.dev/written'].hasValue() &&
          object.metadata.?annotations[?'helmhold.dev/written'] != oldObject.metadata.?annotations[?'helmhold.dev/written'])
  # A replace drops the note. An Intent with no note allows nothing, so that need not wait for the gate.
  - name: unchanged-intents.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [helmhold.dev], apiVersions: ["*"], resources: [intents], operations: [UPDATE]}
    matchConditions:
      - name: has-no-note
        expression: >-
          !object.metadata.?annotations[?'helmhold.dev/written'].hasValue() && !has(oldObject.metadata.deletionTimestamp)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: helmhold
webhooks:
  # The object webhooks stop whatever the other two missed, so they fail closed.
  - name: objects.helmhold.dev
    failurePolicy: Fail
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}
    matchConditions:
      # Kubernetes' own controllers never run Helm, and their clean-ups must go on while the gate is down.
      # So the gate hears only of the data among what they delete.
      - name: no-cascade-but-of-data
        expression: >-
          request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
          ? request.resource.resource == 'persistentvolumeclaims'
          : !(request.userInfo.username in CLEANERS) ||
            (request.kind.group + '/' + request.kind.kind) in DATA_KINDS || OUTSIDE_DATA
      - name: not-terminating
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      # A provisioner deletes the object of a volume after it has wiped the disk.
      - name: not-a-reclaimed-volume
        expression: >-
          request.resource.resource != 'persistentvolumes' || oldObject.?status.?phase.orValue('') != 'Released' ||
          oldObject.spec.persistentVolumeReclaimPolicy != 'Delete'
      # Controllers copy Helm's label and annotations to what they make, and a hook's clean-up
      # is part of an upgrade. Claims, volumes, namespaces and CRDs need no sign of Helm,
      # nor do the kinds of model/outside.py, a Service with an address, or an operator's StatefulSet that takes its
      # claims with it.
      # A Pod's ephemeral claim is left out. Its name starts with its Pod's, and it was made by the program that binds
      # claims, whatever a distribution calls that. A StatefulSet's claim has a name that ends in its Pod's.
      - name: data-or-applied-by-helm
        expression: >-
          request.resource.resource == 'persistentvolumeclaims'
          ? oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue() ||
            !oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
              owner.kind == 'Pod' && owner.?controller.orValue(false) &&
              oldObject.metadata.name.startsWith(owner.name + '-') &&
              !oldObject.metadata.name.endsWith('-' + owner.name)) ||
            (oldObject.?spec.?volumeName.orValue('') != '' &&
              !oldObject.metadata.?managedFields.orValue([]).exists(entry,
                entry.?fieldsV1[?'f:spec'][?'f:accessModes'].hasValue() &&
                entry.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:pv.kubernetes.io/bind-completed'].hasValue()))
          : (request.resource.group + '/' + request.resource.resource) in [
              '/persistentvolumes', '/namespaces', 'apiextensions.k8s.io/customresourcedefinitions'] || OUTSIDE_DATA ||
            (request.resource.resource == 'statefulsets' && has(oldObject.metadata.ownerReferences) &&
              oldObject.?spec.?persistentVolumeClaimRetentionPolicy.?whenDeleted.orValue('') == 'Delete') ||
            (request.resource.resource == 'services' && !has(oldObject.metadata.ownerReferences) &&
              oldObject.?status.?loadBalancer.?ingress.hasValue()) ||
            (!oldObject.metadata.?annotations[?'helm.sh/hook'].hasValue() &&
              (oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
              ? !(has(oldObject.metadata.ownerReferences) &&
                  request.resource.resource in ['pods', 'replicasets', 'controllerrevisions', 'jobs', 'endpointslices'])
              : oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'Helm' &&
                  !has(oldObject.metadata.ownerReferences) &&
                  !(request.resource.resource in ['pods', 'endpoints', 'endpointslices'])))
  - name: manager-deletes.helmhold.dev
    failurePolicy: Fail
    matchConditions:
      - name: not-terminating
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      - name: not-the-namespace-controller
        expression: request.userInfo.username != 'system:serviceaccount:kube-system:namespace-controller'
  # Pruning never deletes a record in these two statuses.
  - name: purges.helmhold.dev
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [DELETE]}
    objectSelector:
      matchLabels: {owner: helm}
      matchExpressions:
        - {key: status, operator: In, values: [deployed, uninstalling]}
    matchConditions:
      - name: not-the-namespace-controller
        expression: request.userInfo.username != 'system:serviceaccount:kube-system:namespace-controller'
  # Pruning can delete one of these, and a refused prune fails the upgrade.
  - name: record-deletes.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [DELETE]}
    objectSelector:
      matchLabels: {owner: helm}
      matchExpressions:
        - {key: status, operator: NotIn, values: [deployed, uninstalling, uninstalled]}
  - name: delete-hooks.helmhold.dev
    failurePolicy: Fail
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}
    matchConditions:
      - name: runs-only-on-uninstall
        expression: >-
          object.?metadata.?annotations[?'helm.sh/hook'].orValue('')
          .matches('(?i)^[\\s,]*((pre|post)-delete[\\s,]*)+$') && !has(object.metadata.ownerReferences)
  # A hook that upgrades run too must not stop them while the gate is down. One that runs nothing is
  # let through: Helm has just deleted its predecessor, which the release may depend on.
  - name: shared-hooks.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: ["", batch], apiVersions: [v1], resources: [pods, jobs], operations: [CREATE]}
    matchConditions:
      - name: also-runs-on-uninstall
        expression: >-
          object.?metadata.?annotations[?'helm.sh/hook'].orValue('').matches('(?i)-delete') &&
          object.metadata.annotations['helm.sh/hook'].matches('(?i)install|upgrade|rollback|test') &&
          !has(object.metadata.ownerReferences)
  # The Secret webhook saves the old values before a write takes one away. It never refuses.
  - name: secrets.helmhold.dev
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE, DELETE]}
    objectSelector:
      matchExpressions:
        - {key: helmhold.dev/parcel, operator: DoesNotExist}
    matchConditions:
      - name: not-a-record-or-token
        expression: >-
          !(oldObject.?type.orValue('') in [
            'helm.sh/release.v1', 'kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token']) &&
          !oldObject.metadata.?annotations[?'kubernetes.io/service-account.name'].hasValue()
      - name: not-our-own-write
        expression: request.?options.?fieldManager.orValue('') != 'helmhold'
      # An update that takes the last finalizer off a terminating Secret deletes it.
      - name: loses-a-value
        expression: >-
          has(oldObject.data) && oldObject.data.exists(key, size(oldObject.data[key]) > 0 && (
            request.operation == 'DELETE' ||
            !has(object.data) || !(key in object.data) || object.data[key] != oldObject.data[key] ||
            (has(oldObject.metadata.deletionTimestamp) && !has(object.metadata.finalizers))))
