# An application, which reads the password once, when it starts. The tests query the database from its Pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-client
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-client}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-client}
    spec:
      containers:
        - name: client
          image: {{ .Values.image }}
          command: [sh, -c, "trap exit INT; sleep 86400 & wait"]
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Release.Name }}-postgres, key: password}
