{{- $name := printf "%s-postgres" .Release.Name }}
{{- $existing := and .Values.looksUpPassword (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  {{- if $existing }}
  password: {{ $existing.data.password }}
  {{- else }}
  password: {{ randAlphaNum 24 | b64enc }}
  {{- end }}
