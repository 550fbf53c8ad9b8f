# Generated from the chart by `make manifests`.
---
# Source: driftlock/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: driftlock
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: driftlock
      app.kubernetes.io/instance: driftlock
      app.kubernetes.io/component: webhook

---
# Source: driftlock/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: driftlock
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
---
# Source: driftlock/templates/certificates.yaml
apiVersion: v1
kind: Secret
metadata:
  namespace: driftlock
  name: driftlock-certificates
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
type: Opaque

---
# Source: driftlock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/version: 0.3.0
  name: clusterdriftexceptions.driftlock.dev
spec:
  group: driftlock.dev
  names:
    categories:
    - driftlock
    kind: ClusterDriftException
    plural: clusterdriftexceptions
    shortNames:
    - cdex
    singular: clusterdriftexception
  scope: Cluster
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
        description: 'Break-glass: lets named users edit cluster-scoped objects for
          a limited time.'
        properties:
          spec:
            description: 'Who may edit what, why, and until when. It cannot be changed:
              create another exception instead.'
            properties:
              expiresAt:
                description: When the exception ends. If that is more than the server's
                  --max-exception (24h unless set) after its creation, the exception
                  grants nothing.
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
                description: The objects that may be edited; all in the exception's
                  reach, if omitted.
                properties:
                  applications:
                    description: 'Argo CD Applications: `shop-*`, or `team_shop` for
                      one outside Argo CD''s own namespace.'
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  kinds:
                    description: 'Kinds with their API group: `Deployment.apps`, `ConfigMap`,
                      `*.example.com`.'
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
                description: 'The paths that may be edited, as denials print them.
                  If omitted: all, and deleting too.'
                items:
                  maxLength: 2048
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              reason:
                description: Why, such as an incident's number. It appears in the
                  record of every excepted edit.
                maxLength: 1024
                minLength: 1
                pattern: \S
                type: string
              users:
                description: The users who may edit, as `kubectl auth whoami` names
                  them.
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
            - message: 'an exception cannot be changed: create another'
              rule: self == oldSelf
            - message: an exception needs users or groups
              rule: has(self.users) && size(self.users) > 0 || has(self.groups) &&
                size(self.groups) > 0
          status:
            description: What the webhook made of the exception, and what it let pass.
            properties:
              conditions:
                description: Ready is True while the resource is in force. Otherwise
                  it gives the reason, and the faulty part allows nothing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed. If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
                description: For each object, as `Deployment.apps/web`, the paths
                  that were edited under the exception, each with its user. A scan
                  counts the object's other drift as usual.
                type: object
            type: object
        required:
        - spec
        title: ClusterDriftException
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: driftlock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/version: 0.3.0
  name: clusterdrifthistories.driftlock.dev
spec:
  group: driftlock.dev
  names:
    kind: ClusterDriftHistory
    plural: clusterdrifthistories
    singular: clusterdrifthistory
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Who edited cluster-scoped objects, and what became of it. The
          guard writes it, and `driftlock log` reads it.
        properties:
          dropped:
            description: How many edits of each user found no room.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          entries:
            description: One for each edit of a path, with its repeats. They hold
              no values.
            items:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            type: array
          formatVersion:
            description: The version of the entries' format.
            type: integer
          takeovers:
            description: The fields that edits have taken from Argo CD or from a program.
              They hold no values.
            items:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            type: array
        required:
        - formatVersion
        type: object
    served: true
    storage: true
---
# Source: driftlock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/version: 0.3.0
  name: clusterdriftpolicies.driftlock.dev
