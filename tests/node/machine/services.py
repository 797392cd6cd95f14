"""The commands that make a cluster of the node. Relative paths are on its disk."""

from tests.node.machine.layout import ADDRESS, CONFIG, KUBERNETES, RUNTIME, SERVICE_RANGE

_BIN = KUBERNETES / "bin"

# These need no API server.
FIRST = {
    "containerd": [RUNTIME / "usr/bin/containerd", f"--config={CONFIG}/containerd.toml"],
    "etcd": [_BIN / "etcd", "--data-dir=etcd"],
    "kube-apiserver": [
        _BIN / "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={ADDRESS}",
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        "--tls-cert-file=pki/kube-apiserver.crt",
        "--tls-private-key-file=pki/kube-apiserver.key",
        "--client-ca-file=pki/ca.crt",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=pki/service-accounts.key",
        "--service-account-signing-key-file=pki/service-accounts.key",
        "--kubelet-client-certificate=pki/admin.crt",
        "--kubelet-client-key=pki/admin.key",
        # No DNS runs, so `kubectl logs` and `exec` could not find the node by its name.
        "--kubelet-preferred-address-types=InternalIP",
    ],
}

SECOND = {
    "kube-controller-manager": [
        _BIN / "kube-controller-manager",
        "--kubeconfig=pki/kube-controller-manager.kubeconfig",
        # helmhold tells Kubernetes' controllers apart by their user names.
        "--use-service-account-credentials",
        "--service-account-private-key-file=pki/service-accounts.key",
        "--root-ca-file=pki/ca.crt",
        "--enable-hostpath-provisioner",
        "--flex-volume-plugin-dir=/var/lib/volume-plugins",
        "--leader-elect=false",
        "--secure-port=0",
    ],
    "kube-scheduler": [
        _BIN / "kube-scheduler",
        "--kubeconfig=pki/kube-scheduler.kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
    ],
    "kubelet": [
        _BIN / "kubelet",
        f"--config={CONFIG}/kubelet.yaml",
        "--kubeconfig=pki/kubelet.kubeconfig",
        f"--node-ip={ADDRESS}",
    ],
    "kube-proxy": [_BIN / "kube-proxy", f"--config={CONFIG}/kube-proxy.yaml"],
}
