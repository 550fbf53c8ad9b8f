# Generated from core/src/policy/spec.rs by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: driftpolicies.driftlock.dev
spec:
  group: driftlock.dev
  names:
    categories:
    - driftlock
    kind: DriftPolicy
    plural: driftpolicies
    shortNames:
    - dpol
    singular: driftpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.scope
      name: Scope
      type: string
    - jsonPath: .spec.leftovers
      name: Leftovers
      type: string
    - jsonPath: .spec.controllers
      name: Controllers
      priority: 1
      type: string
    - jsonPath: .spec.unmanaged
      name: Unmanaged
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A team's stricter rules for out-of-band edits in its own namespace.
        properties:
          spec:
            description: >-
              Tightens the platform's policy in one namespace. It can raise a field and never
              lower it, and its allow rules count only against what it raised itself.
            properties:
              allow:
                description: >-
                  Edits that are no drift. Within a rule every given list must match; of users
                  and groups, either will do.
                items:
                  description: Lets some writers edit some paths.
                  minProperties: 1
                  properties:
                    groups:
                      description: Group names, where `*` matches any text.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                    kinds:
                      description: "Kinds with their API group: `Deployment.apps`, `ConfigMap`. All, if omitted."
                      items:
                        maxLength: 512
                        pattern: ^[A-Z*][A-Za-z0-9*-]*(\.[a-z0-9*-]+)*$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    managers:
                      description: >-
                        Field managers by which a scan, which sees no users, knows this writer's
                        fields. Any client can borrow such a name, so it never lets a request pass.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                    names:
                      description: Names of objects, where `*` matches any text. All, if omitted.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    paths:
                      description: >-
                        Paths as denials print them, each covering everything below it. `*` matches
                        within one name or value, `[*]` any list item and `**` any number of segments. All,
                        if omitted.
                      items:
                        maxLength: 2048
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    users:
                      description: "User names, where `*` matches any text: `system:serviceaccount:tools:reloader`. A rule without users, groups and managers holds for everyone."
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                  type: object
                type: array
              controllers:
                description: "Trust: the edits of a controller pass in every mode, and a scan does not count its fields. Judge: it is treated like any other writer. If omitted, the policy has no opinion."
                enum:
                - Trust
                - Judge
                type: string
              leftovers:
                description: "What happens to fields that a sync drops from Git and Kubernetes keeps. Record: they are recorded. Remove: the sync deletes them. If omitted, the policy has no opinion."
                enum:
                - Record
                - Remove
                type: string
              match:
                description: The objects that the policy applies to; all, if omitted.
                properties:
                  applications:
                    description: "Argo CD Applications: `shop-*`, or `team_shop` for one outside Argo CD's own namespace."
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  kinds:
                    description: "Kinds with their API group: `Deployment.apps`, `ConfigMap`, `*.example.com`."
                    items:
                      maxLength: 512
                      pattern: ^[A-Z*][A-Za-z0-9*-]*(\.[a-z0-9*-]+)*$
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  names:
                    description: Names of objects.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                type: object
              mode:
                description: "What happens to an edit with a finding in scope. Disabled: nothing. Audit: it is recorded. Warn: kubectl also prints a warning. Expose: Argo CD also shows it, and the next sync removes it. Enforce: it is denied. If omitted, the policy has no opinion."
                enum:
                - Disabled
                - Audit
                - Warn
                - Expose
                - Enforce
                type: string
              scope:
                description: "Hidden: the mode acts on what Argo CD's diff misses. All: also on what it shows, deletes included. If omitted, the policy has no opinion."
                enum:
                - Hidden
                - All
                type: string
              unmanaged:
                description: "What happens when a person creates an object that no Application manages. Ignore: nothing, and a scan does not count it. Record: it is recorded, with a warning from mode Warn up. Judge: mode Enforce also denies it. If omitted, the policy has no opinion."
                enum:
                - Ignore
                - Record
                - Judge
                type: string
            type: object
          status:
            description: What the webhook made of the resource.
            properties:
              conditions:
                description: >-
                  Ready is True while the resource is in force. Otherwise it gives the reason,
                  and the faulty part allows nothing.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: DriftPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
