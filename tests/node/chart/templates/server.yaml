{{- $name := printf "%s-postgres" .Release.Name }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app: {{ $name }}}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: {{ .Values.whenDeleted }}}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      initContainers:
        # hostPath volumes ignore fsGroup.
        - name: own-the-volume
          image: {{ .Values.image }}
          command: [chown, "999:999", /data]
          securityContext: {runAsUser: 0}
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: postgres
          image: {{ .Values.image }}
          # As in the usual images, the Secret sets the password only when the volume is empty.
          command:
            - sh
            - -ec
            - |
              if [ ! -s "$PGDATA/PG_VERSION" ]; then
                echo "$PGPASSWORD" > /tmp/password
                initdb --pwfile=/tmp/password --auth=scram-sha-256 --no-locale --no-sync
                echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
              fi
              exec postgres -c listen_addresses=0.0.0.0 -c unix_socket_directories= -c jit=off
          env:
            - {name: PGDATA, value: /data/postgres}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: password}
          # It logs in, so a Pod whose Secret does not open its data is never Ready.
          readinessProbe:
            exec:
              command: [psql, --host=127.0.0.1, --command=SELECT 1]
            periodSeconds: 2
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: 1Gi}
