{{- $self := list (dict "kind" "ServiceAccount" "name" .Values.serviceAccount.name "namespace" .Release.Namespace) }}
{{- $central := .Values.rbac.centralRemediate }}
{{- $remediators := ternary (concat $self $central) $central (not (empty (include "helmhold.remediates" .))) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name | quote }}
  {{- include "helmhold.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if ne .Values.mode "hub" }}
---
# It grants nothing. It owns the webhooks and admission policies that the replicas register, so the
# garbage collector removes them when it goes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmhold-installation
  {{- include "helmhold.clusterMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmhold-gate
  {{- include "helmhold.clusterMetadata" . | nindent 2 }}
rules:
  {{- include "helmhold.rules.read" . | nindent 2 }}
  {{- include "helmhold.rules.watch" . | nindent 2 }}
  {{- include "helmhold.rules.register" . | nindent 2 }}
{{- if $remediators }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmhold-remediate
  {{- include "helmhold.clusterMetadata" . | nindent 2 }}
rules:
  {{- include "helmhold.rules.read" . | nindent 2 }}
  {{- include "helmhold.rules.remediate" . | nindent 2 }}
{{- end }}
---
# Enough to read and answer Holds, and to ask for an undo. The API server checks that an answer names the caller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmhold-approver
  {{- include "helmhold.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [helmhold.dev]
    resources: [holds]
    verbs: [get, list, watch, patch]
  # An admission policy sees to it that a Hold of this name is a request for an undo, and nothing else.
  - apiGroups: [helmhold.dev]
    resources: [holds]
    resourceNames: [undo-request]
    verbs: [create]
{{- range $role, $subjects := dict "gate" $self "remediate" $remediators "approver" .Values.rbac.approvers }}
{{- if $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: helmhold-{{ $role }}
  {{- include "helmhold.clusterMetadata" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: helmhold-{{ $role }}}
subjects: {{ toJson $subjects }}
{{- end }}
{{- end }}
{{- if .Values.rbac.connectGateway }}
{{- $users := list }}
{{- range $central }}
  {{- $users = eq .kind "User" | ternary (append $users .name) $users }}
{{- end }}
{{- /* With no names, the rule would allow impersonating anybody. */}}
{{- if not $users }}
  {{- fail "rbac.connectGateway needs remediate's User in rbac.centralRemediate" }}
{{- end }}
---
# Google's Connect Agent makes each request in the name of the gateway's caller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmhold-connect-gateway
  {{- include "helmhold.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [users]
    resourceNames: {{ toJson $users }}
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: helmhold-connect-gateway
  {{- include "helmhold.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: helmhold-connect-gateway}
subjects: [{kind: ServiceAccount, name: connect-agent-sa, namespace: gke-connect}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [helmhold-tls]
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [helmhold]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: helmhold}
subjects: {{ toJson $self }}
{{- end }}
