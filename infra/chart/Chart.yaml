apiVersion: v2
name: helmhold
description: Holds accidental Helm uninstalls until the release is snapshotted and a person approves.
type: application
version: 0.2.0
appVersion: 0.2.0
# The suffix lets providers' versions, such as 1.31.2-gke.1, match.
kubeVersion: ">=1.30.0-0"
