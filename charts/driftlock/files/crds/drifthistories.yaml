apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: drifthistories.driftlock.dev
spec:
  group: driftlock.dev
  names:
    kind: DriftHistory
    plural: drifthistories
    singular: drifthistory
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Who edited this namespace's objects, and what became of it. The guard writes it, and `driftlock log` reads it.
        type: object
        required: [formatVersion]
        properties:
          formatVersion:
            description: The version of the entries' format.
            type: integer
          entries:
            description: One for each edit of a path, with its repeats. They hold no values.
            type: array
            items:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          dropped:
            description: How many edits of each user found no room.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          takeovers:
            description: The fields that edits have taken from Argo CD or from a program. They hold no values.
            type: array
            items:
              type: object
              x-kubernetes-preserve-unknown-fields: true
