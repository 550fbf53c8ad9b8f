# The chart with its default values, in the namespace driftlock. For another namespace use the
# chart: the name is also in the guard's flags and in the webhooks' exclusions.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - driftlock.yaml
