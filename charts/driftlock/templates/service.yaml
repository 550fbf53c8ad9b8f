apiVersion: v1
kind: Service
metadata:
  {{- include "driftlock.metadata" (list . "") | nindent 2 }}
    app.kubernetes.io/component: webhook
spec:
  selector:
    {{- include "driftlock.selector" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
      protocol: TCP
    - name: metrics
      port: 8080
      targetPort: metrics
      protocol: TCP