spec:
  group: driftlock.dev
  names:
    categories:
    - driftlock
    kind: ClusterDriftPolicy
    plural: clusterdriftpolicies
    shortNames:
    - cdpol
    singular: clusterdriftpolicy
  scope: Cluster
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
        description: The platform's rules for out-of-band edits to objects that Argo
          CD manages.
        properties:
          spec:
            description: Sets the mode for many namespaces, and allows writers. Of
              all cluster policies that match an object, and its namespace's label,
              the strictest value of each field holds; allow rules add up.
            properties:
              allow:
                description: Edits that are no drift. Within a rule every given list
                  must match; of users and groups, either will do.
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
                      description: 'Kinds with their API group: `Deployment.apps`,
                        `ConfigMap`. All, if omitted.'
                      items:
                        maxLength: 512
                        pattern: ^[A-Z*][A-Za-z0-9*-]*(\.[a-z0-9*-]+)*$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    managers:
                      description: Field managers by which a scan, which sees no users,
                        knows this writer's fields. Any client can borrow such a name,
                        so it never lets a request pass.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                    names:
                      description: Names of objects, where `*` matches any text. All,
                        if omitted.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    paths:
                      description: Paths as denials print them, each covering everything
                        below it. `*` matches within one name or value, `[*]` any
                        list item and `**` any number of segments. All, if omitted.
                      items:
                        maxLength: 2048
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    users:
                      description: 'User names, where `*` matches any text: `system:serviceaccount:tools:reloader`.
                        A rule without users, groups and managers holds for everyone.'
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                  type: object
                type: array
              controllers:
                description: 'Trust: the edits of a controller pass in every mode,
                  and a scan does not count its fields. Judge: it is treated like
                  any other writer. If omitted, the policy has no opinion.'
                enum:
                - Trust
                - Judge
                type: string
              leftovers:
                description: 'What happens to fields that a sync drops from Git and
                  Kubernetes keeps. Record: they are recorded. Remove: the sync deletes
                  them. If omitted, the policy has no opinion.'
                enum:
                - Record
                - Remove
                type: string
              match:
                description: The objects that the policy applies to; all, if omitted.
                properties:
                  applications:
                    description: 'Argo CD Applications: `shop-*`, or `team_shop` for
                      one outside Argo CD''s own namespace.'
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  kinds:
                    description: 'Kinds with their API group: `Deployment.apps`, `ConfigMap`,
                      `*.example.com`.'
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
                description: 'What happens to an edit with a finding in scope. Disabled:
                  nothing. Audit: it is recorded. Warn: kubectl also prints a warning.
                  Expose: Argo CD also shows it, and the next sync removes it. Enforce:
                  it is denied. If omitted, the policy has no opinion.'
                enum:
                - Disabled
                - Audit
                - Warn
                - Expose
                - Enforce
                type: string
              namespaceSelector:
                description: The namespaces that the policy applies to; all, if omitted.
                  A cluster-scoped object follows the namespace in its tracking mark,
                  and a Namespace follows itself.
                properties:
                  matchExpressions:
                    description: Requirements that the namespace's labels must meet,
                      all of them.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values to compare with.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that the namespace must have, all of them.
                    type: object
                type: object
              scope:
                description: 'Hidden: the mode acts on what Argo CD''s diff misses.
                  All: also on what it shows, deletes included. If omitted, the policy
                  has no opinion.'
                enum:
                - Hidden
                - All
                type: string
              unmanaged:
                description: 'What happens when a person creates an object that no
                  Application manages. Ignore: nothing, and a scan does not count
                  it. Record: it is recorded, with a warning from mode Warn up. Judge:
                  mode Enforce also denies it. If omitted, the policy has no opinion.'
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
                description: Ready is True while the resource is in force. Otherwise
                  it gives the reason, and the faulty part allows nothing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed. If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
        title: ClusterDriftPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: driftlock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/version: 0.3.0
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
        description: 'Break-glass: lets named users edit objects in one namespace
          for a limited time.'
        properties:
          spec:
            description: 'Who may edit what, why, and until when. It cannot be changed:
              create another exception instead.'
            properties:
              expiresAt:
                description: When the exception ends. If that is more than the server's
                  --max-exception (24h unless set) after its creation, the exception
                  grants nothing.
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
                description: The objects that may be edited; all in the exception's
                  reach, if omitted.
                properties:
                  applications:
                    description: 'Argo CD Applications: `shop-*`, or `team_shop` for
                      one outside Argo CD''s own namespace.'
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  kinds:
                    description: 'Kinds with their API group: `Deployment.apps`, `ConfigMap`,
                      `*.example.com`.'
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
                description: 'The paths that may be edited, as denials print them.
                  If omitted: all, and deleting too.'
                items:
                  maxLength: 2048
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              reason:
                description: Why, such as an incident's number. It appears in the
                  record of every excepted edit.
                maxLength: 1024
                minLength: 1
                pattern: \S
                type: string
              users:
                description: The users who may edit, as `kubectl auth whoami` names
                  them.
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
            - message: 'an exception cannot be changed: create another'
              rule: self == oldSelf
            - message: an exception needs users or groups
              rule: has(self.users) && size(self.users) > 0 || has(self.groups) &&
                size(self.groups) > 0
          status:
            description: What the webhook made of the exception, and what it let pass.
            properties:
              conditions:
                description: Ready is True while the resource is in force. Otherwise
                  it gives the reason, and the faulty part allows nothing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed. If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
                description: For each object, as `Deployment.apps/web`, the paths
                  that were edited under the exception, each with its user. A scan
                  counts the object's other drift as usual.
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
---
# Source: driftlock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/version: 0.3.0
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
    schema:
      openAPIV3Schema:
        description: Who edited this namespace's objects, and what became of it. The
          guard writes it, and `driftlock log` reads it.
        properties:
          dropped:
            description: How many edits of each user found no room.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          entries:
            description: One for each edit of a path, with its repeats. They hold
              no values.
            items:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            type: array
          formatVersion:
            description: The version of the entries' format.
            type: integer
          takeovers:
            description: The fields that edits have taken from Argo CD or from a program.
              They hold no values.
            items:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            type: array
        required:
        - formatVersion
        type: object
    served: true
    storage: true
