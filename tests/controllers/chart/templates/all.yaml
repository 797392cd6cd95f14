{{- define "metadata" }}
  name: {{ .Release.Name }}
  {{- if .Values.namesNamespace }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
{{- end }}
{{- if .Values.claim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "metadata" . }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests: {storage: 1Gi}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "metadata" . }}
{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "metadata" . }}
spec:
  ports:
    - {name: db, port: 5432, targetPort: {{ .Values.port }}}
