apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}-data}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: sandbox
  resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-password}
{{- $old := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-password") }}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec:
  ports: [{port: {{ .Values.port }}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-delete-hook
  annotations: {helm.sh/hook: pre-delete}
