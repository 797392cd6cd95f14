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
      # These two delete most of what is deleted in a cluster, so the gate hears only of the data among it.
      - name: no-cascade-but-of-data
        expression: >-
          request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
          ? request.resource.resource == 'persistentvolumeclaims'
          : request.userInfo.username != 'system:serviceaccount:kube-system:generic-garbage-collector' ||
            (request.kind.group + '/' + request.kind.kind) in DATA_KINDS
      - name: not-terminating
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      # A provisioner deletes the object of a volume after it has wiped the disk.
      - name: not-a-reclaimed-volume
        expression: >-
          request.resource.resource != 'persistentvolumes' || oldObject.?status.?phase.orValue('') != 'Released' ||
          oldObject.spec.persistentVolumeReclaimPolicy != 'Delete'
      # Controllers copy Helm's label and annotations to what they make, and a hook's clean-up
      # is part of an upgrade. Claims, volumes, namespaces and CRDs need no sign of Helm,
      # nor does an operator's StatefulSet that takes its claims with it.
      # A Pod's own claim is left out. A StatefulSet's claim, whose name ends in its Pod's, is not.
      - name: data-or-applied-by-helm
        expression: >-
          request.resource.resource == 'persistentvolumeclaims'
          ? oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue() ||
            !oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
              owner.kind == 'Pod' && !oldObject.metadata.name.endsWith('-' + owner.name))
          : (request.resource.group + '/' + request.resource.resource) in [
              '/persistentvolumes', '/namespaces', 'apiextensions.k8s.io/customresourcedefinitions'] ||
            (request.resource.resource == 'statefulsets' && has(oldObject.metadata.ownerReferences) &&
              oldObject.?spec.?persistentVolumeClaimRetentionPolicy.?whenDeleted.orValue('') == 'Delete') ||
            (!oldObject.metadata.?annotations[?'helm.sh/hook'].hasValue() &&
              (oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
              ? !(has(oldObject.metadata.ownerReferences) &&
                  request.resource.resource in ['pods', 'replicasets', 'controllerrevisions', 'jobs', 'endpointslices'])
              : oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'Helm' &&
                  !has(oldObject.metadata.ownerReferences) &&
                  !(request.resource.resource in ['pods', 'endpoints', 'endpointslices'])))
  # Kubernetes wipes a volume whose claimRef names a claim that is gone, unless its reclaim policy is Retain.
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
          !(request.userInfo.username in ['system:serviceaccount:kube-system:persistent-volume-binder',
            'system:kube-controller-manager', 'system:kube-scheduler']) &&
          request.?options.?fieldManager.orValue('') != 'helmhold'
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