---
# Source: driftlock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/version: 0.3.0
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
            description: Tightens the platform's policy in one namespace. It can raise
              a field and never lower it, and its allow rules count only against what
              it raised itself.
            properties:
              allow:
                description: Edits that are no drift. Within a rule every given list
                  must match; of users and groups, either will do.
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
                      description: 'Kinds with their API group: `Deployment.apps`,
                        `ConfigMap`. All, if omitted.'
                      items:
                        maxLength: 512
                        pattern: ^[A-Z*][A-Za-z0-9*-]*(\.[a-z0-9*-]+)*$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    managers:
                      description: Field managers by which a scan, which sees no users,
                        knows this writer's fields. Any client can borrow such a name,
                        so it never lets a request pass.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                    names:
                      description: Names of objects, where `*` matches any text. All,
                        if omitted.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    paths:
                      description: Paths as denials print them, each covering everything
                        below it. `*` matches within one name or value, `[*]` any
                        list item and `**` any number of segments. All, if omitted.
                      items:
                        maxLength: 2048
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    users:
                      description: 'User names, where `*` matches any text: `system:serviceaccount:tools:reloader`.
                        A rule without users, groups and managers holds for everyone.'
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                  type: object
                type: array
              controllers:
                description: 'Trust: the edits of a controller pass in every mode,
                  and a scan does not count its fields. Judge: it is treated like
                  any other writer. If omitted, the policy has no opinion.'
                enum:
                - Trust
                - Judge
                type: string
              leftovers:
                description: 'What happens to fields that a sync drops from Git and
                  Kubernetes keeps. Record: they are recorded. Remove: the sync deletes
                  them. If omitted, the policy has no opinion.'
                enum:
                - Record
                - Remove
                type: string
              match:
                description: The objects that the policy applies to; all, if omitted.
                properties:
                  applications:
                    description: 'Argo CD Applications: `shop-*`, or `team_shop` for
                      one outside Argo CD''s own namespace.'
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  kinds:
                    description: 'Kinds with their API group: `Deployment.apps`, `ConfigMap`,
                      `*.example.com`.'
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
                description: 'What happens to an edit with a finding in scope. Disabled:
                  nothing. Audit: it is recorded. Warn: kubectl also prints a warning.
                  Expose: Argo CD also shows it, and the next sync removes it. Enforce:
                  it is denied. If omitted, the policy has no opinion.'
                enum:
                - Disabled
                - Audit
                - Warn
                - Expose
                - Enforce
                type: string
              scope:
                description: 'Hidden: the mode acts on what Argo CD''s diff misses.
                  All: also on what it shows, deletes included. If omitted, the policy
                  has no opinion.'
                enum:
                - Hidden
                - All
                type: string
              unmanaged:
                description: 'What happens when a person creates an object that no
                  Application manages. Ignore: nothing, and a scan does not count
                  it. Record: it is recorded, with a warning from mode Warn up. Judge:
                  mode Enforce also denies it. If omitted, the policy has no opinion.'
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
                description: Ready is True while the resource is in force. Otherwise
                  it gives the reason, and the faulty part allows nothing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed. If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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

