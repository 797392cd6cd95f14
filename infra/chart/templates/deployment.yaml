{{- include "helmhold.checkValues" . }}
{{- $isHub := eq .Values.mode "hub" }}
{{- $hasConfig := or (not $isHub) .Values.google.workloadIdentityProvider }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # Two Pods cannot share a node's port, and there may be no spare node for a third.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "helmhold.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "helmhold.selector" . | fromYaml) .Values.podLabels | toJson }}
      {{- /* The policy is read once, at the start. */}}
      {{- $checksum := dict "helmhold.dev/config" (include (print .Template.BasePath "/configmap.yaml") . | sha256sum) }}
      annotations: {{ merge $checksum .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | quote }}
      {{- if $isHub }}
      automountServiceAccountToken: false
      {{- end }}
      # The Service's own variables, such as HELMHOLD_PORT, would land among the settings.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 15 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "helmhold.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: helmhold
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [helmhold, {{ eq .Values.mode "embedded" | ternary "run" .Values.mode }}]
          env:
            {{- range $name, $value := mergeOverwrite (include "helmhold.env" . | fromYaml) .Values.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- with (.Values.nats).urlSecret }}
            - {name: HELMHOLD_NATS_URL, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          # Probes queue behind admission requests, so a busy replica gets time.
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if $hasConfig }}
            - {name: config, mountPath: /etc/helmhold, readOnly: true}
            {{- end }}
            {{- if (.Values.nats).tlsSecret }}
            - {name: nats, mountPath: /var/run/helmhold/nats, readOnly: true}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.google.workloadIdentityProvider }}
            - {name: google-token, mountPath: /var/run/helmhold/google, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $hasConfig }}
        - name: config
          configMap: {name: helmhold}
        {{- end }}
        {{- with (.Values.nats).tlsSecret }}
        - name: nats
          secret: {secretName: {{ quote . }}}
        {{- end }}
        # In memory, because the serving key is written here.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with .Values.google.workloadIdentityProvider }}
        - name: google-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  audience: https://iam.googleapis.com/{{ . }}
                  expirationSeconds: 3600
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
