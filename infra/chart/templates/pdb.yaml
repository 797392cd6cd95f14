{{- $wanted := .Values.podDisruptionBudget }}
{{- if not (kindIs "bool" $wanted) }}
  {{- /* With no other node for an evicted replica, the budget would refuse to evict the last one for ever. */}}
  {{- $usable := 0 }}
  {{- range (lookup "v1" "Node" "" "").items }}
    {{- $repels := .spec.unschedulable }}
    {{- range .spec.taints }}
      {{- $repels = or $repels (ne .effect "PreferNoSchedule") }}
    {{- end }}
    {{- if not $repels }}
      {{- $usable = add1 $usable }}
    {{- end }}
  {{- end }}
  {{- $wanted = gt $usable 1 }}
{{- end }}
{{- if and $wanted (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: helmhold
  {{- include "helmhold.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that does not serve protects nothing, and must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "helmhold.selector" . | nindent 6 }}
{{- end }}
