"""NATS JetStream: the connection, the streams, and the bus and the store that are built on them."""
