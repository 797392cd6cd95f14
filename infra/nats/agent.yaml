# Values for helmhold's chart in each guarded cluster. See docs/fleet.md#on-nats.
mode: agent
image: {repository: REGISTRY/helmhold}
nats: {url: "tls://nats.example.com:4222", tlsSecret: helmhold-nats}
policy: {mode: observe}
# Clusters can share a bucket, because each writes under snapshots/CLUSTER/.
store: s3://BUCKET
recipients: [age1...]
env: {AWS_REGION: eu-west-1}
envFromSecrets: [helmhold-env]
rbac:
  approvers: [{kind: Group, name: oncall}]
