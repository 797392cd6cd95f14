# Values for NATS's own chart, for a hub and the clusters prod and shop. See docs/fleet.md#on-nats.
tlsCA: {enabled: true, secretName: nats-server}
natsBox: {enabled: false}
# The load balancer must pass TCP through, and leave TLS to NATS.
service:
  merge: {spec: {type: LoadBalancer}}
config:
  # The hub creates the streams helmhold-audit, -notices, -ticks, -decisions, -notify and -set-aside. They get three
  # replicas, or one on a single server, which can lose its last two minutes in a power cut. You can change their limits
  # and replicas. If a stream's subjects or retention cannot work, the hub stays unready and logs what is needed.
  jetstream: {enabled: true}
  cluster:
    enabled: true
    replicas: 3
    tls: {enabled: true, secretName: nats-routes, merge: {ca_file: /etc/nats-certs/cluster/tls.crt}}
  nats:
    tls: {enabled: true, secretName: nats-server, merge: {verify_and_map: true}}
  merge:
    max_payload: 4194304
    # Each cluster has an account, whose imports are all that it can reach. Do not replace the accounts with users and
    # permissions in one account: NATS does not check where a client asks it to send a reply, so one cluster could have
    # the server write to another's subjects.
    accounts:
      HUB:
        jetstream: enabled
        users: [{user: CN=hub}]
        exports:
          - service: helmhold.from.>
          - service: $JS.API.CONSUMER.MSG.NEXT.helmhold-decisions.*
          - service: $JS.ACK.>
      prod:
        users: [{user: CN=prod}]
        imports:
          - service: {account: HUB, subject: helmhold.from.prod.*}
          - service: {account: HUB, subject: $JS.API.CONSUMER.MSG.NEXT.helmhold-decisions.prod}
          - service: {account: HUB, subject: $JS.ACK.helmhold-decisions.prod.>}
          - service: {account: HUB, subject: $JS.ACK.*.*.helmhold-decisions.prod.>}
      shop:
        users: [{user: CN=shop}]
        imports:
          - service: {account: HUB, subject: helmhold.from.shop.*}
          - service: {account: HUB, subject: $JS.API.CONSUMER.MSG.NEXT.helmhold-decisions.shop}
          - service: {account: HUB, subject: $JS.ACK.helmhold-decisions.shop.>}
          - service: {account: HUB, subject: $JS.ACK.*.*.helmhold-decisions.shop.>}
