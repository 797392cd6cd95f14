# `model/intent.py` has the same rules, so that `check` refuses what the API server would.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: intents.helmhold.dev
spec:
  group: helmhold.dev
  scope: Namespaced
  names: {kind: Intent, listKind: IntentList, plural: intents, singular: intent}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Action, type: string, jsonPath: .spec.action}
        - {name: Release, type: string, jsonPath: .spec.release}
        - {name: Expires, type: string, jsonPath: .spec.expires}
        - {name: Hold, type: string, jsonPath: .status.hold}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Writer, type: string, jsonPath: .status.writer, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: A yes to the loss of a Helm release or of some of its data, given before the change that causes it.
          type: object
          required: [spec]
          properties:
            spec:
              description: What may be lost. It counts as the yes of whoever last changed it.
              type: object
              required: [release, action, reason, expires]
              x-kubernetes-validations:
                - rule: "self.action != 'drop' || size(self.?claims.orValue([])) + size(self.?objects.orValue([])) > 0"
                  message: drop needs the claims or objects that may go
                - rule: "self.action != 'migrate' || size(self.?claims.orValue([])) + size(self.?objects.orValue([])) == 0"
                  message: migrate keeps all of the data, so it takes no claims or objects
              properties:
                release:
                  description: The release's name before the change, or that of an Argo CD Application.
                  type: string
                  maxLength: 253
                  x-kubernetes-validations: &name
                    - rule: "self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')"
                      message: must be one name in lower case, with no namespace and no pattern
                namespace:
                  description: The release's namespace, if that is not the Intent's. Its writer must be able to delete it there.
                  type: string
                  maxLength: 253
                  x-kubernetes-validations: *name
                action:
                  description: >-
                    remove uninstalls the release, migrate moves it and its data to another name, namespace or chart,
                    and drop lets it lose the claims and objects that are named here.
                  type: string
                  enum: [remove, migrate, drop]
                claims:
                  description: The PersistentVolumeClaims that may go. For remove, only those that are not the release's own.
                  type: array
                  maxItems: 500
                  items: {type: string, maxLength: 253, x-kubernetes-validations: *name}
                objects:
                  description: Anything else that would be asked about, as Kind/name.
                  type: array
                  maxItems: 500
                  items:
                    type: string
                    maxLength: 317
                    x-kubernetes-validations:
                      - rule: "self.matches('^[A-Z][A-Za-z0-9]*/[^/[:space:]]+$')"
                        message: must be Kind/name, such as Service/orders
                reason:
                  description: Why, for the audit log and the alert.
                  type: string
                  maxLength: 1000
                  x-kubernetes-validations:
                    - {rule: "self.matches('[^[:space:]]')", message: must say why}
                expires:
                  description: When it stops counting, by the API server's clock, such as 2027-01-15T00:00:00Z.
                  type: string
                  format: date-time
            status:
              description: How it stands.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state: {type: string, description: "waiting, used or expired."}
                message: {type: string, description: Why it is in that state.}
                writer: {type: string, description: The Kubernetes user whose yes it is.}
                hold: {type: string, description: The Hold that it answered first.}
                observedGeneration: {type: integer, description: The generation that this status is of.}
