# Chart values that have cert-manager issue the certificate and inject the caBundle:
#
#   helm install driftlock charts/driftlock -n driftlock --create-namespace \
#     --set image.repository=registry.example.com/driftlock -f certs/cert-manager.example.yaml
tls:
  source: cert-manager
  # Without an issuer the chart makes a private CA. Your own has to put ca.crt into the Secret.
  # issuerRef: {kind: ClusterIssuer, name: internal-ca}
