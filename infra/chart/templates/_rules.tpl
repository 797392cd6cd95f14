{{/* Not empty where remediate may write everything. That includes reading it, so by default it follows the reads. */}}
{{- define "helmhold.writesEverything" -}}
{{- if kindIs "bool" .rbac.migrate | ternary .rbac.migrate .rbac.countCustomResources }}true{{ end }}
{{- end }}

{{/* One rule for each of policy.dataKinds, unless the wildcards cover them. Takes the values and the verbs. */}}
{{- define "helmhold.rules.dataKinds" -}}
{{- $covered := and .values.rbac.countCustomResources (include "helmhold.writesEverything" .values) }}
{{- range $kind := empty $covered | ternary .values.policy.dataKinds list }}
{{- $missing := printf "set rbac.dataResources[%q] to that kind's resource name, so that helmhold may read it" $kind }}
- apiGroups: [{{ regexReplaceAll "/?[A-Z].*$" $kind "" | quote }}]
  resources: [{{ required $missing (get $.values.rbac.dataResources $kind) | quote }}]
  verbs: {{ toJson $.verbs }}
{{- end }}
{{- end }}

{{/* The database kinds that helmhold treats as data by default. Takes the verbs. */}}
{{- define "helmhold.rules.databases" -}}
{{- $resources := list
  "postgresqls.acid.zalan.do"
  "clickhouseinstallations.clickhouse.altinity.com"
  "elasticsearches.elasticsearch.k8s.elastic.co"
  "mariadbs.k8s.mariadb.com"
  "kafkas.kafka.strimzi.io"
  "kafkanodepools.kafka.strimzi.io"
  "mongodbcommunity.mongodbcommunity.mongodb.com"
  "innodbclusters.mysql.oracle.com"
  "perconapgclusters.pgv2.percona.com"
  "postgresclusters.postgres-operator.crunchydata.com"
  "clusters.postgresql.cnpg.io"
  "perconaservermongodbs.psmdb.percona.com"
  "perconaxtradbclusters.pxc.percona.com"
  "rabbitmqclusters.rabbitmq.com" }}
{{- range $resources }}
{{- $parts := splitn "." 2 . }}
- apiGroups: [{{ $parts._1 }}]
  resources: [{{ $parts._0 }}]
  verbs: {{ toJson $ }}
{{- end }}
{{- end }}

{{/* What it takes to judge a request and open a Hold. */}}
{{- define "helmhold.rules.read" -}}
# Helm's records. RBAC cannot select them by label.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list]
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims, persistentvolumes]
  verbs: [get, list]
# Keeps the volume of a deleted claim, and frees it when its time is up. One whose object is deleted is made again.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [create, patch]
# Takes a rewind point, and frees it when its time is up.
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotclasses]
  verbs: [list]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots]
  verbs: [get, list, create, delete]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents]
  verbs: [get, list, patch, delete]
- apiGroups: [apps]
  resources: [statefulsets, deployments]
  verbs: [get, list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
{{ include "helmhold.rules.managers" (list "get" "list") }}
# What a manager's next move depends on.
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories, helmcharts, helmrepositories, ocirepositories, externalartifacts]
  verbs: [get]
- apiGroups: [helm.cattle.io]
  resources: [helmchartconfigs]
  verbs: [get]
- apiGroups: [lib.projectsveltos.io]
  resources: [sveltosclusters]
  verbs: [get]
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get, list]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get]
- apiGroups: [helmhold.dev]
  resources: [holds]
  verbs: [get, list, create, patch]
- apiGroups: [helmhold.dev]
  resources: [deleteblocks]
  verbs: [get, list, watch, create, patch, delete]
# Tells the gate's replicas that there is a new Hold.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [helmhold-holds]
  verbs: [get, patch]
- apiGroups: [helmhold.dev]
  resources: [intents]
  verbs: [get, list]
# Whether the writer of an Intent could delete the release that it names in another namespace.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- include "helmhold.rules.dataKinds" (dict "values" .Values "verbs" (list "get" "list")) }}
{{- include "helmhold.rules.databases" (list "get" "list") }}
{{- if .Values.rbac.countCustomResources }}
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [get, list]
{{- end }}
{{- end }}

{{/* Takes the verbs. */}}
{{- define "helmhold.rules.managers" -}}
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: {{ toJson . }}
- apiGroups: [helm.cattle.io]
  resources: [helmcharts]
  verbs: {{ toJson . }}
- apiGroups: [config.projectsveltos.io]
  resources: [clustersummaries]
  verbs: {{ toJson . }}
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: {{ toJson . }}
{{- end }}

{{- define "helmhold.rules.watch" -}}
- apiGroups: [""]
  resources: [secrets, configmaps, namespaces, persistentvolumes, events]
  verbs: [list, watch]
# Explains a Hold or a kept volume on the objects that it concerns.
- apiGroups: [""]
  resources: [events]
  verbs: [create]
# Whether a claim is Pending because of a kept volume.
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
{{ include "helmhold.rules.managers" (list "watch") }}
- apiGroups: [helmhold.dev]
  resources: [holds, intents]
  verbs: [watch]
{{- end }}

{{/* Registration uses server-side apply, for which even `create` can be limited by name. */}}
{{- define "helmhold.rules.register" -}}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [helmhold-installation]
  verbs: [get]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [holds.helmhold.dev, intents.helmhold.dev, deleteblocks.helmhold.dev]
  verbs: [create, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [helmhold]
  verbs: [get, create, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames:
    - helmhold-approvers
    - helmhold-bypass
    - helmhold-held-objects
    - helmhold-kept-volumes
    - helmhold-migrations
    - helmhold-quorums
    - helmhold-removal
  verbs: [get, create, patch]
{{- end }}

{{- define "helmhold.rules.remediate" -}}
# `relay` lets it record an answer in the name of the person who gave it in Slack or in an Intent.
# `bypass` lets it remove what an approved migration replaces.
- apiGroups: [helmhold.dev]
  resources: [holds]
  verbs: [delete, relay, bypass]
- apiGroups: [helmhold.dev]
  resources: [holds/status, intents/status]
  verbs: [update]
# Which Pods use a claim that is at stake, and whose they are.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
# Pauses, hand-overs and approved deletes.
{{ include "helmhold.rules.managers" (list "patch" "delete") }}
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [delete]
- apiGroups: [helm.cattle.io]
  resources: [helmchartconfigs]
  verbs: [delete]
- apiGroups: [config.projectsveltos.io]
  resources: [clusterprofiles, profiles]
  verbs: [get, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims, persistentvolumes]
  verbs: [delete]
- apiGroups: [apps]
  resources: [statefulsets, deployments]
  verbs: [delete]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [delete]
{{- include "helmhold.rules.dataKinds" (dict "values" .Values "verbs" (list "delete")) }}
{{- include "helmhold.rules.databases" (list "delete") }}
# Repairs a record that was marked while the gate was down, and carries out the approved delete of one.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [update, delete]
# No webhook is called about these, so what a refused uninstall took is put back.
- apiGroups: [admissionregistration.k8s.io]
  resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    - mutatingadmissionpolicies
    - mutatingadmissionpolicybindings
    - validatingadmissionpolicies
    - validatingadmissionpolicybindings
  verbs: [get, create, patch]
{{- if include "helmhold.writesEverything" .Values }}
# A release that is moved can have objects of any kind, and any custom resource can own a claim.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [get, list, create, patch, delete]
# The API server refuses even a new annotation on a role or binding that grants more than the caller has.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, clusterroles]
  verbs: [bind, escalate]
{{- end }}
{{- end }}
