{{/* Names are fixed: a cluster has one set of webhooks, so Helm should refuse a second release. */}}

{{- define "helmhold.selector" -}}
app.kubernetes.io/name: helmhold
{{- end }}

{{- define "helmhold.labels" -}}
labels:
  {{- include "helmhold.selector" . | nindent 2 }}
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "helmhold.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "helmhold.labels" . }}
{{- end }}

{{/* A Prometheus usually takes only the ServiceMonitors and rules that have a label of its choosing. */}}
{{- define "helmhold.monitoringMetadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels: {{ merge (dict) (.Values.monitoring.labels | default dict) (include "helmhold.labels" . | fromYaml).labels | toJson }}
{{- end }}

{{/* The webhooks skip helmhold's namespace. Without this, a dead gate would refuse the removal of the rest. */}}
{{- define "helmhold.clusterMetadata" -}}
annotations:
  helmhold.dev/bypass: "true"
{{ include "helmhold.labels" . }}
{{- end }}

{{/* Not empty in a fleet on NATS. After `helm upgrade --reuse-values`, the value can be missing. */}}
{{- define "helmhold.onNats" -}}
{{- if or (.Values.nats).url (.Values.nats).urlSecret }}true{{ end }}
{{- end }}

{{/* Not empty where remediate runs in the cluster. */}}
{{- define "helmhold.remediates" -}}
{{- if eq .Values.mode "agent" }}
  {{- if or .Values.agent.pull (include "helmhold.onNats" .) }}true{{ end }}
{{- else if eq .Values.mode "embedded" }}true{{ end }}
{{- end }}

{{- define "helmhold.checkValues" -}}
{{- if ne .Values.mode "hub" }}
  {{- if has .Release.Namespace (list "default" "kube-system") }}
    {{- fail (printf "give helmhold a namespace of its own: nothing else in %s would be protected" .Release.Namespace) }}
  {{- end }}
  {{- $_ := required "set cluster, this cluster's name in alerts and snapshots" .Values.cluster }}
{{- end }}
{{- $_ := required "set image.repository to an image built from infra/Dockerfile" .Values.image.repository }}
{{- if include "helmhold.onNats" . }}
  {{- include "helmhold.checkNats" . }}
{{- else if eq .Values.mode "hub" }}
  {{- fail "set nats.url, such as tls://nats.example.com:4222" }}
{{- else if eq .Values.mode "agent" }}
  {{- $_ := required "set agent.project, the Google Cloud project that has the topics, or nats.url" .Values.agent.project }}
{{- end }}
{{- if include "helmhold.remediates" . }}
  {{- $_ := required "set store to a bucket: snapshots must outlive the Pods and the cluster" .Values.store }}
  {{- if not .Values.recipients }}
    {{- fail "set recipients to age public keys: the secret key stays out of the cluster" }}
  {{- end }}
{{- end }}
{{- /* Not in the schema, whose errors quote the value: the usual mistake is to give the secret key. */}}
{{- range .Values.recipients }}
  {{- if not (regexMatch "^age1[a-z0-9]{58}$" .) }}
    {{- fail "a recipient is not an age public key (age1...)" }}
  {{- end }}
{{- end }}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}
  {{- fail "with hostNetwork, set port to a free one such as 10260: the kubelet has 10250" }}
{{- end }}
{{- if hasKey .Values.env "HELMHOLD_MODE" }}
  {{- fail "set policy.mode instead of env.HELMHOLD_MODE" }}
{{- end }}
{{- end }}

{{/* Not in the schema, whose errors would quote a password. */}}
{{- define "helmhold.checkNats" -}}
{{- $url := .Values.nats.url | default "" }}
{{- if eq .Values.mode "embedded" }}
  {{- fail "nats is for a fleet: set mode: agent, or mode: hub" }}
{{- else if .Values.agent.project }}
  {{- fail "set either nats or agent.project, and not both" }}
{{- else if and $url .Values.nats.urlSecret }}
  {{- fail "set either nats.url or nats.urlSecret, and not both" }}
{{- else if contains "@" $url }}
  {{- fail "a URL with a login belongs in a Secret: name that in nats.urlSecret" }}
{{- else if and $url (not (regexMatch "^(tls|nats)://[^/,]+/?$" $url)) }}
  {{- fail "nats.url must look like tls://HOST:PORT" }}
{{- end }}
{{- end }}

{{/* The variables, as a map. Those in .Values.env win. */}}
{{- define "helmhold.env" -}}
HELMHOLD_LISTEN: {{ printf "%s:%d" .Values.listenHost (int .Values.port) | quote }}
HELMHOLD_STATE_DIR: /tmp/helmhold
HELMHOLD_LOG_FORMAT: json
{{- if ne .Values.mode "hub" }}
HELMHOLD_CLUSTER: {{ .Values.cluster | quote }}
HELMHOLD_SERVICE: {{ printf "%s/helmhold:%d" .Release.Namespace (int .Values.port) | quote }}
HELMHOLD_POLICY: /etc/helmhold/policy.yaml
HELMHOLD_CERTIFICATE_DAYS: {{ .Values.certificateDays | quote }}
HELMHOLD_DRAIN_SECONDS: {{ .Values.drainSeconds | quote }}
{{- else if .Values.store }}
HELMHOLD_STORE: {{ .Values.store | quote }}
{{- end }}
{{- with (.Values.nats).url }}
HELMHOLD_NATS_URL: {{ quote . }}
{{- end }}
{{- if (.Values.nats).tlsSecret }}
HELMHOLD_NATS_TLS: /var/run/helmhold/nats
{{- end }}
{{- if include "helmhold.remediates" . }}
HELMHOLD_STORE: {{ .Values.store | quote }}
HELMHOLD_RECIPIENTS: {{ join "," .Values.recipients | quote }}
{{- end }}
{{- if and (eq .Values.mode "agent") (not (include "helmhold.onNats" .)) }}
HELMHOLD_PUBSUB_PROJECT: {{ .Values.agent.project | quote }}
HELMHOLD_TOPIC_PREFIX: {{ .Values.agent.topicPrefix | quote }}
HELMHOLD_PULL: {{ .Values.agent.pull | quote }}
{{- /* google-auth otherwise asks Resource Manager, which a federated identity may not do. */}}
GOOGLE_CLOUD_PROJECT: {{ .Values.agent.project | quote }}
{{- end }}
{{- if .Values.google.workloadIdentityProvider }}
GOOGLE_APPLICATION_CREDENTIALS: /etc/helmhold/google-credentials.json
{{- end }}
{{- end }}
