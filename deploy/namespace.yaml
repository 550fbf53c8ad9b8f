apiVersion: v1
kind: Namespace
metadata:
  name: driftlock
  labels:
    pod-security.kubernetes.io/enforce: restricted
