"""A throwaway real Kubernetes control plane, for the demo and the tests."""
