locals {
  common_env = {
    HELMHOLD_PUBSUB_PROJECT = var.project
    HELMHOLD_TOPIC_PREFIX   = var.prefix
    HELMHOLD_LOG_FORMAT     = "json"
  }

  networks = { remediate = var.remediate_network, notify = try(var.alertmanager.vpc, null) }

  functions = {
    classify = { threads = 8, min_instances = 0, max_instances = 10, env = {} }
    # It mostly waits for clusters, and one that is unreachable must not use up the threads.
    remediate = {
      threads = 16, min_instances = 0, max_instances = 10
      env = {
        HELMHOLD_STORE      = local.store
        HELMHOLD_RECIPIENTS = join(",", var.recipients)
        HELMHOLD_CLUSTERS   = jsonencode(local.routes)
      }
    }
    # One instance: Slack's limits are for the whole app, so more would only be refused sooner.
    notify = {
      threads = 8, min_instances = 0, max_instances = 1
      env = {
        HELMHOLD_STORE         = local.store
        HELMHOLD_SLACK_CHANNEL = var.slack.channel
        HELMHOLD_SLACK_ROUTES  = var.slack.routes
        HELMHOLD_REMIND_AFTER  = var.remind_after
        HELMHOLD_SILENT_AFTER  = var.silent_after
      }
    }
    # Slack waits three seconds, which a cold start can miss.
    approve = {
      threads = 8, min_instances = 1, max_instances = 3
      env = {
        HELMHOLD_SLACK_TEAM           = var.slack.team
        HELMHOLD_SLACK_APPROVERS      = join(",", var.slack.approvers)
        HELMHOLD_SLACK_APPROVER_GROUP = var.slack.approver_group
      }
    }
  }
}

resource "google_cloud_run_v2_service" "this" {
  for_each = local.functions

  project             = var.project
  location            = var.region
  name                = "${var.prefix}-${each.key}"
  deletion_protection = false
  # Slack has no Google identity, so approve is public and checks Slack's signature itself.
  ingress              = each.key == "approve" ? "INGRESS_TRAFFIC_ALL" : "INGRESS_TRAFFIC_INTERNAL_ONLY"
  invoker_iam_disabled = each.key == "approve"
  # Cloud Run refuses a revision that cannot read its secrets.
  depends_on = [google_secret_manager_secret_iam_member.this]

  template {
    service_account                  = local.emails[each.key]
    timeout                          = "${local.handling_seconds}s"
    max_instance_request_concurrency = each.value.threads

    scaling {
      min_instance_count = each.value.min_instances
      max_instance_count = each.value.max_instances
    }

    containers {
      image   = var.image
      command = ["functions-framework"]
      args    = ["--source", "functions/${each.key}/main.py", "--target", each.key]

      resources {
        limits            = { cpu = "1", memory = each.key == "remediate" ? "1Gi" : "512Mi" }
        cpu_idle          = true
        startup_cpu_boost = true
      }

      dynamic "env" {
        for_each = {
          for name, value in merge(local.common_env, { THREADS = tostring(each.value.threads) }, each.value.env, lookup(var.extra_env, each.key, {})) :
          name => value if value != null && value != ""
        }
        content {
          name  = env.key
          value = env.value
        }
      }

      dynamic "env" {
        for_each = local.secret_env[each.key]
        content {
          name = env.key
          value_source {
            secret_key_ref {
              secret  = google_secret_manager_secret.this[env.value].secret_id
              version = "latest"
            }
          }
        }
      }

      dynamic "volume_mounts" {
        for_each = each.key == "remediate" ? keys(local.with_kubeconfig) : []
        content {
          name       = "kubeconfig-${volume_mounts.key}"
          mount_path = dirname(local.routes[volume_mounts.value].kubeconfig)
        }
      }
    }

    dynamic "volumes" {
      for_each = each.key == "remediate" ? keys(local.with_kubeconfig) : []
      content {
        name = "kubeconfig-${volumes.key}"
        secret {
          secret = google_secret_manager_secret.this["kubeconfig-${volumes.value}"].secret_id
          items {
            path    = "kubeconfig"
            version = "latest"
          }
        }
      }
    }

    dynamic "vpc_access" {
      for_each = lookup(local.networks, each.key, null) == null ? [] : [local.networks[each.key]]
      content {
        egress = "PRIVATE_RANGES_ONLY"
        network_interfaces {
          network    = vpc_access.value.network
          subnetwork = vpc_access.value.subnetwork
        }
      }
    }
  }
}

# Whoever can call these can speak for any cluster, so the list is authoritative: a stray grant is taken back.
resource "google_cloud_run_v2_service_iam_binding" "invoker" {
  for_each = toset(["classify", "remediate", "notify"])

  project  = var.project
  location = var.region
  name     = google_cloud_run_v2_service.this[each.key].name
  role     = "roles/run.invoker"
  members  = [local.members.push]
}

# Reminders, and the alert for a cluster that has gone silent.
resource "google_cloud_scheduler_job" "sweep" {
  project  = var.project
  region   = var.region
  name     = "${var.prefix}-sweep"
  schedule = "* * * * *"

  http_target {
    http_method = "POST"
    uri         = "${google_cloud_run_v2_service.this["notify"].uri}/sweep"
    oidc_token {
      service_account_email = local.emails.push
      audience              = google_cloud_run_v2_service.this["notify"].uri
    }
  }
}
