apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the test's own control plane can reach it.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
resolvConf: ""
# Emulation makes each look at the containers expensive.
localStorageCapacityIsolation: false
