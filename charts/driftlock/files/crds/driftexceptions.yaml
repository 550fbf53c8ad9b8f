# Generated from core/src/policy/spec.rs by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: driftexceptions.driftlock.dev
spec:
  group: driftlock.dev
  names:
    categories:
    - driftlock
    kind: DriftException
    plural: driftexceptions
    shortNames:
    - dex
    singular: driftexception
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.users
      name: Users
      type: string
    - jsonPath: .spec.groups
      name: Groups
      priority: 1
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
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
        description: "Break-glass: lets named users edit objects in one namespace for a limited time."
        properties:
          spec:
            description: "Who may edit what, why, and until when. It cannot be changed: create another exception instead."
            properties:
              expiresAt:
                description: >-
                  When the exception ends. If that is more than the server's --max-exception (24h
                  unless set) after its creation, the exception grants nothing.
                format: date-time
                type: string
              groups:
                description: The groups whose members may edit.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              match:
                description: The objects that may be edited; all in the exception's reach, if omitted.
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
              paths:
                description: "The paths that may be edited, as denials print them. If omitted: all, and deleting too."
                items:
                  maxLength: 2048
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              reason:
                description: >-
                  Why, such as an incident's number. It appears in the record of every excepted
                  edit.
                maxLength: 1024
                minLength: 1
                pattern: \S
                type: string
              users:
                description: The users who may edit, as `kubectl auth whoami` names them.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
            required:
            - expiresAt
            - reason
            type: object
            x-kubernetes-validations:
            - message: "an exception cannot be changed: create another"
              rule: self == oldSelf
            - message: an exception needs users or groups
              rule: >-
                has(self.users) && size(self.users) > 0 || has(self.groups) &&
                size(self.groups) > 0
          status:
            description: What the webhook made of the exception, and what it let pass.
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
              edits:
                additionalProperties:
                  additionalProperties:
                    type: string
                  type: object
                description: >-
                  For each object, as `Deployment.apps/web`, the paths that were edited under the
                  exception, each with its user. A scan counts the object's other drift as usual.
                type: object
            type: object
        required:
        - spec
        title: DriftException
        type: object
    served: true
    storage: true
    subresources:
      status: {}
