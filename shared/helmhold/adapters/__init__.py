"""The edges: everything that talks to a cluster, a store or a person."""
