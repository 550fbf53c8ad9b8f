# What well-known programs may write without a record, and without a scan counting it.
#
# A program needs no entry to pass, and a controller needs none at all: admission knows it by its
# rights, and a scan by its workload. A rule with users is for a program that has a role in only one
# namespace, or every right. A rule without is for a scan alone: it says that these fields are a
# controller's, where the manager's name is not the workload's, or the caller may not list workloads.
#
#   name        what --catalog-enable, --catalog-disable and --catalog-namespace call the entry
#   namespaces  where the controller is installed; {argocd} is where Argo CD runs. Its service
#               accounts count only there, so that a tenant cannot borrow their names
#   optIn       why the entry ships switched off
#   sources     where the identity can be checked
#   users       who writes; {account} is "system:serviceaccount:NAMESPACE"
#   managers    how a scan knows the fields; never used at admission
#   rules       kinds, names and paths as in a policy, and:
#     users, managers  another component of the same product
#     atHome           only objects in the controller's own namespace
#     shared           Git often declares these paths too, so the rule shields no leftover
#
# Not here, since the judgement passes them itself: Kubernetes' and the platform's own controllers,
# restarts, and finalizers (all that the cloud load balancer controllers write). Admission never sees webhook
# configurations; the rules for them serve the scan.

- name: argocd
  namespaces: ["{argocd}"]
  sources:
    - https://github.com/argoproj/argo-cd/tree/v3.5.1/manifests/base
    - https://github.com/argoproj/argo-cd/blob/v3.5.1/util/settings/accounts.go
  users: ["{account}:*argocd-server"]
  managers: [argocd-server]
  rules:
    - kinds: [Secret]
      names: [argocd-secret]
      atHome: true
      paths:
        - data["admin.*"]
        - data["accounts.*"]
        - data["server.secretkey"]
        - data["tls.crt"]
        - data["tls.key"]
    - kinds: [Application.argoproj.io]
      paths: ['metadata.annotations["argocd.argoproj.io/deletion-approved"]']
    - users: ["{account}:*argocd-notifications-controller"]
      managers: [argocd-notifications]
      kinds: [Application.argoproj.io]
      paths: ['metadata.annotations["notified.notifications.argoproj.io"]']
    # A token that is issued to a project's role. It is useless without the secret that signed it.
    - kinds: [AppProject.argoproj.io]
      atHome: true
      paths: ["spec.roles[*].jwtTokens"]

# The guard fills in its own certificates and mutating rules, also where Argo CD installs the chart.
- name: driftlock
  namespaces: [driftlock]
  sources:
    - https://kubernetes.io/docs/reference/access-authn-authz/extensible-admission-controllers/#contacting-the-webhook
  users: ["{account}:driftlock"]
  managers: [driftlock]
  rules:
    - kinds: [Secret]
      names: ["*-certificates"]
      shared: true
      paths: ['data["*.crt"]', 'data["*.key"]']
    - kinds: [MutatingWebhookConfiguration.admissionregistration.k8s.io, ValidatingWebhookConfiguration.admissionregistration.k8s.io]
      paths: ["webhooks[*].clientConfig.caBundle", 'webhooks[name="*.driftlock.dev"].clientConfig.service.path']
    - kinds: [MutatingWebhookConfiguration.admissionregistration.k8s.io]
      paths:
        - 'metadata.annotations["driftlock.dev/exposed-in"]'
        - 'webhooks[name="*.driftlock.dev"].rules'
        - 'webhooks[name="*.driftlock.dev"].namespaceSelector'

- name: argocd-image-updater
  namespaces: ["{argocd}"]
  sources:
    - https://github.com/argoproj-labs/argocd-image-updater/blob/de2cfec6/config/install.yaml
    - https://github.com/argoproj/argo-helm/tree/main/charts/argocd-image-updater
  users: ["{account}:argocd-image-updater", "{account}:argocd-image-updater-controller"]
  managers: [argocd-image-updater, manager]
  rules:
    - kinds: [Application.argoproj.io]
      shared: true
      paths:
        - spec.source.helm.parameters
        - spec.source.kustomize.images
        - spec.sources[*].helm.parameters
        - spec.sources[*].kustomize.images

