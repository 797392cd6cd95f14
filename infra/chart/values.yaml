# embedded: every stage runs in this cluster. agent: the in-cluster half of a fleet.
# hub: the central half of a fleet on NATS. It guards no cluster, and ignores cluster, policy, recipients and rbac.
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
# Required wherever remediate runs in the cluster: in embedded mode, on NATS, and with agent.pull.
# A hub needs neither. With a store, it keeps the audit log there instead of in NATS.
# az:// works too. For MinIO or Ceph, put AWS_ENDPOINT_URL in env, and AWS_ALLOW_HTTP: "true" for an http:// address.
store: ""
# To replace a key, change this, and each release is snapshotted again at the next start. A key file can have several
# keys, so leave the old one in it.
recipients: []

# A fleet on NATS, for the modes agent and hub.
nats:
  # Such as tls://nats.example.com:4222.
  url: ""
  # A Secret with the client certificate in tls.crt and tls.key, and the server's authority in ca.crt.
  tlsSecret: ""
  # In place of url, if that has a password or a token in it: a Secret that has the URL under the key `url`.
  urlSecret: ""

# A fleet on Google Cloud's Pub/Sub.
agent:
  # The Google Cloud project that has the topics. Required in agent mode, unless the fleet is on NATS.
  project: ""
  topicPrefix: helmhold
  # Run remediate here, from pull subscriptions, so that nothing outside needs credentials for this cluster.
  pull: false

google:
  # Keyless access from outside GKE: projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER
  workloadIdentityProvider: ""

serviceAccount:
  name: helmhold
  # For workload identity, in place of the bucket's credentials.
  annotations: {}

# The ClusterRole helmhold-gate lets the Pods read, open Holds, create Events, keep volumes, create and delete CSI
# snapshots, and register helmhold's own CRDs, policies and webhooks. helmhold-remediate lets them, or a fleet's central
# remediate, write, with `bind` and `escalate` to move a release's own roles, and relay Slack's answers.
rbac:
  # Subjects to bind to the ClusterRole helmhold-approver, such as {kind: Group, name: oncall}.
  # They can answer Holds, and have helmhold undo a removal.
  approvers: []
  # Subjects as which a fleet's central remediate reaches this cluster.
  centralRemediate: []
  # Let Google's Connect Agent act as those users. Connect Gateway needs this in a cluster outside Google Cloud.
  connectGateway: false
  # Read every resource: to follow a claim's owners through any kind, to save a CRD's instances and a namespace's
  # contents, and to check that a held release is whole. With false, helmhold holds more and can bring back less:
  # - It reads only the kinds that it writes with `migrate: false`, the managers' sources, StatefulSets and Deployments.
  # - What it cannot read counts as protected, such as an unused CRD, or the owner of a claim that an operator deletes.
  # - It misses a LoadBalancer in an Argo CD prune, and one of no release in a namespace's delete.
  # - An object that it cannot read comes back only if it is in the chart's manifest.
  countCustomResources: true
  # Let remediate read, create, patch and delete every resource, because a release can have any. That amounts to
  # cluster-admin. By default, the same as countCustomResources. With false, it writes only to managers, Secrets,
  # ConfigMaps, data, webhooks and admission policies. `helmhold migrate` is then not offered, `undo` and `rewind` need
  # the key, and you repeat some approved deletes yourself, as the Hold says.
  migrate: null
  # If either of those is false: the resource name of each of policy.dataKinds, such as {db.example.com/Cluster: clusters}.
  dataResources: {}

# More variables, such as HELMHOLD_SLACK_CHANNEL, as a map.
env: {}
# Secrets in helmhold's namespace whose keys become variables, such as HELMHOLD_SLACK_BOT_TOKEN.
# After changing one, run `kubectl rollout restart`.
envFromSecrets: []
# Container variables in Kubernetes' own form, for valueFrom.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These objects need the Prometheus Operator's CRDs.
monitoring:
  # The labels by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}
  # Without the operator, load alerts.yaml and dashboard.json yourself, and scrape the Pods over HTTPS with the labels
  # job="helmhold" and `namespace`.
  serviceMonitor:
    enabled: false
    interval: 30s
  # The rules in alerts.yaml. They expect the job `helmhold`, which the ServiceMonitor gives.
  rules:
    enabled: false
    # The names of the alerts to leave out.
    disabled: []
  # A ConfigMap with dashboard.json, labelled for Grafana's sidecar.
  dashboard:
    enabled: false

# Lets only these peers connect to the Pods. It does not limit what the Pods connect to, and does not work with
# hostNetwork.
networkPolicy:
  enabled: false
  # Where the API server's calls come from, as NetworkPolicy peers, such as {ipBlock: {cidr: 172.16.0.0/28}}. Required.
  # On an overlay network these can be the control plane's tunnel addresses. On GKE and AKS, select the Konnectivity
  # agents in kube-system instead.
  # If this is wrong, the gate is as good as down: run `helmhold doctor` afterwards. `helm rollback` still works.
  apiServer: []
  # Who may scrape /metrics, which is on the same port, such as
  # {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}.
  monitoring: []

# Every replica serves the admission webhook. The holder of the Lease `helmhold` does the other work.
replicas: 2
# Whether a drain must leave one replica running. That would block the drain of a cluster's only node, so by default
# there is a budget only if Helm finds two nodes that take Pods. `helm template` and Argo CD see no nodes: set true.
podDisruptionBudget: null
# A private GKE cluster's firewall lets the API server reach Pods on this port. On EKS Fargate, and with hostNetwork,
# the kubelet has it: use another, such as 10260.
port: 10250
# For a cluster whose API server cannot reach Pods, such as EKS with an overlay network. Each replica then needs a
# node of its own, and the namespace must allow privileged Pods.
hostNetwork: false
# "[::]" in an IPv6 cluster.
listenHost: 0.0.0.0
# The self-signed certificate in the Secret helmhold-tls is renewed with a third of this left, or at once if you delete
# that Secret.
certificateDays: 365
# How long a stopping replica goes on serving.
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
