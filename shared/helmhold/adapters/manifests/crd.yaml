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
              description: The case. Only round, lastRefusal and decision can change.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [cluster, rule, operation, message, requester, fingerprint]
              properties:
                cluster: {type: string}
                rule: {type: string}
                operation: {type: string}
                message: {type: string}
                requester: {type: string}
                fingerprint: {type: string}
                release:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name: {type: string}
                    namespace: {type: string}
                stakes:
                  description: What would be lost.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                round:
                  description: Goes up when a new attempt reopens the case.
                  type: integer
                  default: 1
                lastRefusal:
                  type: object
                  required: [at, by]
                  properties:
                    at: {type: string, format: date-time}
                    by: {type: string}
                    record: {type: string}
                    writer: {type: string}
                decision:
                  description: The answer. It counts only in the round that it names.
                  type: object
                  required: [answer, by, at]
                  properties:
                    answer: {type: string, enum: [approve, reject, resume, hand-over]}
                    by: {type: string, minLength: 1}
                    at: {type: string, format: date-time}
                    via: {type: string, default: kubectl}
                    reason: {type: string, maxLength: 2000}
                    round: {type: integer, default: 1}
                    until: {type: string, format: date-time}
                    withoutSnapshot: {type: boolean, default: false}
            status:
              description: What helmhold has done about the case.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state: {type: string}
                pause: {type: string}
                snapshot: {type: string}
