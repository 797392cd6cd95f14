# Values for helmhold's chart as the hub. See docs/fleet.md#on-nats.
# The hub guards no cluster, so its cluster can have an agent too, in another namespace.
mode: hub
image: {repository: REGISTRY/helmhold}
nats: {url: "tls://nats.example.com:4222", tlsSecret: helmhold-nats}
env: {HELMHOLD_SLACK_TEAM: T0123, HELMHOLD_SLACK_CHANNEL: C0123, HELMHOLD_SLACK_APPROVERS: U0123}
envFromSecrets: [helmhold-env]
