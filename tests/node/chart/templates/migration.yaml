{{- with .Values.migration }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migration
          image: {{ $.Values.image }}
          command: [psql, {{ printf "--host=%s" .host | quote }}, {{ printf "--command=%s" .statement | quote }}]
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $.Release.Name }}-postgres, key: password}
{{- end }}
