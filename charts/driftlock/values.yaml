image:
  # Where the image is. From a clone, build one with `make image` and push it.
  repository: driftlock
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:...; takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The mode of a namespace that no label or policy covers: disabled, audit, warn, expose or enforce.
defaultMode: audit
# What to do with fields that a sync drops from Git and Kubernetes keeps: record or remove.
leftovers: record
# The edits of controllers, which are known by their rights: trust or judge.
controllers: trust
# Objects that people create beside Argo CD's: ignore, record or judge.
unmanaged: record
# The longest life of an exception.
maxException: 24h
# Names this cluster in records.
clusterName: ""
# Ends every denial: where your users get help.
denialHelp: ""
logLevel: info

# The allow rules for well-known controllers, by entry.
catalog:
  enable: []
  disable: []
  # Where an entry's controller runs, if not where it usually does: {cert-manager: tools}.
  namespaces: {}

argocd:
  # The guard finds these four out itself. Set one only to override what it finds.
  namespace: ""
  trackingMethod: ""
  trackingLabel: ""
  installationId: ""
  # Globs for further users that Argo CD syncs as.
  users: []
  # Argo CD's API, the recommended source of baselines.
  url: ""
  # This cluster's name or server URL in Argo CD, when Argo CD runs elsewhere.
  cluster: ""
  # A Secret in the release's namespace with a read-only Argo CD token.
  tokenSecret: {name: "", key: token}
  # A Secret in the release's namespace with the CA, or the self-signed certificate, of the API.
  caSecret: {name: "", key: ca.crt}

git:
  # Render baselines from the repositories. Needs the image built with `--target git`.
  enabled: false
  # Lets the guard read every Secret in argocd.namespace (argocd, if unset), for the repository credentials.
  readRepositorySecrets: false

webhook:
  # Ignore lets writes pass while the guard is down. The mutating webhook always does.
  failurePolicy: Ignore
  timeoutSeconds: 3
  # Expose mode and the removal of leftovers need the mutating webhook. It is called only where it has work.
  mutating: true
  # Never guarded, and neither is the release's namespace.
  excludedNamespaces: [kube-system, kube-node-lease]
  # Further requirements on the labels of a guarded namespace.
  namespaceExpressions: []
  # Further CEL conditions that a request has to meet to be judged.
  matchConditions: []
  annotations: {}
  # A base URL, for a guard that runs outside the cluster.
  url: ""
  # The base64 of the PEM certificates that the API server trusts for the guard. Leave it empty
  # when the replicas or cert-manager write it.
  caBundle: ""
  # The end of the webhooks' paths, by which the guard knows the API server from any other caller.
  # auto: the replicas write and renew it. Or give your own, of 32 or more lower-case letters and digits.
  # none: whoever can connect is believed.
  token: auto

history:
  # Keeps who changed what in a DriftHistory in each namespace, for `driftlock log`.
  enabled: true
  # How long an edit is kept once it is no longer live.
  retention: 30d
  # Custom resources that the guard may read to see whether an edit is live, as in rbac.scalable.
  readable: []

tls:
  # self: the replicas make and rotate their own. cert-manager: a Certificate. secret: yours.
  source: self
  # With `secret`: a kubernetes.io/tls Secret in the release's namespace. Set webhook.caBundle too.
  secretName: ""
  # With `cert-manager`: the issuer. Without one, the chart makes a private CA.
  issuerRef: {}
  # A Secret with the CA of the API server's client certificate. Callers without one are refused.
  clientCaSecret: {name: "", key: ca.crt}
  # The common names that its certificate may have. Empty lets any that the CA signed.
  clientNames: []

crds:
  install: true
  # Leaves the CRDs, and so your policies and the history, in place on uninstall.
  keep: true

rbac:
  create: true
  # Kinds with a /scale subresource beyond Kubernetes' own. A Scale carries no mark, so the guard
  # reads the object that it belongs to.
  scalable:
    - apiGroups: [argoproj.io]
      resources: [rollouts]
serviceAccount:
  create: true
  name: ""
  annotations: {}

replicaCount: 2
port: 10250
metricsPort: 8080
# Listen on IPv6 too. Needed where Pods have no other address.
ipv6: false
hostNetwork: false
priorityClassName: ""
# No CPU limit: a throttled webhook delays every write that waits for it.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
# No fixed user: the image has a numeric one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
podAnnotations: {}
podLabels: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# Without any, replicas prefer different nodes and zones.
topologySpreadConstraints: []
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Runs `driftlock scan -A --report`. Needs the OpenReports CRDs.
scan:
  enabled: false
  schedule: "17 * * * *"
  # The scan reads the built-in kinds and what the `view` role reads. Secrets only with this.
  secrets: false
  # Custom resources that are not aggregated to `view`, as {apiGroups, resources}.
  readable: []
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

networkPolicy:
  enabled: false
  # Who may call the webhook and read metrics, as NetworkPolicy peers. Empty lets anybody.
  webhookFrom: []
  metricsFrom: []

monitoring:
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

nameOverride: ""
fullnameOverride: ""
