{{- /* Named as public charts name things: after the release and the chart, cut short, with an override. */}}
{{- $name := .Values.fullnameOverride | default (printf "%s-%s" .Release.Name .Chart.Name) | trunc 40 | trimSuffix "-" }}
{{- $old := and .Values.looksUpPassword (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
data:
  {{- $password := randAlphaNum 20 }}
  {{- if $old }}{{ $password = b64dec $old.data.password }}{{ end }}
  password: {{ b64enc $password }}
  url: {{ printf "%s@%s.%s" $password $name .Release.Namespace | b64enc }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec:
  ports:
    - {name: db, port: 5432, targetPort: {{ .Values.port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      containers:
        - name: db
          image: example.invalid/db
          envFrom:
            - secretRef: {name: {{ $name }}}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: sandbox
        resources:
          requests: {storage: 1Gi}
{{- if .Values.uploads }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $name }}-uploads}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: sandbox
  resources:
    requests: {storage: 1Gi}
{{- end }}
{{- if .Values.deleteHook }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: delete-hook-ran
  annotations: {helm.sh/hook: pre-delete}
{{- end }}
