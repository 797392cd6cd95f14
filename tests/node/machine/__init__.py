"""A one-node Kubernetes cluster with a real kubelet, inside Linux namespaces of its own."""