---
# Source: driftlock/templates/history.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftlock-history-viewer
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [driftlock.dev]
    resources: [drifthistories]
    verbs: [get, list, watch]
---
# Source: driftlock/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - nonResourceURLs: [/api, /api/*, /apis, /apis/*, /openapi/v3, /openapi/v3/*]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [argoproj.io]
    resources: [applications, appprojects]
    verbs: [get, list, watch]
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies, driftpolicies, clusterdriftexceptions, driftexceptions, clusterdrifthistories, drifthistories]
    verbs: [get, list, watch]
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies/status, driftpolicies/status, clusterdriftexceptions/status, driftexceptions/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-cm]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, replicationcontrollers]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  - apiGroups: ["argoproj.io"]
    resources: ["rollouts"]
    verbs: [get]
  - apiGroups: [driftlock.dev]
    resources: [clusterdrifthistories, drifthistories]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - limitranges
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [get]
  - apiGroups:
      - admissionregistration.k8s.io
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - certificates.k8s.io
      - discovery.k8s.io
      - flowcontrol.apiserver.k8s.io
      - networking.k8s.io
      - node.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - resource.k8s.io
      - scheduling.k8s.io
      - storage.k8s.io
      - storagemigration.k8s.io
    resources: ["*"]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [driftlock]
    verbs: [list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [driftlock]
    verbs: [list, watch, patch]
---
# Source: driftlock/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftlock-viewer
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies, driftpolicies, clusterdriftexceptions, driftexceptions, clusterdrifthistories, drifthistories]
    verbs: [get, list, watch]
---
# Source: driftlock/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftlock-policy-editor
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies, driftpolicies]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Source: driftlock/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftlock-exception-taker
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftexceptions, driftexceptions]
    verbs: [get, list, watch, create, delete]

---
# Source: driftlock/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: driftlock
subjects:
  - kind: ServiceAccount
    namespace: driftlock
    name: driftlock
---
# Source: driftlock/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: driftlock
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [driftlock-certificates]
    verbs: [list, watch, patch]
---
# Source: driftlock/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: driftlock
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: driftlock
subjects:
  - kind: ServiceAccount
    namespace: driftlock
    name: driftlock

---
# Source: driftlock/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: driftlock
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/component: webhook
  ports:
    - name: https
      port: 443
      targetPort: https
      protocol: TCP
    - name: metrics
      port: 8080
      targetPort: metrics
      protocol: TCP

