apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deleteblocks.helmhold.dev
spec:
  group: helmhold.dev
  scope: Cluster
  names: {kind: DeleteBlock, listKind: DeleteBlockList, plural: deleteblocks, singular: deleteblock}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: >-
            The objects of a refused uninstall that no webhook is asked about. The admission policy
            helmhold-held-objects refuses their deletes. It has the name of its Hold, and only helmhold writes it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [objects, holdGeneration]
              properties:
                objects:
                  description: Each is written as Kind/namespace/name.
                  type: array
                  items: {type: string}
                holdGeneration:
                  description: The Hold's generation when this was last written.
                  type: integer
                lifted:
                  description: The uninstall was approved, or an upgrade has overtaken it. Nothing is refused.
                  type: boolean
