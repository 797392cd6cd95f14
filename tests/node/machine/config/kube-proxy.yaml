apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/node/disk/pki/kube-proxy.kubeconfig}
mode: iptables
clusterCIDR: 10.244.0.0/24
oomScoreAdj: 0
# With zeros it leaves the machine's settings alone.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
