"""The users as which Kubernetes' own controllers act."""

SERVICE_ACCOUNT = "system:serviceaccount:"
GARBAGE_COLLECTOR = f"{SERVICE_ACCOUNT}kube-system:generic-garbage-collector"
NAMESPACE_CONTROLLER = f"{SERVICE_ACCOUNT}kube-system:namespace-controller"
