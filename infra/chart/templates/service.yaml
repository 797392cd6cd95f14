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