---
# Source: driftlock/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: driftlock
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: driftlock
      app.kubernetes.io/instance: driftlock
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: driftlock
        app.kubernetes.io/name: driftlock
    spec:
      serviceAccountName: driftlock
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftlock
              app.kubernetes.io/instance: driftlock
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftlock
              app.kubernetes.io/instance: driftlock
              app.kubernetes.io/component: webhook
      containers:
        - name: driftlock
          args:
            - serve
            - --listen=0.0.0.0:10250
            - --metrics-listen=0.0.0.0:8080
            - --log-level=info
            - --shutdown-delay=5s
            - --history-retention=30d
            - --webhook-configuration=driftlock
            - --tls-secret=driftlock/driftlock-certificates
            - --tls-name=driftlock.driftlock.svc
            - --default-mode=audit
            - --leftovers=record
            - --controllers=trust
            - --unmanaged=record
            - --max-exception=24h
          ports:
            - name: https
              containerPort: 10250
              protocol: TCP
            - name: metrics
              containerPort: 8080
              protocol: TCP
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
          image: "driftlock:0.3.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux

---
# Source: driftlock/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
  annotations:
    admissions.enforcer/disabled: "true"
    driftlock.dev/managed-rules: "true"
    driftlock.dev/managed-token: driftlock/driftlock
webhooks:
  - name: mutate.driftlock.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: driftlock
        name: driftlock
        port: 443
    matchConditions:
      - name: may-be-drift
        expression: >-
          !(request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases') &&
          !(request.resource.group in ['', 'events.k8s.io'] && request.resource.resource == 'events') &&
          !(request.userInfo.username in [
            'system:serviceaccount:kube-system:cronjob-controller',
            'system:serviceaccount:kube-system:daemon-set-controller',
            'system:serviceaccount:kube-system:deployment-controller',
            'system:serviceaccount:kube-system:endpoint-controller',
            'system:serviceaccount:kube-system:endpointslice-controller',
            'system:serviceaccount:kube-system:generic-garbage-collector',
            'system:serviceaccount:kube-system:horizontal-pod-autoscaler',
            'system:serviceaccount:kube-system:job-controller',
            'system:serviceaccount:kube-system:namespace-controller',
            'system:serviceaccount:kube-system:replicaset-controller',
            'system:serviceaccount:kube-system:statefulset-controller',
            'system:kube-controller-manager',
            'system:kube-scheduler']) &&
          (request.?subResource.orValue('') == 'scale' ||
          (request.resource.group == 'apiextensions.k8s.io' && request.resource.resource == 'customresourcedefinitions') ||
          [oldObject, object].exists(o, o != null && (
            (o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').contains('/' + request.kind.kind + ':') &&
              (request.operation != 'CREATE' || o.metadata.annotations['argocd.argoproj.io/tracking-id'].endsWith(
                o.metadata.?namespace.orValue('') + '/' + o.metadata.?name.orValue('')))) ||
            o.?metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') in ['argocd-controller', 'ancient-changes'] ||
              (entry.?manager.orValue('') == 'argocd-application-controller' && request.kind.kind != 'Application')))))
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
  - name: mutate-creates.driftlock.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: driftlock
        name: driftlock
        port: 443
    matchConditions:
      - name: may-be-drift
        expression: >-
          !(request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases') &&
          !(request.resource.group in ['', 'events.k8s.io'] && request.resource.resource == 'events') &&
          !(request.userInfo.username in [
            'system:serviceaccount:kube-system:cronjob-controller',
            'system:serviceaccount:kube-system:daemon-set-controller',
            'system:serviceaccount:kube-system:deployment-controller',
            'system:serviceaccount:kube-system:endpoint-controller',
            'system:serviceaccount:kube-system:endpointslice-controller',
            'system:serviceaccount:kube-system:generic-garbage-collector',
            'system:serviceaccount:kube-system:horizontal-pod-autoscaler',
            'system:serviceaccount:kube-system:job-controller',
            'system:serviceaccount:kube-system:namespace-controller',
            'system:serviceaccount:kube-system:replicaset-controller',
            'system:serviceaccount:kube-system:statefulset-controller',
            'system:kube-controller-manager',
            'system:kube-scheduler']) &&
          (request.?subResource.orValue('') == 'scale' ||
          (request.resource.group == 'apiextensions.k8s.io' && request.resource.resource == 'customresourcedefinitions') ||
          [oldObject, object].exists(o, o != null && (
            (o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').contains('/' + request.kind.kind + ':') &&
              (request.operation != 'CREATE' || o.metadata.annotations['argocd.argoproj.io/tracking-id'].endsWith(
                o.metadata.?namespace.orValue('') + '/' + o.metadata.?name.orValue('')))) ||
            o.?metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') in ['argocd-controller', 'ancient-changes'] ||
              (entry.?manager.orValue('') == 'argocd-application-controller' && request.kind.kind != 'Application')))))
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
  - name: mutate-exposed.driftlock.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: driftlock
        name: driftlock
        port: 443
    matchConditions:
      - name: may-be-drift
        expression: >-
          !(request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases') &&
          !(request.resource.group in ['', 'events.k8s.io'] && request.resource.resource == 'events') &&
          !(request.userInfo.username in [
            'system:serviceaccount:kube-system:cronjob-controller',
            'system:serviceaccount:kube-system:daemon-set-controller',
            'system:serviceaccount:kube-system:deployment-controller',
            'system:serviceaccount:kube-system:endpoint-controller',
            'system:serviceaccount:kube-system:endpointslice-controller',
            'system:serviceaccount:kube-system:generic-garbage-collector',
            'system:serviceaccount:kube-system:horizontal-pod-autoscaler',
            'system:serviceaccount:kube-system:job-controller',
            'system:serviceaccount:kube-system:namespace-controller',
            'system:serviceaccount:kube-system:replicaset-controller',
            'system:serviceaccount:kube-system:statefulset-controller',
            'system:kube-controller-manager',
            'system:kube-scheduler']) &&
          (request.?subResource.orValue('') == 'scale' ||
          (request.resource.group == 'apiextensions.k8s.io' && request.resource.resource == 'customresourcedefinitions') ||
          [oldObject, object].exists(o, o != null && (
            (o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').contains('/' + request.kind.kind + ':') &&
              (request.operation != 'CREATE' || o.metadata.annotations['argocd.argoproj.io/tracking-id'].endsWith(
                o.metadata.?namespace.orValue('') + '/' + o.metadata.?name.orValue('')))) ||
            o.?metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') in ['argocd-controller', 'ancient-changes'] ||
              (entry.?manager.orValue('') == 'argocd-application-controller' && request.kind.kind != 'Application')))))
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
        - {key: driftlock.dev/exposed, operator: Exists}

