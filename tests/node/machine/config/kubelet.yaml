apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509: {clientCAFile: /run/node/disk/pki/ca.crt}
# The node has no systemd, and takes the machine's cgroups and swap as they are.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# Lowering the score takes CAP_SYS_RESOURCE, which root in a container lacks.
oomScoreAdj: 0
# How full the machine's disk is says nothing about the node, and a collected image could not be pulled again.
evictionHard: {memory.available: 0%, nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
# No DNS runs.
resolvConf: ""
# The default is in the machine's /usr.
volumePluginDir: /var/lib/volume-plugins
