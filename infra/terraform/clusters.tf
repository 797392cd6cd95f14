# Who each cluster's agent is, with no keys, and how remediate reaches the cluster.

locals {
  federated       = { for name, cluster in var.clusters : name => cluster if cluster.oidc != null }
  through_gateway = { for name, cluster in var.clusters : name => cluster if cluster.connect_gateway != null }
  with_kubeconfig = { for name, cluster in var.clusters : name => cluster if cluster.kubeconfig != null }

  # GKE gives one identity to same-named ServiceAccounts in all of a project's clusters.
  service_accounts = { for name, cluster in var.clusters : name => cluster.gke == null ? "helmhold" : "helmhold-${name}" }
  subjects         = { for name, cluster in local.federated : name => "system:serviceaccount:${cluster.namespace}:${local.service_accounts[name]}" }

  pools = {
    for name, pool in google_iam_workload_identity_pool.this :
    name => "projects/${data.google_project.this.number}/locations/global/workloadIdentityPools/${pool.workload_identity_pool_id}"
  }

  agents = {
    for name, cluster in var.clusters : name => (
      cluster.gke == null
      ? "principal://iam.googleapis.com/${local.pools[name]}/subject/${local.subjects[name]}"
      : "principal://iam.googleapis.com/projects/${cluster.gke.project_number}/locations/global/workloadIdentityPools/${cluster.gke.project}.svc.id.goog/subject/ns/${cluster.namespace}/sa/${local.service_accounts[name]}"
    )
  }

  routes = {
    for name, cluster in var.clusters : name => {
      for field, value in {
        gkeEndpoint    = cluster.gke_endpoint
        connectGateway = cluster.connect_gateway
        kubeconfig     = cluster.kubeconfig == null ? null : "/secrets/${name}/kubeconfig"
        context        = try(cluster.kubeconfig.context, null)
      } : field => value if value != null
    } if !cluster.pull
  }
}

# A pool for each cluster, because every cluster's agent has the same subject.
resource "google_iam_workload_identity_pool" "this" {
  for_each = local.federated

  project = var.project
  # At most 32 characters.
  workload_identity_pool_id = "${substr("${var.prefix}-${each.key}", 0, 23)}-${substr(sha256("${var.prefix}/${each.key}"), 0, 8)}"
  description               = "helmhold's agent in cluster ${each.key}"
  depends_on                = [google_project_service.this]
}

resource "google_iam_workload_identity_pool_provider" "this" {
  for_each = local.federated

  project                            = var.project
  workload_identity_pool_id          = google_iam_workload_identity_pool.this[each.key].workload_identity_pool_id
  workload_identity_pool_provider_id = "kubernetes"
  attribute_mapping                  = { "google.subject" = "assertion.sub" }
  attribute_condition                = "assertion.sub == '${local.subjects[each.key]}'"

  oidc {
    issuer_uri = each.value.oidc.issuer
    jwks_json  = each.value.oidc.jwks_json
  }
}

# These two only open the door. What remediate may do inside is the chart's role helmhold-remediate.
resource "google_project_iam_member" "gke_endpoint" {
  for_each = toset([for cluster in var.clusters : cluster.gke.project if cluster.gke_endpoint != null])

  project = each.key
  role    = "roles/container.clusterViewer"
  member  = local.members.remediate
}

resource "google_project_iam_member" "connect_gateway" {
  for_each = toset([for cluster in local.through_gateway : split("/", cluster.connect_gateway)[1]])

  project = each.key
  role    = "roles/gkehub.gatewayEditor"
  member  = local.members.remediate
}