---
# Source: driftlock/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: driftlock
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
  annotations:
    admissions.enforcer/disabled: "true"
    driftlock.dev/managed-token: driftlock/driftlock
webhooks:
  - name: validate.driftlock.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: driftlock
        name: driftlock
        port: 443
    matchConditions:
      - name: may-be-drift
        expression: >-
          !(request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases') &&
          !(request.resource.group in ['', 'events.k8s.io'] && request.resource.resource == 'events') &&
          !(request.userInfo.username in [
            'system:serviceaccount:kube-system:cronjob-controller',
            'system:serviceaccount:kube-system:daemon-set-controller',
            'system:serviceaccount:kube-system:deployment-controller',
            'system:serviceaccount:kube-system:endpoint-controller',
            'system:serviceaccount:kube-system:endpointslice-controller',
            'system:serviceaccount:kube-system:generic-garbage-collector',
            'system:serviceaccount:kube-system:horizontal-pod-autoscaler',
            'system:serviceaccount:kube-system:job-controller',
            'system:serviceaccount:kube-system:namespace-controller',
            'system:serviceaccount:kube-system:replicaset-controller',
            'system:serviceaccount:kube-system:statefulset-controller',
            'system:kube-controller-manager',
            'system:kube-scheduler']) &&
          (request.?subResource.orValue('') != 'status' ||
            object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({}) ||
            object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({}) ||
            object.metadata.?ownerReferences.orValue([]) != oldObject.metadata.?ownerReferences.orValue([])) &&
          (request.?subResource.orValue('') == 'scale' ||
          (request.resource.group == 'apiextensions.k8s.io' && request.resource.resource == 'customresourcedefinitions' && request.operation != 'CREATE') ||
          (request.resource.group == 'driftlock.dev' && request.operation == 'CREATE' &&
            request.resource.resource in ['driftexceptions', 'clusterdriftexceptions']) ||
          [oldObject, object].exists(o, o != null && (
            (o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').contains('/' + request.kind.kind + ':') &&
              (request.operation != 'CREATE' || o.metadata.annotations['argocd.argoproj.io/tracking-id'].endsWith(
                o.metadata.?namespace.orValue('') + '/' + o.metadata.?name.orValue('')))) ||
            o.?metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') in ['argocd-controller', 'ancient-changes'] ||
              (entry.?manager.orValue('') == 'argocd-application-controller' && request.kind.kind != 'Application')))))
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","kube-node-lease","driftlock"]
    rules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/scale"]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: [""]
        apiVersions: ["*"]
        resources: [namespaces/finalize, namespaces/status, persistentvolumeclaims/status, persistentvolumes/status, pods/ephemeralcontainers, pods/resize, replicationcontrollers/status, resourcequotas/status, services/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["apiextensions.k8s.io"]
        apiVersions: ["*"]
        resources: [customresourcedefinitions/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["apps"]
        apiVersions: ["*"]
        resources: [daemonsets/status, deployments/status, replicasets/status, statefulsets/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["autoscaling"]
        apiVersions: ["*"]
        resources: [horizontalpodautoscalers/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["batch"]
        apiVersions: ["*"]
        resources: [cronjobs/status, jobs/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["certificates.k8s.io"]
        apiVersions: ["*"]
        resources: [certificatesigningrequests/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["networking.k8s.io"]
        apiVersions: ["*"]
        resources: [ingresses/status, servicecidrs/status]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["policy"]
        apiVersions: ["*"]
        resources: [poddisruptionbudgets/status]
        scope: "*"
  - name: unmanaged.driftlock.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: driftlock
        name: driftlock
        port: 443
    matchConditions:
      - name: may-be-unmanaged
        expression: >-
          !(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io', 'coordination.k8s.io', 'events.k8s.io']) &&
          !(request.resource.group == '' && request.resource.resource in ['bindings', 'events']) &&
          [oldObject, object].exists(o, o != null && o.?metadata.?ownerReferences.orValue([]).size() == 0 &&
            !o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').endsWith(
              '/' + request.kind.kind + ':' + o.?metadata.?namespace.orValue('') + '/' + o.?metadata.?name.orValue(''))) &&
          !request.userInfo.username.matches('^system:(apiserver$|node:|kube-|cloud-controller-manager$|serviceaccount:kube-system:.*(binder|cleaner|collector|controller|controller-manager|provider|publisher|scheduler|signer)$)')
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","kube-node-lease","driftlock"]
    objectSelector:
      matchExpressions:
        - {key: pod-template-hash, operator: DoesNotExist}
        - {key: controller-revision-hash, operator: DoesNotExist}
        - {key: batch.kubernetes.io/controller-uid, operator: DoesNotExist}
        - {key: rollouts-pod-template-hash, operator: DoesNotExist}
    rules:
      - operations: [CREATE, DELETE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        scope: "*"
---
# Source: driftlock/templates/history.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: driftlock-history
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [driftlock.dev]
        apiVersions: ["*"]
        resources: [drifthistories]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  validations:
    - expression: >-
        authorizer.group('driftlock.dev').resource('drifthistories')
        .check(request.operation == 'DELETE' ? 'delete' : 'update').allowed()
      message: Only driftlock writes a history.
      reason: Forbidden
---
# Source: driftlock/templates/history.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: driftlock-history
  labels:
    app.kubernetes.io/name: driftlock
    app.kubernetes.io/instance: driftlock
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: driftlock-history
  validationActions: [Deny]
