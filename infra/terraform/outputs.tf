output "slack_request_url" {
  description = "The Slack app's interactivity request URL."
  value       = google_cloud_run_v2_service.this["approve"].uri
}

output "store" {
  description = "HELMHOLD_STORE, for restoring snapshots and reading the audit log."
  value       = local.store
}

output "chart_values" {
  description = "By cluster: values for infra/chart."
  value = {
    for name, cluster in var.clusters : name => {
      mode           = "agent"
      cluster        = name
      agent          = { project = var.project, topicPrefix = var.prefix, pull = cluster.pull }
      serviceAccount = { name = local.service_accounts[name] }
      store          = cluster.pull ? local.store : ""
      recipients     = cluster.pull ? var.recipients : []
      google = {
        workloadIdentityProvider = cluster.oidc == null ? "" : "${local.pools[name]}/providers/${google_iam_workload_identity_pool_provider.this[name].workload_identity_pool_provider_id}"
      }
      # With a kubeconfig, remediate is whoever that file says.
      rbac = {
        centralRemediate = cluster.pull || cluster.kubeconfig != null ? [] : [{ kind = "User", name = local.emails.remediate }]
        # GKE knows Google's identities itself. Any other cluster is reached through the Connect Agent.
        connectGateway = cluster.connect_gateway != null && cluster.gke == null
      }
    }
  }
}
