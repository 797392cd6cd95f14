{{- /* With --reuse-values, an upgrade from a chart that lacked this value does not get its default. */}}
{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- /* A rule with no peers would admit everybody. */}}
{{- if and (not $policy.apiServer) (ne .Values.mode "hub") }}
  {{- fail "set networkPolicy.apiServer to the peers from which the API server calls webhooks" }}
{{- end }}
{{- if .Values.hostNetwork }}
  {{- fail "a NetworkPolicy does not apply to Pods with hostNetwork: use the nodes' firewall instead" }}
{{- end }}
{{- if and .Values.monitoring.serviceMonitor.enabled (not $policy.monitoring) }}
  {{- fail "set networkPolicy.monitoring to your Prometheus, or the NetworkPolicy would block its scrapes" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "helmhold.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with concat ($policy.apiServer | default list) ($policy.monitoring | default list) }}
  ingress:
    - from: {{ toJson . }}
      ports:
        - {protocol: TCP, port: {{ $.Values.port }}}
  {{- else }}
  ingress: []
  {{- end }}
{{- end }}
