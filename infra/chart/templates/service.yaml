apiVersion: v1
kind: Service
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "helmhold.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.port }}, targetPort: https}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that does not serve protects nothing, and must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "helmhold.selector" . | nindent 6 }}
{{- end }}
