# embedded: every stage runs in this cluster. agent: the in-cluster half of a fleet.
mode: embedded

# The cluster's name in alerts, Holds, snapshots and topics. Required.
cluster: ""

image:
  # Built from infra/Dockerfile. Required.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The policy file, as values. `observe` refuses and changes nothing, and reports what it would have held.
policy:
  mode: enforce
  # dataKinds: [postgresql.cnpg.io/Cluster]
  # rules:
  #   - {namespaces: [preview-*], protect: never}

# Where snapshots go, such as gs://BUCKET or s3://BUCKET, and the age public keys that they are encrypted to.
# Required wherever remediate runs in the cluster: in embedded mode, and with agent.pull.
store: ""
recipients: []

agent:
  # The Google Cloud project that has the topics. Required in agent mode.
  project: ""
  topicPrefix: helmhold
  # Run remediate here, from pull subscriptions, so that nothing outside needs credentials for this cluster.
  pull: false

google:
  # Keyless access from outside GKE: projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER
  workloadIdentityProvider: ""

serviceAccount:
  name: helmhold
  annotations: {}

rbac:
  # Subjects to bind to the ClusterRole helmhold-approver, such as {kind: Group, name: oncall}.
  approvers: []
  # Subjects as which a fleet's central remediate reaches this cluster.
  centralRemediate: []
  # Let Google's Connect Agent act as those users. Connect Gateway needs this in a cluster outside Google Cloud.
  connectGateway: false
  # The resource name of each of policy.dataKinds, such as {postgresql.cnpg.io/Cluster: clusters}.
  dataResources: {}
  # Read every resource: to count a CRD's instances, to follow a claim's owners through any kind, and to check
  # that all of a held release's objects are there. Without it, an unused CRD's deletion is held too.
  countCustomResources: false
  # Let `helmhold migrate` read, create, patch and delete every resource, because a release can have any.
  migrate: false

# More variables, such as HELMHOLD_SLACK_CHANNEL, as a map.
env: {}
# Secrets in helmhold's namespace whose keys become variables, such as HELMHOLD_SLACK_BOT_TOKEN.
envFromSecrets: []
# Container variables in Kubernetes' own form, for valueFrom.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These objects need the Prometheus Operator's CRDs.
monitoring:
  # The labels by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}
  serviceMonitor:
    enabled: false
    interval: 30s
  # The rules in alerts.yaml. They expect the job `helmhold`, which the ServiceMonitor gives.
  rules:
    enabled: false
    # The names of the alerts to leave out.
    disabled: []

replicas: 2
# A private GKE cluster's firewall lets the API server reach Pods on this port. On EKS Fargate, and with hostNetwork,
# the kubelet has it: use another, such as 10260.
port: 10250
# For a cluster whose API server cannot reach Pods, such as EKS with an overlay network.
hostNetwork: false
# "[::]" in an IPv6 cluster.
listenHost: 0.0.0.0
certificateDays: 365
drainSeconds: 10

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 768Mi}
# This names no user or group, because OpenShift insists on choosing them. Elsewhere the image's 65532 applies.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