- name: argo-rollouts
  sources:
    - https://github.com/argoproj/argo-rollouts/blob/9f8d111d8/manifests/install.yaml
    - https://github.com/argoproj/argo-rollouts/tree/9f8d111d8/rollout/trafficrouting
  managers: [rollouts-controller]
  rules:
    - kinds: [Rollout.argoproj.io]
      paths:
        - metadata.annotations["rollout.argoproj.io/*"]
        - metadata.annotations["notified.notifications.argoproj.io"]
    - kinds: [Service]
      paths:
        - spec.selector.rollouts-pod-template-hash
        - metadata.annotations["argo-rollouts.argoproj.io/managed-by-rollouts"]
    - kinds: [Deployment.apps, Rollout.argoproj.io]
      shared: true
      paths: [spec.replicas]
    # Header and mirror steps add whole routes, so the weights alone would not do.
    - kinds: [VirtualService.networking.istio.io]
      shared: true
      paths: [spec.http, "spec.tls[*].route", "spec.tcp[*].route"]
    - kinds: [DestinationRule.networking.istio.io]
      paths:
        - spec.subsets[*].labels.rollouts-pod-template-hash
        - metadata.annotations["argo-rollouts.argoproj.io/managed-by-rollouts"]
    - kinds: [HTTPRoute.gateway.networking.k8s.io, GRPCRoute.gateway.networking.k8s.io]
      shared: true
      paths: ["spec.rules[*].backendRefs[*].weight"]
    - kinds: [Ingress.networking.k8s.io]
      shared: true
      paths:
        - metadata.annotations["alb.ingress.kubernetes.io/actions.*"]
        - metadata.annotations["alb.ingress.kubernetes.io/conditions.*"]
        - metadata.annotations["rollouts.argoproj.io/managed-alb-*"]

- name: cert-manager
  namespaces: [cert-manager]
  sources:
    - https://github.com/cert-manager/cert-manager/tree/2d0d7f7f7/deploy/charts/cert-manager
    - https://github.com/cert-manager/cert-manager/blob/2d0d7f7f7/pkg/util/useragent.go
  users: ["{account}:cert-manager-cainjector"]
  managers: [cert-manager-cainjector, cainjector]
  rules:
    - kinds: &webhooks ["*WebhookConfiguration.admissionregistration.k8s.io"]
      paths: &webhook-ca ["webhooks[*].clientConfig.caBundle"]
    - kinds: &crds [CustomResourceDefinition.apiextensions.k8s.io]
      paths: &crd-ca [spec.conversion.webhook.clientConfig.caBundle]
    - kinds: &api-services [APIService.apiregistration.k8s.io]
      paths: [spec.caBundle]
    # The HTTP-01 solver, with http01-edit-in-place.
    - users: []
      managers: [cert-manager-challenges]
      kinds: [Ingress.networking.k8s.io]
      shared: true
      paths: [spec.rules]

- name: certgen-ingress-nginx
  namespaces: [ingress-nginx]
  sources:
    - https://github.com/kubernetes/ingress-nginx/tree/dbb11b92d/charts/ingress-nginx/templates/admission-webhooks/job-patch
  users: ["{account}:*ingress-nginx-admission"]
  managers: [kube-webhook-certgen]
  rules:
    - kinds: *webhooks
      paths: &webhook-ca-and-policy
        - webhooks[*].clientConfig.caBundle
        - webhooks[*].failurePolicy

- name: certgen-kube-prometheus-stack
  namespaces: [monitoring]
  sources:
    - https://github.com/prometheus-community/helm-charts/tree/cf408a290/charts/kube-prometheus-stack/templates/prometheus-operator/admission-webhooks/job-patch
  users: ["{account}:*-admission"]
  managers: [kube-webhook-certgen]
  rules:
    - kinds: *webhooks
      paths: *webhook-ca-and-policy

