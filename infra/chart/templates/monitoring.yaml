{{- /* After `helm upgrade --reuse-values` from version 0.1, any of these values can be missing. */}}
{{- with (.Values.monitoring).serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: helmhold
  {{- include "helmhold.monitoringMetadata" $ | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "helmhold.selector" $ | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .interval | default "30s" | quote }}
      # The certificate signs itself and is replaced as it ages. The scrape sends no credential.
      tlsConfig: {insecureSkipVerify: true}
{{- end }}
{{- end }}
{{- if ((.Values.monitoring).rules).enabled }}
{{- /* The Prometheus Operator names the job after the Service. */}}
{{- $ours := printf "job=\"helmhold\", namespace=%q" .Release.Namespace }}
{{- $text := .Files.Get "alerts.yaml" }}
{{- if include "helmhold.onNats" . }}
  {{- $text = print $text (.Files.Get "alerts-nats.yaml") }}
{{- end }}
{{- $rules := $text | replace "OURS" $ours | fromYamlArray }}
{{- $shown := dict }}
{{- range $rules }}
  {{- $observing := and (eq .alert "HelmholdGateDown") (eq $.Values.policy.mode "observe") }}
  {{- $_ := set .labels "severity" (ternary "warning" .labels.severity $observing) }}
  {{- $_ := set .labels "cluster" $.Values.cluster }}
  {{- $_ := set $shown .alert . }}
{{- end }}
{{- if eq .Values.mode "hub" }}
  {{- $shown = pick $shown "HelmholdHubDown" "HelmholdNatsUnreachable" "HelmholdEventsDropped" "HelmholdPagerFailing" }}
{{- else }}
  {{- $shown = omit $shown "HelmholdHubDown" }}
{{- end }}
{{- range .Values.monitoring.rules.disabled }}
  {{- if not (hasKey $shown .) }}
    {{- fail (printf "monitoring.rules.disabled names %s, which is not one of the chart's alerts" .) }}
  {{- end }}
  {{- $_ := unset $shown . }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: helmhold
  {{- include "helmhold.monitoringMetadata" . | nindent 2 }}
spec:
  groups:
    - name: helmhold
      rules:
        {{- range $shown }}
        - {{ toYaml . | nindent 10 | trim }}
        {{- end }}
{{- end }}
{{- if ((.Values.monitoring).dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmhold-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- include "helmhold.labels" . | nindent 2 }}
    # Grafana's sidecar loads the ConfigMaps that have this label.
    grafana_dashboard: "1"
data:
  helmhold.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
