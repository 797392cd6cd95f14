# Only the containers. Their values are added with gcloud, and so never reach the state.

locals {
  # By function: variable => secret.
  secret_env = {
    classify  = {}
    remediate = {}
    notify = merge(
      { HELMHOLD_SLACK_BOT_TOKEN = "slack-bot-token" },
      var.paging_webhook ? { HELMHOLD_WEBHOOK_URL = "webhook-url" } : {},
      var.pagerduty ? { HELMHOLD_PAGERDUTY_ROUTING_KEY = "pagerduty-routing-key" } : {},
      var.alertmanager != null ? { HELMHOLD_ALERTMANAGER_URLS = "alertmanager-urls" } : {},
      try(var.alertmanager.token, false) ? { HELMHOLD_ALERTMANAGER_TOKEN = "alertmanager-token" } : {},
    )
    approve = merge(
      { HELMHOLD_SLACK_SIGNING_SECRET = "slack-signing-secret" },
      var.slack.approver_group != null ? { HELMHOLD_SLACK_BOT_TOKEN = "slack-bot-token" } : {},
    )
  }

  secret_readers = merge(
    { for name in keys(local.with_kubeconfig) : "remediate/kubeconfig-${name}" => { function = "remediate", secret = "kubeconfig-${name}" } },
    [for function, env in local.secret_env : { for secret in values(env) : "${function}/${secret}" => { function = function, secret = secret } }]...
  )
}

resource "google_secret_manager_secret" "this" {
  for_each = toset([for reader in local.secret_readers : reader.secret])

  project    = var.project
  secret_id  = "${var.prefix}-${each.key}"
  depends_on = [google_project_service.this]

  replication {
    auto {}
  }
}

resource "google_secret_manager_secret_iam_member" "this" {
  for_each = local.secret_readers

  project   = var.project
  secret_id = google_secret_manager_secret.this[each.value.secret].secret_id
  role      = "roles/secretmanager.secretAccessor"
  member    = local.members[each.value.function]
}
