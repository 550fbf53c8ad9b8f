# Installs the chart through Argo CD. It needs no ignoreDifferences: Git leaves out the webhooks' caBundle and paths,
# and the certificate Secret's data, which the guard fills in.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: driftlock
  namespace: argocd
  # Deleting the Application then removes the webhook configurations too.
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/driftlock.git
    targetRevision: main
    path: charts/driftlock
    helm:
      valuesObject:
        image: {repository: registry.example.com/driftlock}
  destination:
    server: https://kubernetes.default.svc
    namespace: driftlock
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
