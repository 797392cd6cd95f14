{{- if or (ne .Values.mode "hub") .Values.google.workloadIdentityProvider -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
  {{- with .Values.google.workloadIdentityProvider }}
  # No secret: it tells Google's libraries to exchange the Pod's projected token.
  google-credentials.json: |
    {
      "type": "external_account",
      "audience": "//iam.googleapis.com/{{ . }}",
      "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
      "token_url": "https://sts.googleapis.com/v1/token",
      "credential_source": {"file": "/var/run/helmhold/google/token", "format": {"type": "text"}}
    }
  {{- end }}
{{- end }}