- name: crossplane
  namespaces: [crossplane-system]
  sources:
    - https://github.com/crossplane/crossplane/tree/main/cluster/charts/crossplane
  users: ["{account}:crossplane"]
  managers: [crossplane, apiextensions.crossplane.io/*]
  rules:
    # Claims and composites are of kinds that each platform defines.
    - shared: true
      paths:
        - spec.crossplane
        - spec.resourceRef
        - spec.resourceRefs
        - spec.compositionRef
        - spec.compositionRevisionRef
        - spec.compositionUpdatePolicy
        - metadata.annotations["crossplane.io/external-name"]
        - metadata.labels["crossplane.io/composite"]

- name: external-secrets
  namespaces: [external-secrets]
  sources:
    - https://github.com/external-secrets/external-secrets/tree/cc5bfbc22/deploy/charts/external-secrets
    - https://github.com/external-secrets/external-secrets/tree/cc5bfbc22/pkg/controllers
  managers: [externalsecrets.external-secrets.io/*]
  rules:
    # With creationPolicy: Merge it adds keys, and copies the ExternalSecret's metadata.
    - kinds: [Secret]
      shared: true
      paths: [data, metadata.annotations, metadata.labels]
    - managers: [external-secrets]
      kinds: [Secret]
      paths: ['metadata.labels["reconcile.external-secrets.io/*"]']
    - users: &eso-certs ["{account}:external-secrets-cert-controller"]
      managers: [external-secrets]
      kinds: *webhooks
      paths: *webhook-ca
    - users: *eso-certs
      managers: [external-secrets]
      kinds: *crds
      paths: *crd-ca
    - users: *eso-certs
      managers: [external-secrets]
      kinds: [Secret]
      names: ["*webhook"]
      atHome: true
      paths: &certificate ['data["ca.crt"]', 'data["ca.key"]', 'data["tls.crt"]', 'data["tls.key"]']

- name: istio
  namespaces: [istio-system]
  sources:
    - https://github.com/istio/istio/blob/86c9f01fd73/manifests/charts/istio-control/istio-discovery/templates/serviceaccount.yaml
    - https://github.com/istio/istio/tree/86c9f01fd73/pkg/webhooks
  users: ["{account}:istiod", "{account}:istiod-*"]
  managers: [pilot-discovery]
  rules:
    - kinds: *webhooks
      paths: *webhook-ca-and-policy

- name: keda
  namespaces: [keda]
  sources:
    - https://github.com/kedacore/keda/blob/8b4f083ca/config/manager/manager.yaml
    - https://github.com/kedacore/keda/blob/8b4f083ca/pkg/certificates/certificate_manager.go
  users: ["{account}:keda-operator"]
  managers: [keda]
  rules:
    # A Scale does not show which tool wrote it.
    - shared: true
      paths: [spec.replicas]
    - kinds: *webhooks
      paths: *webhook-ca
    - kinds: *api-services
      names: [v1beta1.external.metrics.k8s.io]
      paths: [spec.caBundle]

- name: metallb
  namespaces: [metallb-system]
  sources:
    - https://github.com/metallb/metallb/blob/7938d3f89/config/manifests/metallb-native.yaml
    - https://github.com/metallb/metallb/tree/7938d3f89/charts/metallb
  users: ["{account}:controller", "{account}:metallb-controller"]
  managers: [controller]
  rules:
    - kinds: [Service]
      paths:
        - metadata.annotations["metallb.io/ip-allocated-from-pool"]
        - metadata.annotations["metallb.universe.tf/ip-allocated-from-pool"]
    - kinds: *crds
      names: ["*.metallb.io"]
      paths: *crd-ca
    - kinds: *webhooks
      names: [metallb-webhook-configuration]
      paths: *webhook-ca
    - kinds: [Secret]
      names: [metallb-webhook-cert]
      atHome: true
      paths: *certificate

- name: openshift-service-ca
  namespaces: [openshift-service-ca]
  sources:
    - https://github.com/openshift/service-ca-operator/blob/6391e070d/bindata/assets/deployment.yaml
    - https://github.com/openshift/service-ca-operator/blob/6391e070d/pkg/controller/api/api.go
  users: ["{account}:service-ca"]
  managers: [service-ca-operator]
  rules:
    - kinds: [Service]
      paths:
        - metadata.annotations["service.*.openshift.io/serving-cert-signed-by"]
        - metadata.annotations["service.*.openshift.io/serving-cert-generation-error*"]
    - kinds: [ConfigMap]
      paths:
        - data["service-ca.crt"]
        - metadata.annotations["openshift.io/owning-component"]
        - metadata.annotations["openshift.io/description"]
    - kinds: *webhooks
      paths: *webhook-ca
    - kinds: *crds
      paths: *crd-ca
    - kinds: *api-services
      paths: [spec.caBundle]

- name: reloader
  sources:
    - https://github.com/stakater/Reloader/blob/655a2b38/deployments/kubernetes/reloader.yaml
    - https://github.com/stakater/Reloader/blob/655a2b38/internal/pkg/callbacks/rolling_upgrade.go
  managers: [Reloader]
  rules:
    - kinds: [Deployment.apps, StatefulSet.apps, DaemonSet.apps, Rollout.argoproj.io]
      paths:
        - spec.template.spec.containers[*].env[name=STAKATER_*]
        - spec.template.metadata.annotations["reloader.stakater.com/last-reloaded-from"]
    - kinds: [Deployment.apps]
      shared: true
      paths:
        - spec.paused
        - metadata.annotations["deployment.reloader.stakater.com/paused-at"]
    - kinds: [Rollout.argoproj.io]
      paths: [spec.restartAt]

- name: flagger
  sources:
    - https://github.com/fluxcd/flagger/tree/main/kustomize/kubernetes
  managers: [flagger]
  rules:
    - kinds: [Deployment.apps]
      shared: true
      paths: [spec.replicas]
    - kinds: [Service]
      shared: true
      paths: [spec.selector, spec.ports]
    - kinds: [ScaledObject.keda.sh]
      paths: ['metadata.annotations["autoscaling.keda.sh/paused-replicas"]']

- name: velero
  namespaces: [velero]
  sources:
    - https://github.com/vmware-tanzu/velero/blob/d30d389b5/pkg/install/resources.go
    - https://github.com/vmware-tanzu/velero/blob/d30d389b5/pkg/apis/velero/v1/labels_annotations.go
  users: ["{account}:velero", "{account}:velero-server"]
  managers: [velero, velero-server]
  rules:
    # A restore creates the object, and then puts its field owners back.
    - paths:
        - metadata.labels["velero.io/backup-name"]
        - metadata.labels["velero.io/restore-name"]
    - shared: true
      paths: [metadata.managedFields]

- name: knative
  namespaces: [knative-serving]
  sources:
    - https://github.com/knative/serving/blob/080aaa5c6/config/core/deployments/webhook.yaml
  users: ["{account}:controller"]
  managers: [webhook]
  rules:
    - kinds: *webhooks
      names: ["*.knative.dev"]
      paths:
        - metadata.ownerReferences
        - webhooks[*].clientConfig
        - webhooks[*].namespaceSelector
        - webhooks[*].rules
    - kinds: [Secret]
      names: ["*webhook-certs"]
      atHome: true
      paths: ['data["*.pem"]']

# Switched off: the same edit from anyone else is exactly what the guard is for.

- name: kube-downscaler
  namespaces: [kube-downscaler]
  optIn: it stops workloads and suspends jobs
  sources:
    - https://github.com/caas-team/py-kube-downscaler/tree/a1e0349/chart
    - https://github.com/caas-team/py-kube-downscaler/blob/a1e0349/kube_downscaler/scaler.py
  users: ["{account}:*kube-downscaler"]
  managers: ["pykube*"]
  rules:
    - shared: true
      paths:
        - spec.replicas
        - spec.minReplicas
        - spec.minAvailable
        - spec.maxUnavailable
        - spec.suspend
        - spec.template.spec.nodeSelector.kube-downscaler-non-existent
        - metadata.annotations["downscaler/original-replicas"]
        - metadata.annotations["autoscaling.keda.sh/paused-replicas"]

# Switched off: no manifest confirms who writes. Compare with your records, then switch on.

- name: crossplane-providers
  namespaces: [crossplane-system]
  optIn: their accounts are named at run time, and they may change any field of forProvider
  sources:
    - https://github.com/crossplane/crossplane/issues/2434
  users: ["{account}:*provider-*"]
  managers: [provider, "*provider-*", managed.crossplane.io/*]
  rules:
    - shared: true
      paths:
        - spec.forProvider
        - metadata.annotations["crossplane.io/external-*"]
        - metadata.annotations["upjet.crossplane.io/provider-meta"]

- name: rancher
  namespaces: [cattle-system]
  optIn: its user name is unconfirmed
  sources:
    - https://github.com/rancher/rancher/issues/23378
  users: ["{account}:cattle", "{account}:rancher"]
  managers: [rancher, agent]
  rules:
    - paths: ['metadata.annotations["field.cattle.io/publicEndpoints"]']
    - kinds: [Namespace]
      paths:
        - metadata.annotations["cattle.io/status"]
        - metadata.annotations["lifecycle.cattle.io/*"]
        - metadata.*["field.cattle.io/projectId"]
