apiVersion: v2
name: driftlock
description: Records, exposes or rejects the out-of-band edits that Argo CD's diff misses
type: application
version: 0.3.0
appVersion: 0.3.0
# Webhook matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [argocd, gitops, drift, admission-webhook]
